// What `Program::check` warns of, and the sizes that it is given when nobody chooses any.
#include "backend/fixture.h"

namespace norn::test {
namespace {

Strings precision_warnings(const std::string& expression) {
  const std::string declarations =
      "input m: bool[2]\ninput n: i32[2]\ninput single: f32[2]\ninput x: f64[2]\nscalar a: f64\n";
  const Program tested = build(declarations + "y = " + expression + "\noutput y", Device::reference());
  const Array m(boolean, {2}), n(i32, {2}), single(f32, {2}), x(f64, {2});
  return tested.check({m.view(), n.view(), single.view(), x.view(), 0.1}).warnings;
}

TEST(Check, WarnsOfANumberThatReachesF64ThroughTheDefaultF32) {
  const std::pair<const char*, Strings> cases[] = {
      {"where(m, a, 0.0) * x", {"'a'", "f32", "where", "mul", "cast"}},
      {"where(m, 0.1, 0.0) * x", {"0.1", "where"}},
      {"m * a * x", {"'a'"}},
      {"n * a + x", {"'a'", "add"}},
      {"n / 3 * x", {"'n'", "div"}},
      {"where(m, 1.0, 0.0) * a < x", {"'a'", "lt"}},
      {"cast(sum(exp(where(m, a, 0.0))), f64)", {"'a'", "where"}},
      {"concat([x, full([2], a)], 0)", {"'a'", "full"}},
  };
  for (const auto& [expression, words] : cases) {
    const Strings warnings = precision_warnings(expression);
    ASSERT_EQ(warnings.size(), 1) << expression;
    EXPECT_TRUE(mentions(warnings[0], words));
  }
}

TEST(Check, IsSilentWhereF32WasChosenOrLosesNothing) {
  for (const char* expression :
       {"where(m, cast(a, f64), 0.0) * x", "where(m, a * x, 0.0)", "where(m, 1.0, 0.5) * x", "where(m, a, 0.0)",
        "where(m, a, 0.0) * single", "where(m, a, 0.0) * sum(x)", "single * a * x", "cast(a, f32) * x",
        "take(where(m, 1.0, 0.0), n, 0) * x", "full([2], a, f64) * x", "(n + 1) * x", "(m & (x > a)) * x"}) {
    EXPECT_EQ(precision_warnings(expression), Strings{}) << expression;
  }
}

TEST(Check, TakesTheF32OfACustomOperationAsChosen) {
  Registry registry;
  registry.add("look_up",
               {.shape_rule = [](std::span<const Value>) { return std::vector<CustomOp::Result>{{f32, {}}}; },
                .cpu = [](const CustomCall& call) { *static_cast<float*>(call.outputs[0].data) = 1; }});
  const Fusion fusion = parse("y = look_up(iota(2)) * iota(2, f64)\noutput y", {.registry = &registry});
  EXPECT_EQ(compile(fusion, {.device = Device::reference()}).check({}).warnings, Strings{});
}

TEST_P(BackEnd, AScalarThatLiftsABoolStillGivesF32) {
  const Program tested =
      program("input m: bool[1]\ninput x: f64[1]\nscalar a: f64\ny = where(m, a, 0.0) * x\noutput y");
  EXPECT_SAME(Array(f64, {1}, {0.1F}), run(tested, {Array(boolean, {1}, {1}), Array(f64, {1}, {1}), 0.1})[0]);
}

TEST(Check, WarnsOfSamplersThatShareAKeyButNotTheirParameters) {
  const auto warnings = [](const std::string& other) {
    const std::string text = "k = philox_key(1)\na = gamma([4], 2, key=k, whole=[8])\nb = " + other + "\noutput a, b";
    return build(text, Device::reference()).check({}).warnings;
  };
  EXPECT_EQ(warnings("gamma([4], 3, key=k, whole=[8])"), Strings{"two different draws share a key: 'a' and 'b'"});
  EXPECT_EQ(warnings("gamma([4], 2, key=k, whole=[8])"), Strings{});
  EXPECT_EQ(warnings("gamma([4], 3, key=k, whole=[8], origin=[4])"), Strings{});
  EXPECT_EQ(warnings("beta([4], 0.5, 0.2, key=philox_key(2))"), Strings{});
}

TEST_P(BackEnd, CheckWarnsOfLogitsThatAreNoDistribution) {
  const Program tested = program("input x: f16[2, 3]\ntoken = categorical(x, key=philox_key(1))\noutput token");
  const auto warnings_for = [&](double a, double b, double c) {
    const Buffer logits(Array(f16, {2, 3}, {0, 1, 2, a, b, c}), memory());
    const CheckReport report = tested.check({logits.view()});
    EXPECT_EQ(report.failures, Strings{});
    return fmt::format("{}", fmt::join(report.warnings, "\n"));
  };
  EXPECT_TRUE(mentions(warnings_for(1, kNan, 3), {"categorical", "row 1", "'token'", "NaN"}));
  EXPECT_TRUE(mentions(warnings_for(-kInfinity, -kInfinity, -kInfinity), {"row 1", "only -inf"}));
  EXPECT_TRUE(mentions(warnings_for(kInfinity, 0, kInfinity), {"row 1", "more than one +inf"}));
  EXPECT_EQ(warnings_for(-kInfinity, 0, -kInfinity), "");
  EXPECT_EQ(warnings_for(9, kInfinity, -kInfinity), "");
  const Array infinite(f16, {2, 3}, {9, 9, kInfinity, 9, kInfinity, kInfinity});
  EXPECT_SAME(Array(i64, {2}, {2, 1}), run(tested, {infinite})[0]);
  const Array logits(f16, {2, 3}, {-kInfinity, -kInfinity, -kInfinity, 1, kNan, 3});
  EXPECT_SAME(Array(i64, {2}, {0, 1}), run(tested, {logits})[0]);
}

TEST(TypicalSizes, KeepEveryTensorSmall) {
  const auto first_shape = [](const std::string& text, const std::vector<std::pair<std::string, Sizes>>& known = {}) {
    return build(text + "\noutput y", Device::cpu()).parameter_shapes(known)[0];
  };
  const std::string names = "a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p";
  EXPECT_EQ(first_shape(fmt::format("dim {0}\ninput x: f32[{0}]\ny = x + 1", names)), Sizes(16, 2));
  EXPECT_EQ(first_shape("dim n\ninput x: f32[n, n, n, n]\ny = x + 1"), Sizes(4, 64));
  EXPECT_EQ(first_shape("dim n\ninput x: f32[n]\ny = sum(broadcast_to(x, [n, n, n]))"), Sizes{256});
  EXPECT_EQ(first_shape("dim n\ninput x: f32[n, 1048576]\ny = x + 1"), (Sizes{16, 1048576}));
  EXPECT_EQ(first_shape(kMatrix + "y = x + 1"), (Sizes{1024, 1024}));
  // A tensor that is large whatever the open dims are is no reason to shrink those.
  EXPECT_EQ(first_shape("dim n, m\ninput x: f32[n]\ny = x + sum(iota(m))", {{"m", {1 << 30}}}), Sizes{1024});
}

}  // namespace
}  // namespace norn::test

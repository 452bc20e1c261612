// The CPU's schedules for products and attention: which is chosen, what it is made of, and its edges at every width.
#include <sys/auxv.h>

#include "backend/fixture.h"

namespace norn::test {
namespace {

/// `right` is an expression of `b`, which is [K, N] or, if `turned`, [N, K].
std::string product(const std::string& left_type, const std::string& right_type, bool turned,
                    const std::string& right = "w") {
  return fmt::format(
      "dim M, K, N\ninput a: {}[M, K]\ninput b: {}[{}]\ninput scale: f32[N]\nw = {}\ny = a @ ({})\noutput y", left_type,
      right_type, turned ? "N, K" : "K, N", turned ? "transpose(b, 0, 1)" : "b", right);
}

DimValues sizes(int rows, int depth, int columns) { return {{"M", rows}, {"K", depth}, {"N", columns}}; }

std::string explained(const std::string& text, const DimValues& dims) {
  const Program program = build(text, Device::cpu());
  return program.explain_call(Format::text, placeholders(program, dims));
}

/// For each processor level that the host can stand for. "" is the host itself.
class CpuProducts : public testing::TestWithParam<std::string> {
 protected:
  static Program compiled(const std::string& text) { return build(text, Device::cpu(), {.cpu = GetParam()}); }

  /// Every tensor ends at a guard page.
  static void expect_exact(const std::string& text, const std::vector<DimValues>& calls, Variety variety = {}) {
    const Program reference = build(text, Device::reference()), tested = compiled(text);
    std::uint64_t seed = 0;
    for (const DimValues& dims : calls) {
      Call call = random_call(reference, dims, ++seed, variety);
      for (Operand& operand : call.operands) operand.layout.at_end = true;
      if (call.output_layouts.empty()) call.output_layouts.push_back({.at_end = true});
      EXPECT_SAME(tested.signature(), run(reference, call), run(tested, call, {.threads = 3}))
          << fmt::format("at {}, in\n{}", dims, text);
    }
  }
};

INSTANTIATE_TEST_SUITE_P(, CpuProducts, testing::ValuesIn(host_and_narrower_levels()), [](const auto& level) {
  return level.param.empty() ? "host" : level.param.substr(level.param.rfind('-') + 1);
});

TEST_P(CpuProducts, FewRowsOfEachClass) {
  for (const bool turned : {false, true}) {
    expect_exact(product("f32", "f32", turned),
                 {sizes(1, 131, 2113), sizes(1, 7, 65), sizes(3, 257, 70), sizes(7, 128, 9), sizes(16, 129, 131),
                  sizes(2, 1, 3), sizes(35, 17, 37)});
    expect_exact(product("f64", "f64", turned), {sizes(1, 131, 67), sizes(9, 133, 71)});
  }
}

TEST_P(CpuProducts, NarrowWeightsAreWidenedInRegisters) {
  for (const bool turned : {false, true}) {
    expect_exact(product("f32", "bf16", turned, "cast(w, f32)"), {sizes(1, 151, 77)}, {.values = true});
    expect_exact(product("f16", "f16", turned), {sizes(3, 151, 7)});
    expect_exact(product("f32", "i8", turned, "cast(w, f32) * scale"), {sizes(1, 151, 77), sizes(1, 32, 128)});
  }
}

TEST_P(CpuProducts, WeightsWithAScaleForEachGroup) {
  expect_exact(R"(dim G, N
    input a: f32[2, G * 32]
    input b: i8[N, G, 32]
    input scale: f32[N, G, 1]
    y = linear(a, reshape(cast(b, f32) * scale, [N, G * 32]))
    output y)",
               {{{"G", 5}, {"N", 19}}});
}

TEST_P(CpuProducts, BatchesOfSmallOnesInAnyLayout) {
  expect_exact("dim B, M, K, N\ninput a: f32[B, M, K]\ninput b: f32[B, K, N]\ny = a @ b + uniform([B, M, N])\noutput y",
               {{{"B", 70}, {"M", 16}, {"K", 16}, {"N", 16}},
                {{"B", 33}, {"M", 3}, {"K", 3}, {"N", 3}},
                {{"B", 3}, {"M", 20}, {"K", 9}, {"N", 5}}},
               {.layouts = true, .values = true});
}

TEST_P(CpuProducts, LongDepth) {
  expect_exact(product("f32", "f32", false), {sizes(8, 40001, 8), sizes(18, 2048, 19), sizes(2, 16385, 131)});
  expect_exact(product("f32", "f32", true),
               {sizes(5, 2177, 7), sizes(1, 300001, 1), sizes(2, 643, 2), sizes(1, 16384, 131)});
  expect_exact(product("f64", "f64", true), {sizes(2, 2305, 2)});
}

TEST_P(CpuProducts, PackedBlocksWithEachKindOfLeftOperand) {
  // Several blocks of columns and of k, a last tile of one row, and an odd depth.
  expect_exact(product("f32", "f32", true), {sizes(67, 1153, 131)});
  expect_exact(product("bf16", "f32", false), {sizes(49, 387, 259)});
  const std::string transposed =
      "dim M, K, N\ninput a: f32[K, M]\ninput b: f32[K, N]\ny = transpose(a, 0, 1) @ b\noutput y";
  expect_exact(transposed, {sizes(19, 131, 770)});
  expect_exact(replaced(transposed, "f32", "i8"), {sizes(75, 2, 770)});
}

TEST_P(CpuProducts, OneRowPastAnOperandWithRuns) {
  expect_exact(R"(input a: f32[6, 1]
    input b: f32[2, 3, 17]
    y = transpose(a, 0, 1) @ transpose(reshape(permute(b, [2, 1, 0]), [17, 6]), 0, 1)
    output y)",
               {{}});
}

TEST_P(CpuProducts, ImagesWithMasksShortRunsAndLongRuns) {
  const std::string text =
      "dim H, W\ninput x: f32[2, 2, H, W]\ninput w: f32[17, 2, 3, 3]\ny = conv(x, w, padding=[1])\noutput y";
  expect_exact(text, {{{"H", 9}, {"W", 23}}});
  expect_exact(replaced(text, "padding", "stride=[2], padding"), {{{"H", 11}, {"W", 37}}, {{"H", 3}, {"W", 261}}});
}

TEST_P(CpuProducts, AttentionOverSeveralGroupsOfQueriesAndPartsOfKeys) {
  expect_exact(read_source("benchmarks/products/causal.norn"),
               {{{"H", 2}, {"Q", 35}, {"L", 131}, {"D", 5}}, {{"H", 2}, {"Q", 55}, {"L", 541}, {"D", 67}}});
}

TEST_P(CpuProducts, BytesInEverySchedule) {
  for (const bool turned : {false, true}) {
    expect_exact(product("i8", "i8", turned),
                 {sizes(1, 151, 77), sizes(5, 129, 9), sizes(5, 2, 9), sizes(3, 2307, 7), sizes(67, 1027, 70)});
  }
}

TEST_P(CpuProducts, BytesNeverSaturate) {
  // The second depth takes the sums past 2^31, where they wrap.
  const Program tested = compiled(product("i8", "i8", true));
  for (const auto& [rows, depth] : {std::pair(3, 64), std::pair(3, 140000), std::pair(70, 64)}) {
    for (const auto& [a, b] : {std::pair(-128, -128), std::pair(-128, 127), std::pair(127, 127)}) {
      const Results y =
          run(tested, {Array(i8, {rows, depth}, {double(a)}), Array(i8, {20, depth}, {double(b)}), Array(f32, {20})});
      const auto expected = static_cast<std::int32_t>(std::int64_t{a} * b * depth);
      EXPECT_SAME(Array(i32, {rows, 20}, {double(expected)}), y[0]) << a << " times " << b << ", " << depth << " times";
    }
  }
}

/// The best instruction for products of bytes: the host's, or that of the named levels.
std::string byte_instruction(bool of_host) {
#ifdef __x86_64__
  const bool has_vnni =
      __builtin_cpu_supports("avx512bw") ? __builtin_cpu_supports("avx512vnni") : __builtin_cpu_supports("avxvnni");
  return of_host && has_vnni ? "vpdpbusd\t" : "pmaddwd\t";
#else
  return of_host && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0 ? "sdot\t" : "mla\t";
#endif
}

TEST_P(CpuProducts, BytesUseDotProductInstructions) {
  const Program tested = compiled(product("i8", "i8", true));
  for (const int rows : {1, 100}) {
    const std::string code = tested.emit(Stage::assembly, placeholders(tested, sizes(rows, 256, 256)));
    EXPECT_TRUE(mentions(code, {byte_instruction(GetParam().empty())}));
    EXPECT_EQ(code.find("pmaddubsw"), std::string::npos);
  }
}

TEST(CpuProductChoice, FollowsTheClassesOfTheSizes) {
  const std::string text = product("f32", "f32", true);
  EXPECT_TRUE(mentions(explained(text, sizes(16, 768, 50257)), {"few_rows"}));
  EXPECT_TRUE(mentions(explained(text, sizes(50257, 768, 3)), {"few_rows"}));
  EXPECT_TRUE(mentions(explained(text, sizes(32, 32, 32)), {"few_rows"}));
  EXPECT_TRUE(mentions(explained(text, sizes(100, 768, 768)), {"packed_product", "read in place"}));
  EXPECT_TRUE(mentions(explained(text, sizes(8, 1000000, 8)), {"long_product"}));
  EXPECT_TRUE(mentions(explained(text, sizes(1, 1000000, 1)), {"long_dots"}));
  EXPECT_TRUE(mentions(explained(text, sizes(1, 1024, 1)), {"long_dots"}));
  const std::string depthwise =
      "input x: f32[96, 56, 56]\ninput w: f32[96, 1, 3, 3]\ny = conv(x, w, padding=1, groups=96)\noutput y";
  EXPECT_TRUE(mentions(explained(depthwise, {}), {"packed_product"}));
}

TEST(CpuProductChoice, NarrowWeightsAreTurnedAsWords) {
  const DimValues dims = sizes(1, 768, 768);
  EXPECT_TRUE(mentions(explained(product("f32", "i8", true, "cast(w, f32) * scale"), dims), {"words"}));
  EXPECT_TRUE(mentions(explained(product("bf16", "bf16", true), dims), {"words"}));
  EXPECT_TRUE(mentions(explained(product("f32", "f32", true), dims), {"values"}));
}

TEST(CpuProductChoice, NewSizesOfAttentionNeedFewVariants) {
  const Program program = build(read_source("benchmarks/products/causal.norn"), Device::cpu());
  for (int length = 50; length < 300; length += 37) {
    for (const int queries : {1, length})
      run(program, random_call(program, {{"H", 2}, {"Q", queries}, {"L", length}, {"D", 8}}, 1));
  }
  EXPECT_LE(variants(program), 2);
}

TEST(CpuProductChoice, NewSizesNeedFewVariants) {
  const Program program = build(product("f32", "f32", true), Device::cpu());
  for (int rows = 1; rows <= 16; ++rows)
    run(program, random_call(program, sizes(rows, 100 + 7 * rows, 70 + 13 * rows), 1));
  EXPECT_LE(variants(program), 4);
}

}  // namespace
}  // namespace norn::test

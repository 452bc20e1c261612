// Rolls, other computed positions and strided slices: their values, their bounds, and the instructions that they get.
#include <regex>

#include "backend/fixture.h"

namespace norn::test {
namespace {

using Matrices = std::vector<std::pair<int, int>>;

/// Below, at and past whole vectors, and with several seams in one.
const Matrices kAwkward{{1, 1}, {5, 3}, {3, 16}, {2, 63}, {3, 64}, {2, 65}, {3, 128}, {2, 255}, {4, 256}, {2, 517}};

std::string fusion(const std::string& expression, const std::string& dtype = "f32") {
  return fmt::format("dim R, C\ninput x: {}[R, C]\nscalar k: i64\ny = {}\noutput y", dtype, expression);
}

Call call_with_shift(const Program& program, int rows, int columns, std::int64_t k) {
  Call call = random_call(program, {{"R", rows}, {"C", columns}}, columns);
  call.operands[1] = k;
  return call;
}

class Stepping : public BackEnd {
 protected:
  /// With x against the guard page before it and against that after it. The CPU's levels take turns with the host.
  static void expect_like_interpreter(const std::string& text, const Matrices& sizes,
                                      const std::vector<std::int64_t>& shifts = {0}) {
    const Program reference = build(text, Device::reference());
    for (const std::string& level : on_cuda() ? Strings{""} : host_and_narrower_levels()) {
      const Program tested = program(text, {.cpu = level});
      for (const auto& [rows, columns] : sizes) {
        for (const std::int64_t k : shifts) {
          Call call = call_with_shift(reference, rows, columns, k);
          const Results expected = run(reference, call);
          for (const bool at_end : {false, true}) {
            call.operands[0].layout = {.at_end = at_end};
            EXPECT_SAME(tested.signature(), expected, run(tested, call))
                << fmt::format("at {} x {} with k = {}, for '{}', in\n{}", rows, columns, k, level, text);
          }
        }
      }
    }
  }
};

TEST_P(BackEnd, TakeWrapsClampsAndReflects) {
  const auto taken = [](const std::string& positions, std::int64_t k) {
    const Program tested = program("scalar k: i64\ni = iota(5)\ny = take(i * 10, " + positions + ", 0)\noutput y");
    const Array y = run(tested, {k})[0];
    const auto* first = reinterpret_cast<const std::int64_t*>(y.bytes.data());
    return Sizes(first, first + 5);
  };
  EXPECT_EQ(taken("(i + k) % 5", -7), (Sizes{30, 40, 0, 10, 20}));
  EXPECT_EQ(taken("i - k", 1), (Sizes{40, 0, 10, 20, 30}));
  EXPECT_EQ(taken("i + k", 2), (Sizes{20, 30, 40, 0, 0}));
  EXPECT_EQ(taken("clamp(i + k, 0, 4)", 2), (Sizes{20, 30, 40, 40, 40}));
  EXPECT_EQ(taken("abs(i - k)", 2), (Sizes{20, 10, 0, 10, 20}));
  // 2^63 - 1 is 2 mod 5, and the sum then wraps around to -2^63, which is 2 too.
  EXPECT_EQ(taken("(i + k) % 5", std::numeric_limits<std::int64_t>::max()), (Sizes{20, 20, 30, 40, 0}));
}

TEST_P(Stepping, RollsByAnyShift) {
  expect_like_interpreter(
      fusion("take(x, (iota(C) + k) % C, 1) - take(x, (iota(R) - k) % R, 0)"), kAwkward,
      {0, 1, -1, 70, -1000, (1LL << 31) - 600, -(1LL << 31), std::numeric_limits<std::int64_t>::min()});
}

TEST_P(Stepping, ComputedPositions) {
  for (const char* positions :
       {"iota(C) - 1", "iota(C) + 1", "(iota(C + 4) - 2) % C", "(k - iota(C)) % C", "(2 * iota(C, i32) + 1) % C",
        "clamp(iota(C) - k, 0, C - 1)", "C - 1 - abs(C - 1 - abs(iota(C + 6) - 3))", "rem(iota(C) - k, C)"}) {
    expect_like_interpreter(fusion(fmt::format("take(x, {}, 1)", positions)), kAwkward, {3, -3});
  }
}

TEST_P(Stepping, RollsAmongOtherWork) {
  const std::string roll = "take(x, (iota(C) + k) % C, 1)";
  const Matrices sizes{{0, 4}, {3, 0}, {17, 40}, {3, 130}};
  for (const std::string& expression :
       {"softmax(" + roll + ")", "sum(" + roll + ", 0)", "pad(" + roll + ", 1, 70, 3)",
        "take(pad(" + roll + ", 1, 1, 1), (iota(C) - 1) % C, 1)", "reshape(transpose(" + roll + ", 0, 1), [-1])"}) {
    expect_like_interpreter(fusion(expression), sizes, {-5});
  }
  for (const char* dtype : {"u8", "bf16", "f64"}) expect_like_interpreter(fusion(roll, dtype), kAwkward, {-5});
}

TEST_P(Stepping, RollStaysWithinItsBuffer) {
  const std::vector<std::int64_t> shifts{0, -5, 70, std::numeric_limits<std::int64_t>::min()};
  expect_like_interpreter(fusion("roll(x, [k, 3], [1, 0]) - roll(x, k)"), {{0, 4}, {3, 0}, {5, 3}, {2, 65}, {3, 256}},
                          shifts);
}

TEST_P(Stepping, StridedSlicesStayWithinTheirBuffer) {
  for (const int step : {2, 3, 4, 8, -1, -2, -3}) {
    // With 64 * step + 1 columns and one fewer step, the last lane of a whole vector is the buffer's last element.
    const int whole = 64 * std::abs(step);
    const Matrices sizes{{3, 5}, {2, 100}, {1, whole - std::abs(step) + 1}, {2, whole}, {3, whole + 1}, {2, 3 * whole}};
    const std::string slice =
        step > 0 ? fmt::format("slice(x, 1, 0, C, {})", step) : fmt::format("slice(x, 1, -1, -C - 1, {})", step);
    expect_like_interpreter(fusion(slice), sizes);
    if (std::abs(step) > 2) continue;
    for (const char* dtype : {"bool", "bf16", "f64"}) expect_like_interpreter(fusion(slice, dtype), sizes);
  }
  expect_like_interpreter(fusion("pad(maximum(slice(x, 1, 0, C - 1, 2), slice(x, 1, 1, C, 2)), 1, 4, 1)"), kAwkward);
}

INSTANTIATE_TEST_SUITE_P(, Stepping, testing::Values(Device::cpu(), Device::cuda()),
                         [](const auto& each) { return each.param == Device::cpu() ? "cpu" : "cuda"; });

TEST_P(Compiled, ARollHasOneVariantForAllShifts) {
  const Program tested = program(fusion("take(x, (iota(C) + k) % C, 1)"));
  for (const std::int64_t k : {0, 1, -1, 6, 200, -100000}) run(tested, call_with_shift(tested, 2, 200, k));
  EXPECT_EQ(variants(tested), 1);
}

std::string emitted(Device device, Stage stage, const std::string& expression) {
  const Program tested = build(fusion(expression), device);
  return tested.emit(stage, placeholders(tested, {{"R", 64}, {"C", 1024}}));
}

TEST_P(Compiled, RollsTakeNoWideArithmetic) {
  for (const char* positions : {"(iota(C) + 1) % C", "(iota(C) - k) % 1024", "clamp(iota(C) + k, 0, C - 1)"}) {
    const std::string kernel = emitted(device(), Stage::kernel, fmt::format("take(x, {}, 1)", positions));
    EXPECT_FALSE(std::regex_search(kernel, std::regex(R"( = rem |i64x(?!1 ))"))) << kernel;
  }
}

TEST(SteppedLoads, OfACpuAreWholeVectors) {
  // A load with an offset for each lane, or any with a mask, has a third operand or a vector for its second.
  const auto has_plain_load = [](const std::string& kernel) {
    std::smatch load;
    return std::regex_search(kernel, load, std::regex(R"(f32x\d\d? = load m\d+ (%\d+)(  #.*)?\n)")) &&
           kernel.find(load[1].str() + ": i32x1 ") != std::string::npos;
  };
  for (const char* expression :
       {"take(x, (iota(C) + k) % C, 1)", "roll(x, k, 1)", "roll(x, 3, 1)", "take(x, abs(iota(C) - 1), 1)",
        "slice(x, 1, 0, C, 2)", "slice(x, 1, 1, C, 3)", "slice(x, 1, -1, 0, -4)"}) {
    EXPECT_TRUE(has_plain_load(emitted(Device::cpu(), Stage::kernel, expression))) << expression;
  }
  EXPECT_FALSE(has_plain_load(emitted(Device::cpu(), Stage::kernel, "slice(x, 1, 0, C, 100)")));
}

/// The instructions that one call executes, and those of them that load from a tensor.
std::pair<double, double> counts_on_gpu(const std::string& expression) {
  const Program tested = build(fusion(expression), Device::cuda());
  const Call call = call_with_shift(tested, 16, 1024, 1);
  NORN_DRIVER(norn_sim_reset_counters)();
  run(tested, call);
  return {counters().instructions, NORN_DRIVER(norn_sim_count_instructions)("ld.global")};
}

TEST_F(StandIn, StridedSlicesLoadSixteenBytesAtOnce) {
  constexpr double kPieces = 16 * 1024 / 4.0;
  for (const char* expression : {"slice(x, 1, 0, C, 2)", "slice(x, 1, 1, C, 2)", "flip(x, 1)"}) {
    EXPECT_EQ(counts_on_gpu(expression).second, kPieces) << expression;
  }
}

TEST_F(StandIn, ARollByTakeCostsLittleMoreThanByConcat) {
  const auto by_take = counts_on_gpu("take(x, (iota(C) + 1) % C, 1)");
  const auto by_concat = counts_on_gpu("concat([slice(x, 1, 1, C), slice(x, 1, 0, 1)], 1)");
  RecordProperty("instructions", fmt::format("{} by take, {} by concat", by_take.first, by_concat.first));
  EXPECT_LE(by_take.first, 1.3 * by_concat.first);
  EXPECT_LE(by_take.second, 16 * 1024);
  EXPECT_EQ(counts_on_gpu("take(x, (iota(R) + 1) % R, 0)").second, 16 * 1024 / 4);
}

}  // namespace
}  // namespace norn::test

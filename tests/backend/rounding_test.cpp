// stochastic_cast.
#include "backend/shares.h"

namespace norn::test {
namespace {

constexpr std::array kNarrower{f8e4m3, f8e5m2, f16, bf16, f32};

std::string rounding(DType from, DType to) {
  return fmt::format("dim R, C\ninput x: {}[R, C]\ny = stochastic_cast(x, {})\noutput y", to_string(from),
                     to_string(to));
}

TEST_P(Compiled, StochasticCastsAreTheInterpreters) {
  for (const DType from : {bf16, f32, f64}) {
    std::string text = fmt::format("dim N\ninput x: {}[N]\n", to_string(from));
    for (const DType to : kNarrower)
      text += fmt::format("to_{0} = stochastic_cast(x, {0})\noutput to_{0}\n", to_string(to));
    Random random(1);
    const Call call{{random_array(from, {3001}, random, Fill::wild)}};
    const Program tested = program(text);
    EXPECT_SAME(tested.signature(), run(build(text, Device::reference()), call), run(tested, call));
  }
}

TEST(StochasticCast, LeavesWhatFitsAsItIs) {
  for (const DType to : {f8e4m3, f8e5m2, f16, bf16}) {
    Array all(to, {2, 1 << (8 * size_of(to))});
    for (std::int64_t i = 0; i < all.count(); ++i) all.set_bits(i, i);
    for (const DType from : {f32, f64})
      EXPECT_SAME(all, run(build(rounding(from, to), Device::cpu()), {Array(from, all.shape, all.numbers())})[0]);
  }
}

TEST(StochasticCast, HasItsOperandAsItsMean) {
  constexpr int kSamples = 1 << 16;
  for (const auto& [from, to] :
       {std::pair{f32, f8e4m3}, {f32, f8e5m2}, {f32, f16}, {f32, bf16}, {f64, f16}, {f64, f32}}) {
    const Program tested = build(rounding(from, to), Device::cpu());
    const std::uint64_t one = encode(1, to), sign = encode(-0.0, to), greatest = encode(kInfinity, to) - 1;
    // Zero, subnormal numbers, both sides of a power of two, and the far end.
    for (const std::uint64_t nearer : {0UL, sign, 1UL, sign + 3, one - 1, one, sign + one + 1, greatest - 1}) {
      const double low = decode(nearer, to), high = decode(nearer + 1, to);
      for (const double share : {0x1p-11, 0.3125, 1 - 0x1p-11}) {
        SCOPED_TRACE(fmt::format("{} between {} and {} in {}", share, low, high, to_string(to)));
        const Numbers y = run(tested, {Array(from, {1, kSamples}, {low + share * (high - low)})})[0].numbers();
        const auto further = std::ranges::count(y, high);
        EXPECT_EQ(std::ranges::count(y, low), kSamples - further);
        expect_share(further, kSamples, share);
      }
    }
  }
}

TEST(StochasticCast, ResolvesAMillionthOfTheLeastStep) {
  constexpr int kSamples = 1 << 27;
  const Program ups = build("dim N\ny = sum(stochastic_cast(full([N], 2 ** -45.0), f16) > 0)\noutput y", Device::cpu());
  expect_share(run(ups, {kSamples})[0][0], kSamples, 0x1p-21);
}

TEST(StochasticCast, OverflowsAsCastDoes) {
  const Array x(f32, {1, 4}, {1e6, -1e6, kInfinity, kNan});
  for (const DType to : {f8e4m3, f8e5m2, f16})
    EXPECT_SAME(Array(to, x.shape, x.numbers()), run(build(rounding(f32, to), Device::cpu()), {x})[0]);
}

TEST(StochasticCast, KeepsUpdatesThatRoundingWouldLose) {
  const Results y = run(build(R"(fn add(t, w, lost) {
      return stochastic_cast(cast(w, f32) + 1e-4, bf16), cast(cast(lost, f32) + 1e-4, bf16)
    }
    w, lost = loop(10000, add, [full([4096], 1, bf16), full([], 1, bf16)])
    average = mean(cast(w, f64))
    output average, lost)",
                              Device::cpu()),
                        Call{});
  // One weight's deviation is about 0.09.
  EXPECT_NEAR(y[0][0], 2, 5 * 0.09 / 64);
  EXPECT_EQ(y[1][0], 1);
}

}  // namespace
}  // namespace norn::test

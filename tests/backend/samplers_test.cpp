// The draws that take attempts, in each place where a kernel can have them, and with any parameters.
#include "backend/fixture.h"

namespace norn::test {
namespace {

/// With ordinary x, each has parameters on both sides of its switch of algorithm.
const Strings kSamplers{"gamma([R, C], abs(x), OPTIONS)", "poisson([R, C], abs(x) * 10, OPTIONS)",
                        "binomial([R, C], 100, sigmoid(x), OPTIONS)"};

TEST_P(Compiled, SamplersTakeAnyParameters) {
  const std::string body = R"(a = beta([R, C], abs(x), 0.5, f64)
    b = poisson([R, C], gamma([R, C], 3) * x * 5, key=threefry_key(3))
    c = binomial([R, C], round(x * 30), 0.4, i32)
    d = student_t([R, C], x, bf16)
    e = geometric([R, C], x, u8)
    output a, b, c, d, e)";
  expect_like_interpreter(kMatrix + body, {{{"R", 37}, {"C", 5}}, {{"R", 2}, {"C", 333}}}, {.values = true});
}

TEST_P(Compiled, SamplersFuseWithRowsProductsAndLoops) {
  const Strings bodies{
      "y = dirichlet(abs(x))",
      "y = sum(poisson([R, C], 20 * abs(x[:, 0, None])), 0)",
      "y = gamma([R, R], abs(x @ transpose(x, 0, 1)))",
      "y = gamma([], abs(x), key=fold_in(next_key(), reshape(iota(R * C), [R, C])))",
      // One rate is carried, and the other is not.
      R"(fn grow(t, n) { return n + poisson([R, C], n * 0.5) + poisson([R, C], abs(x) * t * 9) }
         y = loop(4, grow, [full([R, C], 9, i64)]))",
  };
  for (const std::string& body : bodies)
    expect_like_interpreter(kMatrix + body + "\noutput y", {{{"R", 3}, {"C", 130}}});
}

TEST(Samplers, GiveTheSameBitsInStretchesOnAllProcessors) {
  const std::string text = kMatrix + "y = gamma([R, C], 1.01) + binomial([R, C], 100, sigmoid(x), f32)\noutput y";
  const Program reference = build(text, Device::reference());
  for (const std::string& level : processor_levels()) {
    const Program tested = build(text, Device::cpu(), {.cpu = level});
    // Rows that end within a vector, with a stretch, just past one, and in a second item.
    for (const int columns : {65, 2048, 2049, 4096 + 577}) {
      Call call = random_call(reference, {{"R", 1}, {"C", columns}}, 1);
      call.operands[0].layout = {.at_end = true};
      EXPECT_SAME(tested.signature(), run(reference, call), run(tested, call)) << columns << " for " << level;
    }
    EXPECT_TRUE(mentions(tested.emit(Stage::kernel, placeholders(tested, {{"R", 1}, {"C", 1000}})), {"open_slots"}));
  }
}

TEST_P(BackEnd, ASampleIgnoresItsNeighboursTheLengthAndTheShard) {
  Random random(1);
  const Array x = random_array(f32, {40, 9}, random);
  Array others_changed = random_array(f32, x.shape, random, Fill::wild);
  for (std::int64_t i = 0; i < x.count(); i += 7) others_changed.set(i, x[i]);
  for (const std::string& sampler : kSamplers) {
    const Program tested =
        program(kMatrix + "dim all, first\ny = " + replaced(sampler, "OPTIONS", "whole=[all, C], origin=[first, 0]") +
                "\noutput y");
    const Array whole = run(tested, {x, 40, 0})[0], beside_others = run(tested, {others_changed, 40, 0})[0];
    EXPECT_SAME(whole.part(0, 3), run(tested, {x.part(0, 3), 3, 0})[0]) << sampler;
    EXPECT_SAME(whole.part(11, 20), run(tested, {x.part(11, 20), 40, 11})[0]) << sampler;
    for (std::int64_t i = 0; i < x.count(); i += 7) EXPECT_EQ(whole[i], beside_others[i]) << sampler << " at " << i;
  }
}

TEST_P(BackEnd, AWrongParameterInATensorMarksItsElement) {
  const Program tested = program(R"(input x: f64[5]
    reals = stack([gamma([5], x), chi_square([5], x), student_t([5], x), beta([5], 1, x), poisson([5], x, f32)])
    counts = stack([poisson([5], x), binomial([5], x, 0.5), binomial([5], 5, x), geometric([5], x)])
    bytes = poisson([5], x, u8)
    shares = dirichlet(stack([x, full([5], 1.0, f64)], 1))
    chosen = choice(stack([x[:4], full([4], 1.0, f64)], 1), 1)
    output reals, counts, bytes, shares, chosen)");
  const Results y = run(tested, {Array(f64, {5}, {-1, kNan, kInfinity, -kInfinity, 1.5e30})});
  EXPECT_SAME(Array(f32, {5, 5}, {kNan}), y[0]);
  EXPECT_SAME(Array(i64, {4, 5}, {-1}), y[1]);
  EXPECT_SAME(Array(u8, {5}, {255}), y[2]);
  EXPECT_SAME(Array(f32, {5, 2}, {kNan}), y[3]);
  EXPECT_SAME(Array(i64, {4, 1}, {-1}), y[4]);
}

TEST_P(BackEnd, AParameterAtItsEndGivesTheLimit) {
  const Program tested = program(R"(input zero: f32[2]
    reals = stack([gamma([2], zero), beta([2], zero, 1e-3), beta([2], 5, zero), dirichlet(zero + [0, 1e-3])])
    counts = stack([poisson([2], zero), binomial([2], zero, 0.5), binomial([2], 3e9, zero), binomial([2], 3e9, 1 - zero)])
    waits = stack([geometric([2], 1 - zero, i16), geometric([2], zero, i16), poisson([2], zero + 1e6, i16)])
    chosen = concat([choice(zero, 1), choice(zero + [0, 2], 2, false)], 0)
    output reals, counts, waits, chosen)");
  const Results y = run(tested, {Array(f32, {2}, {0.0, -0.0})});
  EXPECT_EQ(y[0].numbers(), (Numbers{0, 0, 0, 0, 1, 1, 0, 1}));
  EXPECT_EQ(y[1].numbers(), (Numbers{0, 0, 0, 0, 0, 0, 3e9, 3e9}));
  EXPECT_EQ(y[2].numbers(), (Numbers{1, 1, 32767, 32767, 32767, 32767}));
  EXPECT_EQ(y[3].numbers(), (Numbers{-1, 1, -1}));
}

TEST_P(BackEnd, APermutationIsTheSameWhetherItsLengthIsKnownOrNot) {
  const Program open = program("dim n, N, first\ny = permutation(n, whole=[N], origin=[first])\noutput y");
  for (const int length : {0, 100, 65536, 65537}) {
    // The stand-in would take long to sort so many.
    if (is_slow() && length == 65536) continue;
    const int count = std::min(length, 50), first = (length - count) / 2;
    const Program known = program(fmt::format("y = permutation({})[{}:{}]\noutput y", length, first, first + count));
    EXPECT_SAME(run(known, Call{})[0], run(open, {count, length, first})[0]) << length;
  }
}

}  // namespace
}  // namespace norn::test

// Keys, and how draws are numbered and checked. The streams' known answers are tested on every back end elsewhere.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "evaluate.h"

namespace norn::testing {
namespace {

constexpr const char* kDraws[] = {"random_bits({}, u16, {})",
                                  "uniform({}, bf16, -3, 0.7, {})",
                                  "uniform({}, f64, {})",
                                  "normal({}, f16, {})",
                                  "truncated_normal({}, -1, 2, {})",
                                  "exponential({}, {})",
                                  "gumbel({}, f64, {})",
                                  "bernoulli({}, 0.4, {})",
                                  "randint({}, -5, 1000, i32, {})",
                                  "randint({}, 0, 3000000000, {})",
                                  "uniform({}, f8e4m3, -3, 0.7, {})",
                                  "laplace({}, {})",
                                  "cauchy({}, f64, {})",
                                  "student_t({}, 0.5, {})",
                                  "beta({}, 0.5, 2, f16, {})",
                                  "poisson({}, 30, {})",
                                  "binomial({}, 9, 0.6, u8, {})",
                                  "geometric({}, 0.2, {})"};

std::string draw(const char* form, const std::string& shape, const std::string& options) {
  return fmt::format(fmt::runtime(form), shape, options);
}

void expect_same(const std::string& a, const std::string& b, const Operands& operands = {}) {
  const std::string result = evaluate(a, operands);
  EXPECT_FALSE(result.starts_with("error")) << result;
  EXPECT_EQ(result, evaluate(b, operands)) << a << " and " << b;
}

TEST(Draws, ABoxEqualsThatSliceOfTheWhole) {
  for (const std::string key : {"key=philox_key(1, 4)", "key=threefry_key(1)"}) {
    for (const char* form : kDraws) {
      expect_same(draw(form, "[2, 3]", key + ", whole=[5, 7], origin=[3, 1]"),
                  "slice(slice(" + draw(form, "[5, 7]", key) + ", 0, 3, 5), 1, 1, 4)");
    }
  }
  expect_same("normal([5], key=torch_cuda_key(0, 0, 256), whole=[3000], origin=[1500])",
              "slice(normal([3000], key=torch_cuda_key(0, 0, 256)), 0, 1500, 1505)");
}

TEST(Draws, EachKeyOfABatchNumbersItsOwnDraw) {
  const Operands operands{"seeds: i64[2] = 5 6", "x: f32[2, 5] = 1 2 3 4 5 1 2 3 4 5"};
  for (const std::string maker : {"key=philox_key", "key=threefry_key"}) {
    for (const char* form : kDraws) {
      expect_same("take(" + draw(form, "[2, 3]", maker + "(seeds)") + ", 1, 0)", draw(form, "[2, 3]", maker + "(6)"),
                  operands);
    }
    expect_same("take(dropout(x, 0.5, " + maker + "(seeds)), 1, 0)", "dropout(take(x, 1, 0), 0.5, " + maker + "(6))",
                operands);
    expect_same("take(categorical(x, " + maker + "(seeds)), 1, 0)", "categorical(take(x, 1, 0), " + maker + "(6))",
                operands);
  }
}

TEST(Draws, KeylessDrawsTakePositionsFromLeftToRight) {
  // The generator of these tests has seed 42 and offset 8.
  expect_same("normal([3]) - uniform([3])",
              "normal([3], key=philox_key(42, 8)) - uniform([3], key=philox_key(42, 12))");
  expect_same("[normal([3]), uniform([3], key=next_key())][1]", "uniform([3], key=philox_key(42, 12))");
  EXPECT_EQ(evaluate("concat([key_data(next_key()), key_data(next_key())], 0)"), "u64[4] 42 8 42 12");
}

TEST(Draws, ParametersGiveTheSameBitsAsLiteralsScalarsAndTensors) {
  for (const char* form :
       {"uniform([64], f32, {}, {})", "uniform([64], f16, {}, {})", "uniform([64], bf16, {}, {})",
        "normal([64], f32, {}, {})", "truncated_normal([64], {}, {})", "randint([64], {} - 9, {}, i8)",
        "randint([64], {} - 9, {}, key=threefry_key(1))", "bernoulli([64], {} + {} * 0.25)", "bernoulli([64], {} + {})",
        "bernoulli([64], {} * {})", "dropout(iota(64), {} + {} * 0.25)"}) {
    expect_same(draw(form, "0", "1"), draw(form, "zero", "one"), {"zero: i32 = 0", "one: i32 = 1"});
    expect_same(draw(form, "0", "1"), draw(form, "zero", "one"), {"zero: i32[1] = 0", "one: i32[] = 1"});
  }
}

TEST(Draws, StayWithinTheirBounds) {
  const auto distinct = [](const std::string& expression) {
    const std::vector<double> values = numbers(expression);
    return std::set(values.begin(), values.end());
  };
  EXPECT_EQ(distinct("uniform([200], bf16, 254, 258)"), (std::set<double>{254, 255, 256}));
  EXPECT_EQ(distinct("uniform([200], f16, -2052, -2047)"), (std::set<double>{-2052, -2050, -2048}));
  EXPECT_EQ(distinct("uniform([200], f32, 2 ** 24, 2 ** 24 + 4)"), (std::set<double>{0x1p24, 0x1p24 + 2}));
  EXPECT_EQ(distinct("uniform([200], f16, -2 ** -23, 0)"), (std::set<double>{-0x1p-23, -0x1p-24}));
  EXPECT_EQ(distinct("truncated_normal([200], 1, 1 + 2 ** -6, bf16)"), std::set<double>{1 + 0x1p-7});
  for (const std::string key : {"key=philox_key(1))", "key=threefry_key(1))"}) {
    EXPECT_EQ(distinct("randint([200], 253, 256, u8, " + key), (std::set<double>{253, 254, 255}));
    EXPECT_EQ(distinct("randint([4000], -128, 128, i8, " + key).size(), 256);
    EXPECT_EQ(distinct("randint([200], 0, 2 ** 32, u32, " + key).size(), 200);
  }
}

TEST(Draws, DropoutKeepsEverythingAtZeroAndNothingAtOne) {
  expect_results({"x: f32[4] = 1 -2 inf nan", "zero: f64 = 0", "one: f64 = 1"},
                 {{"dropout(x, 0)", "f32[4] 1 -2 inf nan"},
                  {"dropout(x, zero)", "f32[4] 1 -2 inf nan"},
                  {"dropout(x, 1)", "f32[4] 0 0 0 0"},
                  {"dropout(x, one)", "f32[4] 0 0 0 0"}});
}

TEST(Draws, RefuseBadParametersThatTheHostSees) {
  expect_errors(
      {"x: f32[2, 3] =", "p: f64 = 1.1", "n: i64 = -6"},
      {{"dropout(x, 1.1)", "dropout: p must be in [0, 1]; got 1.1"},
       {"bernoulli([2], nan)", "p must be in [0, 1]"},
       {"dropout(x, p)", "at the call: dropout: p must be in [0, 1]"},
       {"bernoulli([2], 1 - p)", "at the call: bernoulli"},
       {"uniform([2], bf16, 256, 256.5)", "low must be below high once both are rounded to bf16"},
       {"uniform([2], f32, -3e38, 3e38)", "high - low must be finite"},
       {"uniform([2], f32, p)", "at the call: uniform"},
       {"normal([2], std=-1e-60)", "std must be at least 0"},
       {"normal([2], mean=nan)", "mean must not be NaN"},
       {"truncated_normal([2], 1, 1)", "strictly between"},
       {"truncated_normal([2], 8, 9)", "too far out for f32"},
       {"randint([2], 3, 3)", "low must be below high"},
       {"randint([2], 0, 257, u8)", "within the range of u8; got 257"},
       {"randint([2], n, 5, u32)", "at the call: randint: low must be within"},
       {"randint([2], 0, 1.5)", "high must be an integer"},
       {"randint([2], -2 ** 63, 2 ** 63)", "below 2 ** 64"},
       {"uniform([2], i32)", "dtype must be a float type"},
       {"random_bits([2], f32)", "an integer type"},
       {"bernoulli([3], x)", "p 'x' has shape [2, 3]"},
       {"uniform([2], whole=[3], origin=[2])", "must end within whole"},
       {"uniform([2], origin=[2])", "origin needs whole"},
       {"uniform([2], whole=[3, 3])", "the draw has rank 1"},
       {"gamma([2], 0)", "concentration must be in (0, 1e+30] as an f32; got 0"},
       {"gamma([2], 1e-50)", "concentration must be in (0, 1e+30] as an f32; got 1e-50"},
       {"beta([2], 1, n)", "at the call: beta: b must be in"},
       {"chi_square([2], inf)", "df must be in"},
       {"student_t([2], nan)", "df must be in"},
       {"gamma([2], 1, i32)", "dtype must be a float type"},
       {"gamma([2], 2, whole=[2 ** 55 + 1])", "at most 2 ** 55 elements"},
       {"dirichlet(1.0)", "no axis of categories"},
       {"dirichlet(x, whole=[2, 4])", "whole must have the last axis of concentration 'x'"},
       {"poisson([2], n)", "at the call: poisson: rate must be in [0, 1e+15]"},
       {"poisson([2], 1, bool)", "dtype must be an integer type"},
       {"binomial([2], 2.5, 0.5)", "count must be a whole number"},
       {"binomial([2], 2, 1.5)", "p must be in [0, 1]; got 1.5"},
       {"geometric([2], 0)", "p must be in (0, 1]"},
       {"permutation(-1)", "n must not be negative"},
       {"permutation(5, torch_cuda_key(1, 0, 256))", "gives only uniform and normal"},
       {"choice(x, 4, replace=false)", "without replacement, count must be at most"},
       {"choice(1.0, 1)", "no axis of categories"},
       {"choice([1, 2, 3], 5, key=philox_key(iota(4)))", "no axis of categories after the batch of keys"},
       {"choice([1, -1], 3)", "weights must be finite and not negative; got -1"},
       {"dirichlet([0.5, -1])", "concentration must be in (0, 1e+30] as an f32; got -1"},
       {"poisson([2], [1, n])", "at the call: poisson: rate must be"},
       {"uniform([2], low=[0, 2], high=1)", "low must be below high once both are rounded to f32; got 2 and 1"},
       {"uniform([2], low=[0, -inf], high=[1, 1])", "high - low must be finite; got -inf and 1"},
       {"normal([2], std=[1, -1])", "std must be at least 0; got -1"},
       {"normal([2], mean=[1, nan])", "mean must not be NaN"},
       {"truncated_normal([2], [0, 8], [1, 9])", "too far out for f32; got 8 and 9"},
       {"bernoulli([2], [0.5, 1.5])", "p must be in [0, 1]; got 1.5"},
       {"dropout(x, [0, 0, 2])", "p must be in [0, 1]; got 2"},
       {"randint([2], [0, 10], 5)", "low must be below high; got 10 and 5"},
       {"randint([2], iota(2), [5, 257], u8)", "within the range of u8; got 257"},
       {"randint([2], [0, n], 5, u32)", "at the call: randint: low must be within"},
       {"stochastic_cast(iota(2), bf16)", "must be a float, but has type i64"},
       {"stochastic_cast(x, i8)", "dtype must be a float type"},
       {"categorical(1.0)", "no axis of categories"},
       {"dropout(x, 0.5, key=philox_key(iota(3)))", "axis 0 of the batch of keys has 3 elements"},
       {"key_data(philox_key(1, 2))", "philox_key: offset must be a multiple of 4; got 2"},
       {"key_data(philox_key(1, n))", "at the call: philox_key: offset must be a multiple of 4"}});
}

TEST(Keys, AreOpaqueAndTyped) {
  expect_errors({"x: f32[2] ="}, {{"philox_key(1) + 1", "a key has no '+'"},
                                  {"exp(next_key())", "x must be a tensor or a number, but is a key"},
                                  {"next_key()", "a key cannot be an output"},
                                  {"uniform([2], key=3)", "key must be a key, but is the integer 3"},
                                  {"philox_key(0.5)", "seed must be an integer"},
                                  {"wrap_key(x)", "u64[..., 2] for Philox"},
                                  {"wrap_key(iota(3, u32))", "has 3 elements, but a key has 2"},
                                  {"split(next_key(), 0)", "count must be in"},
                                  {"fold_in(torch_cuda_key(0, 0, 256), 1)", "derives no other keys"},
                                  {"key_data(torch_cuda_key(0, 0, 256))", "would read it as Philox"},
                                  {"dropout(x, 0.5, key=torch_cuda_key(0, 0, 256))", "only uniform and normal"},
                                  {"torch_cuda_key(0, 0, 32)", "threads must fill a block"}});
}

TEST(Keys, KeepTheirWordsThroughKeyData) {
  expect_results(
      {"seeds: i64[2] = 4294967298 -1", "offset: i32[] = 7"},
      {{"key_data(wrap_key(key_data(threefry_key(seeds))))", "u32[2, 2] 1 2 4294967295 4294967295"},
       {"key_data(wrap_key(key_data(philox_key(seeds, offset))))", "u64[2, 2] 4294967298 4 18446744073709551615 4"}});
}

TEST(Keys, DeriveAlikeOnTheHostAndInAFusion) {
  // jax.random.split(jax.random.key(42))
  EXPECT_EQ(HostKey::threefry(42).split()[0].data(), (std::array<std::uint64_t, 2>{1832780943, 270669613}));
  EXPECT_EQ(HostKey::threefry(42).split()[1].data(), (std::array<std::uint64_t, 2>{64467757, 2916123636}));
  for (const auto& [key, maker, type] : {std::tuple(HostKey::philox(42), "philox_key", "u64"),
                                         std::tuple(HostKey::threefry(42), "threefry_key", "u32")}) {
    const std::string expected =
        fmt::format("{}[2] {}", type, fmt::join(key.fold_in(INT64_MAX).split(3)[2].data(), " "));
    for (const char* seed : {"42", "seed"}) {
      EXPECT_EQ(evaluate(fmt::format("key_data(split(fold_in({}({}), -1), 3)[2])", maker, seed), {"seed: i32[] = 42"}),
                expected);
    }
  }
  EXPECT_TRUE(contains(error_of([] { HostKey::philox(1, 2); }), "multiple of 4"));
}

TEST(Keys, TorchCudaOffsetFollowsTheGrid) {
  EXPECT_EQ(torch_cuda_offset(0, f32, 270336), 0);
  EXPECT_EQ(torch_cuda_offset(16, f32, 270336), 4);
  EXPECT_EQ(torch_cuda_offset(3'000'000, f32, 270336), 12);
  EXPECT_EQ(torch_cuda_offset(3'000'000, f64, 270336), 24);
  EXPECT_TRUE(contains(error_of([] { torch_cuda_offset(1, f32, 0); }), "at least 256 threads"));
}

}  // namespace
}  // namespace norn::testing

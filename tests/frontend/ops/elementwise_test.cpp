// Promotion, and the results of elementwise operations in special cases.
#include <sstream>

#include "evaluate.h"

namespace norn::testing {
namespace {

TEST(Promotion, TensorsFollowTheTable) {
  // torch.promote_types, and where that refuses, the narrowest signed type that holds both.
  std::istringstream table(R"(
      bool i8   i16  i32  i64  u8   u16  u32  u64  f16  bf16 f32  f64
      i8   i8   i16  i32  i64  i16  i32  i64  -    f16  bf16 f32  f64
      i16  i16  i16  i32  i64  i16  i32  i64  -    f16  bf16 f32  f64
      i32  i32  i32  i32  i64  i32  i32  i64  -    f16  bf16 f32  f64
      i64  i64  i64  i64  i64  i64  i64  i64  -    f16  bf16 f32  f64
      u8   i16  i16  i32  i64  u8   u16  u32  u64  f16  bf16 f32  f64
      u16  i32  i32  i32  i64  u16  u16  u32  u64  f16  bf16 f32  f64
      u32  i64  i64  i64  i64  u32  u32  u32  u64  f16  bf16 f32  f64
      u64  -    -    -    -    u64  u64  u64  u64  f16  bf16 f32  f64
      f16  f16  f16  f16  f16  f16  f16  f16  f16  f16  f32  f32  f64
      bf16 bf16 bf16 bf16 bf16 bf16 bf16 bf16 bf16 f32  bf16 f32  f64
      f32  f32  f32  f32  f32  f32  f32  f32  f32  f32  f32  f32  f64
      f64  f64  f64  f64  f64  f64  f64  f64  f64  f64  f64  f64  f64)");
  for (int i = 0; i < 13 * 13; ++i) {
    std::string expected;
    table >> expected;
    Fusion f;
    const Value a = f.input("a", static_cast<DType>(i / 13), {2}), b = f.input("b", static_cast<DType>(i % 13), {2});
    if (expected == "-") {
      EXPECT_TRUE(contains(error_of([&] { a + b; }), "add: no type holds both u64 and i"));
    } else {
      EXPECT_EQ(to_string((a + b).dtype()), expected) << i / 13 << " " << i % 13;
    }
  }
}

TEST(Promotion, LowerTiersOnlyLiftTheCategory) {
  expect_results({"h: f16[1] = 2", "n: i8[1] = 3", "c: bool[1] = 1", "z: f64[] = 0.5", "k: i64[] = 2", "p: f64 = 0.5",
                  "s: f32 = 4", "m: i32 = 7"},
                 {{"h * 0.5", "f16[1] 1"},
                  {"h * p", "f16[1] 1"},
                  {"h * z", "f16[1] 1"},
                  {"h + n", "f16[1] 5"},
                  {"n + k", "i8[1] 5"},
                  {"n + m", "i8[1] 10"},
                  {"n * 0.5", "f32[1] 1.5"},
                  {"n * p", "f32[1] 1.5"},
                  {"n * z", "f64[1] 1.5"},
                  {"c + 1", "i64[1] 2"},
                  {"c + m", "i64[1] 8"},
                  {"c + c", "bool[1] true"},
                  {"n / n", "f32[1] 1"},
                  {"k * p", "f32[] 1"},
                  {"where(c, 1.0, 0.0)", "f32[1] 1"},
                  {"where(c, 1, 0)", "i64[1] 1"},
                  {"where(c, h, p)", "f16[1] 2"},
                  {"1 - p", "f64[] 0.5"},
                  {"s * 0.5", "f32[] 2"},
                  {"s * p", "f64[] 2"},
                  {"m + 1", "i32[] 8"},
                  {"m / 2", "f64[] 3.5"},
                  {"h * sqrt(s)", "f16[1] 4"},
                  {"n * cast(p, f64)", "f64[1] 1.5"},
                  {"1.5", "f32[] 1.5"},
                  {"2 + 3", "i64[] 5"}});
}

TEST(Promotion, DimsAreIntegerScalarsAndTheirQuotientsFloats) {
  expect_results({"x: i32[3] = 1 2 3"}, {{"x * shape(x)[0]", "i32[3] 3 6 9"},
                                         {"x * (shape(x)[0] / 2)", "f32[3] 1.5 3 4.5"},
                                         {"x * (shape(x)[0] / 1)", "f32[3] 3 6 9"},
                                         {"x * ceil(shape(x)[0] / 2)", "i32[3] 2 4 6"},
                                         {"where(shape(x)[0] > 2, x, 0)", "i32[3] 1 2 3"}});
}

TEST(Promotion, LiteralsAreRoundedOnceToTheTypeComputedIn) {
  // bf16(0.999) is 1, but 0.999 * 255 - 255 is not 0 in f32.
  EXPECT_EQ(numbers("fma(0.999, x, -255)", {"x: bf16[1] = 255"}), std::vector{-0.255859375});
  expect_results({"x: f32[1] = 1", "p: f64 = 1e-12"},
                 {{"x * ((1 + p) - 1) > 0", "bool[1] true"}, {"x * ((1 + 1e-12) - 1) > 0", "bool[1] true"}});
}

TEST(Elementwise, ComparesIntegersByValue) {
  expect_results(
      {"u: u8[2] = 0 255", "w: u64[2] = 0 18446744073709551615", "i: i8[2] = -1 1", "s: i64 = -1", "k: i32[] = 256"},
      {{"u < 300", "bool[2] true true"},
       {"u == -1", "bool[2] false false"},
       {"u > s", "bool[2] true true"},
       {"256 == u", "bool[2] false false"},
       {"u < k", "bool[2] true true"},
       {"w > -1", "bool[2] true true"},
       {"w <= s", "bool[2] false false"},
       {"s != w", "bool[2] true true"},
       {"i == 255", "bool[2] false false"},
       {"i < 0xFFFFFFFFFFFFFFFF", "bool[2] true true"},
       {"i == 0xFFFFFFFFFFFFFFFF", "bool[2] false false"},
       {"i < u", "bool[2] true true"},
       {"i < w", "bool[2] true true"},
       {"unsqueeze(w, 1) <= i", "bool[2, 2] false true false false"},
       {"-k < max(w)", "bool[] true"},
       {"0 <= i < 5", "bool[2] false true"}});
}

TEST(Elementwise, LiteralsThatDoNotFitWrapOnlyWithTheResult) {
  expect_results({"u: u8[2] = 7 255"}, {{"u + 300", "u8[2] 51 43"},
                                        {"u & ~1", "u8[2] 6 254"},
                                        {"u % 256", "u8[2] 7 255"},
                                        {"u // 258", "u8[2] 0 0"},
                                        {"clamp(u, -1, 300)", "u8[2] 7 255"},
                                        {"u << 256", "u8[2] 0 0"},
                                        {"u ** -1", "u8[2] 0 0"}});
}

TEST(Elementwise, IntegerDivisionFollowsPythonOrCAndNeverTraps) {
  expect_results({"a: i32[7] = 7 -7 7 -7 5 -2147483648 -6", "b: i32[7] = 2 2 -2 -2 0 -1 3"},
                 {{"a // b", "i32[7] 3 -4 -4 3 0 -2147483648 -2"},
                  {"a % b", "i32[7] 1 1 -1 -1 0 0 0"},
                  {"trunc_div(a, b)", "i32[7] 3 -3 -3 3 0 -2147483648 -2"},
                  {"rem(a, b)", "i32[7] 1 -1 1 -1 0 0 0"},
                  {"a // 4", "i32[7] 1 -2 1 -2 1 -536870912 -2"},
                  {"a % -3", "i32[7] -2 -1 -2 -1 -1 -2 0"},
                  {"a % 0", "i32[7] 0 0 0 0 0 0 0"},
                  {"b ** -1", "i32[7] 0 0 0 0 0 -1 0"},
                  {"b ** 3", "i32[7] 8 8 -8 -8 0 -1 27"},
                  {"b >> 32", "i32[7] 0 0 -1 -1 0 -1 0"},
                  {"b << -1", "i32[7] 0 0 0 0 0 0 0"},
                  {"fma(b, b, 1)", "i32[7] 5 5 5 5 1 2 10"},
                  {"sign(b)", "i32[7] 1 1 -1 -1 0 -1 1"}});
}

TEST(Elementwise, FloatDivisionFollowsPython) {
  expect_results({"a: f64[8] = 7.5 -7.5 1 6 -0 1 -1 -1", "b: f64[8] = 2 2 0.1 -3 2 0 inf -4"},
                 {{"a // b", "f64[8] 3 -4 9 -2 -0 inf -1 0"},
                  {"a % b", "f64[8] 1.5 0.5 0.09999999999999995 -0 0 nan inf -1"},
                  {"rem(a, b)", "f64[8] 1.5 -1.5 0.09999999999999995 0 -0 nan -1 -1"},
                  {"trunc_div(a, b)", "f64[8] 3 -3 10 -2 -0 inf -0 0"}});
}

TEST(Elementwise, KeepsNaNAndSignedZeros) {
  expect_results({"x: f32[6] = nan -0 0 -2.5 3.5 inf"},
                 {{"sign(x)", "f32[6] nan -0 0 -1 1 1"},
                  {"relu(x)", "f32[6] nan 0 0 0 3.5 inf"},
                  {"minimum(x, 0)", "f32[6] nan -0 0 -2.5 0 0"},
                  {"clamp(x, 1, -1)", "f32[6] nan -1 -1 -1 -1 -1"},
                  {"clamp(x, high=1)", "f32[6] nan -0 0 -2.5 1 1"},
                  {"round(x)", "f32[6] nan -0 0 -2 4 inf"},
                  {"cast(x, i8)", "i8[6] 0 0 0 -2 3 127"},
                  {"x ** 2", "f32[6] nan 0 0 6.25 12.25 inf"},
                  {"isnan(x)", "bool[6] true false false false false false"},
                  {"isinf(-x)", "bool[6] false false false false false true"},
                  {"isfinite(x)", "bool[6] false true true true true false"},
                  {"logical_not(x)", "bool[6] false true true false false false"},
                  {"logical_and(x, x > 0)", "bool[6] false false false false true true"},
                  {"x >= 0", "bool[6] false true true false true true"},
                  {"bitcast(-x, u32) >> 22", "u32[6] 511 0 512 256 769 1022"},
                  {"bitcast(0x3F800000, f32)", "f32[] 1"},
                  {"rsqrt(x * x)", "f32[6] nan inf inf 0.4 0.2857143 0"}});
}

TEST(Elementwise, BroadcastsDeclaredOnes) {
  expect_results({"a: i32[2, 1] = 10 20", "b: i32[3] = 1 2 3"},
                 {{"a + b", "i32[2, 3] 11 12 13 21 22 23"}, {"where(b > 1, a, -1)", "i32[2, 3] -1 10 10 -1 20 20"}});
}

TEST(Elementwise, NamesTheOperationAndTheOperandInErrors) {
  expect_errors({"x: f32[2, 3] =", "w: f32[4] =", "c: bool[4] =", "u: u64[4] =", "i: i64[4] ="},
                {{"x + w", "add: axis 1 of 'x' has 3 elements, but axis 0 of 'w' has 4"},
                 {"w & 1", "bitwise_and: expected integers, but 'w' has type f32"},
                 {"c - c", "sub: expected numbers, but 'c' has type bool"},
                 {"c << c", "shift_left: expected integers"},
                 {"where(w, 1, 2)", "where: the condition 'w' must be bool, but has type f32"},
                 {"u - i", "sub: no type holds both u64 and i64"},
                 {"u // -1", "no type holds both -1 and u64"},
                 {"bitcast(w, i64)", "bitcast: 'w' has the 32 bits of f32, but i64 has 64"},
                 {"bitcast(c, u8)", "bool has no bit pattern"},
                 {"clamp(w)", "clamp: give low, high or both"},
                 {"clamp(x, w)", "clamp: axis 1 of 'x' has 3 elements"}});
}

}  // namespace
}  // namespace norn::testing

// Conversions and the semantics of the elementwise primitives.
#include "graph/evaluate.h"

#include <gtest/gtest.h>

#include "numerics/math/convert.h"

namespace norn {
namespace {

using graph::Op;
using math::Scalar;

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

Bits cast(Bits bits, DType from, DType to) { return graph::evaluator(Op::cast, from, to)(bits, 0, 0); }
Bits infinity_of(DType half) { return half == f16 ? 0x7C00 : 0x7F80; }

/// A positive half's value by IEEE 754's formula, in which infinity reads as the number after the largest.
double decode(Bits bits, DType half) {
  const int fraction_bits = half == f16 ? 10 : 7, bias = half == f16 ? 15 : 127;
  const int field = static_cast<int>(bits >> fraction_bits);
  const Bits significand = bits % (1 << fraction_bits) + (field ? 1 << fraction_bits : 0);
  return std::ldexp(significand, std::max(field, 1) - bias - fraction_bits);
}

TEST(Convert, WidensEveryHalf) {
  for (const DType half : {f16, bf16}) {
    for (Bits bits = 0; bits < 0x8000; ++bits) {
      if (bits > infinity_of(half)) {
        ASSERT_TRUE(std::isnan(graph::to_double(bits, half)) && std::isnan(graph::to_double(bits | 0x8000, half)));
        continue;
      }
      const double value = bits == infinity_of(half) ? kInf : decode(bits, half);
      ASSERT_EQ(cast(bits, half, f64), std::bit_cast<Bits>(value));
      ASSERT_EQ(cast(bits | 0x8000, half, f64), std::bit_cast<Bits>(-value));
    }
  }
}

TEST(Convert, RoundsOnceAroundEveryTie) {
  for (const DType half : {f16, bf16}) {
    for (Bits below = 0; below < infinity_of(half); ++below) {
      const double tie = (decode(below, half) + decode(below + 1, half)) / 2;
      ASSERT_EQ(graph::from_double(decode(below, half), half), below);
      for (const int step : {-1, 0, 1}) {
        const Bits expected = step < 0 ? below : step > 0 ? below + 1 : below + below % 2;
        for (const Bits sign : {0, 0x8000}) {
          const double signed_tie = sign ? -tie : tie;
          ASSERT_EQ(cast(std::bit_cast<Bits>(signed_tie) + step, f64, half), expected | sign);
          ASSERT_EQ(cast(std::bit_cast<std::uint32_t>(static_cast<float>(signed_tie)) + step, f32, half),
                    expected | sign);
        }
        if (tie < 4096 || tie > 0x1p64) continue;
        const Bits integer = static_cast<Bits>(tie) + step;
        const auto narrow = [&](auto x) {
          return cast(std::bit_cast<std::uint32_t>(math::to_f32_odd(Scalar(x)).value), f32, half);
        };
        ASSERT_EQ(cast(integer, u64, half), expected);
        ASSERT_TRUE(tie > 0x1p63 || cast(-integer, i64, half) == (expected | 0x8000));
        ASSERT_TRUE(tie > 0x1p32 || narrow(static_cast<std::uint32_t>(integer)) == expected);
        ASSERT_TRUE(tie > 0x1p31 || narrow(static_cast<std::int32_t>(-integer)) == (expected | 0x8000));
      }
    }
    EXPECT_EQ(graph::from_double(1e300, half), infinity_of(half));
    EXPECT_EQ(graph::from_double(-kInf, half), infinity_of(half) | 0x8000);
    EXPECT_EQ(graph::from_double(-1e-300, half), 0x8000);
    for (const Bits nan : {0x7F800001u, 0xFFFFFFFFu}) EXPECT_EQ(cast(nan, f32, half), half == f16 ? 0x7E00 : 0x7FC0);
  }
}

template <class To>
void check_saturation(DType dtype) {
  using Limits = std::numeric_limits<To>;
  const double end = std::ldexp(1, Limits::digits);
  const std::pair<double, To> cases[] = {{kNan, 0},
                                         {-kNan, 0},
                                         {kInf, Limits::max()},
                                         {-kInf, Limits::min()},
                                         {2.9, 2},
                                         {-0.9, 0},
                                         {end, Limits::max()},
                                         {-end, Limits::min()},
                                         {-2.9, Limits::is_signed ? -2 : 0},
                                         {end * 0.75, static_cast<To>(end * 0.75)}};
  for (const auto& [x, expected] : cases) {
    EXPECT_EQ(graph::from_double(x, dtype), truncate(expected, dtype)) << x << " to " << to_string(dtype);
    if constexpr (sizeof(To) >= 4) {
      EXPECT_EQ(math::saturate<To>(Scalar(x)).value, expected) << x;
      EXPECT_EQ(math::saturate<To>(Scalar(static_cast<float>(x))).value, expected) << x;
    }
  }
}

TEST(Convert, TruncatesAndSaturatesFloats) {
  check_saturation<std::int8_t>(i8);
  check_saturation<std::uint16_t>(u16);
  check_saturation<std::int32_t>(i32);
  check_saturation<std::uint32_t>(u32);
  check_saturation<std::int64_t>(i64);
  check_saturation<std::uint64_t>(u64);
}

TEST(Convert, WrapsIntegersAndTestsForZero) {
  EXPECT_EQ(cast(0xFF, i8, u32), 0xFFFFFFFF);
  EXPECT_EQ(cast(0xFF, u8, i32), 0xFF);
  EXPECT_EQ(cast(0x1234, u16, i8), 0x34);
  EXPECT_EQ(cast(0x100, i32, boolean), 1);
  EXPECT_EQ(cast(1, boolean, f16), 0x3C00);
  EXPECT_EQ(graph::from_double(kNan, boolean), 1);
  EXPECT_EQ(graph::from_double(-0.0, boolean), 0);
  // Through a double this would be a tie, and go down.
  EXPECT_EQ(graph::to_double(cast((Bits{1} << 60) + (Bits{1} << 36) + 1, u64, f32), f32), 0x1p60 + 0x1p37);
}

TEST(Evaluate, CoversEveryPairThatTheTableAllows) {
  for (int i = 0; i < graph::kOpCount; ++i) {
    const auto op = static_cast<Op>(i);
    for (int type = 0; type < kDTypeCount && is(op, graph::OpClass::elementwise); ++type) {
      const auto dtype = static_cast<DType>(type);
      if (!info(op).takes(dtype)) continue;
      const DType given = op == Op::stochastic_cast ? f8e5m2 : dtype;
      const Bits ones = truncate(~Bits{0}, dtype), result = graph::evaluator(op, dtype, given)(ones, ones, ones);
      EXPECT_EQ(result, truncate(result, given)) << info(op).name << " on " << to_string(dtype);
    }
  }
  EXPECT_THROW(graph::evaluator(Op::exp, i32, i32), Error);
}

TEST(Evaluate, WrapsIntegersAndNeverTraps) {
  for (const DType dtype : {i8, i16, i32, i64}) {
    const auto apply = [&](Op op, std::int64_t a, std::int64_t b) {
      return to_int64(graph::evaluator(op, dtype, dtype)(truncate(a, dtype), truncate(b, dtype), 0), dtype);
    };
    const int width = bit_width(dtype);
    const std::int64_t least = std::int64_t{-1} << (width - 1), most = ~least;
    const struct {
      Op op;
      std::int64_t a, b, expected;
    } cases[] = {{Op::add, most, 1, least},
                 {Op::mul, most, 2, -2},
                 {Op::neg, least, 0, least},
                 {Op::abs, least, 0, least},
                 {Op::abs, -3, 0, 3},
                 {Op::div, -7, 2, -3},
                 {Op::div, 7, 0, 0},
                 {Op::div, least, -1, least},
                 {Op::rem, -7, 2, -1},
                 {Op::rem, 7, 0, 0},
                 {Op::rem, least, -1, 0},
                 {Op::pow, -3, 3, -27},
                 {Op::pow, 2, -1, 0},
                 {Op::pow, -1, -3, -1},
                 {Op::pow, 2, width, 0},
                 {Op::minimum, -1, 1, -1},
                 {Op::lt, -1, 1, 1},
                 {Op::shift_left, 1, width - 1, least},
                 {Op::shift_left, 1, width, 0},
                 {Op::shift_left, 1, -1, 0},
                 {Op::shift_right, -8, 1, -4},
                 {Op::shift_right, -8, -1, -1},
                 {Op::shift_right, 8, width, 0},
                 {Op::shift_right, -8, width, -1}};
    for (const auto& c : cases) {
      EXPECT_EQ(apply(c.op, c.a, c.b), c.expected) << info(c.op).name << " " << c.a << " " << c.b << " " << width;
    }
  }
  for (const DType dtype : {u8, u16, u32, u64}) {
    const Bits most = truncate(~Bits{0}, dtype);
    const auto apply = [&](Op op, Bits a, Bits b) { return graph::evaluator(op, dtype, dtype)(a, b, 0); };
    EXPECT_EQ(apply(Op::div, 5, most), 0);
    EXPECT_EQ(apply(Op::rem, 5, most), 5);
    EXPECT_EQ(apply(Op::abs, most, 0), most);
    EXPECT_EQ(apply(Op::maximum, 1, most), most);
    EXPECT_EQ(apply(Op::shift_right, most, 1), most / 2);
    EXPECT_EQ(apply(Op::shift_right, most, bit_width(dtype)), 0);
    EXPECT_EQ(apply(Op::mul_high, most, most), most - 1);
  }
}

TEST(Evaluate, OrdersZerosAndKeepsNan) {
  for (const DType dtype : {f32, f64}) {
    const auto apply = [&](Op op, double a, double b = 0) {
      const Bits result =
          graph::evaluator(op, dtype, dtype)(graph::from_double(a, dtype), graph::from_double(b, dtype), 0);
      return graph::format_element(result, op == Op::ne || op == Op::le ? boolean : dtype);
    };
    for (const double zero : {0.0, -0.0}) {
      EXPECT_EQ(apply(Op::minimum, zero, -zero), "-0");
      EXPECT_EQ(apply(Op::maximum, zero, -zero), "0");
    }
    for (const Op op : {Op::minimum, Op::maximum}) EXPECT_EQ(apply(op, kNan, 1) + apply(op, 1, kNan), "nannan");
    EXPECT_EQ(apply(Op::round, 2.5), "2");
    EXPECT_EQ(apply(Op::ceil, -0.5), "-0");
    EXPECT_EQ(apply(Op::rem, 1, 0), "nan");
    EXPECT_EQ(apply(Op::ne, kNan, kNan), "true");
    EXPECT_EQ(apply(Op::le, kNan, kNan), "false");
  }
}

TEST(Evaluate, LetsNoNanPayloadThroughBitcast) {
  EXPECT_EQ(graph::evaluator(Op::bitcast, f16, u16)(0xFC01, 0, 0), 0x7E00);
  EXPECT_EQ(graph::evaluator(Op::bitcast, bf16, i16)(0xFFFF, 0, 0), 0x7FC0);
  EXPECT_EQ(graph::evaluator(Op::bitcast, f32, u32)(0xFF800001, 0, 0), 0x7FC00000);
  EXPECT_EQ(graph::evaluator(Op::bitcast, f64, i64)(~Bits{0}, 0, 0), 0x7FF8000000000000);
  EXPECT_EQ(graph::evaluator(Op::bitcast, f32, u32)(0xFF800000, 0, 0), 0xFF800000);
}

TEST(Evaluate, FormatsTheShortestTextThatReadsBack) {
  for (const DType dtype : {f16, bf16, f32, f64})
    EXPECT_EQ(graph::format_element(graph::from_double(0.1, dtype), dtype), "0.1");
  EXPECT_EQ(graph::format_element(0x80, i8), "-128");
  EXPECT_EQ(graph::format_element(~Bits{0}, u64), "18446744073709551615");
  for (const DType half : {f16, bf16}) {
    for (Bits bits = 0; bits <= infinity_of(half); ++bits) {
      ASSERT_EQ(graph::from_double(std::stod(graph::format_element(bits, half)), half), bits);
    }
  }
}

}  // namespace
}  // namespace norn

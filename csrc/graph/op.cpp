// The table of primitives.
#include "graph/op.h"

#include <iterator>

#include "support/dtype.h"

namespace norn::graph {
namespace {

constexpr std::uint16_t bit(DType dtype) { return 1 << static_cast<int>(dtype); }

constexpr std::uint16_t kBool = bit(boolean);
constexpr std::uint16_t kWords = bit(u32) | bit(u64);
constexpr std::uint16_t kIntegers = bit(i8) | bit(i16) | bit(i32) | bit(i64) | bit(u8) | bit(u16) | kWords;
constexpr std::uint16_t kFloats = bit(f32) | bit(f64);
constexpr std::uint16_t kNumbers = kIntegers | kFloats;
constexpr std::uint16_t kOrdered = kNumbers | kBool;
constexpr std::uint16_t kAny = kOrdered | bit(f16) | bit(bf16);
constexpr std::uint16_t kAccumulators = bit(i64) | bit(u64) | kFloats;

struct Row {
  Op op;
  OpInfo info;
};

#define NORN_OP(op, op_class, arity, dtypes, cost)          \
  {                                                         \
    Op::op, { #op, OpClass::op_class, arity, dtypes, cost } \
  }
constexpr Row kTable[] = {
    NORN_OP(input, leaf, 0, kAny, 1),
    NORN_OP(scalar, leaf, 0, kAny, 0),
    NORN_OP(constant, leaf, 0, kAny, 0),
    NORN_OP(dim, leaf, 0, bit(i64), 0),
    NORN_OP(iota, leaf, 0, bit(i64), 1),
    NORN_OP(generator_seed, leaf, 0, bit(u64), 0),
    NORN_OP(generator_offset, leaf, 0, bit(u64), 0),

    NORN_OP(add, elementwise, 2, kNumbers, 1),
    NORN_OP(sub, elementwise, 2, kNumbers, 1),
    NORN_OP(mul, elementwise, 2, kNumbers, 1),
    NORN_OP(neg, elementwise, 1, kNumbers, 1),
    NORN_OP(abs, elementwise, 1, kNumbers, 1),
    NORN_OP(minimum, elementwise, 2, kNumbers, 3),
    NORN_OP(maximum, elementwise, 2, kNumbers, 3),
    NORN_OP(div, elementwise, 2, kNumbers, 8),
    NORN_OP(rem, elementwise, 2, kNumbers, 40),
    NORN_OP(pow, elementwise, 2, kNumbers, 100),
    NORN_OP(fma, elementwise, 3, kFloats, 1),
    NORN_OP(sqrt, elementwise, 1, kFloats, 8),
    NORN_OP(floor, elementwise, 1, kFloats, 1),
    NORN_OP(ceil, elementwise, 1, kFloats, 1),
    NORN_OP(round, elementwise, 1, kFloats, 1),
    NORN_OP(trunc, elementwise, 1, kFloats, 1),
    NORN_OP(exp, elementwise, 1, kFloats, 16),
    NORN_OP(exp2, elementwise, 1, kFloats, 15),
    NORN_OP(expm1, elementwise, 1, kFloats, 22),
    NORN_OP(log, elementwise, 1, kFloats, 26),
    NORN_OP(log2, elementwise, 1, kFloats, 26),
    NORN_OP(log1p, elementwise, 1, kFloats, 32),
    NORN_OP(sin, elementwise, 1, kFloats, 70),
    NORN_OP(cos, elementwise, 1, kFloats, 70),
    NORN_OP(tanh, elementwise, 1, kFloats, 32),
    NORN_OP(sigmoid, elementwise, 1, kFloats, 28),
    NORN_OP(erf, elementwise, 1, kFloats, 36),
    NORN_OP(erfc, elementwise, 1, kFloats, 50),
    NORN_OP(erfinv, elementwise, 1, kFloats, 60),
    NORN_OP(atan2, elementwise, 2, kFloats, 40),
    NORN_OP(gaussian_cdf, elementwise, 1, kFloats, 24),
    NORN_OP(stream_erf, elementwise, 1, kFloats, 36),
    NORN_OP(stream_erfinv, elementwise, 1, kFloats, 60),
    NORN_OP(bit_and, elementwise, 2, kIntegers | kBool, 1),
    NORN_OP(bit_or, elementwise, 2, kIntegers | kBool, 1),
    NORN_OP(bit_xor, elementwise, 2, kIntegers | kBool, 1),
    NORN_OP(bit_not, elementwise, 1, kIntegers | kBool, 1),
    NORN_OP(shift_left, elementwise, 2, kIntegers, 2),
    NORN_OP(shift_right, elementwise, 2, kIntegers, 2),
    NORN_OP(mul_high, elementwise, 2, kWords, 6),
    NORN_OP(eq, elementwise, 2, kOrdered, 1),
    NORN_OP(ne, elementwise, 2, kOrdered, 1),
    NORN_OP(lt, elementwise, 2, kOrdered, 1),
    NORN_OP(le, elementwise, 2, kOrdered, 1),
    NORN_OP(select, elementwise, 3, kAny, 1),
    NORN_OP(cast, elementwise, 1, kAny, 2),
    NORN_OP(bitcast, elementwise, 1, kAny & ~kBool, 1),
    NORN_OP(bernoulli_threshold, elementwise, 1, bit(f32), 0),

    NORN_OP(reshape, view, 1, kAny, 0),
    NORN_OP(permute, view, 1, kAny, 0),
    NORN_OP(broadcast, view, 1, kAny, 0),
    NORN_OP(slice, view, 1, kAny, 0),
    NORN_OP(pad, view, 2, kAny, 3),
    NORN_OP(concat, view, 2, kAny, 3),
    NORN_OP(gather, view, 2, kAny, 6),

    NORN_OP(sum, reduction, 1, kAccumulators, 1),
    NORN_OP(prod, reduction, 1, kAccumulators, 1),
    NORN_OP(max, reduction, 1, kOrdered, 3),
    NORN_OP(min, reduction, 1, kOrdered, 3),
    NORN_OP(argmax, reduction, 1, kOrdered, 5),
    NORN_OP(argmin, reduction, 1, kOrdered, 5),

    NORN_OP(draw, random, 2, bit(u64), 30),
    NORN_OP(fold_in, random, 3, bit(u64), 70),

    NORN_OP(boundary, marker, 1, kAny, 0),
    NORN_OP(on_device, marker, 1, kAny, 0),
    NORN_OP(device_copy, marker, 1, kAny, 0),
    NORN_OP(copy, marker, 1, kAny, 0),

    NORN_OP(custom, custom, -1, kAny, 0),
    NORN_OP(result, custom, 1, kBool, 0),
};
#undef NORN_OP

constexpr bool follows_the_enumeration() {
  for (std::size_t i = 0; i < std::size(kTable); ++i) {
    if (kTable[i].op != static_cast<Op>(i)) return false;
  }
  return std::size(kTable) == static_cast<std::size_t>(Op::result) + 1;
}
static_assert(follows_the_enumeration());

}  // namespace

const OpInfo& info(Op op) { return kTable[static_cast<int>(op)].info; }

}  // namespace norn::graph

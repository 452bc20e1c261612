// The primitives that compute each element from the operands' elements at the same index. An operand has the node's
// shape, or rank 0. graph/evaluate.cpp computes them on the host, and lower/elementwise.cpp in kernels.
#include "graph/primitives/record.h"

namespace norn::graph {
namespace {

void check_arithmetic(const Subject& x) {
  x.expect_aligned_operands(x.source_dtype());
  x.expect(x.node.dtype == x.source_dtype(), "its operands' dtype");
}

void check_comparison(const Subject& x) {
  x.expect_aligned_operands(x.source_dtype());
  x.expect(x.node.dtype == boolean, "a bool result");
}

void check_select(const Subject& x) {
  x.expect_aligned_operands(x.source_dtype(), /*first=*/1);
  x.expect(x.operand(0).dtype == boolean, "a bool condition");
  x.expect(x.node.dtype == x.source_dtype(), "its operands' dtype");
}

void check_cast(const Subject& x) { x.expect_aligned_operands(x.source_dtype()); }

void check_bitcast(const Subject& x) {
  x.expect_aligned_operands(x.source_dtype());
  x.expect(x.node.dtype != boolean && byte_width(x.node.dtype) == byte_width(x.source_dtype()), "one width");
}

void check_stochastic_cast(const Subject& x) {
  x.expect_aligned_operands(x.source_dtype(), 1);
  x.expect(x.operand(0).dtype == u32, "a random word");
  x.expect(is_float(x.node.dtype) && byte_width(x.node.dtype) < byte_width(x.source_dtype()), "a narrower float");
}

void check_threshold(const Subject& x) {
  x.expect_aligned_operands(x.source_dtype());
  x.expect(x.node.dtype == u32 && x.on_host, "a u32 result on the host");
}

constexpr OpInfo elementwise(Op op, const char* name, int arity, DTypeSet dtypes, int cost,
                             decltype(OpInfo::typing) typing = check_arithmetic) {
  return {.op = op,
          .name = name,
          .op_class = OpClass::elementwise,
          .arity = arity,
          .dtypes = dtypes,
          .cost = cost,
          .typing = typing,
          .index_map = same_index};
}

#define NORN_RECORD(name, arity, cost, call) elementwise(Op::name, #name, arity, kFloats, cost),

// clang-format off
constexpr OpInfo kRecords[] = {
    elementwise(Op::add, "add", 2, kNumbers, 1),
    elementwise(Op::sub, "sub", 2, kNumbers, 1),
    elementwise(Op::mul, "mul", 2, kNumbers, 1),
    elementwise(Op::neg, "neg", 1, kNumbers, 1),
    elementwise(Op::abs, "abs", 1, kNumbers, 1),
    elementwise(Op::minimum, "minimum", 2, kNumbers, 3),
    elementwise(Op::maximum, "maximum", 2, kNumbers, 3),
    elementwise(Op::div, "div", 2, kNumbers, 8),   // C's for integers, but 0 for a zero divisor, and MIN / -1 wraps
    elementwise(Op::rem, "rem", 2, kNumbers, 40),  // C's % or fmod; 0 or NaN for a zero divisor
    elementwise(Op::pow, "pow", 2, kNumbers, 100),

    elementwise(Op::fma, "fma", 3, kFloats, 1),
    elementwise(Op::sqrt, "sqrt", 1, kFloats, 8),
    elementwise(Op::floor, "floor", 1, kFloats, 1),
    elementwise(Op::ceil, "ceil", 1, kFloats, 1),
    elementwise(Op::round, "round", 1, kFloats, 1),
    elementwise(Op::trunc, "trunc", 1, kFloats, 1),

    elementwise(Op::bit_and, "bit_and", 2, kIntegers | kBool, 1),
    elementwise(Op::bit_or, "bit_or", 2, kIntegers | kBool, 1),
    elementwise(Op::bit_xor, "bit_xor", 2, kIntegers | kBool, 1),
    elementwise(Op::bit_not, "bit_not", 1, kIntegers | kBool, 1),
    elementwise(Op::shift_left, "shift_left", 2, kIntegers, 2),
    elementwise(Op::shift_right, "shift_right", 2, kIntegers, 2),
    elementwise(Op::mul_high, "mul_high", 2, kWords, 6),  // the upper half of the product

    elementwise(Op::eq, "eq", 2, kOrdered, 1, check_comparison),
    elementwise(Op::ne, "ne", 2, kOrdered, 1, check_comparison),
    elementwise(Op::lt, "lt", 2, kOrdered, 1, check_comparison),
    elementwise(Op::le, "le", 2, kOrdered, 1, check_comparison),

    elementwise(Op::select, "select", 3, kAny, 1, check_select),  // (condition, a, b)
    elementwise(Op::cast, "cast", 1, kAny, 2, check_cast),
    // A NaN gives the positive quiet NaN's bits.
    elementwise(Op::bitcast, "bitcast", 1, kAny & ~kBool, 1, check_bitcast),
    // (word, x): to a narrower float, as numerics/random/rounding.h says.
    elementwise(Op::stochastic_cast, "stochastic_cast", 2, kFloats, 12, check_stochastic_cast),
    // For p < 1, the t such that a Philox word w is a success iff w < t.
    elementwise(Op::bernoulli_threshold, "bernoulli_threshold", 1, only(f32), 0, check_threshold),

    NORN_ELEMENTARY_FUNCTIONS(NORN_RECORD)  // listed in graph/elementary.h
};
// clang-format on

#undef NORN_RECORD

}  // namespace

Records elementwise_records() { return kRecords; }

}  // namespace norn::graph

// The primitive operations, and the table that describes them.
#pragma once

#include <cstdint>

namespace norn::graph {

// clang-format off
/// Semantics are those of docs/language.md. Operands of an elementwise operation have its shape or rank 0, and one
/// dtype unless told otherwise. f16 and bf16 occur only in leaves, `select`, `cast`, `bitcast`, views and markers: the
/// builder casts around everything else. Bool occurs in those, in comparisons and in the bitwise operations.
enum class Op : std::uint8_t {
  // Leaves.
  input,             // value: the parameter
  scalar,            // value: the parameter; rank 0
  constant,          // value: its bits; rank 0
  dim,               // sizes[0] as an i64; rank 0
  iota,              // i64 of rank 1
  generator_seed,    // u64 of rank 0
  generator_offset,  // value: the position k; the generator's offset + 4k, a u64 of rank 0

  // Elementwise, on integers and floats.
  add, sub, mul, neg, abs, minimum, maximum,
  div,  // C's for integers, but 0 for a zero divisor, and MIN / -1 wraps
  rem,  // C's % or fmod; 0 or NaN for a zero divisor
  pow,
  // On floats.
  fma, sqrt, floor, ceil, round, trunc,
  exp, exp2, expm1, log, log2, log1p, sin, cos, tanh, sigmoid, erf, erfc, erfinv, atan2,
  gaussian_cdf,              // erfc(-x / sqrt(2)) / 2, to a small absolute error
  stream_erf, stream_erfinv,  // the copies that draws use, whose bits never change
  // On integers, and the first four on bool.
  bit_and, bit_or, bit_xor, bit_not, shift_left, shift_right,
  mul_high,  // the upper half of the product of two u32 or two u64
  // To bool.
  eq, ne, lt, le,
  select,   // (bool, a, b)
  cast,     // from any dtype to any other
  bitcast,  // between types of one width, bool aside; a NaN gives the positive quiet NaN's bits
  bernoulli_threshold,  // host scalars only: for an f32 p < 1, the u32 t such that a Philox word w is a success iff w < t

  // Views.
  reshape,
  permute,    // axis i is the operand's axes[i]
  broadcast,  // as NumPy, from a rank no larger; only axes whose size is the constant 1 stretch
  slice,      // along axes[0], element i is the operand's sizes[0] + i * sizes[1]; the step is a nonzero constant
  pad,        // (x, fill of rank 0) along axes[0], with sizes[0] elements of fill before x
  concat,     // (a, b) along axes[0]
  gather,     // (x, i64 indices of the result's shape and x's rank) as take_along_axis on axes[0]; on each other axis x
              // has the result's size, or the constant 1

  // Reductions over the sorted `axes`, of which there is at least one. They are dropped from the shape.
  // Over no elements, `max` and `min` give any value and no error: the builder lets no such value reach a result.
  sum, prod,              // i64, u64, f32 or f64
  max, min,               // any dtype but the halves; 0 over nothing
  argmax, argmin,         // likewise, over one axis, to i64

  // value: a random::Draw, packed. Operands: the key's two words, each a u64 of rank 0 or of the node's shape.
  // `sizes` is `whole` and then `origin`, n of each, for the last n axes; the axes before them are the key's batch.
  // An element's number is the row-major position of origin + index in whole.
  draw,
  // value: a random::Algorithm; axes[0]: which word of the new key. Operands: the key's words and the data, all u64,
  // as for an elementwise operation.
  fold_in,

  // Markers, whose value is their operand's.
  boundary,     // the operand is computed in an earlier segment than any reader of this
  on_device,    // place: where the operand is computed
  device_copy,  // place: the destination
  copy,         // stored apart from its operand

  custom,  // value: an index into Graph::customs. It has no value of its own: rank 0 and bool by convention.
  result,  // (custom); value: which of its results
};
// clang-format on

enum class OpClass : std::uint8_t { leaf, elementwise, view, reduction, random, marker, custom };

struct OpInfo {
  const char* name;
  OpClass op_class;
  /// -1 for any number.
  int arity;
  /// A bit for each DType that the operands, or a leaf itself, may have.
  std::uint16_t dtypes;
  /// About how many instructions an element takes.
  int cost;
};

const OpInfo& info(Op op);
inline bool is(Op op, OpClass op_class) { return info(op).op_class == op_class; }

}  // namespace norn::graph

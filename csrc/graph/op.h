// The primitive operations, and the record that says what each one is.
#pragma once

#include <norn/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "graph/elementary.h"

namespace norn::sym {
class Expr;
}

namespace norn::graph {

// clang-format off
/// Each has its record, with its operands and attributes, in the file of primitives/ that is named above it.
enum class Op : std::uint8_t {
  // leaves.cpp
  input, scalar, constant, dim, iota, generator_seed, generator_offset,

  // elementwise.cpp
  add, sub, mul, neg, abs, minimum, maximum, div, rem, pow,
  fma, sqrt, floor, ceil, round, trunc,
#define NORN_ENUMERATOR(name, ...) name,
  NORN_ELEMENTARY_FUNCTIONS(NORN_ENUMERATOR)
#undef NORN_ENUMERATOR
  bit_and, bit_or, bit_xor, bit_not, shift_left, shift_right, mul_high,
  eq, ne, lt, le,
  select, cast, bitcast, stochastic_cast, bernoulli_threshold,

  // views.cpp
  reshape, permute, broadcast, slice, windows, pad, concat, gather,

  // reductions.cpp
  sum, prod, max, min, argmax, argmin,

  // products.cpp
  contract, attend,

  // lines.cpp
  cumsum, cumprod, cummax, cummin, argsort, sorted, search, scatter,

  // random.cpp
  draw, sample, fold_in,

  // markers.cpp
  boundary, on_device, device_copy, copy,

  // loops.cpp
  step, carried, repeat, last, stacked,

  // custom.cpp
  custom, result,
};
// clang-format on

inline constexpr int kOpCount = static_cast<int>(Op::result) + 1;

enum class OpClass : std::uint8_t { leaf, elementwise, view, reduction, product, line, random, marker, loop, custom };

/// A bit for each DType.
using DTypeSet = std::uint32_t;

struct Graph;
struct Node;
class Subject;
struct Read;

/// A primitive's record. The stages that treat all primitives alike ask it, and have no switch of their own.
struct OpInfo {
  Op op;
  const char* name;
  OpClass op_class;
  /// -1 for any number.
  int arity;
  /// What the last operand, or a leaf itself, may have.
  DTypeSet dtypes;
  /// About how many instructions an element takes.
  int cost;

  // The rules. primitives/record.h has their parameters' types.

  /// Throws unless the node's dtype, shape and attributes suit its operands. `arity` and `dtypes` are already met.
  void (*typing)(const Subject&);
  /// Where one element of the work finds an operand. Null where no kernel reads one, and for cores. The reference
  /// interpreter checks these maps, so it has its own arithmetic and never calls them.
  std::vector<sym::Expr> (*index_map)(const Read&) = nullptr;
  /// The node's `value` as the listing shows it. Null where it means nothing.
  std::string (*value_text)(const Graph&, const Node&) = nullptr;

  bool takes(DType dtype) const { return dtypes >> static_cast<int>(dtype) & 1; }
};

const OpInfo& info(Op op);
inline bool is(Op op, OpClass op_class) { return info(op).op_class == op_class; }
/// Whether its elements are numbered, and come from a key in its first two operands.
inline bool is_drawn(Op op) { return op == Op::draw || op == Op::sample; }
/// Whether it is a *core*: a primitive whose operands get loops of their own, and whose kernel is built around it.
inline bool is_core(Op op) { return is(op, OpClass::product) || (is(op, OpClass::line) && op != Op::sorted); }

}  // namespace norn::graph

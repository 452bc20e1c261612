// What the primitives' records are written with. graph/op.h defines a record, and each file here holds one class's.
//
// Semantics are those of docs/language.md. Narrow floats occur only in leaves, `select`, `cast`, `bitcast`, views,
// scatters and markers: the builder casts around everything else.
#pragma once

#include <span>
#include <string_view>

#include "graph/graph.h"

namespace norn::graph {

constexpr DTypeSet only(DType dtype) { return DTypeSet{1} << static_cast<int>(dtype); }

inline constexpr DTypeSet kBool = only(boolean);
inline constexpr DTypeSet kWords = only(u32) | only(u64);
inline constexpr DTypeSet kIntegers = only(i8) | only(i16) | only(i32) | only(i64) | only(u8) | only(u16) | kWords;
inline constexpr DTypeSet kFloats = only(f32) | only(f64);
inline constexpr DTypeSet kNumbers = kIntegers | kFloats;
inline constexpr DTypeSet kOrdered = kNumbers | kBool;
inline constexpr DTypeSet kAny = (DTypeSet{1} << kDTypeCount) - 1;

/// The node that a typing rule examines.
class Subject {
 public:
  const Graph& graph;
  const Node& node;
  NodeId id;
  /// The stage of the compiler that left the graph as it is.
  std::string_view stage;
  /// Whether it is a host scalar.
  bool on_host = false;

  const Node& operand(int number) const { return graph[node.operands[number]]; }
  /// The dtype that OpInfo::dtypes restricts.
  DType source_dtype() const { return node.operands.empty() ? node.dtype : graph[node.operands.back()].dtype; }

  /// Sizes may be equal through a requirement that the solver cannot see through, so only a disproof counts.
  bool same(const sym::Expr& a, const sym::Expr& b) const;
  bool same(const Shape& a, const Shape& b) const;

  /// Throws an internal error that says "node 3 (slice) should have", and then `rule`.
  void expect(bool condition, const char* rule) const {
    if (!condition) refuse(rule);
  }
  /// The operands from number `first` on have `dtype`, and all have the node's shape or rank 0.
  void expect_aligned_operands(DType dtype, int first = 0) const;

 private:
  [[noreturn]] void refuse(const char* rule) const;
};

/// What an index map is asked: where does the work at `index` find the node's operand number `operand`? The index runs
/// over the node's shape, or for a reduction over its operand's. An operand of rank 0 is never asked for.
struct Read {
  const Graph& graph;
  const Node& node;
  int operand;
  const sym::Index& index;
  const sym::Bounds& bounds;

  const Shape& operand_shape() const { return graph[node.operands[operand]].shape; }
};

/// The index map of an operand that has the shape of the work.
inline sym::Index same_index(const Read& read) { return read.index; }

using Records = std::span<const OpInfo>;

Records leaf_records();
Records elementwise_records();
Records view_records();
Records reduction_records();
Records product_records();
Records line_records();
Records random_records();
Records marker_records();
Records loop_records();
Records custom_records();

}  // namespace norn::graph

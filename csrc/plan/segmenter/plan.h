// The segmenter's result: which kernel computes which values, and in what order.
#pragma once

#include "graph/graph.h"

namespace norn::segmenter {

/// An iteration space cut into rows and columns: runs of neighbouring axes, each on one side. The last axis is on the
/// columns' side, so reducing the columns adds in the (128, 8) order, and reducing the rows in the (1, 16) order.
struct Split {
  sym::Shape extents;
  std::vector<bool> is_column;

  static Split of_reduction(const graph::Graph& graph, graph::NodeId reduction);
  sym::Shape side(bool columns) const;
  sym::Expr rows() const { return sym::product(side(false)); }
  sym::Expr columns() const { return sym::product(side(true)); }
  bool operator==(const Split&) const = default;
};

/// Whether a value has an element for each point of the space, for each row, or for each column.
enum class Level : std::uint8_t { full, row, column };

struct Member {
  graph::NodeId node = 0;
  Level level = Level::full;
  /// Whether an output or a later segment needs it in memory.
  bool stored = false;
};

struct Dependency {
  enum class Kind : std::uint8_t {
    data,
    order,      // between draws and nondeterministic operations
    overwrite,  // a reader of an input comes before its update
  };
  int segment = 0;
  Kind kind = Kind::data;
  /// Why the two segments are not one.
  std::string reason;
};

struct Segment {
  enum class Kind : std::uint8_t { kernel, custom, transfer };
  Kind kind = Kind::kernel;
  Device device;
  /// In definition order. Whatever else they need is loaded if Plan::in_memory says so, and else computed in place.
  std::vector<Member> members;
  /// Absent without reductions.
  std::optional<Split> split;
  /// The inputs and the other segments' members that it loads.
  std::vector<graph::NodeId> reads;
  /// The generator's positions that it computes.
  std::vector<std::uint64_t> draws;
  std::vector<Dependency> after;
};

struct Plan {
  /// Each output has a node of its own here, which is a member of a segment.
  graph::Graph graph;
  std::vector<bool> host_scalar;
  /// Inputs and members.
  std::vector<bool> in_memory;
  /// In run order.
  std::vector<Segment> segments;
};

struct Options {
  bool fuse = true;
  bool order_draws = true;
  /// Where an output goes that the host computes.
  Device device;
};

/// Cuts a placed graph into segments.
Plan segment(const graph::Graph& graph, const Options& options);

/// The level of a reduction's result.
Level result_level(const graph::Graph& graph, graph::NodeId reduction);
/// "pointwise", "row", "column", "row+column", "custom" or "copy".
const char* schedule_name(const graph::Graph& graph, const Segment& segment);

}  // namespace norn::segmenter

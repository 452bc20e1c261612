// Anchors: the values that get a loop of their own. Every other value is computed inside the anchors that read it.
#pragma once

#include "plan/segmenter/plan.h"

namespace norn::segmenter {

/// The most that one kernel may cost, in the units of OpInfo::cost. It bounds compile time, the depth of recursion
/// and the number of kernel arguments.
inline constexpr int kBudget = 2400;

/// The row-major position of an anchor's loop, in Read::position.
inline constexpr sym::Symbol kLoopPosition = 1 << 29;

struct Read {
  /// An input or an anchor.
  graph::NodeId source = 0;
  /// The row-major position that is read. Absent behind a boundary, and behind most gathers.
  std::optional<sym::Expr> position;
  bool behind_boundary = false;
  bool operator==(const Read&) const = default;
};

struct Anchor {
  graph::NodeId node = 0;
  int cost = 0;
  std::vector<Read> reads;
  /// The draw nodes of the generator that it computes.
  std::vector<graph::NodeId> draws;
};

/// Gives each output, update, custom operand and copy's source a node that can be stored as it must be.
graph::Graph add_stores(const graph::Graph& graph, Device device);

/// The anchors in definition order; those in `forced` are among them.
std::vector<Anchor> find_anchors(const graph::Graph& graph, const std::vector<bool>& host_scalar,
                                 const std::vector<graph::NodeId>& forced, bool fuse);

}  // namespace norn::segmenter

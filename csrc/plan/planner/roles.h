// Reads a graph's constraints: what each node is to the planner, and the problem that they pose.
#pragma once

#include "graph/graph.h"
#include "plan/planner/assign.h"

namespace norn::planner {

enum class Role : std::uint8_t {
  host,       ///< A host scalar, which every device can read.
  placed,     ///< Computed on one device, and copied to the others that read it.
  move,       ///< A `device_copy`, or an `on_device` that conflicts: its operand's value, as a placed value of its own.
  alias,      ///< An `on_device` that was joined into its operand's pin.
  generated,  ///< A factory, a draw, or a cheap function of those: computed on each device that reads it.
  view,       ///< No smaller than its operand, so that is copied, and this is made on each device that reads it.
};

struct NodeRole {
  Role role = Role::placed;
  /// The node that an alias stands for; otherwise the node itself.
  graph::NodeId root = 0;
  /// For a placed node or a move. For a generated node or a view, where it goes if it is an output or has no reader.
  int site = -1;
  /// For a generated node: where the user wants it, or wants what it is made from.
  graph::Place home;
};

struct Roles {
  std::vector<NodeRole> nodes;
  Problem problem;

  const NodeRole& of(graph::NodeId id) const { return nodes[nodes[id].root]; }
};

inline bool is_cloned(Role role) { return role == Role::generated || role == Role::view; }
inline bool is_placement_marker(graph::Op op) { return op == graph::Op::on_device || op == graph::Op::device_copy; }

/// What a node's own place and, for a custom operation, its callbacks allow.
graph::Place own_pin(const graph::Graph& graph, const graph::Node& node);

Roles find_roles(const graph::Graph& graph, Device fusion_device);

}  // namespace norn::planner

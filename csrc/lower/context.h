// Everything that the steps of lowering one segment share.
#pragma once

#include "graph/names.h"
#include "lower/elements.h"
#include "lower/probe.h"

namespace norn::lower {

struct Machine;

/// A reduction whose results an earlier launch left in memory, one for each position of `loop`.
struct Spill {
  sym::Expr address;
  Loop loop = 0;
};

struct Context {
  const segmenter::Plan& plan;
  const segmenter::Segment& segment;
  const Slots& slots;
  const Target& target;
  const Machine& machine;
  Probe probe;
  /// As in Request.
  bool in_batch = false;
  Elements elements;
  DType index_type = i32;
  /// By element.
  std::map<int, Spill> spills;

  const graph::Node& node(int element) const { return plan.graph[elements[element].node]; }
  const sym::Expr& extent(Loop loop) const { return elements.nest.extents[loop]; }
  sym::Expr points() const { return elements.nest.points; }
  sym::Expr address(graph::NodeId tensor) const { return sym::Expr::symbol(slots.tensors.at(tensor).address); }
  int element_bytes(graph::NodeId tensor) const { return byte_width(plan.graph[tensor].dtype); }
  /// A tensor's layout in this call, which becomes a guard.
  std::int64_t layout(graph::NodeId tensor);

  /// About how many instructions a point takes.
  int cost() const;
  bool has_draws() const;
  bool has_samplers() const;

  /// For people. Several elements may have one name.
  std::string name(int element) const;
};

/// Where a node comes from, such as "layer_norm, line 7". May be empty.
std::string source_of(const graph::Graph& graph, graph::NodeId node);

/// The narrowest type that holds the indices of the context's elements, and `sizes`.
DType choose_index_type(Context& context, std::vector<sym::Expr> sizes);

/// Pulls each member's position in `nest` through the views that it reads, down to loads and draws.
Elements find_elements(Context& context, const Nest& nest);

}  // namespace norn::lower

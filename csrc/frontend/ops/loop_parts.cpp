// A loop carries only what its live results need, and a gradient leaves much that they do not.
#include "frontend/ops/loop_parts.h"

#include <algorithm>
#include <set>

#include "graph/primitives/loops.h"

namespace norn::ops {

using graph::NodeId;
using graph::OpClass;

namespace {

std::vector<NodeId> all_of(const std::multimap<NodeId, NodeId>& map, NodeId key) {
  std::vector<NodeId> values;
  for (auto [at, end] = map.equal_range(key); at != end; ++at) values.push_back(at->second);
  return values;
}

}  // namespace

LoopParts::LoopParts(const Builder& b) : b_(b), graph_(b.graph()), live_(graph_.size()) {
  std::vector<NodeId> pending;
  for (const graph::Parameter& parameter : graph_.parameters) pending.push_back(parameter.node);
  for (const graph::Output& output : graph_.outputs) pending.push_back(output.node);
  for (const graph::Check& check : graph_.checks) {
    pending.push_back(check.condition);
    pending.insert(pending.end(), check.shown.begin(), check.shown.end());
  }
  for (NodeId id = 0; id < graph_.size(); ++id) {
    if (graph_[id].op == Op::repeat) repeats_[graph_[id].operands[0]] = id;
    if (is_nondeterministic(graph_, graph_[id])) pending.push_back(id);
  }
  while (!pending.empty()) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (live_[id]) continue;
    live_[id] = true;
    std::ranges::copy(needs(id), std::back_inserter(pending));
    if (b.loop_of(id) != kNoNode) pending.push_back(repeat_of(b.loop_of(id)));
  }

  for (NodeId id = 0; id < graph_.size(); ++id) {
    const graph::Node& node = graph_[id];
    // A callback writes all its results.
    if (node.op == Op::result) live_[id] = live_[node.operands[0]];
    if (!live_[id]) continue;
    if (node.op == Op::result || node.op == Op::last || node.op == Op::stacked) results_.emplace(node.operands[0], id);
    if (b.loop_of(id) != kNoNode) members_.emplace(b.loop_of(id), id);
  }
}

std::vector<NodeId> LoopParts::results_of(NodeId call) const { return all_of(results_, call); }
std::vector<NodeId> LoopParts::body_of(NodeId step) const { return all_of(members_, step); }

std::vector<NodeId> LoopParts::needs(NodeId id) const {
  const graph::Node& node = graph_[id];
  switch (node.op) {
    case Op::repeat: return {node.operands[0]};
    case Op::last: return {node.operands[0], carried_of(graph_[node.operands[0]], node.value)};
    case Op::carried:
      return {node.operands[0], node.operands[1], next_of(graph_[repeat_of(node.operands[0])], node.value)};
    default: return node.operands;
  }
}

bool LoopParts::fits_a_kernel(NodeId repeat) const {
  // Compile time grows faster than a kernel's length, and a GPU's kernel takes at most 512 words of arguments.
  constexpr int kMostNodes = 1000, kMostWords = 384, kWordsBesideStrides = 4;
  const NodeId step = graph_[repeat].operands[0];
  const std::vector<NodeId> body = body_of(step), results = results_of(repeat);
  std::set<NodeId> arguments(results.begin(), results.end());
  for (const NodeId id : body) {
    for (const NodeId operand : needs(id)) {
      if (b_.loop_of(operand) != step && graph_[operand].op != Op::constant) arguments.insert(operand);
    }
  }
  std::size_t words = 0;
  for (const NodeId id : arguments)
    words += b_.is_host_scalar(id) ? 1 : kWordsBesideStrides + 2 * graph_[id].shape.size();
  return body.size() <= kMostNodes && words <= kMostWords;
}

bool LoopParts::works_element_by_element(NodeId repeat) const {
  const NodeId step = graph_[repeat].operands[0];
  // Those that depend on a carried value with axes, of which a lane has only its own element.
  std::set<NodeId> stateful;
  // A view of anything else would repeat a chain of work, once for each way to it.
  const auto can_be_viewed = [&](NodeId id) {
    const graph::Node& node = graph_[id];
    return !stateful.contains(id) &&
           (b_.loop_of(id) != step || node.shape.empty() || is_drawn(node.op) || is(node.op, OpClass::view));
  };
  for (const NodeId id : body_of(step)) {
    const graph::Node& node = graph_[id];
    if (is(node.op, OpClass::view)) {
      if (node.op == Op::concat || !can_be_viewed(node.operands[0])) return false;
    } else if (node.op != Op::step && node.op != Op::carried && !is(node.op, OpClass::elementwise) &&
               !is(node.op, OpClass::random)) {
      return false;
    }
    const bool reads_state = std::ranges::any_of(node.operands, [&](NodeId x) { return stateful.contains(x); });
    if (reads_state || (node.op == Op::carried && !node.shape.empty())) stateful.insert(id);
  }
  return fits_a_kernel(repeat);
}

}  // namespace norn::ops

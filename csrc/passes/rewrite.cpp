// Rebuilds a graph node by node, which is what every pass does.
#include "passes/rewrite.h"

namespace norn::passes {

ir::Graph rewrite(const ir::Graph& graph, const Rule& rule) {
  ir::Graph result =
      ir::Graph{{}, {}, graph.parameters, graph.outputs, graph.checks, graph.customs, graph.dims, graph.positions};
  result.nodes.reserve(graph.nodes.size());
  result.labels.reserve(graph.nodes.size());
  std::vector<ir::NodeId> moved(graph.nodes.size());
  for (ir::NodeId id = 0; id < graph.size(); ++id) {
    ir::Node node = graph[id];
    for (ir::NodeId& operand : node.operands) operand = moved[operand];
    const ir::NodeId first_added = result.size();
    moved[id] = rule(id, std::move(node), result);
    const auto inherit_label = [&](ir::NodeId target) {
      if (result.labels[target].empty()) result.labels[target] = graph.labels[id];
    };
    for (ir::NodeId added = first_added; added < result.size(); ++added) inherit_label(added);
    if (moved[id] != kDropped) inherit_label(moved[id]);
  }
  for (ir::Parameter& parameter : result.parameters) parameter.node = moved[parameter.node];
  for (ir::Output& output : result.outputs) output.node = moved[output.node];
  for (ir::Check& check : result.checks) {
    check.condition = moved[check.condition];
    for (ir::NodeId& shown : check.shown) shown = moved[shown];
  }
  return result;
}

}  // namespace norn::passes

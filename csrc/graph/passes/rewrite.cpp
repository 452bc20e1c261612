// Rebuilds a graph node by node, which is what every pass does.
#include "graph/passes/rewrite.h"

namespace norn::passes {

graph::Graph rewrite(const graph::Graph& graph, const Rule& rule) {
  graph::Graph result =
      graph::Graph{{}, {}, graph.parameters, graph.outputs, graph.checks, graph.customs, graph.dims, graph.positions};
  result.nodes.reserve(graph.nodes.size());
  result.labels.reserve(graph.nodes.size());
  std::vector<graph::NodeId> moved(graph.nodes.size());
  for (graph::NodeId id = 0; id < graph.size(); ++id) {
    graph::Node node = graph[id];
    for (graph::NodeId& operand : node.operands) operand = moved[operand];
    const graph::NodeId first_added = result.size();
    moved[id] = rule(id, std::move(node), result);
    const graph::Label& old = graph.labels[id];
    for (graph::NodeId added = first_added; added < result.size(); ++added) {
      result.labels[added] = {.operation = old.operation, .line = old.line, .site = old.site};
    }
    if (moved[id] != kDropped && moved[id] >= first_added) result.labels[moved[id]].role = old.role;
    if (moved[id] != kDropped && result.labels[moved[id]].name.empty()) result.labels[moved[id]].name = old.name;
  }
  for (graph::Parameter& parameter : result.parameters) parameter.node = moved[parameter.node];
  for (graph::Output& output : result.outputs) output.node = moved[output.node];
  for (graph::Check& check : result.checks) {
    check.condition = moved[check.condition];
    for (graph::NodeId& shown : check.shown) shown = moved[shown];
  }
  return result;
}

}  // namespace norn::passes

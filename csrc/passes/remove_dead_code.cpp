// Drops the nodes that no result depends on.
#include <norn/custom.h>

#include "passes/passes.h"
#include "passes/rewrite.h"

namespace norn::passes {

ir::Graph remove_dead_code(const ir::Graph& graph) {
  std::vector<bool> live(graph.nodes.size());
  for (const ir::Parameter& parameter : graph.parameters) live[parameter.node] = true;
  for (const ir::Output& output : graph.outputs) live[output.node] = true;
  for (const ir::Check& check : graph.checks) {
    live[check.condition] = true;
    for (const ir::NodeId shown : check.shown) live[shown] = true;
  }
  for (ir::NodeId id = graph.size(); id-- > 0;) {
    const ir::Node& node = graph[id];
    if (node.op == ir::Op::custom && graph.customs[node.value].op->nondeterministic) live[id] = true;
    if (!live[id]) continue;
    for (const ir::NodeId operand : node.operands) live[operand] = true;
  }
  return rewrite(graph, [&](ir::NodeId id, ir::Node node, ir::Graph& result) {
    // A callback writes all its results, so each one needs memory.
    const bool written = node.op == ir::Op::result && node.operands[0] != kDropped;
    return live[id] || written ? result.add(std::move(node)) : kDropped;
  });
}

}  // namespace norn::passes

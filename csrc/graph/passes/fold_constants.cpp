// Computes elementwise operations on constants.
#include "graph/passes/fold_constants.h"

#include "graph/evaluate.h"
#include "graph/passes/passes.h"
#include "support/float_mode.h"

namespace norn::passes {

graph::Node fold(const graph::Graph& graph, graph::Node node) {
  const auto constant = [&](Bits bits) {
    return graph::Node{.op = graph::Op::constant, .dtype = node.dtype, .value = bits};
  };
  if (node.op == graph::Op::dim && node.sizes[0].constant())
    return constant(static_cast<Bits>(*node.sizes[0].constant()));
  if (!graph::is(node.op, graph::OpClass::elementwise) || !node.shape.empty()) return node;
  Bits operands[3] = {};
  for (std::size_t i = 0; i < node.operands.size(); ++i) {
    if (graph[node.operands[i]].op != graph::Op::constant) return node;
    operands[i] = graph[node.operands[i]].value;
  }
  const DefaultFloatMode mode;
  return constant(
      graph::evaluator(node.op, graph[node.operands.back()].dtype, node.dtype)(operands[0], operands[1], operands[2]));
}

graph::Graph fold_constants(graph::Graph graph) {
  for (graph::Node& node : graph.nodes) node = fold(graph, std::move(node));
  return graph;
}

}  // namespace norn::passes

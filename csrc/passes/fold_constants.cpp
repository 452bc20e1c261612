// Computes elementwise operations on constants.
#include "passes/fold_constants.h"

#include "ir/evaluate.h"
#include "passes/passes.h"
#include "passes/rewrite.h"
#include "support/float_mode.h"

namespace norn::passes {

ir::Node fold(const ir::Graph& graph, ir::Node node) {
  const auto constant = [&](Bits bits) { return ir::Node{.op = ir::Op::constant, .dtype = node.dtype, .value = bits}; };
  if (node.op == ir::Op::dim && node.sizes[0].constant()) return constant(static_cast<Bits>(*node.sizes[0].constant()));
  if (!ir::is(node.op, ir::OpClass::elementwise) || !node.shape.empty()) return node;
  Bits operands[3] = {};
  for (std::size_t i = 0; i < node.operands.size(); ++i) {
    if (graph[node.operands[i]].op != ir::Op::constant) return node;
    operands[i] = graph[node.operands[i]].value;
  }
  const DefaultFloatMode mode;
  return constant(
      ir::evaluator(node.op, graph[node.operands.back()].dtype, node.dtype)(operands[0], operands[1], operands[2]));
}

ir::Graph fold_constants(const ir::Graph& graph) {
  return rewrite(
      graph, [](ir::NodeId, ir::Node node, ir::Graph& result) { return result.add(fold(result, std::move(node))); });
}

}  // namespace norn::passes

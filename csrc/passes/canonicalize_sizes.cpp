// Gives sizes that are known to be equal one form.
#include <algorithm>
#include <unordered_map>

#include "passes/passes.h"
#include "passes/rewrite.h"
#include "support/error.h"

namespace norn::passes {
namespace {

using ir::Op;
using sym::Expr;

/// Calls `visit(operand's size, node's size)` for each pair that the node's rule makes equal.
void for_each_kept_size(const ir::Graph& graph, const ir::Node& node,
                        const std::function<void(const Expr&, const Expr&)>& visit) {
  if (node.op == Op::reshape || ir::is(node.op, ir::OpClass::custom)) return;
  const bool reduces = ir::is(node.op, ir::OpClass::reduction);
  for (std::size_t operand = 0; operand < node.operands.size(); ++operand) {
    const ir::Shape& from = graph[node.operands[operand]].shape;
    const bool stretches = operand == 0 && (node.op == Op::broadcast || node.op == Op::gather);
    const bool changes_axis = reduces || node.op == Op::slice || node.op == Op::pad || node.op == Op::concat ||
                              (node.op == Op::gather && operand == 0);
    std::size_t target = node.op == Op::broadcast ? node.shape.size() - from.size() : 0;
    for (int axis = 0; axis < from.size(); ++axis) {
      const bool changed = changes_axis && std::ranges::find(node.axes, axis) != node.axes.end();
      if (changed && reduces) continue;
      const Expr &size = from[node.op == Op::permute ? node.axes[axis] : axis], &kept = node.shape[target++];
      if (!changed && !(stretches && size == 1)) visit(size, kept);
    }
  }
}

ir::Graph with_canonical_sizes(const ir::Graph& graph) {
  std::unordered_map<Expr, Expr> forms;
  return rewrite(graph, [&](ir::NodeId, ir::Node node, ir::Graph& result) {
    for (std::vector<Expr>* sizes : {&node.shape, &node.sizes}) {
      for (Expr& size : *sizes) {
        const auto [form, is_new] = forms.try_emplace(size);
        if (is_new) form->second = graph.dims.canonical(size);
        size = form->second;
      }
    }
    return result.add(std::move(node));
  });
}

}  // namespace

ir::Graph canonicalize_sizes(const ir::Graph& graph) {
  // Two sizes may be equal by a proof that gave them no common form. The solver learns such pairs, which can part
  // others.
  constexpr int kRounds = 8;
  ir::Graph result = with_canonical_sizes(graph);
  for (int round = 0; round < kRounds; ++round) {
    bool learnt = false;
    const auto teach = [&](const ir::Node& node, const Expr& a, const Expr& b) {
      if (a == b) return;
      result.dims.require({a, sym::Relation::eq, b}, ir::info(node.op).name);
      learnt = true;
    };
    for (const ir::Node& node : result.nodes)
      for_each_kept_size(result, node, [&](const Expr& a, const Expr& b) { teach(node, a, b); });
    for (const ir::Output& output : result.outputs) {
      if (!output.updates) continue;
      const ir::Node& input = result[result.parameters[*output.updates].node];
      for (std::size_t axis = 0; axis < input.shape.size(); ++axis)
        teach(input, input.shape[axis], result[output.node].shape[axis]);
    }
    if (!learnt) return result;
    result = with_canonical_sizes(result);
  }
  fail(Error::Kind::internal, "internal error: sizes that must be equal have no common form");
}

}  // namespace norn::passes

// Keeps the first of equal nodes. Draws need no special case: they are pure functions of their keys.
#include <norn/custom.h>

#include <unordered_map>

#include "passes/passes.h"
#include "passes/rewrite.h"

namespace norn::passes {

ir::Graph merge_common_subexpressions(const ir::Graph& graph) {
  std::unordered_multimap<std::size_t, ir::NodeId> seen(graph.nodes.size());
  return rewrite(graph, [&](ir::NodeId, ir::Node node, ir::Graph& result) {
    const bool unique =
        node.op == ir::Op::copy || (node.op == ir::Op::custom && graph.customs[node.value].op->nondeterministic);
    if (unique) return result.add(std::move(node));
    const std::size_t hash = ir::hash(node);
    for (auto [candidate, end] = seen.equal_range(hash); candidate != end; ++candidate) {
      if (result[candidate->second] == node) return candidate->second;
    }
    return seen.emplace(hash, result.add(std::move(node)))->second;
  });
}

}  // namespace norn::passes

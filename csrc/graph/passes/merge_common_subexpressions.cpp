// Keeps the first of equal nodes. Draws need no special case: they are pure functions of their keys.
#include <norn/custom.h>

#include <unordered_map>

#include "graph/passes/passes.h"
#include "graph/passes/rewrite.h"

namespace norn::passes {

graph::Graph merge_common_subexpressions(const graph::Graph& graph) {
  std::unordered_multimap<std::size_t, graph::NodeId> seen(graph.nodes.size());
  return rewrite(graph, [&](graph::NodeId, graph::Node node, graph::Graph& result) {
    const bool unique =
        node.op == graph::Op::copy || (node.op == graph::Op::custom && graph.customs[node.value].op->nondeterministic);
    if (unique) return result.add(std::move(node));
    const std::size_t hash = graph::hash(node);
    for (auto [candidate, end] = seen.equal_range(hash); candidate != end; ++candidate) {
      if (result[candidate->second] == node) return candidate->second;
    }
    return seen.emplace(hash, result.add(std::move(node)))->second;
  });
}

}  // namespace norn::passes

// The order of the passes.
#include "graph/passes/passes.h"

namespace norn::passes {
namespace {

struct Pass {
  const char* name;
  graph::Graph (*run)(graph::Graph);
};

constexpr Pass kPasses[] = {
    {"canonicalize_sizes", canonicalize_sizes},
    {"fold_constants", fold_constants},
    // Some identities need to see that two operands are one, and each can make more nodes equal.
    {"merge_common_subexpressions", merge_common_subexpressions},
    {"simplify", simplify},
    {"merge_common_subexpressions", merge_common_subexpressions},
    {"remove_dead_code", remove_dead_code},
};

}  // namespace

graph::Graph optimize(graph::Graph graph, const Observer& after_each) {
  for (const Pass& pass : kPasses) {
    graph = pass.run(std::move(graph));
    graph::verify(graph, pass.name);
    if (after_each) after_each(pass.name, graph);
  }
  return graph;
}

}  // namespace norn::passes

// The graph passes, and the list that orders them. None changes a bit of any result.
#pragma once

#include <functional>
#include <string_view>

#include "graph/graph.h"

namespace norn::passes {

using Observer = std::function<void(std::string_view pass, const graph::Graph&)>;

/// Runs every pass and verifies after each. Nodes keep their order and their labels. Each pass takes its graph by
/// value, and so reuses the memory of one that is moved in.
graph::Graph optimize(graph::Graph graph, const Observer& after_each = {});

/// Gives sizes that are known to be equal one form, so that later stages can compare them with ==.
graph::Graph canonicalize_sizes(graph::Graph graph);
/// Computes elementwise operations on constants.
graph::Graph fold_constants(graph::Graph graph);
/// Applies identities that hold for every bit pattern.
graph::Graph simplify(graph::Graph graph);
/// Keeps the first of equal nodes.
graph::Graph merge_common_subexpressions(graph::Graph graph);
/// Keeps parameters, and what outputs, checks and nondeterministic custom operations need.
graph::Graph remove_dead_code(graph::Graph graph);

}  // namespace norn::passes

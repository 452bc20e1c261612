// The graph passes, and the list that orders them. None changes a bit of any result.
#pragma once

#include <functional>
#include <string_view>

#include "ir/graph.h"

namespace norn::passes {

using Observer = std::function<void(std::string_view pass, const ir::Graph&)>;

/// Runs every pass and verifies after each. Nodes keep their order and their labels.
ir::Graph optimize(const ir::Graph& graph, const Observer& after_each = {});

/// Gives sizes that are known to be equal one form, so that later stages can compare them with ==.
ir::Graph canonicalize_sizes(const ir::Graph& graph);
/// Computes elementwise operations on constants.
ir::Graph fold_constants(const ir::Graph& graph);
/// Applies identities that hold for every bit pattern.
ir::Graph simplify(const ir::Graph& graph);
/// Keeps the first of equal nodes.
ir::Graph merge_common_subexpressions(const ir::Graph& graph);
/// Keeps parameters, and what outputs, checks and nondeterministic custom operations need.
ir::Graph remove_dead_code(const ir::Graph& graph);

}  // namespace norn::passes

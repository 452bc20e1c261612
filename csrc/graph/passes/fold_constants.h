// Folding of one node, for the passes that make new constants.
#pragma once

#include "graph/graph.h"

namespace norn::passes {

/// A constant in place of `node`, if its value is known; otherwise `node`.
graph::Node fold(const graph::Graph& graph, graph::Node node);

}  // namespace norn::passes

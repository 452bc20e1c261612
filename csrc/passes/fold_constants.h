// Folding of one node, for the passes that make new constants.
#pragma once

#include "ir/graph.h"

namespace norn::passes {

/// A constant in place of `node`, if its value is known; otherwise `node`.
ir::Node fold(const ir::Graph& graph, ir::Node node);

}  // namespace norn::passes

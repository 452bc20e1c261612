// Rebuilds a graph node by node, which is what every pass does.
#pragma once

#include <functional>

#include "graph/graph.h"

namespace norn::passes {

/// What a rule gives for a node that nothing kept may refer to.
inline constexpr graph::NodeId kDropped = -1;

/// Gets the old node `id` as `node`, whose operands are already those of `result`. It adds what it likes to `result`,
/// and gives the node there that stands for the old one.
using Rule = std::function<graph::NodeId(graph::NodeId id, graph::Node node, graph::Graph& result)>;

/// Applies `rule` in definition order. New nodes get the old node's operation and line, and the node that stands for it
/// gets its name, unless it has one.
graph::Graph rewrite(const graph::Graph& graph, const Rule& rule);

}  // namespace norn::passes

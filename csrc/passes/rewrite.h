// Rebuilds a graph node by node, which is what every pass does.
#pragma once

#include <functional>

#include "ir/graph.h"

namespace norn::passes {

/// What a rule gives for a node that nothing kept may refer to.
inline constexpr ir::NodeId kDropped = -1;

/// Gets the old node `id` as `node`, whose operands are already those of `result`. It adds what it likes to `result`,
/// and gives the node there that stands for the old one.
using Rule = std::function<ir::NodeId(ir::NodeId id, ir::Node node, ir::Graph& result)>;

/// Applies `rule` in definition order. A node without a label takes that of the old node it was added or given for.
ir::Graph rewrite(const ir::Graph& graph, const Rule& rule);

}  // namespace norn::passes

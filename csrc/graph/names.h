// Names for the nodes of a graph, for listings that people read.
#pragma once

#include "graph/graph.h"

namespace norn::graph {

/// The user's name for a node, or else one such as "layer_norm_sum". Several nodes may have one name.
std::string name_of(const Graph& graph, NodeId id);

/// A different name for every node, in linear time. Parameters, outputs and what the user named keep their names. The
/// others are called after their operation and primitive, as in `layer_norm_sum` and `layer_norm_sum_2`. The update of
/// `p` computes `p_new`, and stores it as `p_updated`.
std::vector<std::string> distinct_names(const Graph& graph);

}  // namespace norn::graph

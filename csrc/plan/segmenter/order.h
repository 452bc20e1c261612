// The edges between anchors, and a first order that keeps draws in the order of their definition.
#pragma once

#include "plan/segmenter/anchors.h"

namespace norn::segmenter {

/// Anchors are numbered by their place in the list.
struct Edge {
  int from = 0;
  int to = 0;
  Dependency::Kind kind = Dependency::Kind::data;
  /// For data, what `to` reads; for an overwrite, what `from` reads.
  Read read;
};

struct Ordering {
  std::vector<Edge> edges;
  /// The anchors in an order that meets every edge.
  std::vector<int> order;
  /// Draws that no reader can compute early enough. Unless empty, they must become anchors, and the rest is void.
  std::vector<graph::NodeId> late_draws;
};

Ordering order_anchors(const graph::Graph& graph, const std::vector<Anchor>& anchors, bool order_draws);

}  // namespace norn::segmenter

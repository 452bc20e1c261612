// The minimum cut of a directed network, by Dinic's algorithm.
#pragma once

#include <vector>

namespace norn::planner {

using Cost = __int128;

class Network {
 public:
  static constexpr int kSource = 0, kSink = 1;
  static constexpr Cost kUncuttable = Cost{1} << 110;

  int add_vertex();
  void add_edge(int from, int to, Cost capacity);
  /// For each vertex, whether it is on the source's side of a minimum cut: the cut whose source side is largest, or
  /// else smallest. Some cut must avoid all uncuttable edges.
  std::vector<bool> cut(bool largest);

 private:
  /// Edges 2k and 2k + 1 are each other's reverse.
  struct Edge {
    int to, next;
    Cost spare;
  };
  /// The distance of each vertex from the source, or to the sink, over edges with spare capacity; -1 where there is
  /// none.
  std::vector<int> distances(int start) const;
  void push_blocking_flow(const std::vector<int>& level);

  std::vector<int> first_edge_{-1, -1};
  std::vector<Edge> edges_;
};

}  // namespace norn::planner

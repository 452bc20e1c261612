// The minimum cut of a directed network, by pushing flow downhill and relabelling.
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
  /// else smallest. Some cut must avoid all uncuttable edges, and none of those starts at the source or ends at the
  /// sink. This uses the capacities up.
  std::vector<bool> cut(bool largest);

 private:
  /// Edges 2k and 2k + 1 are each other's reverse.
  struct Edge {
    int to, next;
    Cost spare;
  };
  /// The distance of each vertex to `sink`, over edges with spare capacity; -1 where there is none.
  std::vector<int> distances_to(int sink) const;
  /// Moves as much flow as can reach `sink`. Gives the distances to it afterwards.
  std::vector<int> saturate(int source, int sink);
  void push(int edge, Cost flow);
  bool drain(std::vector<int>& heights);
  int relabel(int vertex, std::vector<int>& heights) const;

  std::vector<int> first_edge_{-1, -1};
  std::vector<Edge> edges_;
  /// For each vertex, the flow that has come in and not gone on.
  std::vector<Cost> excess_;
};

}  // namespace norn::planner

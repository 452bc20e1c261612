// The minimum cut of a directed network, by Dinic's algorithm.
#include "plan/planner/min_cut.h"

#include <algorithm>
#include <utility>

namespace norn::planner {

int Network::add_vertex() {
  first_edge_.push_back(-1);
  return static_cast<int>(first_edge_.size()) - 1;
}

void Network::add_edge(int from, int to, Cost capacity) {
  const int edge = static_cast<int>(edges_.size());
  edges_.push_back({to, std::exchange(first_edge_[from], edge), capacity});
  edges_.push_back({from, std::exchange(first_edge_[to], edge + 1), 0});
}

std::vector<int> Network::distances(int start) const {
  std::vector<int> distance(first_edge_.size(), -1), queue{start};
  distance[start] = 0;
  for (std::size_t head = 0; head < queue.size(); ++head) {
    for (int edge = first_edge_[queue[head]]; edge >= 0; edge = edges_[edge].next) {
      const int neighbour = edges_[edge].to;
      if (distance[neighbour] >= 0 || edges_[start == kSink ? edge ^ 1 : edge].spare == 0) continue;
      distance[neighbour] = distance[queue[head]] + 1;
      queue.push_back(neighbour);
    }
  }
  return distance;
}

void Network::push_blocking_flow(const std::vector<int>& level) {
  std::vector<int> current = first_edge_, path;
  while (true) {
    const int vertex = path.empty() ? kSource : edges_[path.back()].to;
    if (vertex == kSink) {
      const auto narrowest = std::ranges::min_element(path, {}, [&](int edge) { return edges_[edge].spare; });
      const Cost flow = edges_[*narrowest].spare;
      for (const int edge : path) {
        edges_[edge].spare -= flow;
        edges_[edge ^ 1].spare += flow;
      }
      path.erase(narrowest, path.end());
      continue;
    }
    int& edge = current[vertex];
    const auto advances = [&](const Edge& e) {
      return e.spare > 0 && (e.to == kSink || level[e.to] == level[vertex] + 1);
    };
    while (edge >= 0 && !advances(edges_[edge])) edge = edges_[edge].next;
    if (edge >= 0) {
      path.push_back(edge);
    } else if (path.empty()) {
      return;
    } else {
      current[edges_[path.back() ^ 1].to] = edges_[path.back()].next;
      path.pop_back();
    }
  }
}

std::vector<bool> Network::cut(bool largest) {
  for (auto level = distances(kSource); level[kSink] >= 0; level = distances(kSource)) push_blocking_flow(level);
  std::vector<bool> on_source_side;
  for (const int distance : distances(largest ? kSink : kSource)) on_source_side.push_back((distance >= 0) != largest);
  return on_source_side;
}

}  // namespace norn::planner

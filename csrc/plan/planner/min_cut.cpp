// The minimum cut of a directed network, by pushing flow downhill and relabelling, as Goldberg and Tarjan do. Many
// small flows along one long chain then travel together, where augmenting paths would walk the chain once for each.
#include "plan/planner/min_cut.h"

#include <algorithm>
#include <queue>
#include <tuple>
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

std::vector<int> Network::distances_to(int sink) const {
  std::vector<int> distance(first_edge_.size(), -1), queue{sink};
  distance[sink] = 0;
  for (std::size_t head = 0; head < queue.size(); ++head) {
    for (int edge = first_edge_[queue[head]]; edge >= 0; edge = edges_[edge].next) {
      const int neighbour = edges_[edge].to;
      if (distance[neighbour] >= 0 || edges_[edge ^ 1].spare == 0) continue;
      distance[neighbour] = distance[queue[head]] + 1;
      queue.push_back(neighbour);
    }
  }
  return distance;
}

void Network::push(int edge, Cost flow) {
  edges_[edge].spare -= flow;
  edges_[edge ^ 1].spare += flow;
  excess_[edges_[edge].to] += flow;
  excess_[edges_[edge ^ 1].to] -= flow;
}

/// Lifts a vertex just above its lowest outlet, or gives it -1 if it has none. Says how many edges it has.
int Network::relabel(int vertex, std::vector<int>& heights) const {
  int lowest = -1, count = 0;
  for (int edge = first_edge_[vertex]; edge >= 0; edge = edges_[edge].next, ++count) {
    const int height = heights[edges_[edge].to];
    if (edges_[edge].spare > 0 && height >= 0 && (lowest < 0 || height < lowest)) lowest = height;
  }
  heights[vertex] = lowest < 0 ? -1 : lowest + 1;
  return count;
}

/// Pushes excess downhill, in waves from the highest vertex to the lowest. Flow that is trapped would climb for ever,
/// so this stops once relabelling has cost as much as finding the true distances again. False if nothing could move.
bool Network::drain(std::vector<int>& heights) {
  // The wave, counted downwards, the height and the vertex.
  std::priority_queue<std::tuple<int, int, int>> active;
  for (int vertex = 0; vertex < std::ssize(heights); ++vertex) {
    if (excess_[vertex] > 0 && heights[vertex] > 0) active.emplace(0, heights[vertex], vertex);
  }
  if (active.empty()) return false;
  std::vector<int> current = first_edge_;
  for (auto budget = std::ssize(edges_); !active.empty() && budget > 0;) {
    const auto [wave, height, vertex] = active.top();
    active.pop();
    for (int& edge = current[vertex]; edge >= 0; edge = edges_[edge].next) {
      const int to = edges_[edge].to;
      if (edges_[edge].spare == 0 || heights[to] != height - 1) continue;
      if (excess_[to] == 0 && heights[to] > 0) active.emplace(wave, heights[to], to);
      push(edge, std::min(excess_[vertex], edges_[edge].spare));
      if (excess_[vertex] == 0) break;
    }
    if (excess_[vertex] == 0) continue;
    budget -= relabel(vertex, heights);
    current[vertex] = first_edge_[vertex];
    if (heights[vertex] > 0) active.emplace(wave - 1, heights[vertex], vertex);
  }
  return true;
}

std::vector<int> Network::saturate(int source, int sink) {
  excess_.assign(first_edge_.size(), 0);
  for (int edge = first_edge_[source]; edge >= 0; edge = edges_[edge].next) push(edge, edges_[edge].spare);
  std::vector<int> heights = distances_to(sink);
  while (drain(heights)) heights = distances_to(sink);
  return heights;
}

std::vector<bool> Network::cut(bool largest) {
  // What still reaches the sink is its smallest side. The source's smallest side is that of the reversed network.
  for (std::size_t edge = 0; !largest && edge < edges_.size(); edge += 2)
    std::swap(edges_[edge].spare, edges_[edge + 1].spare);
  std::vector<bool> on_source_side;
  for (const int distance : largest ? saturate(kSource, kSink) : saturate(kSink, kSource))
    on_source_side.push_back((distance >= 0) != largest);
  return on_source_side;
}

}  // namespace norn::planner

// Orders the anchors by simulating a run, so that the order edges cannot close a cycle.
#include "plan/segmenter/order.h"

#include <algorithm>
#include <map>
#include <queue>

#include "norn/custom.h"
#include "support/error.h"

namespace norn::segmenter {
namespace {

using graph::NodeId;
using graph::Op;

// A generator position or a nondeterministic operation.
struct Event {
  NodeId defined_at = 0;
  NodeId node = 0;
  std::vector<int> anchors;
};

std::vector<Event> find_events(const graph::Graph& graph, const std::vector<Anchor>& anchors, bool order_draws) {
  std::map<Bits, Event> draws;
  std::vector<Event> customs;
  for (int a = 0; a < anchors.size(); ++a) {
    const graph::Node& node = graph[anchors[a].node];
    if (is_nondeterministic(graph, node)) {
      customs.push_back({anchors[a].node, anchors[a].node, {a}});
    }
    if (!order_draws) continue;
    for (NodeId draw : anchors[a].draws) {
      const NodeId offset = graph[draw].operands[1];
      Event& event = draws.try_emplace(graph[offset].value, Event{offset, draw}).first->second;
      if (event.anchors.empty() || event.anchors.back() != a) event.anchors.push_back(a);
    }
  }
  std::vector<Event> events;
  auto custom = customs.begin();
  for (auto& [position, draw] : draws) {
    while (custom != customs.end() && custom->defined_at < draw.defined_at) events.push_back(*custom++);
    events.push_back(std::move(draw));
  }
  events.insert(events.end(), custom, customs.end());
  return events;
}

std::vector<Edge> memory_edges(const graph::Graph& graph, const std::vector<Anchor>& anchors) {
  std::vector<int> anchor_of(graph.size(), -1);
  for (int a = 0; a < anchors.size(); ++a) anchor_of[anchors[a].node] = a;
  std::map<NodeId, int> overwriter_of;
  for (const graph::Output& output : graph.outputs) {
    if (output.updates) overwriter_of[graph.parameters[*output.updates].node] = anchor_of[output.node];
  }
  // Of the scatters that update an input, the first overwrites it.
  for (int a = 0; a < anchors.size(); ++a) {
    const graph::Node& node = graph[anchors[a].node];
    if (node.op == Op::scatter) overwriter_of[node.operands[0]] = a;
  }
  std::vector<Edge> edges;
  for (int a = 0; a < anchors.size(); ++a) {
    for (const Read& read : anchors[a].reads) {
      if (anchor_of[read.source] >= 0) edges.push_back({anchor_of[read.source], a, Dependency::Kind::data, read});
      const auto overwriter = overwriter_of.find(read.source);
      if (overwriter != overwriter_of.end() && overwriter->second != a)
        edges.push_back({a, overwriter->second, Dependency::Kind::overwrite, read});
    }
  }
  return edges;
}

}  // namespace

Ordering order_anchors(const graph::Graph& graph, const std::vector<Anchor>& anchors, bool order_draws) {
  Ordering result{memory_edges(graph, anchors)};
  const std::vector<Event> events = find_events(graph, anchors, order_draws);

  // An anchor may run once every event before its last unbroken run of events, [first, end), has happened.
  struct State {
    int waits = 0, first = 0, end = 0;
    std::vector<int> readers;
  };
  std::vector<State> states(anchors.size());
  for (int e = 0; e < events.size(); ++e) {
    for (int a : events[e].anchors) {
      if (states[a].end != e) states[a].first = e;
      states[a].end = e + 1;
    }
  }
  for (const Edge& edge : result.edges) {
    states[edge.from].readers.push_back(edge.to);
    ++states[edge.to].waits;
  }
  std::vector<std::vector<int>> unblocked_by(events.size() + 1);
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int a = 0; a < anchors.size(); ++a) {
    if (states[a].first > 0) {
      unblocked_by[states[a].first].push_back(a);
      ++states[a].waits;
    }
    if (states[a].waits == 0) ready.push(a);
  }

  const auto release = [&](const std::vector<int>& waiting) {
    for (int a : waiting) {
      if (--states[a].waits == 0) ready.push(a);
    }
  };
  int happened = 0;
  while (result.order.size() < anchors.size()) {
    if (ready.empty()) {
      ensure(happened < events.size() && is_drawn(graph[events[happened].node].op), "the anchors form a cycle");
      result.late_draws.push_back(events[happened].node);
      release(unblocked_by[++happened]);
      continue;
    }
    const int a = ready.top();
    ready.pop();
    result.order.push_back(a);
    release(states[a].readers);
    while (happened < states[a].end) {
      release(unblocked_by[++happened]);
      if (happened == events.size()) break;
      for (int next : events[happened].anchors) {
        if (next != a) result.edges.push_back({a, next, Dependency::Kind::order});
      }
    }
  }
  result.edges.shrink_to_fit();
  return result;
}

}  // namespace norn::segmenter

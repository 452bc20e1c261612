// Merges anchors into segments, greedily, by the bytes that each merge saves.
#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "plan/segmenter/batches.h"
#include "plan/segmenter/index_map.h"
#include "plan/segmenter/order.h"
#include "support/error.h"

namespace norn::segmenter {
namespace {

using graph::NodeId;
using graph::Op;
using Kind = Dependency::Kind;

constexpr int kMostRounds = 16;
// A search for a cycle gives up, and refuses the merge, after this many edges.
constexpr int kLongestSearch = 128;
constexpr char kSearchGaveUp[] = "too many other segments depend on their order";

double nominal_bytes(const graph::Node& node) {
  double bytes = byte_width(node.dtype);
  for (const sym::Expr& size : node.shape) bytes *= static_cast<double>(size.constant().value_or(1024));
  return bytes;
}

// Where a value that varies along `axes` has the element for the space's point number kLoopPosition.
sym::Expr position_along(const Space& space, AxisSet axes) {
  const sym::Expr count = space.count(space.all());
  if (count == 0) return 0;
  sym::Bounds bounds;
  bounds.add(kLoopPosition, count);
  const sym::Index point = sym::reshape_index({sym::Expr::symbol(kLoopPosition)}, {count}, space.extents, bounds);
  sym::Index index;
  for (int axis = 0; axis < point.size(); ++axis) {
    if (axes >> axis & 1) index.push_back(point[axis]);
  }
  return bounds.simplify(sym::linearize(index, space.shape(axes)));
}

struct Group {
  Segment::Kind kind = Segment::Kind::kernel;
  Device device;
  std::vector<int> anchors;
  // The edges from and to other groups.
  std::vector<int> incoming, outgoing;
  Space space;
  sym::Expr count;
  // The columns of its reductions, which all share them. Without reductions, it can lie along any axes of another
  // group.
  std::optional<AxisSet> columns;
  int cost = 0;
  // Its place in an order that meets every edge.
  int rank = 0;
  // The number of the merge that last changed it.
  int changed_at = 0;
};

class Merger {
 public:
  Merger(const graph::Graph& graph, const std::vector<Anchor>& anchors, Ordering ordering)
      : graph_(graph),
        anchors_(anchors),
        edges_(std::move(ordering.edges)),
        groups_(anchors.size()),
        group_of_(anchors.size()),
        varies_(anchors.size()),
        visited_(anchors.size()) {
    std::iota(group_of_.begin(), group_of_.end(), 0);
    for (int rank = 0; rank < anchors.size(); ++rank) start_group(ordering.order[rank], rank);
    for (int e = 0; e < edges_.size(); ++e) {
      groups_[edges_[e].from].outgoing.push_back(e);
      groups_[edges_[e].to].incoming.push_back(e);
    }
    for (const Edge& edge : edges_) {
      if (node(edge.to).op == Op::result) unite(group_of_[edge.from], edge.to, {});
    }
  }

  void merge() {
    const std::vector<std::pair<int, int>> pairs = candidates();
    // A refusal stands until one of the two groups changes, and for good when a search gave up.
    std::vector<int> tried_at(pairs.size(), -1);
    for (int round = 0, before = -1; before != merges_ && round < kMostRounds; ++round) {
      before = merges_;
      for (int p = 0; p < pairs.size(); ++p) {
        int a = group_of_[pairs[p].first], b = group_of_[pairs[p].second];
        if (a == b || std::max(groups_[a].changed_at, groups_[b].changed_at) <= tried_at[p]) continue;
        tried_at[p] = merges_;
        if (groups_[a].rank > groups_[b].rank) std::swap(a, b);
        Merge merge;
        const char* reason = refusal(a, b, merge);
        if (!reason) unite(a, b, std::move(merge));
        if (reason == kSearchGaveUp) tried_at[p] = std::numeric_limits<int>::max();
      }
    }
  }

  std::vector<Segment> segments(bool fuse) {
    std::vector<int> order;
    for (int g = 0; g < groups_.size(); ++g) {
      if (group_of_[g] == g) order.push_back(g);
    }
    std::ranges::sort(order, {}, [&](int g) { return groups_[g].rank; });
    std::vector<int> number(groups_.size());
    for (int s = 0; s < order.size(); ++s) number[order[s]] = s;
    std::vector<bool> stored(graph_.size());
    for (const graph::Output& output : graph_.outputs) stored[output.node] = true;
    for (const Edge& edge : edges_) {
      if (edge.kind == Kind::data && group_of_[edge.from] != group_of_[edge.to]) stored[edge.read.source] = true;
    }
    std::vector<Segment> segments;
    for (int g : order) segments.push_back(describe(g, number, stored, fuse));
    return segments;
  }

 private:
  // What a merge that is allowed must do.
  struct Merge {
    // The axes of the other's space along which a group without reductions comes to lie.
    AxisSet axes = 0;
    // The groups ranked between the two that must come before, and after, the merged one.
    std::vector<int> before, after;
  };

  const graph::Node& node(int anchor) const { return graph_[anchors_[anchor].node]; }
  bool reduces(int anchor) const { return is(node(anchor).op, graph::OpClass::reduction); }

  void start_group(int anchor, int rank) {
    const NodeId id = anchors_[anchor].node;
    Group& group = groups_[anchor];
    group = {.device = node(anchor).place.device(), .anchors = {anchor}, .cost = anchors_[anchor].cost, .rank = rank};
    Iteration iteration = iteration_of(graph_, id);
    varies_[anchor] = iteration.varies;
    group.space = std::move(iteration.space);
    group.count = group.space.count(group.space.all());
    if (reduces(anchor)) group.columns = group.space.columns(iteration.varies);
    // A stored value is a pointer and strides.
    group.cost += 6 + 4 * static_cast<int>(node(anchor).shape.size());
    if (is(node(anchor).op, graph::OpClass::custom)) group.kind = Segment::Kind::custom;
    if (node(anchor).op == Op::device_copy) group.kind = Segment::Kind::transfer;
  }

  // Producers with their readers, the largest first; then the readers of one tensor with its update and each other.
  std::vector<std::pair<int, int>> candidates() const {
    std::vector<std::pair<int, int>> pairs;
    for (const Edge& edge : edges_) {
      if (edge.kind == Kind::data) pairs.emplace_back(edge.from, edge.to);
    }
    std::ranges::stable_sort(pairs, std::greater{}, [&](auto pair) { return nominal_bytes(node(pair.first)); });
    for (const Edge& edge : edges_) {
      if (edge.kind == Kind::overwrite) pairs.emplace_back(edge.from, edge.to);
    }
    std::map<NodeId, std::vector<int>> readers;
    for (int a = 0; a < anchors_.size(); ++a) {
      std::vector<NodeId> sources = anchors_[a].draws;
      for (const Read& read : anchors_[a].reads) sources.push_back(read.source);
      for (NodeId source : sources) {
        if (sym::product(graph_[source].shape) != sym::product(loop_shape(graph_, anchors_[a].node))) continue;
        std::vector<int>& earlier = readers[source];
        const int recent = std::min<int>(static_cast<int>(earlier.size()), 4);
        for (auto other = earlier.end() - recent; other != earlier.end(); ++other) pairs.emplace_back(*other, a);
        earlier.push_back(a);
      }
    }
    return pairs;
  }

  // Whether one kernel over `space` can serve an edge between two groups, if one without reductions lies along `axes`.
  bool fits(const Edge& edge, const Space& space, AxisSet axes) const {
    if (edge.kind == Kind::order) return true;
    if (!edge.read.position) return false;
    const auto varies = [&](int anchor) { return groups_[group_of_[anchor]].columns ? varies_[anchor] : axes; };
    const auto [owner, reader] =
        edge.kind == Kind::data ? std::pair(edge.from, edge.to) : std::pair(edge.to, edge.from);
    const AxisSet loops = reduces(reader) ? space.all() : varies(reader);
    if (loops == varies(owner)) {
      return *edge.read.position == sym::Expr::symbol(kLoopPosition) || sym::product(node(owner).shape) == 1;
    }
    // Kernels sweep the last axis innermost, so only what is the same along it can be finished and then read again.
    const bool is_finished_in_time = edge.kind == Kind::data && !(varies(owner) & space.last());
    return is_finished_in_time && loops == space.all() && *edge.read.position == position_along(space, varies(owner));
  }

  // The sets of `host`'s axes along which `guest` could lie, the best first.
  static std::vector<AxisSet> places_for(const Group& guest, const Group& host, bool connected) {
    std::vector<AxisSet> places;
    if (guest.count == host.count) places.push_back(host.space.all());
    if (guest.columns || !host.columns || !connected) return places;
    for (const AxisSet axes : {host.space.all() & ~*host.columns, *host.columns}) {
      if (guest.count == host.space.count(axes)) places.push_back(axes);
    }
    return places;
  }

  // Why a, which ranks before b, cannot join it; null when it can.
  const char* refusal(int a, int b, Merge& merge) {
    const Group &first = groups_[a], &second = groups_[b];
    if (first.kind == Segment::Kind::custom || second.kind == Segment::Kind::custom) return "a custom operation";
    if (first.kind != second.kind || first.kind == Segment::Kind::transfer) return "a copy between devices";
    if (first.device != second.device) return "they run on different devices";
    std::vector<const Edge*> between;
    for (int e : first.outgoing.size() < second.incoming.size() ? first.outgoing : second.incoming) {
      if (group_of_[edges_[e].from] == a && group_of_[edges_[e].to] == b) between.push_back(&edges_[e]);
    }
    if (std::ranges::any_of(between, [](const Edge* e) { return e->kind == Kind::data && e->read.behind_boundary; })) {
      return "segment_boundary";
    }
    if (first.columns && second.columns && (first.space != second.space || first.columns != second.columns)) {
      return "they reduce different axes";
    }

    const Group &host = first.columns ? first : second, &guest = first.columns ? second : first;
    const std::vector<AxisSet> places = places_for(guest, host, !between.empty());
    if (places.empty()) return "they iterate over different shapes";
    const auto place = std::ranges::find_if(places, [&](AxisSet axes) {
      return std::ranges::all_of(between, [&](const Edge* edge) { return fits(*edge, host.space, axes); });
    });
    if (place == places.end()) {
      const bool overwrites = std::ranges::any_of(between, [](const Edge* e) { return e->kind == Kind::overwrite; });
      return overwrites ? "the old value is read at other positions than the update writes"
                        : "an element needs values from outside its own row";
    }
    merge.axes = *place;
    if (first.cost + second.cost > kBudget) return "one kernel would be too large";
    if (const char* reason = search(a, b, true, merge.after)) return reason;
    return search(b, a, false, merge.before);
  }

  // Collects the groups ranked between `start` and `goal` that `start` reaches. Refuses if one of them reaches `goal`.
  const char* search(int start, int goal, bool forwards, std::vector<int>& found) {
    ++stamp_;
    int steps = 0;
    for (int next = -1; next < std::ssize(found); ++next) {
      const int at = next < 0 ? start : found[next];
      for (int e : forwards ? groups_[at].outgoing : groups_[at].incoming) {
        if (++steps > kLongestSearch) return kSearchGaveUp;
        const int other = group_of_[forwards ? edges_[e].to : edges_[e].from];
        if (other == goal && at != start) return "another segment must run between them";
        if (other == goal || (groups_[other].rank < groups_[goal].rank) != forwards) continue;
        if (std::exchange(visited_[other], stamp_) != stamp_) found.push_back(other);
      }
    }
    return nullptr;
  }

  void unite(int a, int b, Merge merge) {
    Group &first = groups_[a], &second = groups_[b];
    std::vector<int> ranks{first.rank, second.rank};
    for (std::vector<int>* side : {&merge.before, &merge.after}) {
      std::ranges::sort(*side, {}, [&](int g) { return groups_[g].rank; });
      for (int g : *side) ranks.push_back(groups_[g].rank);
    }
    std::ranges::sort(ranks);
    for (int i = 0; i < merge.before.size(); ++i) groups_[merge.before[i]].rank = ranks[i];
    first.rank = ranks[merge.before.size()];
    for (int i = 0; i < merge.after.size(); ++i) groups_[merge.after[i]].rank = ranks[merge.before.size() + 2 + i];

    if (first.columns.has_value() != second.columns.has_value()) {
      for (int anchor : first.columns ? second.anchors : first.anchors) varies_[anchor] = merge.axes;
      if (second.columns) {
        std::tie(first.space, first.count, first.columns) = std::tie(second.space, second.count, second.columns);
      }
    }
    for (int anchor : second.anchors) group_of_[anchor] = a;
    first.anchors.insert(first.anchors.end(), second.anchors.begin(), second.anchors.end());
    for (const auto side : {&Group::incoming, &Group::outgoing}) {
      (first.*side).insert((first.*side).end(), (second.*side).begin(), (second.*side).end());
      std::erase_if(first.*side, [&](int e) { return group_of_[edges_[e].from] == group_of_[edges_[e].to]; });
    }
    first.changed_at = ++merges_;
    first.cost += second.cost;
    second = {};
  }

  Segment describe(int g, const std::vector<int>& number, const std::vector<bool>& stored, bool fuse) {
    Group& group = groups_[g];
    Segment segment{.kind = group.kind, .device = group.device, .space = group.space};
    std::ranges::sort(group.anchors);
    std::set<NodeId> reads;
    std::set<std::uint64_t> draws;
    for (int a : group.anchors) {
      segment.members.push_back({anchors_[a].node, varies_[a], stored[anchors_[a].node] || node(a).op == Op::result});
      for (const Read& read : anchors_[a].reads) reads.insert(read.source);
      for (NodeId draw : anchors_[a].draws) draws.insert(graph_[graph_[draw].operands[1]].value);
    }
    for (const Member& member : segment.members) reads.erase(member.node);
    segment.reads.assign(reads.begin(), reads.end());
    segment.draws.assign(draws.begin(), draws.end());

    std::map<std::pair<int, Kind>, int> earlier;
    for (int e : group.incoming) {
      const int from = group_of_[edges_[e].from];
      earlier[{number[from], edges_[e].kind}] = from;
    }
    for (const auto& [key, from] : earlier) {
      Merge merge;
      const char* reason = fuse ? refusal(from, g, merge) : "fusion is turned off";
      segment.after.push_back({key.first, key.second, reason ? reason : "merging would save no bytes"});
    }
    return segment;
  }

  const graph::Graph& graph_;
  const std::vector<Anchor>& anchors_;
  std::vector<Edge> edges_;
  std::vector<Group> groups_;
  std::vector<int> group_of_;
  std::vector<AxisSet> varies_;
  std::vector<int> visited_;
  int stamp_ = 0, merges_ = 0;
};

}  // namespace

Plan segment(const graph::Graph& graph, const Options& options) {
  Plan plan{add_stores(graph, options.device)};
  plan.host_scalar = graph::host_scalars(plan.graph);

  std::vector<NodeId> forced;
  std::vector<Anchor> anchors;
  Ordering ordering;
  do {
    forced.insert(forced.end(), ordering.late_draws.begin(), ordering.late_draws.end());
    anchors = find_anchors(plan.graph, plan.host_scalar, forced, options.fuse);
    ordering = order_anchors(plan.graph, anchors, options.order_draws);
  } while (!ordering.late_draws.empty());

  plan.in_memory.resize(plan.graph.size());
  for (NodeId id = 0; id < plan.graph.size(); ++id) plan.in_memory[id] = plan.graph[id].op == Op::input;
  for (const Anchor& anchor : anchors) plan.in_memory[anchor.node] = true;

  Merger merger(plan.graph, anchors, std::move(ordering));
  if (options.fuse) merger.merge();
  plan.segments = merger.segments(options.fuse);
  form_batches(plan, options.fuse);
  return plan;
}

}  // namespace norn::segmenter

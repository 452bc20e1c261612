// Chooses the anchors and finds what each reads.
#include "plan/segmenter/anchors.h"

#include <algorithm>
#include <set>

#include "plan/segmenter/index_map.h"

namespace norn::segmenter {
namespace {

using graph::NodeId;
using graph::Op;
using graph::OpClass;

// Recomputing is preferred to storing up to these costs.
constexpr int kCheapWithoutMemory = 400;
constexpr int kCheapUnderBroadcast = 12;
constexpr int kCheapUnderViews = 12;
constexpr int kMostContexts = 8, kMostViewsOfOneValue = 4;
// Each reshape that regroups axes can multiply the size of an index expression by the rank.
constexpr int kMostRegroupings = 4;
// A reduction brings its own loops, partial results and scratch memory.
constexpr int kReductionCost = 64;
// A concatenation or a pad brings bounds to test, and a second form of each load behind it.
constexpr int kMaskCost = 24;

bool runs_outside_kernels(Op op) { return op == Op::custom || op == Op::result || op == Op::device_copy; }
bool moves_no_data(Op op) { return is(op, OpClass::view) || op == Op::boundary; }

bool regroups_axes(const graph::Graph& graph, const graph::Node& node) {
  if (node.op != Op::reshape) return false;
  sym::Shape from = graph[node.operands[0]].shape, to = node.shape;
  std::erase(from, sym::Expr(1));
  std::erase(to, sym::Expr(1));
  return from != to;
}

// Whether a gather takes one element from each line of its operand, as a loss takes the target's.
bool picks_one(const graph::Graph& graph, const graph::Node& node) {
  if (node.op != Op::gather) return false;
  sym::Shape lines = graph[node.operands[0]].shape;
  lines[node.axes[0]] = 1;
  return lines == node.shape;
}

// Each tensor operand after the first may bring a pointer and strides with it, and each view its own sizes.
int budget_cost(const graph::Graph& graph, const graph::Node& node) {
  const int rank = static_cast<int>(node.shape.size());
  int cost = std::max(4, info(node.op).cost) + (is(node.op, OpClass::view) ? 4 * rank : 0);
  if (is(node.op, OpClass::reduction)) cost += kReductionCost;
  if (node.op == Op::concat || node.op == Op::pad) cost += kMaskCost;
  for (int i = 1; i < node.operands.size(); ++i) {
    const graph::Node& operand = graph[node.operands[i]];
    if (operand.op != Op::constant) cost += 6 + 4 * static_cast<int>(operand.shape.size());
  }
  return cost;
}

// One way in which an anchor reaches a node: equal paths go through the same views.
struct Context {
  NodeId anchor = 0;
  int path = 0;
  int regroupings = 0;
  // Whether it needs each element many times, or only a few of the elements.
  bool repeats = false, sparse = false;
  bool operator==(const Context&) const = default;
};

class Chooser {
 public:
  Chooser(const graph::Graph& graph, const std::vector<bool>& host_scalar)
      : graph_(graph), host_scalar_(host_scalar), anchored_(graph.size()), cost_(graph.size()) {}

  std::vector<Anchor> run(const std::vector<NodeId>& forced, bool fuse) {
    for (NodeId id : forced) anchored_[id] = true;
    mark_required(fuse);
    mark_shared();
    std::vector<Anchor> anchors;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (anchored_[id]) anchors.push_back(describe(id));
    }
    return anchors;
  }

 private:
  bool is_leaf(NodeId id) const { return host_scalar_[id] || is(graph_[id].op, OpClass::leaf); }

  void mark_required(bool fuse) {
    for (const graph::Output& output : graph_.outputs) anchored_[output.node] = true;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const graph::Node& node = graph_[id];
      const bool outside = runs_outside_kernels(node.op);
      if (outside || node.op == Op::copy || is(node.op, OpClass::reduction)) anchored_[id] = true;
      if (!fuse && !is_leaf(id) && !moves_no_data(node.op)) anchored_[id] = true;
      if (!outside && node.op != Op::boundary) continue;
      for (NodeId operand : node.operands) {
        if (!is_leaf(operand)) anchored_[operand] = true;
      }
    }
  }

  // What it takes to compute a node from the anchors and inputs.
  struct Weight {
    int cost = 0;
    bool loads = false;
    bool is_cheap_anywhere() const { return !loads && cost <= kCheapWithoutMemory; }
  };

  std::vector<Weight> weigh() const {
    std::vector<Weight> weights(graph_.size());
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const graph::Node& node = graph_[id];
      Weight& weight = weights[id];
      if (anchored_[id] || is_leaf(id)) {
        weight.loads = node.op != Op::iota && !node.shape.empty();
        continue;
      }
      weight.cost = moves_no_data(node.op) ? 0 : info(node.op).cost;
      for (NodeId operand : node.operands) {
        weight.cost = std::min(weight.cost + weights[operand].cost, kBudget);
        weight.loads = weight.loads || weights[operand].loads;
      }
      // What is dear under a broadcast will be an anchor.
      if (node.op == Op::broadcast && weight.loads && weight.cost > kCheapUnderBroadcast) weight.cost = 0;
    }
    return weights;
  }

  // Whether computing a node in each of the ways that reach it would cost too much, or make a reader too large.
  bool needs_anchor(const graph::Node& node, Weight weight, const std::vector<Context>& reached) const {
    if (reached.size() > kMostContexts) return true;
    const bool cheap = moves_no_data(node.op) || node.op == Op::cast || weight.is_cheap_anywhere();
    for (const Context& context : reached) {
      if (cost_[context.anchor] + budget_cost(graph_, node) > kBudget) return true;
      if (context.regroupings == kMostRegroupings && regroups_axes(graph_, node)) return true;
      if (!cheap && context.repeats && weight.cost > kCheapUnderBroadcast) return true;
    }
    const auto dense = std::ranges::count(reached, false, &Context::sparse);
    if (cheap || dense <= 1) return false;
    // An anchor that one reader sees through several views cannot share that reader's kernel.
    const bool one_reader = std::ranges::count(reached, reached[0].anchor, &Context::anchor) == reached.size();
    return !one_reader || dense > kMostViewsOfOneValue || weight.cost > kCheapUnderViews;
  }

  // From readers to producers, so that all the ways to a node are known when it is decided.
  void mark_shared() {
    const std::vector<Weight> weights = weigh();
    std::vector<std::vector<Context>> contexts(graph_.size());
    int paths = 0;
    for (NodeId id = graph_.size() - 1; id >= 0; --id) {
      if (is_leaf(id)) continue;
      const graph::Node& node = graph_[id];
      std::vector<Context> reached = std::move(contexts[id]);
      if (needs_anchor(node, weights[id], reached)) anchored_[id] = true;
      if (anchored_[id]) reached = {{id}};

      for (Context context : reached) {
        cost_[context.anchor] += budget_cost(graph_, node);
        if (is(node.op, OpClass::view)) context.path = ++paths;
        context.regroupings += regroups_axes(graph_, node);
        for (int i = 0; i < node.operands.size(); ++i) {
          const NodeId operand = node.operands[i];
          if (is_leaf(operand) || anchored_[operand]) continue;
          Context next = context;
          // The two sides of a concatenation are read at different positions, even when they are one value.
          if (node.op == Op::concat && i == 1) next.path = ++paths;
          if (node.op == Op::gather && i == 0) (picks_one(graph_, node) ? next.sparse : next.repeats) = true;
          if (node.op == Op::broadcast || (graph_[operand].shape.empty() && !node.shape.empty())) next.repeats = true;
          if (next.repeats) next.sparse = false;
          if (std::ranges::count(contexts[operand], next) == 0) contexts[operand].push_back(next);
        }
      }
    }
  }

  // How an anchor's loop reaches a node. Most nodes are reached at the loop's own position, which needs no algebra.
  struct Access {
    enum class Kind : std::uint8_t { same_position, indexed, unknown, behind_boundary };
    Kind kind = Kind::same_position;
    sym::Index index;
    auto operator<=>(const Access&) const = default;
  };

  Access operand_access(NodeId id, int operand, const Access& access, sym::Bounds& bounds) const {
    const graph::Node& node = graph_[id];
    if (node.op == Op::boundary) return {Access::Kind::behind_boundary};
    if (access.kind >= Access::Kind::unknown) return access;
    const bool gathered = node.op == Op::gather && operand == 0;
    if (gathered && !picks_one(graph_, node)) return {Access::Kind::unknown};
    sym::Index index = access.index;
    if (access.kind == Access::Kind::same_position) {
      if (node.op == Op::reshape || is(node.op, OpClass::reduction)) return access;
      const bool spreads = graph_[node.operands[operand]].shape.size() < node.shape.size();
      if (!is(node.op, OpClass::view) && !spreads) return access;
      if (sym::product(node.shape) == 0) return {Access::Kind::unknown};
      index = sym::reshape_index({sym::Expr::symbol(kLoopPosition)}, {sym::product(node.shape)}, node.shape, bounds);
    }
    if (sym::product(node.shape) == 0) return {Access::Kind::unknown};
    index = operand_index(graph_, node, operand, index, bounds);
    if (gathered) {
      if (sym::product(graph_[node.operands[0]].shape) == 0) return {Access::Kind::unknown};
      // A symbol that equals no position of a loop. A broadcast on the way may drop it again.
      bounds.add_unbounded(kLoopPosition + 1 + id);
      index[node.axes[0]] = sym::Expr::symbol(kLoopPosition + 1 + id);
    }
    return {Access::Kind::indexed, std::move(index)};
  }

  Anchor describe(NodeId root) const {
    Anchor anchor{root, cost_[root]};
    sym::Bounds bounds;
    bounds.add(kLoopPosition, sym::product(loop_shape(graph_, root)));
    std::set<std::pair<NodeId, Access>> seen;
    std::vector<std::pair<NodeId, Access>> pending{{root, {}}};
    while (!pending.empty()) {
      const auto [id, access] = std::move(pending.back());
      pending.pop_back();
      const graph::Node& node = graph_[id];
      if (id != root && (anchored_[id] || node.op == Op::input)) {
        Read read{id, {}, access.kind == Access::Kind::behind_boundary};
        if (access.kind == Access::Kind::same_position) read.position = sym::Expr::symbol(kLoopPosition);
        if (access.kind == Access::Kind::indexed) {
          read.position = bounds.simplify(sym::linearize(access.index, node.shape));
        }
        if (std::ranges::count(anchor.reads, read) == 0) anchor.reads.push_back(read);
        continue;
      }
      if (node.op == Op::draw && graph_[node.operands[1]].op == Op::generator_offset) anchor.draws.push_back(id);
      for (int i = 0; i < node.operands.size(); ++i) {
        if (host_scalar_[node.operands[i]]) continue;
        std::pair next{node.operands[i], runs_outside_kernels(node.op) ? Access{Access::Kind::unknown}
                                                                       : operand_access(id, i, access, bounds)};
        if (seen.insert(next).second) pending.push_back(std::move(next));
      }
    }
    return anchor;
  }

  const graph::Graph& graph_;
  const std::vector<bool>& host_scalar_;
  std::vector<bool> anchored_;
  std::vector<int> cost_;
};

}  // namespace

graph::Graph add_stores(const graph::Graph& graph, Device device) {
  const std::vector<bool> host_scalar = graph::host_scalars(graph);
  const auto behind_boundaries = [&](NodeId id) {
    while (graph[id].op == Op::boundary) id = graph[id].operands[0];
    return id;
  };
  const auto has_no_loop = [&](NodeId id) { return host_scalar[id] || is(graph[id].op, OpClass::leaf); };
  std::vector<bool> is_output(graph.size());
  for (const graph::Output& output : graph.outputs) is_output[behind_boundaries(output.node)] = true;

  graph::Graph result = graph;
  result.nodes.clear();
  result.labels.clear();
  const auto copy = [&](NodeId id, const graph::Place& place) {
    return result.add(
        {.op = Op::copy, .dtype = result[id].dtype, .shape = result[id].shape, .operands = {id}, .place = place},
        result.labels[id]);
  };
  std::vector<NodeId> renamed(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    graph::Node node = graph[id];
    for (NodeId& operand : node.operands) {
      // A copy between devices moves one block of bytes, and the caller's tensors may have any strides.
      const bool pack = node.op == Op::device_copy && (has_no_loop(operand) || is_output[operand]);
      const bool store = node.op == Op::custom && has_no_loop(operand) && graph[operand].op != Op::input;
      const graph::Place& place = host_scalar[operand] ? node.place : graph[operand].place;
      operand = pack || store ? copy(renamed[operand], place) : renamed[operand];
    }
    renamed[id] = result.add(std::move(node), graph.labels[id]);
  }
  for (graph::Parameter& parameter : result.parameters) parameter.node = renamed[parameter.node];
  for (graph::Check& check : result.checks) {
    check.condition = renamed[check.condition];
    for (NodeId& id : check.shown) id = renamed[id];
  }

  std::vector<bool> taken(graph.size());
  for (graph::Output& output : result.outputs) {
    const NodeId id = behind_boundaries(output.node);
    graph::Place place = host_scalar[output.node] ? graph::Place::of(device) : graph[output.node].place;
    if (output.updates) place = result[result.parameters[*output.updates].node].place;
    output.node = renamed[id];
    if (output.updates) {
      // The store reads only the new value, so no cycle can run through it, even when two inputs swap.
      output.node = copy(copy(output.node, place), place);
    } else if (taken[id] || has_no_loop(id) || graph[id].op == Op::device_copy) {
      output.node = copy(output.node, place);
    } else {
      taken[id] = true;
    }
  }
  return result;
}

std::vector<Anchor> find_anchors(const graph::Graph& graph, const std::vector<bool>& host_scalar,
                                 const std::vector<NodeId>& forced, bool fuse) {
  return Chooser(graph, host_scalar).run(forced, fuse);
}

}  // namespace norn::segmenter

// Chooses the anchors and finds what each reads.
#include "plan/segmenter/anchors.h"

#include <algorithm>
#include <map>
#include <set>

#include "plan/segmenter/index_map.h"

namespace norn::segmenter {
namespace {

using graph::NodeId;
using graph::Op;
using graph::OpClass;

// A value that is computed in more ways than this is an anchor, which bounds the size of its readers.
constexpr int kMostContexts = 8;
// Each reshape that regroups axes can multiply the size of an index expression by the rank.
constexpr int kMostRegroupings = 4;
// A reduction brings its own loops, partial results and scratch memory.
constexpr int kReductionCost = 64;
// A concatenation or a pad brings bounds to test, and a second form of each load behind it.
constexpr int kMaskCost = 24;

bool runs_outside_kernels(Op op) { return op == Op::custom || op == Op::result || op == Op::device_copy; }

bool regroups_axes(const graph::Graph& graph, const graph::Node& node) {
  if (node.op != Op::reshape) return false;
  sym::Shape from = graph[node.operands[0]].shape, to = node.shape;
  std::erase(from, sym::Expr(1));
  std::erase(to, sym::Expr(1));
  return from != to;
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
  Demand demand;
  auto operator<=>(const Context&) const = default;
};

class Chooser {
 public:
  explicit Chooser(const Plan& plan)
      : graph_(plan.graph),
        host_scalar_(plan.host_scalar),
        pieces_(plan.pieces),
        follows_core_(follows_core(graph_)),
        anchored_(graph_.size()),
        cost_(graph_.size()) {}

  std::vector<Anchor> run(const std::vector<NodeId>& forced, bool fuse) {
    for (NodeId id : forced) anchored_[id] = true;
    for (const Piece& piece : pieces_) {
      anchored_[piece.whole] = true;
      pieces_of_[piece.whole].push_back(piece.node);
    }
    mark_required(fuse);
    mark_shared();
    const std::vector<Weight> weights = weigh_all();

    std::vector<Anchor> anchors;
    anchors.reserve(std::ranges::count(anchored_, true));
    // The pieces are the graph's last nodes.
    for (NodeId id = 0; id < graph_.size() - std::ssize(pieces_); ++id) {
      if (const auto whole = pieces_of_.find(id); whole != pieces_of_.end()) {
        Anchor anchor{.node = id, .is_whole = true};
        for (const NodeId piece : whole->second) {
          anchors.push_back(describe(piece, weights));
          anchor.reads.push_back({piece});
        }
        anchors.push_back(std::move(anchor));
      } else if (anchored_[id]) {
        anchors.push_back(describe(id, weights));
      }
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
      if (is_always_anchor(node.op)) anchored_[id] = true;
      if (!fuse && !is_leaf(id) && !moves_no_data(node.op)) anchored_[id] = true;
      if (!outside && node.op != Op::boundary) continue;
      for (NodeId operand : node.operands) {
        if (!is_leaf(operand)) anchored_[operand] = true;
      }
    }
  }

  std::vector<Weight> weigh_all() const {
    std::vector<Weight> weights(graph_.size());
    for (NodeId id = 0; id < graph_.size(); ++id) {
      weights[id] = anchored_[id] || is_leaf(id) ? load_weight(graph_[id]) : weigh(graph_, graph_[id], weights);
    }
    return weights;
  }

  // Whether computing a node in each of the ways that reach it would cost too much, or make a reader too large.
  bool needs_anchor(NodeId id, std::span<const Weight> weights, const std::vector<Context>& reached) const {
    const graph::Node& node = graph_[id];
    std::vector<Use> uses;
    for (const Context& context : reached) {
      if (cost_[context.anchor] + budget_cost(graph_, node) > kBudget) return true;
      if (context.regroupings == kMostRegroupings && regroups_axes(graph_, node)) return true;
      // Positions that become part of an address are free, however many gathers share them.
      if (context.demand.kind != Demand::Kind::folded) uses.push_back({context.anchor, context.demand});
    }
    if (follows_core_[id] && ends_epilogue(graph_, id, uses)) return true;
    const auto feeds_product = [&](const Use& use) { return is_factor(graph_, use); };
    if (only_unpacks(weights[id])) std::erase_if(uses, feeds_product);
    if (uses.size() > kMostContexts || is_worth_storing(graph_, node, weights[id], uses)) return true;
    // Elsewhere a wide value mostly stays within its readers' kernel. Around a core it goes through memory.
    const NodeId wide = node.operands[0];
    return (follows_core_[id] || std::ranges::any_of(uses, feeds_product)) && !anchored_[wide] && !is_leaf(wide) &&
           is_worth_storing_narrowed(graph_, node, weights[wide], uses);
  }

  // From readers to producers, so that all the ways to a node are known when it is decided.
  void mark_shared() {
    const std::vector<Weight> weights = weigh_all();
    const std::vector<bool> foldable = foldable_positions(graph_, host_scalar_);
    std::vector<std::vector<Context>> contexts(graph_.size());
    int paths = 0;
    for (NodeId id = graph_.size() - 1; id >= 0; --id) {
      if (is_leaf(id) || pieces_of_.contains(id)) continue;
      const graph::Node& node = graph_[id];
      std::vector<Context> reached = std::move(contexts[id]);
      std::ranges::sort(reached);
      reached.erase(std::unique(reached.begin(), reached.end()), reached.end());
      if (!anchored_[id] && needs_anchor(id, weights, reached)) anchored_[id] = true;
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
          // So are a gather's table and its indices, and the operands of a core.
          const bool is_positions = node.op == Op::gather && i == 1;
          if (is_positions || is_core(node.op)) next.path = ++paths;
          next.demand = is_positions && foldable[operand] ? Demand{Demand::Kind::folded}
                                                          : pass_on(graph_, node, i, context.demand);
          contexts[operand].push_back(next);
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
    if (is_core(node.op)) return {Access::Kind::unknown};
    const bool gathered = node.op == Op::gather && operand == 0;
    if (gathered && !picks_one(graph_, node)) return {Access::Kind::unknown};
    sym::Index index = access.index;
    if (access.kind == Access::Kind::same_position) {
      if (node.op == Op::reshape || node.op == Op::sorted || is(node.op, OpClass::reduction)) return access;
      const bool spreads = graph_[node.operands[operand]].shape.size() < node.shape.size();
      if (!is(node.op, OpClass::view) && !spreads) return access;
      if (sym::product(node.shape) == 0) return {Access::Kind::unknown};
      index = sym::reshape_index({loop_position()}, {sym::product(node.shape)}, node.shape, bounds);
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

  Anchor describe(NodeId root, std::span<const Weight> weights) const {
    Anchor anchor{root, cost_[root], weigh(graph_, graph_[root], weights)};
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
        if (access.kind == Access::Kind::same_position) read.position = loop_position();
        if (access.kind == Access::Kind::indexed) {
          read.position = bounds.simplify(sym::linearize(access.index, node.shape));
        }
        if (std::ranges::count(anchor.reads, read) == 0) anchor.reads.push_back(read);
        continue;
      }
      if (is_drawn(node.op) && graph_[node.operands[1]].op == Op::generator_offset) anchor.draws.push_back(id);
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
  const std::vector<Piece>& pieces_;
  std::map<NodeId, std::vector<NodeId>> pieces_of_;
  const std::vector<bool> follows_core_;
  std::vector<bool> anchored_;
  std::vector<int> cost_;
};

}  // namespace

bool is_always_anchor(Op op) {
  return runs_outside_kernels(op) || op == Op::copy || op == Op::sorted || is(op, OpClass::reduction) || is_core(op);
}

const sym::Expr& loop_position() {
  static const sym::Expr position = sym::Expr::symbol(kLoopPosition);
  return position;
}

std::vector<Anchor> find_anchors(const Plan& plan, const std::vector<NodeId>& forced, bool fuse) {
  return Chooser(plan).run(forced, fuse);
}

}  // namespace norn::segmenter

// Weighs values, follows their demand through views, and compares the two.
#include "plan/segmenter/recompute.h"

#include <algorithm>

#include "graph/own_product.h"

namespace norn::segmenter {
namespace {

using graph::Op;
using graph::OpClass;
using Kind = Demand::Kind;

// A store and a load cost about as much as this many instructions, so work up to it is done again.
constexpr int kCheap = 12;
// Work that loads nothing, such as a draw, is done again by each kernel up to this cost, which spares their bandwidth.
constexpr int kCheapWithoutMemory = 400;
// More views of one value than this make a kernel's loads cost more than a store, however cheap the work.
constexpr int kMostViews = 4;
// A gather whose lanes each have their own index loads them one by one.
constexpr int kScatteredGatherCost = 16;
// A pad or a concatenation tests bounds, loads under a mask and blends.
constexpr int kMaskWork = 8;
// A gather that takes at most one in this many of its table's elements computes no more than a store would.
constexpr int kFewPicks = 4;
// An instruction for each row, on one lane and with nothing to hide its latency, takes as long as light work on this
// many of the row's elements.
constexpr int kElementsPerLoneInstruction = 32;
// Work on this few elements takes less time, even on one lane, than another launch.
constexpr std::int64_t kFewElements = 64;
// Attention multiplies queries, keys and values.
constexpr int kMostFactors = 3;
// Weights grow exponentially along a chain of shared values. Nothing tells larger ones apart.
constexpr int kHeaviest = 1 << 16;

std::optional<std::int64_t> count_of(std::span<const sym::Expr> sizes) { return sym::product(sizes).constant(); }

bool is_scattered_gather(const graph::Graph& graph, const graph::Node& node) {
  if (node.op != Op::gather || picks_one(graph, node)) return false;
  const bool takes_runs = count_of(std::span(node.shape).subspan(node.axes[0] + 1)) != 1;
  return !takes_runs || graph[node.operands[1]].op != Op::broadcast;
}

// Whether a node is windows that show one element of their operand in several places.
bool is_overlapping_windows(const graph::Node& node) {
  if (node.op != Op::windows) return false;
  const std::optional<std::int64_t> size = node.shape.back().constant();
  const bool lie_apart = size && (*size - 1) * *node.sizes[1].constant() < *node.sizes[0].constant();
  return !lie_apart && node.shape[node.axes[0]] != 1;
}

// The demand on a value of shape `from` that is broadcast to `to`.
Demand spread(const sym::Shape& from, const sym::Shape& to) {
  const auto last_kept = std::find_if(from.rbegin(), from.rend(), [](const sym::Expr& size) { return size != 1; });
  if (last_kept == from.rend()) return {Kind::per_row, count_of(to).value_or(0)};
  const std::optional<std::int64_t> row = count_of(std::span(to).last(last_kept - from.rbegin()));
  return row == 1 ? Demand{Kind::repeated} : Demand{Kind::per_row, row.value_or(0)};
}

// Whether one reader with this demand is reason enough to store a value of this shape.
bool is_dear(Weight weight, const sym::Shape& shape, Demand demand) {
  if (demand.kind < Kind::per_row || weight.cost <= kCheap) return false;
  // An anchor that loads can still join the kernel that has its row, and is then not stored.
  if (weight.loads || weight.cost > kCheapWithoutMemory || demand.kind == Kind::repeated) return true;
  return slows_rows(weight, count_of(shape), demand.row == 0 ? std::nullopt : std::optional(demand.row));
}

// Whether an operation is linear in the positions that it reads, or so piece by piece.
bool is_piecewise_linear(const graph::Node& node, const std::vector<bool>& host_scalar) {
  if (is_float(node.dtype)) return false;
  switch (node.op) {
    case Op::mul: return host_scalar[node.operands[0]] || host_scalar[node.operands[1]];
    case Op::rem: return host_scalar[node.operands[1]];
    case Op::bit_and:
    case Op::bit_xor: return node.dtype == DType::boolean;
    case Op::iota:
    case Op::reshape:
    case Op::permute:
    case Op::broadcast:
    case Op::slice:
    case Op::cast:
    case Op::neg:
    case Op::abs:
    case Op::add:
    case Op::sub:
    case Op::minimum:
    case Op::maximum:
    // A floored remainder is written with these.
    case Op::ne:
    case Op::lt:
    case Op::select: return true;
    default: return false;
  }
}

// How much wider a cast makes an element. 0 for any other node.
int bytes_added(const graph::Graph& graph, const graph::Node& node) {
  return node.op == Op::cast ? byte_width(node.dtype) - byte_width(graph[node.operands[0]].dtype) : 0;
}

}  // namespace

bool is_factor(const graph::Graph& graph, const Use& use) {
  return use.demand.kind >= Kind::per_row && is(graph[use.anchor].op, OpClass::product);
}

bool moves_no_data(Op op) { return is(op, OpClass::view) || op == Op::boundary; }

bool picks_one(const graph::Graph& graph, const graph::Node& node) {
  if (node.op != Op::gather) return false;
  sym::Shape lines = graph[node.operands[0]].shape;
  lines[node.axes[0]] = 1;
  return lines == node.shape;
}

std::vector<bool> foldable_positions(const graph::Graph& graph, const std::vector<bool>& host_scalar) {
  std::vector<bool> foldable = host_scalar;
  for (graph::NodeId id = 0; id < graph.size(); ++id) {
    if (host_scalar[id] || !is_piecewise_linear(graph[id], host_scalar)) continue;
    foldable[id] = std::ranges::all_of(graph[id].operands, [&](graph::NodeId operand) { return foldable[operand]; });
  }
  return foldable;
}

std::vector<bool> follows_core(const graph::Graph& graph) {
  std::vector<bool> follows(graph.size());
  for (graph::NodeId id = 0; id < graph.size(); ++id) {
    const graph::Node& node = graph[id];
    const auto leads = [&](graph::NodeId operand) {
      return follows[operand] && (node.op == Op::reshape || graph[operand].shape.size() == node.shape.size());
    };
    const bool keeps_positions = is(node.op, OpClass::elementwise) || node.op == Op::reshape;
    const bool takes_epilogue = (is_core(node.op) && node.op != Op::scatter) || node.op == Op::sorted;
    follows[id] = takes_epilogue || (keeps_positions && std::ranges::any_of(node.operands, leads));
  }
  return follows;
}

Weight load_weight(const graph::Node& node) {
  const bool loads = node.op != Op::iota && !node.shape.empty();
  return {.loads = loads, .loads_anchor = loads && node.op != Op::input};
}

Weight weigh(const graph::Graph& graph, const graph::Node& node, std::span<const Weight> earlier) {
  Weight weight{.cost = moves_no_data(node.op) ? 0 : info(node.op).cost, .draws = is_drawn(node.op)};
  if (node.op == Op::cast) weight.cost_of_casts = weight.cost;
  if (is_scattered_gather(graph, node)) weight.cost = kScatteredGatherCost;
  if (node.op == Op::concat || node.op == Op::pad) weight.cost = kMaskWork;
  for (const graph::NodeId operand : node.operands) {
    // A kernel computes a value of rank 0, such as a key, once for all its elements.
    if (graph[operand].shape.empty() && !node.shape.empty()) continue;
    weight.cost = std::min(weight.cost + earlier[operand].cost, kHeaviest);
    weight.cost_of_casts = std::min(weight.cost_of_casts + earlier[operand].cost_of_casts, kHeaviest / 2);
    weight.loads = weight.loads || earlier[operand].loads;
    weight.loads_anchor = weight.loads_anchor || earlier[operand].loads_anchor;
    weight.draws = weight.draws || earlier[operand].draws;
  }
  if (node.op != Op::broadcast && !is_overlapping_windows(node)) return weight;
  // What is dear under a view that repeats it will be an anchor.
  const sym::Shape& from = graph[node.operands[0]].shape;
  return is_dear(weight, from, pass_on(graph, node, 0, {})) ? load_weight(node) : weight;
}

Demand pass_on(const graph::Graph& graph, const graph::Node& node, int operand, Demand demand) {
  if (demand.kind == Kind::folded) return demand;
  const sym::Shape& from = graph[node.operands[operand]].shape;
  if (node.op == Op::broadcast || (from.empty() && !node.shape.empty())) {
    const Demand own = spread(from, node.shape);
    // Rows that are lifted out of stay so under a further broadcast along the outer loops.
    return own.kind == Kind::repeated && demand.kind == Kind::per_row ? demand : own;
  }
  if (is_overlapping_windows(node)) return {Kind::repeated};
  // Each tile of a product's result loads its factors anew. What follows them has one element for each score.
  if (is(node.op, OpClass::product)) return {operand < kMostFactors ? Kind::repeated : Kind::once};
  if (node.op == Op::search && operand == 0) return {Kind::repeated};
  if (node.op != Op::gather || operand != 0) return demand;
  if (picks_one(graph, node)) return demand.kind == Kind::once ? Demand{Kind::sparse} : demand;
  // A gather of a gather goes lane by lane either way.
  if (graph[node.operands[0]].op == Op::gather && from == node.shape) return demand;
  // Whole runs are computed in vectors, so no more of them than the table has cost no more than the table.
  const sym::Condition takes_no_more{node.shape[node.axes[0]], sym::Relation::le, from[node.axes[0]]};
  if (!is_scattered_gather(graph, node) && graph.dims.decide(takes_no_more) == sym::Truth::yes) return demand;
  const std::optional<std::int64_t> picks = count_of(node.shape), table = count_of(from);
  return picks && table && *picks <= *table / kFewPicks ? demand : Demand{Kind::repeated};
}

bool only_unpacks(Weight weight) { return !weight.loads_anchor && weight.cost - weight.cost_of_casts <= kCheap; }

bool ends_epilogue(const graph::Graph& graph, graph::NodeId id, std::span<const Use> uses) {
  const graph::Node& node = graph[id];
  // Readers widen for themselves, which spares them bytes.
  if (!is(node.op, OpClass::elementwise) || bytes_added(graph, node) > 0) return false;
  if (bytes_added(graph, node) < 0 && graph::own_product(graph, id)) return true;
  return std::ranges::any_of(uses, [](const Use& use) { return use.demand.kind == Kind::repeated; });
}

bool is_worth_storing_narrowed(const graph::Graph& graph, const graph::Node& node, Weight wide,
                               std::span<const Use> uses) {
  return bytes_added(graph, node) < 0 && is_worth_storing(graph, graph[node.operands[0]], wide, uses);
}

bool is_worth_storing(const graph::Graph& graph, const graph::Node& node, Weight weight, std::span<const Use> uses) {
  int dense = 0, most_of_one_reader = 0;
  for (const Use& use : uses) {
    const auto is_alike = [&](const Use& u) { return u.anchor == use.anchor && u.demand.kind > Kind::sparse; };
    dense += use.demand.kind > Kind::sparse;
    most_of_one_reader = std::max(most_of_one_reader, static_cast<int>(std::ranges::count_if(uses, is_alike)));
  }
  const bool is_read_again = most_of_one_reader > 1 && count_of(node.shape).value_or(kFewElements + 1) > kFewElements;
  // Each view of a concatenation doubles the masked loads behind it.
  if (node.op == Op::concat && is_read_again) return true;
  // These leave the choice to what they read.
  if (node.op == Op::cast || (moves_no_data(node.op) && !is_scattered_gather(graph, node))) return false;

  if (std::ranges::any_of(uses, [&](const Use& use) { return is_dear(weight, node.shape, use.demand); })) return true;
  if (!weight.loads && weight.cost <= kCheapWithoutMemory) return is_read_again && weight.cost > kCheap;
  if (dense <= 1) return false;
  // Several readers can share the anchor's kernel. One that sees it through several views cannot.
  const bool one_reader = std::ranges::count(uses, uses[0].anchor, &Use::anchor) == uses.size();
  return !one_reader || dense > kMostViews || weight.cost > kCheap;
}

bool slows_rows(Weight weight, std::optional<std::int64_t> rows, std::optional<std::int64_t> length) {
  if (weight.cost <= kCheap || (rows && *rows <= kFewElements)) return false;
  // A draw on one lane wastes most of its block as well, so it risks more on short rows than a launch on long ones.
  return length ? *length < std::int64_t{weight.cost} * kElementsPerLoneInstruction : weight.draws;
}

}  // namespace norn::segmenter

// Pulls each member's index through the views that it reads.
#include <algorithm>
#include <cmath>

#include "graph/evaluate.h"
#include "graph/primitives/loops.h"
#include "lower/computed_positions.h"
#include "lower/context.h"
#include "lower/divisions.h"
#include "numerics/random/draw.h"
#include "plan/segmenter/index_map.h"

namespace norn::lower {
namespace {

using graph::NodeId;
using graph::Op;
using sym::Expr;
using sym::Index;
using sym::Shape;
using Kind = Element::Kind;

/// Expressions that are all at least 0 where a value is needed. They come from pads, concatenations and gathers.
using Conditions = std::vector<Expr>;

Conditions joined(Conditions all, const Conditions& more) {
  for (const Expr& condition : more) {
    if (std::ranges::count(all, condition) == 0) all.push_back(condition);
  }
  return all;
}

// The threads of the grid that PyTorch launches for `count` elements on a GPU that holds `resident` threads.
Expr torch_cuda_grid(const Expr& count, const Expr& resident) {
  constexpr int kBlock = 256;
  const Expr blocks = sym::min(sym::ceil_div(count, kBlock), sym::floor_div(resident, kBlock));
  return kBlock * sym::max(blocks, 1);
}

class Finder {
 public:
  /// `names_positions` makes an element of each position that would else be divided twice.
  Finder(Context& context, const Nest& nest, bool names_positions)
      : context_(context), graph_(context.plan.graph), names_positions_(names_positions), result_{nest} {}

  Elements run() {
    const std::vector<segmenter::Member>& members = context_.segment.members;
    const bool is_loop = is(graph_[members[0].node].op, graph::OpClass::loop);
    if (is_loop) add_steps(members[0]);
    for (const segmenter::Member& member : members) is_loop ? add_loop_result(member) : add_member(member);
    return std::move(result_);
  }

 private:
  sym::Bounds& bounds() { return result_.nest.bounds; }
  Expr simplified(const Expr& e) const { return result_.nest.bounds.simplify(e); }
  bool is_nonnegative(const Expr& e) const { return result_.nest.bounds.is_nonnegative(e); }

  void add_member(const segmenter::Member& member) {
    const graph::Node& node = graph_[member.node];
    const Position& position = result_.nest.positions.at(member.varies);
    const Index index = result_.nest.reshaped(position, node.shape);
    const int element = is(node.op, graph::OpClass::reduction)      ? add_reduction(member.node, position.loops)
                        : is_core(node.op) || node.op == Op::sorted ? add_core(member.node, position.loops)
                                                                    : compute(member.node, index, {});
    members_[member.node] = element;
    if (!member.stored) return;
    const bool in_place = context_.slots.tensors.at(member.node).updates;
    result_.stores.push_back({member.node, element, offset(member.node, index), position.loops, in_place});
  }

  /// The point's index in a value of the loop, which has the shape of the kernel or rank 0.
  Index index_at_step(const segmenter::Member& member, NodeId id) const {
    const Shape& shape = graph_[id].shape;
    return shape.empty() ? Index{} : result_.nest.reshaped(result_.nest.positions.at(member.varies), shape);
  }

  Expr step_number() const { return Expr::symbol(kFirstGathered + result_.steps->step); }

  /// Like members, the step and the carried values are one element each, wherever they are read.
  void add_steps(const segmenter::Member& member) {
    const graph::Node& repeat = graph_[graph_[member.node].operands[0]];
    const NodeId step = repeat.operands[0];
    result_.steps = {graph_[step].sizes[0], add({.kind = Kind::step, .node = step, .varies = kStepLoop})};
    bounds().add_unbounded(kFirstGathered + result_.steps->step);
    count({result_.steps->count});
    members_[step] = add({Kind::index, step, {}, step_number()});
    for (int i = 0; i < carried_count(repeat); ++i) {
      const NodeId id = carried_of(repeat, i);
      const int first = find(graph_[id].operands[1], index_at_step(member, id), {});
      const LoopSet loops = graph_[id].shape.empty() ? 0 : result_.nest.all();
      members_[id] = add({.kind = Kind::carried, .node = id, .operands = {first}, .varies = loops | kStepLoop});
    }
    for (int i = 0; i < carried_count(repeat); ++i) {
      const NodeId id = carried_of(repeat, i);
      const int next = find(next_of(repeat, i), index_at_step(member, id), {});
      result_.steps->carried.emplace_back(members_.at(id), next);
    }
  }

  void add_loop_result(const segmenter::Member& member) {
    const graph::Node& node = graph_[member.node];
    const bool stacks = node.op == Op::stacked;
    const NodeId source = stacks ? node.operands[1] : carried_of(graph_[node.operands[0]], node.value);
    Index index = index_at_step(member, source);
    const int element = find(source, index, {});
    if (stacks) index.insert(index.begin(), step_number());
    result_.stores.push_back({member.node, element, offset(member.node, index), result_.nest.all()});
    result_.stores.back().stacks = stacks;
  }

  int add_reduction(NodeId id, LoopSet kept) {
    const Nest& nest = result_.nest;
    const NodeId operand = graph_[id].operands[0];
    const Index every_point = nest.reshaped(nest.positions.at(context_.segment.space.all()), graph_[operand].shape);
    const int element = add({Kind::reduction, id, {find(operand, every_point, {})}});
    result_.list[element].varies = kept;
    if (!(kept & nest.innermost())) ++result_.list[element].depth;
    return element;
  }

  /// The values of a sort come from the same schedule as its order, and read nothing more.
  int add_core(NodeId id, LoopSet loops) {
    const std::vector<NodeId>& operands = graph_[id].operands;
    for (int i = 0; i < operands.size() && graph_[id].op != Op::sorted; ++i) {
      const Shape& shape = graph_[operands[i]].shape;
      const Index index = shape.empty() ? Index{} : result_.nest.reshaped(result_.nest.operands[i], shape);
      result_.operands.push_back(find(operands[i], index, {}));
    }
    const int element = add({Kind::core, id});
    result_.list[element].varies = loops;
    return element;
  }

  /// The element that has the node's value at `index`. It is needed only where `needed` holds.
  int find(NodeId id, const Index& index, const Conditions& needed) {
    if (const auto member = members_.find(id); member != members_.end()) return member->second;
    // A tensor of rank 0 can be read anywhere, and so can a host scalar. One element then serves all their readers.
    const bool in_memory = context_.plan.in_memory[id];
    if (in_memory && graph_[id].shape.empty() && !needed.empty()) return find(id, index, {});
    const auto key = std::tuple(id, index, context_.plan.host_scalar[id] ? Conditions{} : needed);
    if (const auto known = known_.find(key); known != known_.end()) return known->second;
    const int element = in_memory ? add({Kind::load, id, {}, offset(id, index), needed}) : compute(id, index, needed);
    return known_[key] = element;
  }

  /// Like `find`, but from the node's operands and never from memory.
  int compute(NodeId id, const Index& index, const Conditions& needed) {
    const graph::Node& node = graph_[id];
    const bool is_view = is(node.op, graph::OpClass::view);
    if (is_view || node.op == Op::iota) count(node.shape);
    if (node.op == Op::iota) return add({Kind::index, id, {}, simplified(index[0])});
    if (context_.plan.host_scalar[id] || is(node.op, graph::OpClass::leaf)) return add({Kind::leaf, id});
    if (node.op == Op::pad || node.op == Op::concat) return compute_choice(id, index, needed);
    if (node.op == Op::gather) return compute_gather(id, index, needed);
    if (node.op == Op::reshape) return find(node.operands[0], regrouped(id, index), needed);

    std::vector<int> operands(node.operands.size());
    for (int i = 0; i < operands.size(); ++i) operands[i] = find(node.operands[i], source(node, i, index), needed);
    if (is_view || is(node.op, graph::OpClass::marker)) return operands[0];
    return is_drawn(node.op) ? compute_draw(id, index, operands) : add({Kind::compute, id, operands});
  }

  /// A pad or a concatenation takes its first operand within that one's extent, and its second elsewhere.
  int compute_choice(NodeId id, const Index& index, const Conditions& needed) {
    const graph::Node& node = graph_[id];
    const int axis = node.axes[0];
    const bool pads = node.op == Op::pad;
    const Expr begin = pads ? node.sizes[0] : 0;
    const Expr end = begin + graph_[node.operands[0]].shape[axis];

    Conditions in_first;
    if (begin != 0) require(in_first, index[axis] - begin);
    if (end != node.shape[axis]) require(in_first, end - 1 - index[axis]);
    const auto first = [&] { return find(node.operands[0], source(node, 0, index), joined(needed, in_first)); };
    const auto second = [&] {
      Conditions in_second;
      if (!pads) require(in_second, index[axis] - end);
      return find(node.operands[1], source(node, 1, index), joined(needed, in_second));
    };

    const auto never_holds = [&](const Expr& condition) { return is_nonnegative(-condition - 1); };
    if (in_first.empty()) return first();
    if (std::ranges::any_of(in_first, never_holds)) return second();
    const int chosen = first();
    return add({Kind::choice, id, {chosen, second()}, {}, in_first});
  }

  /// Adds `e >= 0` to `conditions`, unless it always holds.
  void require(Conditions& conditions, const Expr& e) const {
    const Expr condition = simplified(e);
    if (!is_nonnegative(condition)) conditions.push_back(condition);
  }

  int compute_gather(NodeId id, const Index& index, const Conditions& needed) {
    const graph::Node& node = graph_[id];
    const NodeId table = node.operands[0];
    const int axis = node.axes[0];
    const Expr& size = graph_[table].shape[axis];
    Index in_table = source(node, 0, index);
    const PositionScope scope{context_, bounds(),
                              [&](NodeId x) { return context_.plan.in_memory[x] && !members_.contains(x); },
                              [&](const Expr& position, const Expr& limit) { return name(id, position, limit); }};
    if (const std::optional<Expr> position = computed_position(scope, node.operands[1], index, size)) {
      count(graph_[table].shape);
      in_table[axis] = *position;
      return find(table, in_table, needed);
    }

    const int given = find(node.operands[1], index, needed);
    const sym::Symbol picked = kFirstGathered + add({Kind::gathered, id, {given}, size});
    bounds().add_unbounded(picked);
    count(graph_[table].shape);
    in_table[axis] = Expr::symbol(picked);
    const Conditions in_range{Expr::symbol(picked)};
    return add({Kind::choice, id, {find(table, in_table, joined(needed, in_range))}, {}, in_range});
  }

  int compute_draw(NodeId id, const Index& index, const std::vector<int>& operands) {
    const graph::Node& node = graph_[id];
    const int rank = static_cast<int>(node.sizes.size()) / 2;
    const Shape whole(node.sizes.begin(), node.sizes.begin() + rank);
    const std::span origin = std::span(node.sizes).subspan(rank, rank);
    Index in_whole(index.end() - rank, index.end());
    for (int axis = 0; axis < rank; ++axis) in_whole[axis] = in_whole[axis] + origin[axis];
    count(whole);

    const Kind kind = node.op == Op::draw ? Kind::draw : Kind::sample;
    Element element{kind, id, operands, simplified(sym::linearize(in_whole, whole))};
    if (random::Draw::unpack(node.value).algorithm == random::Algorithm::torch_cuda) {
      element.conditions = {torch_cuda_grid(sym::product(whole), node.sizes.back())};
    }
    return add(std::move(element));
  }

  // Indices.

  /// Where the node's element at `index` reads one of its operands.
  Index source(const graph::Node& node, int operand, const Index& index) const {
    if (sym::product(node.shape) == 0) return Index(graph_[node.operands[operand]].shape.size());
    return segmenter::operand_index(graph_, node, operand, index, result_.nest.bounds);
  }

  /// `source` for a reshape. A position that is computed once, under a name, and only then divided, stays within its
  /// tensor.
  Index regrouped(NodeId id, const Index& index) {
    const graph::Node& node = graph_[id];
    if (!names_positions_ || sym::product(node.shape) == 0) return source(node, 0, index);
    const auto rename = [&](const Expr& position, std::span<const Expr> sizes) {
      return would_nest_divisions(position, sizes) ? name(id, position, sym::product(sizes)) : position;
    };
    return sym::reshape_index(index, node.shape, graph_[node.operands[0]].shape, bounds(), rename);
  }

  /// The symbol of an element that computes `position` once, for the node `id`.
  Expr name(NodeId id, const Expr& position, const Expr& limit) {
    const auto [entry, is_new] = names_.try_emplace({position, limit});
    if (is_new) entry->second = add({Kind::named, id, {}, position, {limit}});
    return Expr::symbol(kFirstGathered + entry->second);
  }

  /// Whether splitting `position` over axes of these sizes divides a quotient.
  bool would_nest_divisions(const Expr& position, std::span<const Expr> sizes) const {
    for (int axis = 1; axis < sizes.size(); ++axis) {
      if (nests_divisions(simplified(sym::floor_div(position, sym::product(sizes.subspan(axis)))))) return true;
    }
    return false;
  }

  /// The distance, in elements, from a tensor's address to its element at `index`.
  Expr offset(NodeId id, const Index& index) {
    const Shape& shape = graph_[id].shape;
    const std::int64_t layout = context_.layout(id);
    count(shape);
    if (layout == kRowMajor) return simplified(sym::linearize(index, shape));

    const Slots::Tensor& tensor = context_.slots.tensors.at(id);
    count({Expr::symbol(tensor.reach())});
    Expr sum;
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (layout == kLastAxisRepeats && axis + 1 == shape.size()) continue;
      bounds().add_unbounded(tensor.stride(axis));
      const Expr stride = axis == layout ? 1 : Expr::symbol(tensor.stride(axis));
      sum = sum + simplified(index[axis]) * stride;
    }
    return sum;
  }

  /// Notes that the type of indices must reach every element of `shape`.
  void count(const Shape& shape) {
    const Expr elements = sym::product(shape);
    if (std::ranges::count(result_.counts, elements) == 0) result_.counts.push_back(elements);
  }

  // The list.

  /// Fills in what follows from the element's operands and expressions, and gives its number.
  int add(Element element) {
    element.short_nans = has_short_nans(element);
    element.needs = element.operands;
    const auto note = [&](sym::Symbol symbol) {
      if (is_gathered(symbol)) {
        element.needs.push_back(symbol - kFirstGathered);
      } else if (is_variable(symbol)) {
        element.varies |= bit(symbol - kFirstVariable);
      }
      return false;
    };
    sym::mentions(element.position, note);
    for (const Expr& condition : element.conditions) sym::mentions(condition, note);
    for (int need : element.needs) {
      element.varies |= result_[need].varies;
      element.depth = std::max(element.depth, result_[need].depth);
    }
    result_.list.push_back(std::move(element));
    return result_.size() - 1;
  }

  // Such a value rounds to bf16 in fewer instructions. Long NaNs come only from f32, f16 and f64 that are given.
  bool has_short_nans(const Element& element) const {
    constexpr Op kPassNansOn[] = {Op::add,  Op::sub, Op::mul,     Op::div,     Op::neg,         Op::abs,
                                  Op::sqrt, Op::fma, Op::minimum, Op::maximum, Op::select,      Op::sum,
                                  Op::prod, Op::max, Op::min,     Op::exp,     Op::gaussian_cdf};
    const graph::Node& node = graph_[element.node];
    if (!is_float(node.dtype) || node.dtype == bf16 || element.kind == Kind::draw) return true;
    if (node.dtype != f32 || element.kind == Kind::load) return false;
    if (node.op == Op::constant) return !std::isnan(graph::to_double(node.value, f32));
    if (node.op == Op::cast) return graph_[node.operands[0]].dtype == bf16 || !is_float(graph_[node.operands[0]].dtype);
    return element.kind != Kind::leaf && std::ranges::count(kPassNansOn, node.op) > 0 &&
           std::ranges::all_of(element.operands, [&](int operand) { return result_[operand].short_nans; });
  }

  Context& context_;
  const graph::Graph& graph_;
  const bool names_positions_;
  Elements result_;
  std::map<NodeId, int> members_;
  std::map<std::tuple<NodeId, Index, Conditions>, int> known_;
  /// By the position and its limit.
  std::map<std::pair<Expr, Expr>, int> names_;
};

}  // namespace

Elements find_elements(Context& context, const Nest& nest) {
  // Most divisions cancel in the end, which a name would prevent.
  Elements plain = Finder(context, nest, false).run();
  return nests_divisions(plain) ? Finder(context, nest, true).run() : plain;
}

}  // namespace norn::lower

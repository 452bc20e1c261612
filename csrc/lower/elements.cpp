// Pulls each member's index through the views that it reads.
#include "lower/elements.h"

#include <algorithm>
#include <cmath>

#include "graph/evaluate.h"
#include "lower/divisions.h"
#include "numerics/random/draw.h"
#include "plan/segmenter/index_map.h"

namespace norn::lower {
namespace {

using graph::NodeId;
using graph::Op;
using segmenter::Level;
using sym::Expr;
using sym::Index;
using sym::Shape;
using Kind = Element::Kind;

// A tile is worth its cost when both of its axes are longer than this.
constexpr int kShortestTile = 3;

// A point of a tensor, in terms of the loop variables.
struct Point {
  Index index;
  Shape shape;
};

std::int64_t layout_of(Context& context, NodeId node) {
  const Slots::Tensor& tensor = context.slots.tensors.at(node);
  if (!tensor.layout || context.plan.graph[node].shape.empty()) return kRowMajor;
  return context.probe.value(Expr::symbol(*tensor.layout), "the layout of " + tensor.name);
}

class Finder {
 public:
  Finder(Context& context, const std::array<Expr, kAxisCount>& extents)
      : context_(context), graph_(context.plan.graph) {
    result_.extents = extents;
    for (int axis = 0; axis < kAxisCount; ++axis) result_.bounds.add(kFirstVariable + axis, extents[axis]);
  }

  Expr at(Axis axis) const { return result_.extents[axis] == 1 ? 0 : variable(axis); }
  Index reshaped(const Point& point, const Shape& shape) const {
    if (sym::product(shape) == 0) return Index(shape.size());
    return sym::reshape_index(point.index, point.shape, shape, result_.bounds);
  }

  // `points` has an entry for each Level that the segment has.
  Elements run(const std::array<Point, 3>& points) {
    // Most divisions cancel in the end, which a name would prevent.
    Finder naming = *this;
    naming.names_positions_ = true;
    Elements plain = find_members(points);
    return nests_divisions(plain) ? naming.find_members(points) : plain;
  }

 private:
  using Conditions = std::vector<Expr>;

  Elements find_members(const std::array<Point, 3>& points) {
    for (const segmenter::Member& member : context_.segment.members) {
      const graph::Node& node = graph_[member.node];
      const Index index = reshaped(points[static_cast<int>(member.level)], node.shape);
      int element = 0;
      if (is(node.op, graph::OpClass::reduction)) {
        const int operand = find(node.operands[0], reshaped(points[0], graph_[node.operands[0]].shape), {});
        element = add({Kind::reduction, member.node, {operand}});
        result_.list.back().varies = member.level == Level::row ? bit(kRow) : kColumnAxes;
        result_.list.back().depth += member.level == Level::row;
      } else {
        element = expand(member.node, index, {});
      }
      members_[member.node] = element;
      if (!member.stored) continue;
      const bool in_place = std::ranges::any_of(
          graph_.outputs, [&](const graph::Output& output) { return output.node == member.node && output.updates; });
      result_.stores.push_back({member.node, element, offset(member.node, index), member.level, in_place});
    }
    return std::move(result_);
  }

  // A CPU's arithmetic gives an operand's NaN, or else the default one.
  bool has_short_nans(const Element& element) const {
    constexpr Op kKeepNans[] = {Op::add,  Op::sub, Op::mul,     Op::div,     Op::neg,         Op::abs,
                                Op::sqrt, Op::fma, Op::minimum, Op::maximum, Op::select,      Op::sum,
                                Op::prod, Op::max, Op::min,     Op::exp,     Op::gaussian_cdf};
    const graph::Node& node = graph_[element.node];
    if (!is_float(node.dtype) || node.dtype == bf16 || element.kind == Kind::draw) return true;
    if (node.dtype != f32 || element.kind == Kind::load) return false;
    if (node.op == Op::constant) return !std::isnan(graph::to_double(node.value, f32));
    if (node.op == Op::cast) return graph_[node.operands[0]].dtype == bf16 || !is_float(graph_[node.operands[0]].dtype);
    return element.kind != Kind::leaf && std::ranges::count(kKeepNans, node.op) > 0 &&
           std::ranges::all_of(element.operands, [&](int operand) { return result_[operand].short_nans; });
  }

  int add(Element element) {
    element.short_nans = has_short_nans(element);
    element.needs = element.operands;
    const auto note = [&](sym::Symbol symbol) {
      if (symbol >= kFirstGathered) element.needs.push_back(symbol - kFirstGathered);
      if (symbol >= kFirstVariable && symbol < kFirstGathered) element.varies |= 1U << (symbol - kFirstVariable);
      return false;
    };
    sym::mentions(element.position, note);
    for (const Expr& condition : element.conditions) sym::mentions(condition, note);
    for (int need : element.needs) {
      element.varies |= result_[need].varies;
      element.depth = std::max(element.depth, result_[need].depth);
    }
    result_.list.push_back(std::move(element));
    return static_cast<int>(result_.list.size()) - 1;
  }

  void count(const Shape& shape) {
    const Expr elements = sym::product(shape);
    if (std::ranges::count(result_.counts, elements) == 0) result_.counts.push_back(elements);
  }

  Expr offset(NodeId node, const Index& index) {
    const Shape& shape = graph_[node].shape;
    const std::int64_t layout = layout_of(context_, node);
    count(shape);
    if (layout == kRowMajor) return result_.bounds.simplify(sym::linearize(index, shape));
    const Slots::Tensor& tensor = context_.slots.tensors.at(node);
    count({Expr::symbol(tensor.reach())});
    Expr sum;
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (layout == kLastAxisRepeats && axis + 1 == shape.size()) continue;
      result_.bounds.add_unbounded(tensor.stride(axis));
      sum = sum + result_.bounds.simplify(index[axis]) * (axis == layout ? 1 : Expr::symbol(tensor.stride(axis)));
    }
    return sum;
  }

  int find(NodeId id, const Index& index, const Conditions& mask) {
    if (const auto member = members_.find(id); member != members_.end()) return member->second;
    if (graph_[id].shape.empty() && !mask.empty() && context_.plan.in_memory[id]) return find(id, index, {});
    const auto key = std::tuple(id, index, context_.plan.host_scalar[id] ? Conditions{} : mask);
    if (const auto known = known_.find(key); known != known_.end()) return known->second;
    const int element =
        context_.plan.in_memory[id] ? add({Kind::load, id, {}, offset(id, index), mask}) : expand(id, index, mask);
    return known_[key] = element;
  }

  int expand(NodeId id, const Index& index, const Conditions& mask) {
    const graph::Node& node = graph_[id];
    if (node.op == Op::iota) {
      count(node.shape);
      return add({Kind::index, id, {}, result_.bounds.simplify(index[0])});
    }
    if (context_.plan.host_scalar[id] || is(node.op, graph::OpClass::leaf)) return add({Kind::leaf, id});
    if (is(node.op, graph::OpClass::view)) count(node.shape);
    if (node.op == Op::pad || node.op == Op::concat) return expand_choice(id, index, mask);
    if (node.op == Op::gather) return expand_gather(id, index, mask);
    if (node.op == Op::reshape) return find(node.operands[0], regrouped(id, index), mask);

    std::vector<int> operands(node.operands.size());
    for (int i = 0; i < operands.size(); ++i) operands[i] = find(node.operands[i], source(node, i, index), mask);
    if (is(node.op, graph::OpClass::view) || is(node.op, graph::OpClass::marker)) return operands[0];
    return node.op == Op::draw ? expand_draw(id, index, operands) : add({Kind::compute, id, operands});
  }

  Index source(const graph::Node& node, int operand, const Index& index) const {
    const Shape& shape = graph_[node.operands[operand]].shape;
    if (sym::product(node.shape) == 0) return Index(shape.size());
    return segmenter::operand_index(graph_, node, operand, index, result_.bounds);
  }

  // A position that is computed once, under a name, and only then divided, stays within its tensor.
  Index regrouped(NodeId id, const Index& index) {
    const graph::Node& node = graph_[id];
    if (!names_positions_ || sym::product(node.shape) == 0) return source(node, 0, index);
    const auto rename = [&](const Expr& position, std::span<const Expr> sizes) {
      bool nests = false;
      for (int axis = 1; axis < sizes.size(); ++axis)
        nests = nests ||
                nests_divisions(result_.bounds.simplify(sym::floor_div(position, sym::product(sizes.subspan(axis)))));
      if (!nests) return position;
      const auto [entry, is_new] = names_.try_emplace({position, sym::product(sizes)});
      if (is_new) entry->second = add({Kind::named, id, {}, position, {sym::product(sizes)}});
      return Expr::symbol(kFirstGathered + entry->second);
    };
    return sym::reshape_index(index, node.shape, graph_[node.operands[0]].shape, result_.bounds, rename);
  }

  // The conditions for 0 <= position < size that are not proven.
  Conditions inside(const Expr& position, const Expr& size, bool below, bool above) const {
    Conditions conditions;
    if (below) conditions.push_back(result_.bounds.simplify(position));
    if (above) conditions.push_back(result_.bounds.simplify(size - 1 - position));
    std::erase_if(conditions, [&](const Expr& e) { return result_.bounds.is_nonnegative(e); });
    return conditions;
  }

  static Conditions joined(Conditions a, const Conditions& b) {
    for (const Expr& condition : b) {
      if (std::ranges::count(a, condition) == 0) a.push_back(condition);
    }
    return a;
  }

  int expand_choice(NodeId id, const Index& index, const Conditions& mask) {
    const graph::Node& node = graph_[id];
    const int axis = node.axes[0];
    const bool pads = node.op == Op::pad;
    const Expr& size = graph_[node.operands[0]].shape[axis];
    const Expr before = pads ? node.sizes[0] : 0;
    const Conditions first = inside(index[axis] - before, size, before != 0, before + size != node.shape[axis]);
    const auto side = [&](int i, const Conditions& more) {
      return find(node.operands[i], source(node, i, index), joined(mask, more));
    };
    const auto other = [&] { return side(1, pads ? Conditions{} : inside(index[axis] - size, 0, true, false)); };
    if (first.empty()) return side(0, {});
    if (std::ranges::any_of(first, [&](const Expr& e) { return result_.bounds.is_nonnegative(-e - 1); }))
      return other();
    const int chosen = side(0, first);
    return add({Kind::choice, id, {chosen, other()}, {}, first});
  }

  int expand_gather(NodeId id, const Index& index, const Conditions& mask) {
    const graph::Node& node = graph_[id];
    const Expr& size = graph_[node.operands[0]].shape[node.axes[0]];
    const sym::Symbol symbol = kFirstGathered + add({Kind::gathered, id, {find(node.operands[1], index, mask)}, size});
    result_.bounds.add_unbounded(symbol);
    count(graph_[node.operands[0]].shape);
    Index from = source(node, 0, index);
    from[node.axes[0]] = Expr::symbol(symbol);
    const Conditions valid{Expr::symbol(symbol)};
    return add({Kind::choice, id, {find(node.operands[0], from, joined(mask, valid))}, {}, valid});
  }

  int expand_draw(NodeId id, const Index& index, const std::vector<int>& key) {
    const graph::Node& node = graph_[id];
    const int rank = static_cast<int>(node.sizes.size()) / 2;
    const Shape whole(node.sizes.begin(), node.sizes.begin() + rank);
    Index inner(index.end() - rank, index.end());
    for (int axis = 0; axis < rank; ++axis) inner[axis] = inner[axis] + node.sizes[rank + axis];
    count(whole);
    Element element{Kind::draw, id, key, result_.bounds.simplify(sym::linearize(inner, whole))};
    if (random::Draw::unpack(node.value).algorithm == random::Algorithm::torch_cuda) {
      const Expr blocks = sym::min(sym::ceil_div(sym::product(whole), 256), sym::floor_div(node.sizes.back(), 256));
      element.conditions = {256 * sym::max(blocks, 1)};
    }
    return add(std::move(element));
  }

  Context& context_;
  const graph::Graph& graph_;
  Elements result_;
  std::map<NodeId, int> members_;
  std::map<std::tuple<NodeId, Index, Conditions>, int> known_;
  bool names_positions_ = false;
  std::map<std::pair<Expr, Expr>, int> names_;
};

// How many accesses take a division for each lane.
int irregular_accesses(const Elements& elements) {
  const auto irregular = [&](const Expr& e) { return !elements.stride(e, kColumn); };
  auto count = std::ranges::count_if(elements.stores, irregular, &Store::offset);
  for (const Element& element : elements.list) {
    count += irregular(element.position) || std::ranges::any_of(element.conditions, irregular);
  }
  return static_cast<int>(count);
}

// Tries each extent for the column, the longest first, and keeps the first with the fewest irregular accesses.
Elements best_of(const std::vector<Expr>& extents, const std::function<Elements(int)>& build) {
  Elements best = build(0);
  for (int i = 1; i < extents.size() && irregular_accesses(best) > 0; ++i) {
    if (extents[i] == extents[i - 1] || extents[i] == 1) continue;
    Elements next = build(i);
    if (irregular_accesses(next) < irregular_accesses(best)) best = std::move(next);
  }
  return best;
}

std::vector<Expr> suffix_products(const Shape& shape) {
  std::vector<Expr> products{sym::product(shape)};
  for (int axis = 1; axis < shape.size(); ++axis) products.push_back(sym::product(std::span(shape).subspan(axis)));
  return products;
}

Elements find_reducing(Context& context) {
  const segmenter::Split& split = *context.segment.split;
  const graph::Graph& graph = context.plan.graph;
  const auto reduction = std::ranges::find_if(context.segment.members, [&](const segmenter::Member& member) {
    return is(graph[member.node].op, graph::OpClass::reduction);
  });
  const bool has_rows = std::ranges::any_of(
      context.segment.members, [&](const segmenter::Member& member) { return member.level == Level::row; });
  // The columns' axes as the first reduction's operand has them.
  const graph::Node& node = graph[reduction->node];
  const Shape& operand = segmenter::loop_shape(graph, reduction->node);
  Shape axes;
  for (int axis = 0; axis < operand.size(); ++axis) {
    if (std::ranges::binary_search(node.axes, axis) == (reduction->level == Level::row)) axes.push_back(operand[axis]);
  }
  const std::vector<Expr> inner = suffix_products(axes);

  const auto build = [&](int first) {
    const Expr middle = sym::product(std::span(axes).first(first));
    Finder finder(context, {split.rows(), middle, inner[first]});
    const Point row{{finder.at(kRow)}, {split.rows()}};
    const Point column{{finder.at(kMiddle), finder.at(kColumn)}, {middle, inner[first]}};
    const Index sides[2] = {finder.reshaped(row, split.side(false)), finder.reshaped(column, split.side(true))};
    Point full{{}, split.extents};
    int next[2] = {};
    for (const bool side : split.is_column) full.index.push_back(sides[side][next[side]++]);
    return finder.run({full, row, column});
  };
  Elements best = best_of(inner, build);
  // The order of a row's sum fixes which elements share a vector, so a vector must not straddle two runs.
  const int lanes = context.target.cuda ? 4 : context.target.vector_bytes;
  if (has_rows && best.extents[kMiddle] != 1 &&
      !context.probe.divides(lanes, {best.extents[kColumn]}, "whether a row's contiguous runs hold whole vectors")) {
    return build(0);
  }
  return best;
}

Elements find_pointwise(Context& context) {
  const graph::Graph& graph = context.plan.graph;
  const auto& members = context.segment.members;
  const NodeId lead = std::ranges::max(members, {}, [&](const segmenter::Member& member) {
                        return std::pair(graph[member.node].shape.size(), member.stored);
                      }).node;
  const Shape& shape = graph[lead].shape;
  std::vector<int> order;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) order.push_back(axis);
  }
  // Lanes follow the output's contiguous axis.
  const std::int64_t unit = context.slots.tensors.contains(lead) ? layout_of(context, lead) : kRowMajor;
  std::ranges::stable_partition(order, [&](int axis) { return axis != unit; });
  Shape ordered;
  for (int axis : order) ordered.push_back(shape[axis]);

  // The axes from `first` on make the column, `tile` is the middle, and the rest make the row.
  const auto build = [&](int first, int tile) {
    std::array<Shape, kAxisCount> parts;
    const auto part_of = [&](int i) { return i >= first ? kColumn : i == tile ? kMiddle : kRow; };
    for (int i = 0; i < order.size(); ++i) parts[part_of(i)].push_back(ordered[i]);
    Finder finder(context, {sym::product(parts[kRow]), sym::product(parts[kMiddle]), sym::product(parts[kColumn])});
    Point full{Index(shape.size()), shape};
    for (Axis axis : {kRow, kMiddle, kColumn}) {
      const Index index = finder.reshaped({{finder.at(axis)}, {sym::product(parts[axis])}}, parts[axis]);
      for (int i = 0, next = 0; i < order.size(); ++i) {
        if (part_of(i) == axis) full.index[order[i]] = index[next++];
      }
    }
    return finder.run({full});
  };
  const std::vector<Expr> inner = suffix_products(ordered);
  Elements best = best_of(inner, [&](int first) { return build(first, -1); });

  const bool strided = std::ranges::any_of(best.list, [&](const Element& element) {
    const std::optional<Expr> stride = best.stride(element.position, kColumn);
    return element.kind == Kind::load && stride && *stride != 0 && *stride != 1;
  });
  const int first = static_cast<int>(std::ranges::find(inner, best.extents[kColumn]) - inner.begin());
  for (int tile = first - 1; strided && tile >= 0; --tile) {
    Elements tiled = build(first, tile);
    tiled.tiled = true;
    for (int id = 0; id < tiled.list.size(); ++id) {
      if (!tiled.is_tiled_load(id)) continue;
      const Expr shorter = sym::min(tiled.extents[kMiddle], tiled.extents[kColumn]);
      return context.probe.at_most(shorter, kShortestTile, "whether a transposed axis is very short") ? best : tiled;
    }
  }
  return best;
}

}  // namespace

std::vector<std::pair<Expr, Expr>> by_variable(const Expr& e) {
  std::map<std::pair<sym::Symbol, Expr>, Expr> factors;
  for (const sym::Term& term : e.terms()) {
    Expr varying = 1, fixed = term.coefficient;
    for (const sym::Atom& atom : term.atoms) {
      const Expr part = sym::to_expr(atom);
      Expr& side = sym::mentions(part, is_variable) ? varying : fixed;
      side = side * part;
    }
    sym::Symbol innermost = 0;
    sym::mentions(varying, [&](sym::Symbol symbol) {
      innermost = std::max(innermost, symbol);
      return false;
    });
    Expr& factor = factors[{innermost, varying}];
    factor = factor + fixed;
  }
  std::vector<std::pair<Expr, Expr>> terms;
  for (const auto& [key, factor] : factors) terms.emplace_back(key.second, factor);
  return terms;
}

std::optional<Expr> Elements::stride(const Expr& e, Axis axis) const {
  const sym::Symbol symbol = kFirstVariable + axis;
  const auto varies = [&](sym::Symbol s) {
    return s == symbol || (s >= kFirstGathered && list[s - kFirstGathered].varies & bit(axis));
  };
  Expr sum;
  for (const sym::Term& term : e.terms()) {
    Expr factor = term.coefficient;
    int power = 0;
    for (const sym::Atom& atom : term.atoms) {
      const Expr part = sym::to_expr(atom);
      if (part.as_symbol() == symbol) {
        ++power;
      } else if (sym::mentions(part, varies)) {
        return std::nullopt;
      } else {
        factor = factor * part;
      }
    }
    if (power > 1) return std::nullopt;
    if (power == 1) sum = sum + factor;
  }
  return sum;
}

bool Elements::is_tiled_load(int id) const {
  const Element& element = list[id];
  if (!tiled || element.kind != Kind::load || !element.conditions.empty() || !element.needs.empty()) return false;
  const std::optional<Expr> along_column = stride(element.position, kColumn);
  return along_column && *along_column != 0 && *along_column != 1 && stride(element.position, kMiddle) == Expr(1);
}

void Elements::walk(const std::vector<int>& roots, const std::function<bool(int)>& visit) const {
  std::vector<bool> needed(list.size());
  for (int root : roots) needed[root] = true;
  for (int id = static_cast<int>(list.size()) - 1; id >= 0; --id) {
    if (!needed[id] || !visit(id)) continue;
    for (int need : list[id].needs) needed[need] = true;
  }
}

bool Elements::streams_memory() const {
  return std::ranges::any_of(stores, [](const Store& store) { return store.level != Level::row; }) ||
         std::ranges::any_of(list, [](const Element& x) { return x.kind == Kind::load && x.varies & kColumnAxes; });
}

Elements find_elements(Context& context) {
  return context.segment.split ? find_reducing(context) : find_pointwise(context);
}

}  // namespace norn::lower

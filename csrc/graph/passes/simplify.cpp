// Identities that hold for every bit pattern, a NaN's sign and payload aside. No view moves across a reduction.
#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/evaluate.h"
#include "graph/passes/fold_constants.h"
#include "graph/passes/passes.h"
#include "graph/rewrite.h"
#include "support/float_mode.h"

namespace norn::passes {
namespace {

using graph::Node;
using graph::NodeId;
using graph::Op;

/// How many bits of an integer's magnitude the type holds.
int precision(DType dtype) {
  if (is_float(dtype)) return fraction_bits(dtype) + 1;
  return dtype == boolean ? 1 : bit_width(dtype) - is_signed(dtype);
}

bool holds_every_value(DType wide, DType narrow) {
  if (is_float(narrow)) return is_float(wide) && byte_width(wide) > byte_width(narrow);
  return precision(wide) >= precision(narrow) && (is_float(wide) || is_signed(wide) || !is_signed(narrow));
}

/// Adds nodes in their simplest form. Their operands are simplified already, so each rule looks one step back.
class Simplifier {
 public:
  explicit Simplifier(graph::Graph& graph) : graph_(graph) {}

  NodeId add(Node node) {
    const graph::OpClass op_class = graph::info(node.op).op_class;
    if (op_class == graph::OpClass::elementwise) {
      for (NodeId& operand : node.operands) operand = repeated(operand).value_or(operand);
      if (!node.shape.empty() &&
          std::ranges::all_of(node.operands, [&](NodeId id) { return graph_[id].shape.empty(); })) {
        const graph::Shape shape = std::exchange(node.shape, {});
        return spread(add(std::move(node)), shape);
      }
      node = fold(graph_, std::move(node));
      if (const auto same = node.op == Op::constant ? std::nullopt : elementwise(node))
        return spread(*same, node.shape);
    } else if (op_class == graph::OpClass::view) {
      if (const auto same = view(node)) return *same;
    }
    return graph_.add(std::move(node));
  }

 private:
  /// The value of rank 0 that every element of `id` is.
  std::optional<NodeId> repeated(NodeId id) const {
    if (graph_[id].shape.empty()) return id;
    if (graph_[id].op == Op::broadcast && graph_[graph_[id].operands[0]].shape.empty()) return graph_[id].operands[0];
    return std::nullopt;
  }

  /// `id` has the shape already, or has rank 0.
  NodeId spread(NodeId id, const graph::Shape& shape) {
    if (graph_[id].shape.size() == shape.size()) return id;
    return graph_.add({.op = Op::broadcast, .dtype = graph_[id].dtype, .shape = shape, .operands = {id}});
  }

  NodeId with(Node node, Op op, std::vector<NodeId> operands) {
    node.op = op;
    node.operands = std::move(operands);
    return add(std::move(node));
  }

  bool is_constant(NodeId id, Bits bits) const { return graph_[id].op == Op::constant && graph_[id].value == bits; }

  std::optional<NodeId> elementwise(const Node& node) {
    const DType dtype = node.dtype;
    const NodeId a = node.operands.front(), b = node.operands.back();
    const Op inner = graph_[a].op;
    const Bits all_ones = truncate(~Bits{0}, dtype);
    const auto other_than = [&](Bits neutral) {
      return is_constant(b, neutral) ? std::optional(a) : is_constant(a, neutral) ? std::optional(b) : std::nullopt;
    };
    const auto absorbing = [&](Bits bits) {
      return is_constant(a, bits) ? std::optional(a) : is_constant(b, bits) ? std::optional(b) : std::nullopt;
    };
    const auto first_if = [&](bool condition) { return condition ? std::optional(a) : std::nullopt; };
    switch (node.op) {
      // Adding +0 would turn -0 into +0.
      case Op::add: return other_than(graph::from_double(-0.0, dtype));
      case Op::sub:
      case Op::shift_left:
      case Op::shift_right: return first_if(is_constant(b, 0));
      case Op::mul: return !is_float(dtype) && absorbing(0) ? absorbing(0) : other_than(graph::from_double(1, dtype));
      case Op::div: return is_constant(b, graph::from_double(1, dtype)) ? a : divide_by_power_of_two(node);
      case Op::bit_and: return a == b ? a : absorbing(0) ? absorbing(0) : other_than(all_ones);
      case Op::bit_or: return a == b ? a : absorbing(all_ones) ? absorbing(all_ones) : other_than(0);
      case Op::bit_xor: return other_than(0);
      case Op::eq: return graph_[a].dtype == boolean ? other_than(1) : std::nullopt;
      case Op::ne: return graph_[a].dtype == boolean ? other_than(0) : std::nullopt;
      case Op::minimum:
      case Op::maximum: return first_if(a == b);
      case Op::neg:
      case Op::bit_not: return inner == node.op ? std::optional(graph_[a].operands[0]) : std::nullopt;
      case Op::abs: return first_if(inner == Op::abs);
      case Op::bitcast: return first_if(graph_[a].dtype == dtype);
      case Op::cast: return cast(node);
      case Op::select: return select(node);
      default: return std::nullopt;
    }
  }

  /// The quotient and the product with the reciprocal are one real number, so they round alike.
  std::optional<NodeId> divide_by_power_of_two(const Node& node) {
    const Node& divisor = graph_[node.operands[1]];
    if (!is_float(node.dtype) || divisor.op != Op::constant) return std::nullopt;
    constexpr int kSafeExponent = 120;
    const double value = graph::to_double(divisor.value, node.dtype);
    int exponent = 0;
    if (std::abs(std::frexp(value, &exponent)) != 0.5 || std::abs(exponent) > kSafeExponent) return std::nullopt;
    const NodeId reciprocal =
        graph_.add({.op = Op::constant, .dtype = node.dtype, .value = graph::from_double(1 / value, node.dtype)});
    return with(node, Op::mul, {node.operands[0], reciprocal});
  }

  std::optional<NodeId> cast(const Node& node) const {
    const Node& middle = graph_[node.operands[0]];
    if (middle.dtype == node.dtype) return node.operands[0];
    const bool round_trip = middle.op == Op::cast && graph_[middle.operands[0]].dtype == node.dtype;
    return round_trip && holds_every_value(middle.dtype, node.dtype) ? std::optional(middle.operands[0]) : std::nullopt;
  }

  std::optional<NodeId> select(const Node& node) {
    const NodeId condition = node.operands[0], yes = node.operands[1], no = node.operands[2];
    if (yes == no || is_constant(condition, 1)) return yes;
    if (is_constant(condition, 0)) return no;
    if (graph_[condition].op == Op::bit_not) return with(node, Op::select, {graph_[condition].operands[0], no, yes});
    if (node.dtype == boolean && is_constant(yes, 1) && is_constant(no, 0)) return condition;
    return std::nullopt;
  }

  std::optional<NodeId> view(const Node& node) {
    const NodeId operand = node.operands[0];
    const Node& inner = graph_[operand];
    const bool same_shape = inner.shape == node.shape;
    if (node.op == Op::gather) return std::nullopt;
    if (node.op == Op::pad || node.op == Op::concat) {
      if (same_shape) return operand;
      if (node.op == Op::concat && graph_[node.operands[1]].shape == node.shape) return node.operands[1];
      return std::nullopt;
    }
    const bool keeps_order = node.op == Op::permute
                                 ? std::ranges::is_sorted(node.axes)
                                 : node.op != Op::slice || (node.sizes[0] == 0 && node.sizes[1] == 1);
    if (same_shape && keeps_order) return operand;
    if (const auto value = repeated(operand)) return spread(*value, node.shape);
    if (inner.op != node.op || node.op == Op::windows || (node.op == Op::slice && inner.axes != node.axes))
      return std::nullopt;

    Node joined = node;
    joined.operands = inner.operands;
    if (node.op == Op::permute) {
      for (int& axis : joined.axes) axis = inner.axes[axis];
    } else if (node.op == Op::slice) {
      // Steps that take at most one element may be too large to multiply.
      constexpr std::int64_t kLargestStep = 1 << 20;
      if (std::abs(*inner.sizes[1].constant()) > kLargestStep || std::abs(*node.sizes[1].constant()) > kLargestStep)
        return std::nullopt;
      joined.sizes = {graph_.dims.canonical(inner.sizes[0] + node.sizes[0] * inner.sizes[1]),
                      node.sizes[1] * inner.sizes[1]};
    }
    return add(std::move(joined));
  }

  graph::Graph& graph_;
};

}  // namespace

graph::Graph simplify(graph::Graph graph) {
  const DefaultFloatMode mode;
  return rewrite(std::move(graph),
                 [](Node node, graph::Graph& result) { return Simplifier(result).add(std::move(node)); });
}

}  // namespace norn::passes

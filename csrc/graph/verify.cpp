// Checks every node against the rule of its operation.
#include <algorithm>

#include "graph/graph.h"
#include "numerics/random/draw.h"
#include "support/error.h"

namespace norn::graph {
namespace {

class Verifier {
 public:
  Verifier(const Graph& graph, std::string_view stage) : graph_(graph), stage_(stage) {}

  void run() {
    expect(graph_.labels.size() == graph_.nodes.size(), "a label for each node");
    for (id_ = 0; id_ < graph_.size(); ++id_) check(graph_[id_]);
    id_ = -1;
    for (std::size_t i = 0; i < graph_.parameters.size(); ++i) {
      const Node& node = existing(graph_.parameters[i].node);
      expect((node.op == Op::input || node.op == Op::scalar) && node.value == i, "each parameter's own node");
    }
    for (const Output& output : graph_.outputs) {
      const Node& node = existing(output.node);
      if (!output.updates) continue;
      expect(*output.updates >= 0 && *output.updates < graph_.parameters.size(), "an update of a parameter");
      const Node& target = graph_[graph_.parameters[*output.updates].node];
      expect(target.op == Op::input && target.dtype == node.dtype && same(target.shape, node.shape),
             "an update of its input's type");
    }
    for (const Check& check : graph_.checks) {
      expect(existing(check.condition).dtype == boolean && host_[check.condition], "a check of a host bool");
      for (const NodeId id : check.shown) expect(existing(id).shape.empty() && host_[id], "host scalars in a check");
    }
  }

 private:
  void expect(bool condition, const char* rule) const {
    if (condition) return;
    if (id_ < 0) fail(Error::Kind::internal, "internal error after {}: expected {}", stage_, rule);
    fail(Error::Kind::internal, "internal error after {}: node {} ({}) should have {}", stage_, id_,
         info(graph_[id_].op).name, rule);
  }

  const Node& existing(NodeId id) const {
    expect(id >= 0 && id < (id_ < 0 ? graph_.size() : id_), "references to earlier nodes only");
    return graph_[id];
  }
  const Node& operand(int i) const { return graph_[graph_[id_].operands[i]]; }

  /// Sizes may be equal through a requirement that the solver cannot see through, so only a disproof counts.
  bool same(const sym::Expr& a, const sym::Expr& b) const {
    return a == b || graph_.dims.decide({a, sym::Relation::eq, b}) != sym::Truth::no;
  }
  bool same(const Shape& a, const Shape& b) const {
    return std::ranges::equal(a, b, [&](const sym::Expr& x, const sym::Expr& y) { return same(x, y); });
  }

  void check(const Node& node) {
    const OpInfo& op = info(node.op);
    expect(op.arity < 0 || node.operands.size() == op.arity, "its number of operands");
    expect(node.shape.size() <= kMaxRank, "a rank within the limit");
    for (const NodeId id : node.operands) {
      expect((existing(id).op == Op::custom) == (node.op == Op::result), "operands that are values");
    }
    const DType typed = node.operands.empty() ? node.dtype : graph_[node.operands.back()].dtype;
    expect(op.dtypes >> static_cast<int>(typed) & 1, "a dtype that it takes");
    host_.push_back(is_host_scalar(node, host_));
    switch (op.op_class) {
      case OpClass::leaf: return check_leaf(node);
      case OpClass::elementwise: return check_elementwise(node, typed);
      case OpClass::view: return check_view(node);
      case OpClass::reduction: return check_reduction(node);
      case OpClass::random: return check_random(node);
      case OpClass::marker:
        return expect(node.dtype == typed && same(node.shape, operand(0).shape), "its operand's type");
      case OpClass::custom: return expect(node.op == Op::result || node.value < graph_.customs.size(), "a callee");
    }
  }

  void check_leaf(const Node& node) const {
    expect(node.op == Op::input || node.shape.size() == (node.op == Op::iota ? 1 : 0), "its rank");
    if (node.op == Op::input || node.op == Op::scalar) expect(node.value < graph_.parameters.size(), "a parameter");
    if (node.op == Op::constant) expect(node.value == truncate(node.value, node.dtype), "zero-extended bits");
    if (node.op == Op::dim) expect(node.sizes.size() == 1, "one size");
    if (node.op == Op::generator_offset) expect(node.value < graph_.positions, "a reserved position");
  }

  /// Operands from `first` on have the type `dtype`, and all have the node's shape or rank 0.
  void check_operands(const Node& node, DType dtype, std::size_t first = 0) const {
    for (std::size_t i = 0; i < node.operands.size(); ++i) {
      expect(i < first || operand(i).dtype == dtype, "operands of one dtype");
      expect(operand(i).shape.empty() || same(operand(i).shape, node.shape), "operands of its shape or of rank 0");
    }
  }

  void check_elementwise(const Node& node, DType typed) const {
    check_operands(node, typed, node.op == Op::select ? 1 : 0);
    switch (node.op) {
      case Op::eq:
      case Op::ne:
      case Op::lt:
      case Op::le: return expect(node.dtype == boolean, "a bool result");
      case Op::cast: return;
      case Op::bitcast:
        return expect(node.dtype != boolean && byte_width(node.dtype) == byte_width(typed), "one width");
      case Op::bernoulli_threshold: return expect(node.dtype == u32 && host_[id_], "a u32 result on the host");
      case Op::select: expect(operand(0).dtype == boolean, "a bool condition"); [[fallthrough]];
      default: expect(node.dtype == typed, "its operands' dtype");
    }
  }

  void check_view(const Node& node) const {
    const Shape& from = operand(0).shape;
    const Shape& to = node.shape;
    expect(node.dtype == operand(0).dtype, "its operand's dtype");
    if (node.op == Op::reshape) return expect(same(sym::product(from), sym::product(to)), "as many elements");
    if (node.op == Op::broadcast) {
      expect(from.size() <= to.size(), "no smaller rank");
      for (std::size_t i = 0; i < from.size(); ++i) {
        expect(from[i] == 1 || same(from[i], to[to.size() - from.size() + i]), "sizes that broadcast");
      }
      return;
    }
    expect(from.size() == to.size(), "its operand's rank");
    for (const int axis : node.axes) expect(axis >= 0 && axis < to.size(), "axes within its rank");
    if (node.op == Op::permute) {
      for (int i = 0; i < to.size(); ++i) expect(std::ranges::count(node.axes, i) == 1, "a permutation");
      for (int i = 0; i < to.size(); ++i) expect(same(to[i], from[node.axes[i]]), "permuted sizes");
      return;
    }
    expect(node.axes.size() == 1, "one axis");
    const int axis = node.axes[0];
    for (int i = 0; i < to.size(); ++i) {
      expect(i == axis || same(from[i], to[i]) || (node.op == Op::gather && from[i] == 1), "its other sizes kept");
    }
    if (node.op == Op::slice) {
      return expect(node.sizes.size() == 2 && node.sizes[1].constant().value_or(0) != 0, "a start and a step");
    }
    const Node& second = operand(1);
    expect(second.dtype == (node.op == Op::gather ? i64 : node.dtype), "its second operand's dtype");
    if (node.op == Op::pad) return expect(node.sizes.size() == 1 && second.shape.empty(), "a width and a fill");
    Shape expected = to;
    if (node.op == Op::concat) expected[axis] = to[axis] - from[axis];
    expect(same(second.shape, expected), "its second operand's shape");
  }

  void check_reduction(const Node& node) const {
    const bool arg = node.op == Op::argmax || node.op == Op::argmin;
    expect(node.dtype == (arg ? i64 : operand(0).dtype), "its result's dtype");
    expect(arg ? node.axes.size() == 1 : !node.axes.empty(), "its number of axes");
    Shape kept = operand(0).shape;
    int limit = static_cast<int>(kept.size());
    for (auto axis = node.axes.rbegin(); axis != node.axes.rend(); limit = *axis++) {
      expect(*axis >= 0 && *axis < limit, "sorted axes within its operand's rank");
      kept.erase(kept.begin() + *axis);
    }
    expect(same(kept, node.shape), "the sizes that are not reduced");
  }

  void check_random(const Node& node) const {
    check_operands(node, u64);
    if (node.op == Op::fold_in) {
      expect(node.value <= static_cast<Bits>(random::Algorithm::threefry), "an algorithm that derives keys");
      return expect(node.dtype == u64 && node.axes.size() == 1 && (node.axes[0] | 1) == 1, "one word of a key");
    }
    const auto draw = random::Draw::unpack(node.value);
    const bool words = draw.distribution <= random::Distribution::wide_high;
    expect(words ? node.dtype == u32 || node.dtype == u64 : node.dtype == f32 || node.dtype == f64, "a drawn dtype");
    expect(node.sizes.size() % 2 == (draw.algorithm == random::Algorithm::torch_cuda ? 1 : 0) &&
               node.sizes.size() / 2 <= node.shape.size(),
           "a whole and an origin");
  }

  const Graph& graph_;
  std::string_view stage_;
  std::vector<bool> host_;
  NodeId id_ = -1;
};

}  // namespace

void verify(const Graph& graph, std::string_view stage) { Verifier(graph, stage).run(); }

}  // namespace norn::graph

// Reads a graph's integer arithmetic as an index expression, and bounds each step of it.
#include "lower/computed_positions.h"

#include "graph/evaluate.h"
#include "lower/divisions.h"
#include "plan/segmenter/index_map.h"

namespace norn::lower {
namespace {

using graph::NodeId;
using graph::Op;
using sym::Expr;
using sym::Index;

// Up to this magnitude, a step has the same value in i32, in i64 and as an expression.
constexpr std::int64_t kLargestValue = (std::int64_t{1} << 31) - 1;
// Enough for a roll of a reflection behind a few views. A node that is reached in two ways is read twice, and each
// minimum or `abs` may double the size of the bounds, so both are limited.
constexpr int kMostVisits = 48, kMostKinks = 4;

constexpr const char* kSigns = "the signs in a remainder that a take's positions come from";

/// An integer that varies in a kernel, and what the host knows of it.
struct Bounded {
  Expr value;
  Expr low, high;
  /// Above the magnitude of the value, and of each coefficient in it.
  Expr magnitude;
};

Bounded exactly(const Expr& e) { return {e, e, e, sym::max(e, -e) + 1}; }
Bounded negated(const Bounded& x) { return {-x.value, -x.high, -x.low, x.magnitude}; }
Bounded sum(const Bounded& a, const Bounded& b) {
  return {a.value + b.value, a.low + b.low, a.high + b.high, a.magnitude + b.magnitude};
}

class Reader {
 public:
  /// Unless `adds_elements`, it only finds out whether it can read a position, and the values mean nothing.
  Reader(const PositionScope& scope, bool adds_elements)
      : scope_(scope), graph_(scope.context.plan.graph), adds_elements_(adds_elements) {}

  std::optional<Expr> run(NodeId positions, const Index& index, const Expr& size) {
    const std::optional<Bounded> x = read(positions, index);
    if (!x || !has_iota_) return std::nullopt;
    const std::string subject = "whether the positions of a take are in range";
    if (!at_most(x->high + 1, size, subject)) return std::nullopt;
    if (at_most(0, x->low, subject)) return x->value;
    // Negative positions count from the end.
    if (size == 0 || !at_most(-size, x->low, subject)) return std::nullopt;
    return name(sym::mod(x->value, size), size);
  }

 private:
  bool at_most(const Expr& e, const Expr& limit, const std::string& subject) const {
    return scope_.context.probe.at_most(e, limit, subject);
  }
  bool is_small(const Expr& e, const Expr& limit) const {
    return at_most(e, limit, "whether the positions of a take are computed from small numbers");
  }

  /// What is not linear gets a name, so that the expressions around it stay small. It must not be negative.
  Expr name(const Expr& e, const Expr& magnitude) const {
    if (!adds_elements_) return 0;
    const Expr simple = scope_.bounds.simplify(e);
    return simple.depth() == 0 ? simple : scope_.name(simple, magnitude);
  }

  Expr name_signed(const Expr& e, const Expr& magnitude) const {
    const Expr result = name(e, magnitude);
    const std::optional<sym::Symbol> symbol = result.as_symbol();
    if (symbol && is_gathered(*symbol)) scope_.bounds.add_unbounded(*symbol);
    return result;
  }

  std::optional<Bounded> read(NodeId id, const Index& index) {
    const graph::Node& node = graph_[id];
    if (++visits_ > kMostVisits || (node.dtype != i64 && node.dtype != i32)) return std::nullopt;
    if (scope_.is_loaded(id) || sym::product(node.shape) == 0) return std::nullopt;
    const std::optional<Bounded> x = scope_.context.plan.host_scalar[id] ? read_scalar(id) : read_operation(id, index);
    return x && is_small(x->magnitude, kLargestValue) ? x : std::nullopt;
  }

  std::optional<Bounded> read_operand(NodeId id, int operand, const Index& index) {
    return read(graph_[id].operands[operand],
                segmenter::operand_index(graph_, graph_[id], operand, index, scope_.bounds));
  }

  /// Nothing for any other node.
  std::optional<Bounded> read_scalar(NodeId id) const {
    if (!scope_.context.plan.host_scalar[id]) return std::nullopt;
    const graph::Node& node = graph_[id];
    if (node.op == Op::constant) {
      const std::int64_t number = to_int64(node.value, node.dtype);
      return number > -kLargestValue && number < kLargestValue ? std::optional(exactly(number)) : std::nullopt;
    }
    // It may be any i64, and a quotient is the one test of its magnitude that cannot overflow.
    const sym::Symbol slot = scope_.context.slots.scalars.at(id);
    const Expr quotient = sym::floor_div(Expr::symbol(slot), kLargestValue + 1);
    if (!is_small(sym::max(quotient, -quotient - 1), 0)) return std::nullopt;
    scope_.bounds.add_unbounded(slot);
    return exactly(Expr::symbol(slot));
  }

  std::optional<Bounded> read_operation(NodeId id, const Index& index) {
    const graph::Node& node = graph_[id];
    switch (node.op) {
      case Op::iota: return read_iota(index[0], node.shape[0]);
      case Op::reshape:
      case Op::permute:
      case Op::broadcast:
      case Op::slice:
      case Op::cast: return read_operand(id, 0, index);
      case Op::select: return is_floored_remainder(node) ? read_remainder(node.operands[2], index, true) : std::nullopt;
      case Op::rem: return read_remainder(id, index, false);
      case Op::neg:
      case Op::abs:
      case Op::add:
      case Op::sub:
      case Op::mul:
      case Op::minimum:
      case Op::maximum: {
        const std::optional<Bounded> a = read_operand(id, 0, index);
        const std::optional<Bounded> b = a && node.operands.size() > 1 ? read_operand(id, 1, index) : a;
        return a && b ? arithmetic(node.op, *a, *b) : std::nullopt;
      }
      default: return std::nullopt;
    }
  }

  std::optional<Bounded> read_iota(const Expr& position, const Expr& count) {
    if (nests_divisions(position)) return std::nullopt;
    has_iota_ = true;
    return Bounded{name(position, count), 0, count - 1, count + 1};
  }

  /// One of a single operand ignores `b`.
  std::optional<Bounded> arithmetic(Op op, const Bounded& a, const Bounded& b) {
    if (op == Op::neg) return negated(a);
    if (op == Op::add || op == Op::sub) return sum(a, op == Op::add ? b : negated(b));
    if (op == Op::mul) return is_constant(b) ? scaled(a, b) : is_constant(a) ? scaled(b, a) : std::nullopt;
    if (++kinks_ > kMostKinks) return std::nullopt;
    if (op == Op::abs) {
      return Bounded{name(sym::max(a.value, -a.value), a.magnitude), 0, sym::max(a.high, -a.low), a.magnitude};
    }
    const auto extreme = [op](const Expr& x, const Expr& y) {
      return op == Op::minimum ? sym::min(x, y) : sym::max(x, y);
    };
    const Expr magnitude = sym::max(a.magnitude, b.magnitude);
    return Bounded{name_signed(extreme(a.value, b.value), magnitude), extreme(a.low, b.low), extreme(a.high, b.high),
                   magnitude};
  }

  static bool is_constant(const Bounded& x) { return x.low.constant() && x.low == x.high; }

  std::optional<Bounded> scaled(const Bounded& x, const Bounded& factor) const {
    const Expr& by = factor.low;
    const Bounded product{x.value * by, x.low * by, x.high * by, x.magnitude * factor.magnitude};
    return *by.constant() >= 0 ? product : Bounded{product.value, product.high, product.low, product.magnitude};
  }

  /// The remainder `id`, by a positive host scalar. C's is the floored one too where the dividend is not negative.
  std::optional<Bounded> read_remainder(NodeId id, const Index& index, bool is_floored) {
    if (scope_.is_loaded(id) || !scope_.context.plan.host_scalar[graph_[id].operands[1]]) return std::nullopt;
    const std::optional<Bounded> a = read_operand(id, 0, index), b = read_operand(id, 1, index);
    if (!a || !b || !at_most(1, b->value, kSigns) || !(is_floored || at_most(0, a->low, kSigns))) return std::nullopt;
    return Bounded{name(sym::mod(a->value, b->value), b->value), 0, b->value - 1, a->magnitude + b->magnitude};
  }

  /// The operands of a node that this segment computes by `op`, or none.
  std::span<const NodeId> operands_of(NodeId id, Op op) const {
    if (graph_[id].op != op || scope_.is_loaded(id)) return {};
    return graph_[id].operands;
  }

  /// Whether a node is a host scalar of this value. Equal literals may be separate arguments, so it can take guards.
  bool equals(NodeId id, const Expr& value) const {
    const std::optional<Bounded> x = read_scalar(id);
    return x && at_most(sym::max(x->value - value, value - x->value), 0, kSigns);
  }

  /// Whether `id` compares `x` with 0 by `op`.
  bool compares(NodeId id, Op op, NodeId x) const {
    const auto in = operands_of(id, op);
    return !in.empty() && in[0] == x && equals(in[1], 0);
  }

  /// Whether it is `mod` as the builder writes it: with r = rem(a, b), r + b where r and b differ in sign, and else r.
  bool is_floored_remainder(const graph::Node& choice) const {
    const NodeId condition = choice.operands[0], r = choice.operands[2];
    const auto remainder = operands_of(r, Op::rem), shifted = operands_of(choice.operands[1], Op::add);
    if (remainder.empty() || shifted.empty() || shifted[0] != r) return false;
    const std::optional<Bounded> b = read_scalar(remainder[1]);
    if (!b || !equals(shifted[1], b->value)) return false;
    if (compares(condition, Op::lt, r)) return true;
    const auto both = operands_of(condition, Op::bit_and);
    if (both.empty() || !compares(both[0], Op::ne, r)) return false;
    const auto signs = operands_of(both[1], Op::bit_xor);
    return !signs.empty() && compares(signs[0], Op::lt, r) && equals(signs[1], 0);
  }

  const PositionScope& scope_;
  const graph::Graph& graph_;
  const bool adds_elements_;
  int visits_ = 0, kinks_ = 0;
  bool has_iota_ = false;
};

}  // namespace

std::optional<Expr> computed_position(const PositionScope& scope, NodeId positions, const Index& index,
                                      const Expr& size) {
  // The first reading keeps a failure from leaving elements that nothing uses.
  if (!Reader(scope, false).run(positions, index, size)) return std::nullopt;
  return Reader(scope, true).run(positions, index, size);
}

}  // namespace norn::lower

// The derivatives of what has several results: loops and custom operations.
#include <algorithm>

#include "frontend/ops/gradients/sweep.h"
#include "frontend/ops/promote.h"
#include "graph/primitives/loops.h"

namespace norn::ops {
namespace {

using graph::NodeId;

/// The gradient of a loop is a loop that takes its steps from the last to the first. The first loop stacks what it
/// carries, and from that the second computes each step again, draws included, and then sweeps back through it.
class BackwardLoop {
 public:
  BackwardLoop(Sweep& outer, NodeId repeat)
      : outer_(outer), b_(outer.b), repeat_id_(repeat), repeat_(b_.graph()[repeat]), step_(repeat_.operands[0]) {}

  void build(const Cotangents& given) {
    std::vector<Value> stacks(carried_count(repeat_));
    for (int i = 0; i < stacks.size(); ++i) stacks[i] = stacked_of(b_, repeat_id_, b_.value(carried_of(repeat_, i)));
    const Expr count = b_.graph()[step_].sizes[0];
    OpenLoop loop(b_, count);
    const Value when = b_.convert(b_.dim(count - 1), i64) - loop.step();
    set_copy(step_, Builder::node(when));
    for (int i = 0; i < stacks.size(); ++i) set_copy(carried_of(repeat_, i), Builder::node(take(stacks[i], when, 0)));
    const NodeId first_of_body = b_.graph().size();
    copy_body(Builder::node(loop.step()));

    Sweep inner(b_, outer_.paths, &loop);
    const std::map<int, int> numbers = carry_cotangents(loop, inner, given);
    for (const auto& [id, cotangent] : given) {
      if (b_.graph()[id].op != Op::stacked) continue;
      const NodeId row = b_.graph()[id].operands[1];
      inner.add(copy_of(row), take(cotangent, when, 0));
    }
    inner.run(first_of_body);
    for (const auto& [i, number] : numbers) loop.next(number) = inner.cotangent_of(copy_of(carried_of(repeat_, i)));

    const NodeId repeat = loop.close();
    for (const auto& [i, number] : numbers) {
      const NodeId first = b_.graph()[carried_of(repeat_, i)].operands[1];
      outer_.add(first, last_of(b_, repeat, number));
    }
    for (const auto& [total, number] : inner.totals()) outer_.add(total.first, last_of(b_, repeat, number));
  }

 private:
  NodeId copy_of(NodeId id) const {
    const auto found = copies_.find(id);
    return found == copies_.end() ? id : found->second;
  }

  void set_copy(NodeId id, NodeId copy) {
    copies_[id] = copy;
    if (outer_.paths.contains(id)) outer_.paths.insert(copy);
  }

  void copy_body(NodeId own_step) {
    for (NodeId id = step_; id < repeat_id_; ++id) {
      const NodeId loop = b_.loop_of(id);
      if (loop < step_ || copies_.contains(id)) continue;
      if (is_nondeterministic(b_.graph(), b_.graph()[id]))
        refuse("{} is nondeterministic, so the steps of its loop cannot be computed again", place_of(b_, id));
      set_copy(id, b_.emit_copy(id, loop == step_ ? own_step : copy_of(loop), [&](NodeId x) { return copy_of(x); }));
    }
  }

  /// Gives, for the first loop's carried values that have cotangents, the numbers of those in the second.
  std::map<int, int> carry_cotangents(OpenLoop& loop, Sweep& inner, const Cotangents& given) {
    std::map<Bits, Value> of_lasts;
    for (const auto& [id, cotangent] : given) {
      if (b_.graph()[id].op == Op::last) of_lasts[b_.graph()[id].value] = cotangent;
    }
    std::map<int, int> numbers;
    for (int i = 0; i < carried_count(repeat_); ++i) {
      const NodeId carried = carried_of(repeat_, i);
      if (!outer_.paths.contains(carried)) continue;
      numbers[i] = loop.carry(of_lasts.contains(i) ? of_lasts[i] : zeros_for(b_, carried));
      inner.add(copy_of(next_of(repeat_, i)), Value(loop.carried(numbers[i])));
    }
    return numbers;
  }

  Sweep& outer_;
  Builder& b_;
  NodeId repeat_id_;
  graph::Node repeat_;
  NodeId step_;
  std::map<NodeId, NodeId> copies_;
};

std::vector<Value> apply_derivative(Builder& b, NodeId call, const Cotangents& given) {
  const graph::Node node = b.graph()[call];
  const graph::Custom custom = b.graph().customs[node.value];
  const CustomDerivative* derivative = derivative_of(custom);
  if (!derivative) {
    refuse(
        "the custom operation {} has no derivative; register it with `add_with_derivative` (in C, with a "
        "`derivative`), or use `stop_gradient`",
        place_of(b, call));
  }
  std::vector<Value> operands, results, cotangents;
  for (const NodeId operand : node.operands) operands.push_back(b.value(operand));
  for (NodeId id = call + 1; id < b.graph().size() && b.graph()[id].op == Op::result; ++id)
    results.push_back(b.value(id));
  for (const Value& result : results) {
    const auto own = given.find(Builder::node(result));
    const Value wide = own == given.end() ? zeros_for(b, Builder::node(result)) : own->second;
    cotangents.push_back(is_float(result.dtype()) ? b.convert(wide, result.dtype()) : Value());
  }
  Fusion fusion = Access::fusion_of(b.shared_from_this());
  try {
    return (*derivative)({fusion, operands, results, cotangents});
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    refuse("the derivative of {} failed: {}", place_of(b, call), error.what());
  }
}

}  // namespace

void through_loop(Sweep& sweep, NodeId repeat, const Cotangents& given) { BackwardLoop(sweep, repeat).build(given); }

void through_custom(Sweep& sweep, NodeId call, const Cotangents& given) {
  Builder& b = sweep.b;
  const std::vector<NodeId> operands = b.graph()[call].operands;
  const std::vector<Value> terms = apply_derivative(b, call, given);
  const std::string role = "the derivative of " + place_of(b, call);
  if (terms.size() != operands.size())
    refuse("{} gives {} values for {} operands", role, terms.size(), operands.size());
  for (int i = 0; i < terms.size(); ++i) {
    if (terms[i].empty()) continue;
    if (has_node(terms[i]) && owner_of(Access::fusion(terms[i])).get() != &b)
      refuse("{} gives a value of another fusion", role);
    b.fit(terms[i], b.shape(b.value(operands[i])), fmt::format("value {} of {}", i + 1, role));
    sweep.add(operands[i], terms[i]);
  }
}

}  // namespace norn::ops

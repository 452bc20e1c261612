// Records generic numeric code.
#include "lower/traced.h"

#include <algorithm>

#include "graph/evaluate.h"
#include "support/error.h"

namespace norn::lower {

Operand trace(graph::Op op, DType result, std::initializer_list<Operand> operands) {
  Builder* builder = nullptr;
  Bits bits[3] = {};
  int count = 0;
  for (const Operand& x : operands) {
    if (x.value) builder = x.value.builder;
    bits[count++] = x.bits;
  }
  const DType source = std::prev(operands.end())->dtype;
  if (!builder) {
    if (op == graph::Op::bitcast || (op == graph::Op::cast && source == result)) return {{}, result, bits[0]};
    return {{}, result, graph::evaluator(op, source, result)(bits[0], bits[1], bits[2])};
  }
  std::vector<Value> values;
  for (const Operand& x : operands) values.push_back(x.in(*builder));
  if (op == graph::Op::cast) return {convert(values[0], result), result};
  if (op == graph::Op::bitcast) return {reinterpret(values[0], result), result};
  return {builder->arithmetic(op, result, std::move(values)), result};
}

Value trace_rarely(Value condition, const std::function<Operand()>& slow, const Operand& usual) {
  Builder& builder = *condition.builder;
  const Value fallback = usual.in(builder);
  if (condition.constant() == 0) return fallback;
  const Variable result("result", broadcast(fallback, std::max(condition.lanes(), fallback.lanes())));
  builder.when(any(condition), [&] { result.set(select(condition, slow().in(builder), fallback)); });
  return result.get();
}

int widest(std::span<const Operand> operands) {
  int lanes = 1;
  for (const Operand& x : operands) lanes = std::max(lanes, x.value ? x.value.lanes() : 1);
  return lanes;
}

void trace_repeat(int most, std::vector<Operand>& state, const std::function<Value(Value)>& step) {
  const auto varying = std::ranges::find_if(state, [](const Operand& x) { return static_cast<bool>(x.value); });
  ensure(varying != state.end(), "a loop has no state that varies");
  Builder* builder = varying->value.builder;
  std::vector<Variable> variables;
  variables.reserve(state.size());
  for (const Operand& x : state)
    variables.emplace_back("state", x.value ? x.value : broadcast(x.in(*builder), widest(state)));
  const auto read = [&] {
    for (int i = 0; i < state.size(); ++i) state[i].value = variables[i].get();
  };
  builder->loop(builder->constant(i32, 0), builder->constant(i32, most), 1, [&](Value turn) {
    read();
    const Value goes_on = step(turn);
    for (int i = 0; i < state.size(); ++i) variables[i].set(state[i].in(*builder));
    if (goes_on) builder->leave_if(~any(goes_on));
  });
  read();
}

}  // namespace norn::lower

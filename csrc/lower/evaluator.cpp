// Index arithmetic, masks and memory accesses for the elements of a segment.
#include "lower/evaluator.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "graph/evaluate.h"
#include "lower/operations.h"
#include "support/error.h"

namespace norn::lower {
namespace {

using graph::Op;
using sym::Expr;
using Kind = Element::Kind;

// Under a mask, the lines that are whole still go past the caches, and those that are off are not touched.
void stream(int memory, Value at, Value x, Value on) {
  Builder& builder = *x.builder;
  if (!on) {
    builder.effect({Code::stream, x.dtype(), x.lanes(), {at.id, x.id}, static_cast<Bits>(memory)});
    return;
  }
  const int per_line = kLineBytes / byte_width(x.dtype());
  for (int first = 0; first < x.lanes(); first += per_line) {
    const Value line = slice(x, first, per_line), own = slice(broadcast(on, x.lanes()), first, per_line);
    builder.when(
        ~any(~own), [&] { stream(memory, at + first, line, {}); },
        [&] { builder.when(any(own), [&] { builder.store(memory, at + first, line, own); }); });
  }
}

}  // namespace

std::pair<Value, Value> Evaluator::divide(Value dividend, const Expr& divisor) {
  const DType word = unsigned_type(byte_width(dividend.dtype()));
  const Value n = reinterpret(dividend, word);
  Value quotient;
  if (divisor.constant() || word == u64) {
    // Where a divisor is 0 no lane is on, but the division may still run.
    quotient = n / builder.parameter(sym::max(divisor, 1), word);
  } else {
    const Value high = binary(Op::mul_high, n, builder.parameter(context_.probe.reciprocal(divisor), word));
    quotient = (high + n) >> builder.parameter(context_.probe.log2_ceil(divisor), word);
  }
  quotient = reinterpret(quotient, dividend.dtype());
  return {quotient, dividend - quotient * builder.parameter(divisor, dividend.dtype())};
}

Value Evaluator::lower(const Expr& e, bool first_lane) {
  if (!first_lane && varies(e)) {
    if (const std::optional<Expr> step = stride(e)) {
      return lower(e, true) + builder.ramp(context_.index_type, lanes_) * lower(*step, true);
    }
  }
  Value sum = constant(0);
  for (const auto& [varying, factor] : by_variable(e)) {
    Value term = builder.parameter(factor, context_.index_type);
    for (const sym::Atom& atom : varying.terms()[0].atoms) term = term * lower(atom, first_lane);
    sum = sum + term;
  }
  return sum;
}

Value Evaluator::lower(const sym::Atom& atom, bool first_lane) {
  if (atom.kind == sym::Atom::Kind::symbol) {
    if (atom.symbol >= kFirstGathered) return value(atom.symbol - kFirstGathered);
    const int axis = atom.symbol - kFirstVariable;
    const bool spreads = axis == lane_axis_ && !first_lane;
    return positions_[axis] + builder.ramp(context_.index_type, spreads ? lanes_ : 1);
  }
  const Value left = lower(atom.left, first_lane);
  if (atom.kind == sym::Atom::Kind::min) return lesser(left, lower(atom.right, first_lane));
  if (atom.kind == sym::Atom::Kind::max) return greater(left, lower(atom.right, first_lane));
  const auto divisor = static_cast<std::uint64_t>(atom.right.constant().value_or(0));
  if (std::has_single_bit(divisor) && std::countr_zero(divisor) < bit_width(left.dtype())) {
    return left >> std::countr_zero(divisor);
  }
  if (context_.elements.bounds.is_nonnegative(atom.left)) return divide(left, atom.right).first;
  const Value sign = left >> (bit_width(left.dtype()) - 1);
  return divide(left ^ sign, atom.right).first ^ sign;
}

void Evaluator::bind(Axis axis, Value position) {
  positions_[axis] = position;
  if (axis == lane_axis_) spread(axis, position, 1);
}

void Evaluator::spread(Axis axis, Value first, int lanes, Value active) {
  positions_[axis] = first;
  lane_axis_ = axis;
  lanes_ = lanes;
  active_ = active;
  starts_early_ = false;
}

void Evaluator::spread_early(Value first, int lanes) {
  spread(kColumn, first, lanes);
  starts_early_ = true;
}

void Evaluator::spread_columns(Value first, int lanes, Value active) {
  const auto [middle, column] = context_.elements.extents[kMiddle] == 1
                                    ? std::pair(constant(0), first)
                                    : divide(first, context_.elements.extents[kColumn]);
  positions_[kMiddle] = middle;
  spread(kColumn, column, lanes, active);
}

Evaluator::Mask Evaluator::mask(const std::vector<Expr>& conditions, bool with_tail) {
  Mask result;
  for (const Expr& condition : conditions) {
    if (varies(condition)) {
      result.varying.push_back(condition);
    } else {
      result.shared = both(result.shared, lower(condition, true) >= 0);
    }
  }
  if (!with_tail) return result;
  result.shared = both(result.shared, active_);
  // Only a GPU's memory accesses gain enough from a variant without a test for the end.
  const Expr& extent = context_.elements.extents[lane_axis_];
  const bool whole = context_.target.cuda && context_.elements.streams_memory()
                         ? context_.probe.divides(lanes_, {extent}, "whether rows hold whole vectors")
                         : sym::mod(extent, lanes_) == 0;
  if (!whole || starts_early_) result.varying.push_back(extent - 1 - variable(lane_axis_));
  if (starts_early_) result.varying.push_back(variable(lane_axis_));
  return result;
}

Value Evaluator::each_lane(const Mask& mask) {
  Value on = mask.shared;
  for (const Expr& condition : mask.varying) on = both(on, lower(condition, false) >= 0);
  return on;
}

Value Evaluator::all_lanes(const Mask& mask) {
  Value on = mask.shared;
  for (const Expr& condition : mask.varying) {
    const std::optional<Expr> step = stride(condition);
    const bool is_linear = step && step->constant();
    on = both(on, is_linear ? lower(condition + sym::min(*step, 0) * (lanes_ - 1), true) >= 0
                            : ~any(lower(condition, false) < 0));
  }
  return on;
}

bool Evaluator::starts_at_multiple(const Expr& position, int multiple, const std::string& subject) {
  std::vector<Expr> factors;
  for (const auto& [varying, factor] : by_variable(position - variable(lane_axis_))) factors.push_back(factor);
  return context_.probe.divides(multiple, factors, subject);
}

Value Evaluator::keep(Value x, Value fill) {
  x = broadcast(x, lanes_);
  const Mask tail = mask({}, true);
  if (!tail.shared && tail.varying.empty()) return x;
  return builder.either(all_lanes(tail), [&] { return x; }, [&] { return select(each_lane(tail), x, fill); });
}

Value Evaluator::access(graph::NodeId node, const Expr& offset, const Mask& mask, Value value, bool streamed) {
  const Slots::Tensor& tensor = context_.slots.tensors.at(node);
  const DType dtype = memory_type(context_.plan.graph[node].dtype);
  const int memory = builder.global(Expr::symbol(tensor.address), dtype);
  // A CPU reads a flipped row as a vector, and turns that round.
  const bool backwards = !value && !context_.target.cuda && lanes_ > 1 && stride(offset) == Expr(-1);
  const auto move = [&](Value at, int lanes, Value on, bool aligned) {
    if (backwards) return reverse(builder.load(memory, at - (lanes - 1), lanes, on ? reverse(on) : on));
    if (!value) return builder.load(memory, at, lanes, on, aligned);
    if (streamed) {
      stream(memory, at, broadcast(value, lanes), on);
    } else {
      builder.store(memory, at, broadcast(value, lanes), on, aligned);
    }
    return value;
  };
  if (!varies(offset)) {
    // A store comes here with lanes only when its axis has one element.
    if (value) value = shuffle({value}, {0});
    return move(lower(offset, true), 1, mask.varying.empty() ? mask.shared : any(each_lane(mask)), false);
  }
  if (stride(offset) != Expr(1) && !backwards)
    return move(broadcast(lower(offset, false), lanes_), lanes_, each_lane(mask), false);

  const Value first = lower(offset, true);
  bool aligned = false;
  if (context_.target.cuda) {
    const int bytes = std::min(16, lanes_ * byte_width(dtype));
    aligned = starts_at_multiple(offset, bytes / byte_width(dtype), "the alignment of the rows of " + tensor.name) &&
              (!tensor.layout ||
               context_.probe.divides(bytes, {Expr::symbol(tensor.address)}, "the alignment of " + tensor.name));
  }
  if (mask.varying.empty() || (context_.target.cuda && !aligned)) return move(first, lanes_, each_lane(mask), aligned);
  const auto whole = [&] { return move(first, lanes_, {}, aligned); };
  const auto partial = [&] { return move(first, lanes_, each_lane(mask), false); };
  if (!value) {
    // A CPU widens a half as it loads it, but only within one side of the branch.
    const DType wide = !context_.target.cuda && context_.plan.graph[node].dtype == bf16 ? u32 : dtype;
    return convert(
        builder.either(
            all_lanes(mask), [&] { return convert(whole(), wide); }, [&] { return convert(partial(), wide); }),
        dtype);
  }
  builder.when(all_lanes(mask), whole, partial);
  return value;
}

void Evaluator::store(const Store& store, Value active) {
  Mask on = mask({}, store.level != segmenter::Level::row);
  on.shared = both(on.shared, active);
  const Value x = value(store.element);
  access(store.node, store.offset, on, convert(x, memory_type(x.dtype())), store.streamed);
}

void Evaluator::prefetch(graph::NodeId node, const Expr& offset, const Point& point, Axis along, int lanes) {
  const bool gathered = sym::mentions(offset, [](sym::Symbol symbol) { return symbol >= kFirstGathered; });
  if (gathered || context_.elements.stride(offset, along) != Expr(1)) return;
  const DType dtype = memory_type(context_.plan.graph[node].dtype);
  const int memory = builder.global(Expr::symbol(context_.slots.tensors.at(node).address), dtype);
  const Point here = std::exchange(positions_, point);
  const Value first = lower(offset, true);
  positions_ = here;
  // The lines of a tile are many and far apart, so they would push each other out of the first level.
  const int level = context_.elements.tiled ? 2 : 1;
  for (int lane = 0; lane < lanes; lane += kLineBytes / byte_width(dtype)) {
    builder.effect({Code::prefetch, dtype, 1, {(first + lane).id}, static_cast<Bits>(memory), {}, {level}});
  }
}

Value Evaluator::leaf(graph::NodeId id) {
  const graph::Node& node = context_.plan.graph[id];
  const Slots& slots = context_.slots;
  if (node.op == Op::constant) return builder.constant(storage_type(node.dtype), node.value);
  if (context_.plan.host_scalar[id])
    return builder.parameter(Expr::symbol(slots.scalars.at(id)), storage_type(node.dtype));

  const bool is_seed = node.op == Op::generator_seed;
  const Value given = builder.parameter(Expr::symbol(is_seed ? slots.seed : slots.offset), u64) +
                      static_cast<std::int64_t>(is_seed ? 0 : 4 * node.value);
  if (!context_.target.cuda) return given;
  const Expr address = Expr::symbol(is_seed ? slots.seed_address : slots.offset_address);
  const Value present = builder.parameter(address, u64) != 0;
  return given + select(present, builder.load(builder.global(address, u64), constant(0), 1, present), given.like(0));
}

Value Evaluator::draw(const Element& element) {
  const graph::Node& node = context_.plan.graph[element.node];
  DrawCall call{random::Draw::unpack(node.value),
                node.dtype,
                {value(element.operands[0]), value(element.operands[1])},
                context_.target};
  const int per_block = call.draw.per_block(node.dtype);
  const int shift = per_block / 2;
  if (call.draw.algorithm == random::Algorithm::torch_cuda) {
    const auto [turn, thread] = divide(index(element.position), element.conditions[0]);
    call.key[1] = call.key[1] + convert(turn >> shift, u64) * 4;
    return draw_scattered(call, thread, turn & (per_block - 1));
  }
  if (lanes_ >= per_block && lanes_ > 1 && stride(element.position) == Expr(1) && call.key[0].lanes() == 1 &&
      call.key[1].lanes() == 1) {
    const bool aligned = starts_at_multiple(element.position, per_block, "whether a draw's rows begin with a block");
    return draw_consecutive(call, lower(element.position, true), lanes_, aligned);
  }
  const Value number = index(element.position);
  return draw_scattered(call, number >> shift, number & (per_block - 1));
}

Value Evaluator::compute(int id) {
  const Element& element = context_.elements[id];
  const graph::Graph& graph = context_.plan.graph;
  const graph::Node& node = graph[element.node];
  std::vector<Value> operands;
  if (element.kind != Kind::reduction) {
    for (int operand : element.operands) operands.push_back(value(operand));
  }
  switch (element.kind) {
    case Kind::leaf: return leaf(element.node);
    case Kind::index: return convert(index(element.position), i64);
    case Kind::named: return index(element.position);
    case Kind::draw: return draw(element);
    case Kind::load: {
      Mask on = mask(element.conditions, element.varies & bit(lane_axis_));
      if ((element.varies & kColumnAxes) == bit(kMiddle)) on.shared = both(on.shared, active_);
      return convert(access(element.node, element.position, on), storage_type(node.dtype));
    }
    case Kind::gathered: {
      const Value size = builder.parameter(element.position, i64);
      const Value position = select(operands[0] < 0, operands[0] + size, operands[0]);
      return convert(select(reinterpret(position, u64) < reinterpret(size, u64), position, size.like(-1)),
                     context_.index_type);
    }
    case Kind::choice: {
      const Bits missing =
          is_float(node.dtype) ? graph::from_double(std::numeric_limits<double>::quiet_NaN(), node.dtype) : 0;
      const Value other = operands.size() > 1 ? operands[1] : builder.constant(operands[0].dtype(), missing);
      return select(each_lane(mask(element.conditions, false)), operands[0], other);
    }
    case Kind::reduction: {
      const int memory = builder.global(spilled_.at(id), memory_type(node.dtype));
      return convert(builder.load(memory, positions_[kRow], 1), node.dtype);
    }
    case Kind::compute: break;
  }
  if (node.op == Op::fold_in) {
    return lower_fold_in(static_cast<random::Algorithm>(node.value), {operands[0], operands[1]},
                         operands[2])[node.axes[0]];
  }
  if (node.op == Op::cast && node.dtype == bf16 && operands[0].dtype() == f32 && !context_.target.cuda &&
      context_.elements[element.operands[0]].short_nans) {
    return lower_short_nan_bf16(operands[0]);
  }
  return lower_elementwise(node.op, graph[node.operands.back()].dtype, node.dtype, operands, context_.target);
}

Value Evaluator::value(int element) {
  const auto [known, block] = known_[element];
  if (known && builder.is_open(block)) return known;
  const Value result = compute(element);
  define(element, result);
  return result;
}

DType Evaluator::dtype(int element) const {
  return context_.elements[element].is_symbol() ? context_.index_type : storage_type(context_.node(element).dtype);
}

Kept::Kept(Evaluator& evaluator, int element, Memory::Space space, std::int64_t size)
    : evaluator_(&evaluator),
      element_(element),
      dtype_(evaluator.dtype(element)),
      memory_(evaluator.builder.array(space, dtype_ == boolean ? i32 : dtype_, size)) {}

std::vector<int> Evaluator::frontier(const std::vector<int>& roots, Axes axes) const {
  const Elements& elements = context_.elements;
  std::vector<int> found;
  elements.walk(roots, [&](int id) {
    const bool is_last = (elements[id].varies & ~axes) == 0;
    if (is_last) found.push_back(id);
    return !is_last && elements[id].kind != Kind::reduction;
  });
  std::ranges::reverse(found);
  return found;
}

void Evaluator::prepare(const std::vector<int>& roots, Axes axes) {
  // What varies along no lane axis has one lane, whatever the last loop left here.
  if (!(axes & bit(lane_axis_))) spread(lane_axis_, positions_[lane_axis_], 1);
  for (int id : frontier(roots, axes)) value(id);
}

}  // namespace norn::lower

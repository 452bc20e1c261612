// The code for each kind of element.
#include "lower/emitter.h"

#include <bit>
#include <limits>

#include "graph/evaluate.h"
#include "lower/access.h"
#include "lower/operations.h"
#include "lower/samplers.h"

namespace norn::lower {

using graph::Op;
using sym::Expr;
using Kind = Element::Kind;

Emitter::Emitter(Context& lowered)
    : context(lowered),
      known_(lowered.elements.size()),
      lane_loop_(static_cast<Loop>(lowered.elements.nest.extents.size()) - 1) {}

Function& Emitter::launch(const Expr& items, const Expr& size, Decisions decisions) {
  std::vector<Launch>& launches = context.probe.variant.launches;
  launches.push_back({builder.finish(), items, size, std::move(decisions)});
  return launches.back().function;
}

void Emitter::bind(Loop loop, Value position) {
  point_[loop] = position;
  if (loop == lane_loop_) spread(loop, position, 1);
}

void Emitter::spread(Loop loop, Value first, int lanes, Value active) {
  point_[loop] = first;
  lane_loop_ = loop;
  lanes_ = lanes;
  active_ = active;
  starts_early_ = false;
  is_whole_.reset();
}

void Emitter::spread_early(Loop loop, Value first, int lanes) {
  spread(loop, first, lanes);
  starts_early_ = true;
}

Value Emitter::value(int element) {
  const auto [known, block] = known_[element];
  if (known && builder.is_open(block)) return known;
  const Value result = compute(element);
  define(element, result);
  return result;
}

DType Emitter::dtype(int element) const {
  return context.elements[element].is_symbol() ? context.index_type : storage_type(context.node(element).dtype);
}

void Emitter::define(int element, Value value) {
  known_[element] = {value, builder.block()};
  const graph::Graph& graph = context.plan.graph;
  const graph::NodeId node = context.elements[element].node;
  const bool is_loaded = context.elements[element].kind == Kind::load;
  // A reduction's value is its last partial result, which has a name as that.
  const bool replaces = !graph.labels[node].name.empty() || context.elements[element].kind == Kind::reduction;
  builder.note(value, {context.name(element), is_loaded ? "" : source_of(graph, node)}, replaces);
}

void Emitter::prepare(const std::vector<int>& roots, LoopSet loops) {
  // What varies along no lane loop has one lane, whatever the last loop left here.
  if (!(loops & bit(lane_loop_))) spread(lane_loop_, point_[lane_loop_], 1);
  for (int id : context.elements.frontier(roots, loops)) value(id);
}

void Emitter::store(const Store& store) {
  const Mask mask = store.loops & context.elements.nest.innermost() ? within_loop() : Mask{};
  const Value x = value(store.element);
  const Value stored = convert(x, memory_type(x.dtype()));
  lower::store(*this, {store.node, memory_of(*this, store.node), store.offset, mask, store.streamed}, stored);
}

void Emitter::store_all() {
  // Every old value is read before any is overwritten.
  for (const Store& each : context.elements.stores) value(each.element);
  for (const Store& each : context.elements.stores) store(each);
}

Value Emitter::compute(int id) {
  const Element& element = context.elements[id];
  if (element.kind == Kind::reduction) {
    // A schedule defines those that its own function finishes.
    const Spill& spill = context.spills.at(id);
    const DType type = context.node(id).dtype;
    return convert(builder.load(builder.global(spill.address, memory_type(type)), point_[spill.loop], 1), type);
  }
  std::vector<Value> operands;
  operands.reserve(element.operands.size());
  for (int operand : element.operands) operands.push_back(value(operand));
  switch (element.kind) {
    case Kind::leaf: return leaf(element.node);
    case Kind::index: return convert(index(element.position), i64);
    case Kind::named: return index(element.position);
    case Kind::load: return load(element);
    case Kind::gathered: return position_in(operands[0], element.position);
    case Kind::choice: return choice(element, operands);
    case Kind::draw: return draw(element, operands);
    case Kind::sample: return sample(element, operands);
    default: return operation(element, operands);
  }
}

Value Emitter::leaf(graph::NodeId id) {
  const graph::Node& node = context.plan.graph[id];
  const Slots& slots = context.slots;
  if (node.op == Op::constant) return builder.constant(storage_type(node.dtype), node.value);
  const Value given = builder.parameter(Expr::symbol(slots.scalars.at(id)), storage_type(node.dtype));
  if (context.plan.host_scalar[id] || !context.target.loads_generator) return given;

  const bool is_seed = node.op == Op::generator_seed;
  const Expr address = Expr::symbol(is_seed ? slots.seed_address : slots.offset_address);
  const Value in_memory = named(is_seed ? "seed_in_memory" : "offset_in_memory", builder.parameter(address, u64) != 0);
  const Value loaded = builder.load(builder.global(address, u64), constant(0), 1, in_memory);
  return given + select(in_memory, named(is_seed ? "stored_seed" : "stored_offset", loaded), given.like(0));
}

Value Emitter::load(const Element& element) {
  Mask mask = where(element.conditions);
  if (element.varies & bit(lane_loop_)) {
    mask = within_loop(std::move(mask));
  } else if (element.varies & context.elements.nest.may_overrun) {
    mask.shared = both(mask.shared, active_);
  }
  const Value loaded = lower::load(*this, {element.node, memory_of(*this, element.node), element.position, mask});
  return convert(loaded, storage_type(context.plan.graph[element.node].dtype));
}

Value Emitter::choice(const Element& element, const std::vector<Value>& operands) {
  const DType type = context.plan.graph[element.node].dtype;
  const Bits missing = is_float(type) ? graph::from_double(std::numeric_limits<double>::quiet_NaN(), type) : 0;
  const Value other = operands.size() > 1 ? operands[1] : builder.constant(operands[0].dtype(), missing);
  return select(each_lane(where(element.conditions)), operands[0], other);
}

Value Emitter::draw(const Element& element, const std::vector<Value>& operands) {
  const graph::Node& node = context.plan.graph[element.node];
  DrawCall call{random::Draw::unpack(node.value), node.dtype, {operands[0], operands[1]}, context.target};
  if (call.draw.algorithm != random::Algorithm::torch_cuda) return draw(call, element.position);
  // Each of PyTorch's threads has one block number, and moves the offset on when it has used a block up.
  const int per_block = call.draw.per_block(node.dtype);
  const auto [turn, thread] = divide(index(element.position), element.conditions[0]);
  call.key[1] = call.key[1] + convert(turn >> std::countr_zero<unsigned>(per_block), u64) * 4;
  return draw_scattered(call, thread, turn & (per_block - 1));
}

Value Emitter::draw(const DrawCall& call, const Expr& number) {
  const int per_block = call.draw.per_block(call.dtype);
  const bool has_one_key = call.key[0].lanes() == 1 && call.key[1].lanes() == 1;
  if (has_one_key && lanes_ >= per_block && lanes_ > 1 && stride(number) == Expr(1)) {
    const bool aligned = starts_at_multiple(number, per_block, "whether a draw's rows begin with a block");
    return draw_consecutive(call, first_lane(number), lanes_, aligned);
  }
  return draw_numbered(call, index(number));
}

Value Emitter::sample(const Element& element, const std::vector<Value>& operands) {
  const graph::Node& node = context.plan.graph[element.node];
  return sample_under_mask({node, operands, index(element.position), context.target});
}

Value Emitter::operation(const Element& element, const std::vector<Value>& operands) {
  const graph::Node& node = context.plan.graph[element.node];
  if (node.op == Op::fold_in) {
    const auto algorithm = static_cast<random::Algorithm>(node.value);
    return lower_fold_in(algorithm, {operands[0], operands[1]}, operands[2], context.target)[node.axes[0]];
  }
  const bool rounds_to_bf16 = node.op == Op::cast && node.dtype == bf16 && operands[0].dtype() == f32;
  if (rounds_to_bf16 && context.target.passes_nans_on && context.elements[element.operands[0]].short_nans) {
    return lower_short_nan_bf16(operands[0]);
  }
  return lower_elementwise(node.op, context.plan.graph[node.operands.back()].dtype, node.dtype, operands,
                           context.target);
}

void prepare_core(Emitter& out, LoopSet loops) {
  const Elements& elements = out.context.elements;
  std::vector<int> roots = elements.operands;
  for (const Store& store : elements.stores) roots.push_back(store.element);
  out.prepare(roots, loops);
}

Kept::Kept(Emitter& out, int element, Memory::Space space, std::int64_t size, const char* role)
    : out_(&out),
      element_(element),
      dtype_(out.dtype(element)),
      memory_(
          out.builder.array(space, dtype_ == boolean ? i32 : dtype_, size, out.context.name(element) + "_" + role)) {}

void Kept::transpose_into(const Kept& target, int side, Value first, int pitch) const {
  std::vector<Value> lines(side);
  for (int i = 0; i < side; ++i) lines[i] = load(out_->constant(std::int64_t{i} * side), side);
  lines = transpose(lines);
  for (int i = 0; i < side; ++i) target.store(first + std::int64_t{i} * pitch, lines[i]);
}

}  // namespace norn::lower

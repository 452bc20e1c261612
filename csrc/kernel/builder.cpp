// Writes kernel IR.
#include "kernel/builder.h"

#include <algorithm>
#include <numeric>

#include "graph/evaluate.h"
#include "support/error.h"

namespace norn::kernel {
namespace {

using graph::Op;

// Identities on integers and bools; none holds for every float.
Value simplified(Op op, const std::vector<Value>& x) {
  if (op == Op::select) {
    if (const auto condition = x[0].constant()) return *condition ? x[1] : x[2];
    return x[1].id == x[2].id ? x[1] : Value{};
  }
  if (x.size() != 2 || is_float(x[0].dtype())) return {};
  const Bits ones = truncate(~Bits{0}, x[0].dtype());
  const bool commutes = op == Op::add || op == Op::mul || op == Op::bit_and || op == Op::bit_or || op == Op::bit_xor;
  for (int side = 1; side >= (commutes ? 0 : 1); --side) {
    const std::optional<Bits> constant = x[side].constant();
    const bool zero_is_neutral = op == Op::add || op == Op::sub || op == Op::bit_or || op == Op::bit_xor ||
                                 op == Op::shift_left || op == Op::shift_right;
    if ((constant == 0 && zero_is_neutral) || (constant == 1 && (op == Op::mul || op == Op::div)) ||
        (constant == ones && op == Op::bit_and)) {
      return x[1 - side];
    }
    if ((constant == 0 && (op == Op::mul || op == Op::bit_and)) || (constant == ones && op == Op::bit_or))
      return x[side];
  }
  return {};
}

// Marks what the stores need, from the last instruction to the first, and removes the rest.
void sweep(Function& function, std::vector<int>& block, std::vector<bool>& needed) {
  for (auto id = block.rbegin(); id != block.rend(); ++id) {
    Instruction& x = function.instructions[*id];
    sweep(function, x.otherwise, needed);
    sweep(function, x.body, needed);
    if (has_effect(x.code) || !x.body.empty() || !x.otherwise.empty()) needed[*id] = true;
    if (!needed[*id]) continue;
    for (int operand : x.operands) needed[operand] = true;
  }
  std::erase_if(block, [&](int id) { return !needed[id]; });
}

}  // namespace

const Instruction& Value::instruction() const { return (*builder)[id]; }

std::optional<Bits> Value::constant() const {
  const Instruction& x = instruction();
  if (x.code == Code::broadcast) return Value{builder, x.operands[0]}.constant();
  return x.code == Code::constant ? std::optional(x.value) : std::nullopt;
}

Value Value::like(std::int64_t number) const {
  return builder->constant(dtype(),
                           is_float(dtype()) ? graph::from_double(static_cast<double>(number), dtype()) : number);
}

Function Builder::finish() {
  function_.body = close();
  std::vector<bool> needed(function_.instructions.size());
  sweep(function_, function_.body, needed);
  return std::move(function_);
}

void Builder::open(bool is_loop) {
  blocks_.push_back({static_cast<int>(depth_of_block_.size()), is_loop});
  depth_of_block_.push_back(static_cast<int>(blocks_.size()) - 1);
}

std::vector<int> Builder::close() {
  Block block = std::move(blocks_.back());
  blocks_.pop_back();
  depth_of_block_[block.serial] = -1;
  return std::move(block.instructions);
}

Value Builder::append(Instruction instruction, int depth, bool listed) {
  const int id = static_cast<int>(function_.instructions.size());
  for (int operand : instruction.operands)
    ensure(is_open(block_of_instruction_[operand]), "a value outlived its block");
  function_.instructions.push_back(std::move(instruction));
  block_of_instruction_.push_back(blocks_[depth].serial);
  if (listed) blocks_[depth].instructions.push_back(id);
  return {this, id};
}

Value Builder::pure(Instruction instruction) {
  int& known = known_.try_emplace(instruction, -1).first->second;
  if (known >= 0 && is_open(block_of_instruction_[known])) return {this, known};
  int depth = 0;
  for (int operand : instruction.operands) depth = std::max(depth, depth_of_block_[block_of_instruction_[operand]]);
  // Rise out of loops, but not out of a branch alone, whose other side may never need this.
  const bool listed = instruction.code > Code::lane_list;
  while (listed && depth + 1 < blocks_.size() && !blocks_[depth + 1].is_loop) ++depth;
  const Value value = append(std::move(instruction), depth, listed);
  known = value.id;
  return value;
}

Value Builder::effect(Instruction instruction) {
  return append(std::move(instruction), static_cast<int>(blocks_.size()) - 1, true);
}

Value Builder::parameter(const sym::Expr& value, DType dtype) {
  if (const auto number = value.constant()) return constant(dtype, *number);
  auto& parameters = function_.parameters;
  const auto found = std::ranges::find_if(parameters, [&](auto& p) { return p.dtype == dtype && p.value == value; });
  const Bits number = found - parameters.begin();
  if (found == parameters.end()) parameters.push_back({value, dtype});
  return pure({Code::parameter, dtype, 1, {}, number});
}

Value Builder::lane_list(DType dtype, std::vector<int> numbers) {
  if (numbers.size() == 1) return constant(dtype, numbers[0]);
  return pure({.code = Code::lane_list, .dtype = dtype, .lanes = static_cast<int>(numbers.size()), .list = numbers});
}

Value Builder::ramp(DType dtype, int lanes) {
  std::vector<int> numbers(lanes);
  std::iota(numbers.begin(), numbers.end(), 0);
  return lane_list(dtype, std::move(numbers));
}

Value Builder::arithmetic(Op op, DType result, std::vector<Value> operands) {
  int lanes = 1;
  for (Value x : operands) lanes = std::max(lanes, x.lanes());
  if (const Value same = simplified(op, operands)) return broadcast(same, lanes);

  const bool is_choice = (op == Op::minimum || op == Op::maximum) && is_float(result);
  if (!is_choice && std::ranges::all_of(operands, [](Value x) { return x.constant().has_value(); })) {
    const auto bits = [&](int i) { return i < operands.size() ? *operands[i].constant() : 0; };
    const Bits folded =
        op == Op::bitcast ? bits(0) : graph::evaluator(op, operands.back().dtype(), result)(bits(0), bits(1), bits(2));
    return broadcast(constant(result, folded), lanes);
  }
  Instruction instruction{.code = Code::arithmetic, .dtype = result, .lanes = lanes, .op = op};
  for (Value& x : operands) {
    const bool is_condition = op == Op::select && &x == operands.data();
    ensure(is_condition || x.dtype() == operands.back().dtype(), "a kernel mixes types");
    instruction.operands.push_back(is_condition && x.lanes() == 1 ? x.id : broadcast(x, lanes).id);
  }
  return pure(std::move(instruction));
}

int Builder::global(const sym::Expr& address, DType dtype) {
  const auto base = static_cast<std::int64_t>(parameter(address, u64).instruction().value);
  auto& memories = function_.memories;
  for (int m = 0; m < memories.size(); ++m) {
    if (memories[m].space == Memory::Space::global && memories[m].base == base) return m;
  }
  memories.push_back({Memory::Space::global, storage_type(dtype), 0, base});
  return static_cast<int>(memories.size()) - 1;
}

int Builder::array(Memory::Space space, DType dtype, std::int64_t size) {
  ensure(dtype != boolean, "a kernel keeps a mask in memory");
  function_.memories.push_back({space, dtype, size});
  if (space == Memory::Space::scratch) {
    function_.memories.back().base = scratch_bytes_;
    // The extra lines keep arrays of one size from falling into the same cache sets.
    scratch_bytes_ += (size * byte_width(dtype) + 63) / 64 * 64 + 320;
    ensure(scratch_bytes_ <= kScratchBytes, "a kernel needs too much scratch memory");
  }
  return static_cast<int>(function_.memories.size()) - 1;
}

Value Builder::load(int memory, Value offset, int lanes, Value mask, bool aligned) {
  Instruction x{Code::load, function_.memories[memory].dtype, lanes, {offset.id}, static_cast<Bits>(memory)};
  if (mask && mask.constant() != 1) x.operands.push_back(mask.id);
  x.aligned = aligned;
  return effect(std::move(x));
}

void Builder::store(int memory, Value offset, Value value, Value mask, bool aligned) {
  ensure(value.dtype() == function_.memories[memory].dtype, "a kernel stores the wrong type");
  function_.memories[memory].written = true;
  Instruction x{Code::store, value.dtype(), value.lanes(), {offset.id, value.id}, static_cast<Bits>(memory)};
  if (mask && mask.constant() != 1) x.operands.push_back(mask.id);
  x.aligned = aligned;
  effect(std::move(x));
}

void Builder::loop(Value begin, Value end, std::int64_t step, const std::function<void(Value)>& body, bool unroll) {
  const Instruction head{Code::loop, begin.dtype(), 1, {begin.id, end.id, begin.like(step).id}, unroll};
  open(true);
  const Value counter = append(head, static_cast<int>(blocks_.size()) - 1, false);
  const bool once = begin.constant() && end.constant() && *begin.constant() < *end.constant() &&
                    *end.constant() - *begin.constant() <= step;
  body(once ? begin : counter);
  function_.instructions[counter.id].body = close();
  blocks_.back().instructions.push_back(counter.id);
}

void Builder::when(Value condition, const std::function<void()>& body, const std::function<void()>& otherwise) {
  Instruction branch{Code::branch, boolean, 1, {condition.id}};
  for (const bool side : {true, false}) {
    open(false);
    if (condition.constant() != Bits{!side} && (side || otherwise)) (side ? body : otherwise)();
    (side ? branch.body : branch.otherwise) = close();
  }
  effect(std::move(branch));
}

void Builder::scope(const std::function<void()>& body) {
  open(false);
  body();
  for (int id : close()) blocks_.back().instructions.push_back(id);
}

Value Builder::either(Value condition, const std::function<Value()>& first, const std::function<Value()>& second) {
  if (const auto known = condition.constant()) return *known ? first() : second();
  std::optional<Variable> result;
  when(condition, [&] { result.emplace(first()); }, [&] { result->set(second()); });
  return result->get();
}

Variable::Variable(Value initial)
    : builder_(initial.builder),
      lanes_(initial.lanes()),
      memory_(builder_->array(Memory::Space::local, initial.dtype(), lanes_)) {
  set(initial);
}
Value Variable::get() const { return builder_->load(memory_, builder_->constant(i32, 0), lanes_); }
void Variable::set(Value value) const {
  builder_->store(memory_, builder_->constant(i32, 0), broadcast(value, lanes_));
}

Value broadcast(Value x, int lanes) {
  if (x.lanes() == lanes) return x;
  ensure(x.lanes() == 1, "a kernel mixes lane counts");
  return x.builder->pure({Code::broadcast, x.dtype(), lanes, {x.id}});
}

Value shuffle(const std::vector<Value>& sources, std::vector<int> picks) {
  Instruction x{Code::shuffle, sources[0].dtype(), static_cast<int>(picks.size())};
  bool unchanged = x.lanes == sources[0].lanes();
  for (int lane = 0; lane < x.lanes; ++lane) unchanged = unchanged && picks[lane] == lane;
  if (unchanged) return sources[0];
  for (Value source : sources) x.operands.push_back(source.id);
  x.list = std::move(picks);
  return sources[0].builder->pure(std::move(x));
}

Value slice(Value x, int first, int lanes) {
  std::vector<int> picks(lanes);
  std::iota(picks.begin(), picks.end(), first);
  return shuffle({x}, std::move(picks));
}

Value reverse(Value x) {
  std::vector<int> picks(x.lanes());
  std::iota(picks.rbegin(), picks.rend(), 0);
  return shuffle({x}, std::move(picks));
}

// Each round swaps one bit of the line's number with the same bit of the lane's.
std::vector<Value> transpose(std::vector<Value> lines) {
  const int side = static_cast<int>(lines.size());
  for (int flip = 1; flip < side; flip *= 2) {
    const std::vector<Value> before = lines;
    for (int i = 0; i < side; ++i) {
      std::vector<int> picks(side);
      for (int lane = 0; lane < side; ++lane) picks[lane] = (lane & flip ? side : 0) + ((lane & ~flip) | (i & flip));
      lines[i] = shuffle({before[i & ~flip], before[i | flip]}, picks);
    }
  }
  return lines;
}

Value unary(Op op, Value x) { return x.builder->arithmetic(op, x.dtype(), {x}); }

Value binary(Op op, Value a, Value b) {
  return a.builder->arithmetic(op, op >= Op::eq && op <= Op::le ? boolean : a.dtype(), {a, b});
}

Value select(Value condition, Value a, Value b) {
  return a.builder->arithmetic(Op::select, a.dtype(), {condition, a, b});
}

Value convert(Value x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (dtype == boolean) return x != 0;
  if (x.dtype() == boolean) {
    const Value zero = x.builder->constant(dtype, 0);
    return select(x, zero.like(1), zero);
  }
  return x.builder->arithmetic(Op::cast, dtype, {x});
}

Value reinterpret(Value x, DType dtype) {
  return x.dtype() == dtype ? x : x.builder->arithmetic(Op::bitcast, dtype, {x});
}

Value popcount(Value x) { return x.builder->pure({Code::popcount, x.dtype(), x.lanes(), {x.id}}); }

Value any(Value x) { return x.lanes() == 1 ? x : x.builder->pure({Code::any, boolean, 1, {x.id}}); }

Value extreme(Op op, Value a, Value b) {
  const int lanes = std::max(a.lanes(), b.lanes());
  return a.builder->pure({Code::extreme, f32, lanes, {broadcast(a, lanes).id, broadcast(b, lanes).id}, 0, op});
}

Value both(Value a, Value b) { return a && b ? a & b : a ? a : b; }

}  // namespace norn::kernel

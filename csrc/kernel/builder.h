// Writes kernel IR. It folds constants, merges equal instructions, and lifts invariant ones out of loops.
#pragma once

#include <functional>
#include <map>
#include <span>

#include "kernel/code.h"

namespace norn::kernel {

class Builder;

/// An instruction's result. Operators spread one lane to many, and give a plain integer the other operand's type.
struct Value {
  Builder* builder = nullptr;
  int id = -1;

  explicit operator bool() const { return builder != nullptr; }
  const Instruction& instruction() const;
  DType dtype() const { return instruction().dtype; }
  int lanes() const { return instruction().lanes; }
  /// Its bits, when it is one constant in every lane.
  std::optional<Bits> constant() const;
  /// A constant of its type.
  Value like(std::int64_t number) const;
};

/// The type that holds `dtype` in a kernel.
constexpr DType storage_type(DType dtype) { return is_narrow_float(dtype) ? unsigned_type(byte_width(dtype)) : dtype; }

/// The type that holds it in a tensor.
constexpr DType memory_type(DType dtype) { return dtype == boolean ? u8 : storage_type(dtype); }

/// What a call passes, with the name that the routine has for it.
struct NamedValue {
  const char* name;
  Value value;
};
/// Gives a routine's results from its parameters.
using RoutineBody = std::function<std::vector<Value>(const std::vector<Value>&)>;

class Builder {
 public:
  Builder() { open(false); }
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  /// The function, pruned and verified.
  Function finish();

  const Instruction& operator[](int id) const { return function_.instructions[id]; }
  const Memory& memory(int number) const { return function_.memories[number]; }
  /// Adds an instruction that depends on its operands alone.
  Value pure(Instruction instruction);

  Value constant(DType dtype, Bits bits) { return pure({Code::constant, dtype, 1, {}, truncate(bits, dtype)}); }
  /// A constant if `value` is one.
  Value parameter(const sym::Expr& value, DType dtype);
  /// A parameter in any case, for launches that differ only in it and should share their code.
  Value argument(const sym::Expr& value, DType dtype);
  Value lane_list(DType dtype, std::vector<int> numbers);
  /// 0, 1, 2, ...
  Value ramp(DType dtype, int lanes);
  Value special(Special which);
  Value arithmetic(graph::Op op, DType result, std::vector<Value> operands);
  /// Calls the routine `name`. The first call of a name writes the routine, by running `body` on its parameters.
  std::vector<Value> call(const std::string& name, const std::vector<NamedValue>& arguments, const RoutineBody& body);

  /// Each of these gives a memory's number.
  int global(const sym::Expr& address, DType dtype);
  int array(Memory::Space space, DType dtype, std::int64_t size, std::string name);
  /// The scratch memory beyond kScratchBytes, whose size the launch gives.
  int open_ended_array(DType dtype, std::string name);
  Value load(int memory, Value offset, int lanes, Value mask = {}, bool aligned = false);
  void store(int memory, Value offset, Value value, Value mask = {}, bool aligned = false);
  void stream(int memory, Value offset, Value value);
  void atomic(graph::Op op, int memory, Value offset, Value value);
  void prefetch(int memory, Value offset, int cache_level);

  Value exchange(Value value, Value distance);
  void barrier() { effect({Code::barrier}); }

  void loop(Value begin, Value end, std::int64_t step, const std::function<void(Value)>& body, bool unroll = false);
  /// Ends the loop in whose own block it stands, if `condition` holds.
  void leave_if(Value condition) { effect({Code::leave, boolean, 1, {condition.id}}); }
  void when(Value condition, const std::function<void()>& body, const std::function<void()>& otherwise = {});
  /// Writes `body` as a block of its own, whose values end with it.
  void scope(const std::function<void()>& body);
  /// The same, but the value that `body` gives lives on.
  Value scoped(const std::function<Value()>& body);
  /// `condition ? first() : second()`, as a branch.
  Value either(Value condition, const std::function<Value()>& first, const std::function<Value()>& second);

  /// Stands before what is written next, unless that is lifted out of a loop.
  void comment(std::string text);
  /// Gives a value a name for people, unless it has one and `replace` is false.
  void note(Value value, Notes::Note note, bool replace = false);

  /// Identifies the block that is being written. Its values can be used as long as it is open.
  int block() const { return blocks_.back().serial; }
  bool is_open(int block) const { return depth_of_block_[block] >= 0; }

 private:
  struct OpenBlock {
    int serial = 0;
    bool is_loop = false;
    Block instructions;
  };
  void open(bool is_loop);
  Block close();
  int innermost() const { return static_cast<int>(blocks_.size()) - 1; }
  /// Adds an instruction here and now.
  Value effect(Instruction instruction) { return append(std::move(instruction), innermost(), true); }
  Value append(Instruction instruction, int depth, bool listed);
  static Function write_routine(const std::string& name, const std::vector<NamedValue>& arguments,
                                const RoutineBody& body, int lanes);
  /// Gives its number, and writes it if it is new.
  int find_routine(const std::string& name, const std::vector<NamedValue>& arguments, const RoutineBody& body);

  Function function_;
  std::vector<OpenBlock> blocks_;
  // -1 once closed.
  std::vector<int> depth_of_block_;
  std::vector<int> block_of_instruction_;
  std::map<Instruction, int> known_;
  std::int64_t scratch_bytes_ = 0;
};

/// A mutable value.
class Variable {
 public:
  Variable(const char* name, Value initial);
  Value get() const;
  void set(Value value) const;

 private:
  Builder* builder_;
  int lanes_;
  int memory_;
};

/// `x`, which from now on has this name for people if it had none.
Value named(const char* name, Value x);
Value broadcast(Value x, int lanes);
/// The lanes `picks` of all of `sources`, laid end to end.
Value shuffle(const std::vector<Value>& sources, std::vector<int> picks);
Value slice(Value x, int first, int lanes);
/// All of `parts`, laid end to end. Their number is a power of two, and they have equal lanes.
Value concatenate(std::span<const Value> parts);
Value reverse(Value x);
/// The columns of the square whose rows are `lines`.
std::vector<Value> transpose(std::vector<Value> lines);
Value unary(graph::Op op, Value x);
Value binary(graph::Op op, Value a, Value b);
Value select(Value condition, Value a, Value b);
Value convert(Value x, DType dtype);
Value reinterpret(Value x, DType dtype);
Value popcount(Value x);
Value join_lanes(Value x);
Value dot(Dot kind, Value sum, Value a, Value b);
/// `a * b + sum`: with one rounding for floats, and wrapping for integers.
Value multiply_add(Value a, Value b, Value sum);
Value any(Value x);
Value lane_bits(Value x);
Value extreme(graph::Op op, Value a, Value b);
/// The conjunction of masks, of which either may be absent.
Value both(Value a, Value b);
inline Value lesser(Value a, Value b) { return binary(graph::Op::minimum, a, b); }
inline Value greater(Value a, Value b) { return binary(graph::Op::maximum, a, b); }
inline Value operator-(Value x) { return unary(graph::Op::neg, x); }
inline Value operator~(Value x) { return unary(graph::Op::bit_not, x); }

#define NORN_OPERATOR(symbol, op, first, second)                                                  \
  inline Value operator symbol(Value a, Value b) { return binary(graph::Op::op, first, second); } \
  inline Value operator symbol(Value a, std::int64_t b) { return a symbol a.like(b); }
NORN_OPERATOR(+, add, a, b)
NORN_OPERATOR(-, sub, a, b)
NORN_OPERATOR(*, mul, a, b)
NORN_OPERATOR(/, div, a, b)
NORN_OPERATOR(%, rem, a, b)
NORN_OPERATOR(&, bit_and, a, b)
NORN_OPERATOR(|, bit_or, a, b)
NORN_OPERATOR(^, bit_xor, a, b)
NORN_OPERATOR(<<, shift_left, a, b)
NORN_OPERATOR(>>, shift_right, a, b)
NORN_OPERATOR(==, eq, a, b)
NORN_OPERATOR(!=, ne, a, b)
NORN_OPERATOR(<, lt, a, b)
NORN_OPERATOR(<=, le, a, b)
NORN_OPERATOR(>, lt, b, a)
NORN_OPERATOR(>=, le, b, a)
#undef NORN_OPERATOR

}  // namespace norn::kernel

// Checks every instruction against the rule of its code, so that a back end need not.
#include <algorithm>

#include "kernel/code.h"
#include "support/error.h"

namespace norn::kernel {
namespace {

using graph::Op;

bool is_comparison(Op op) { return op == Op::eq || op == Op::ne || op == Op::lt || op == Op::le; }

/// Whether every back end has an instruction for `op` on this type.
bool hardware_has(Op op, DType dtype) {
  switch (op) {
    case Op::select: return true;
    case Op::bit_and:
    case Op::bit_or:
    case Op::bit_xor:
    case Op::bit_not: return !is_float(dtype);
    case Op::add:
    case Op::sub:
    case Op::mul:
    case Op::div:
    case Op::neg:
    case Op::minimum:
    case Op::maximum:
    case Op::cast:
    case Op::bitcast: return dtype != boolean;
    case Op::rem:
    case Op::shift_left:
    case Op::shift_right: return is_integer(dtype);
    case Op::mul_high: return dtype == u32 || dtype == u64;
    case Op::abs:
    case Op::fma:
    case Op::sqrt:
    case Op::floor:
    case Op::ceil:
    case Op::round:
    case Op::trunc: return is_float(dtype);
    default: return is_comparison(op) && dtype != boolean;
  }
}

class Verifier {
 public:
  explicit Verifier(const Function& function)
      : function_(function), visible_(function.instructions.size()), placed_(function.instructions.size()) {}

  void run() {
    for (id_ = 0; id_ < placed_.size(); ++id_) {
      if (!is_leaf(current().code)) continue;
      check(current());
      visible_[id_] = placed_[id_] = true;
    }
    check_block(function_.body);
    for (id_ = 0; id_ < placed_.size(); ++id_) expect(placed_[id_], "a place in a block");
    for (int result : function_.results) {
      ensure(result >= 0 && result < visible_.size() && visible_[result], "a routine's result is out of reach");
    }
    for (const Function& routine : function_.routines) verify(routine);
  }

 private:
  const Instruction& current() const { return function_.instructions[id_]; }
  const Instruction& operand(std::size_t i) const { return function_.instructions[current().operands[i]]; }

  void expect(bool condition, const char* rule) const {
    if (condition) return;
    fail(Error::Kind::internal, "internal error: instruction {} ({}) of a kernel should have {}", id_,
         name(current().code), rule);
  }

  void expect_operands(std::size_t least, std::size_t most) const {
    expect(current().operands.size() >= least && current().operands.size() <= most, "its number of operands");
  }

  void expect_operand(std::size_t i, DType dtype, int lanes) const {
    expect(operand(i).dtype == dtype, "operands of the right type");
    expect(operand(i).lanes == lanes, "operands with the right lanes");
  }

  /// For an instruction with one operand of its own lanes.
  void expect_conversion(DType from, DType to) const {
    expect_operands(1, 1);
    expect_operand(0, from, current().lanes);
    expect(current().dtype == to, "its result's type");
  }

  void check_block(const Block& block, bool is_loop = false) {
    for (int id : block) {
      ensure(id >= 0 && id < placed_.size(), "a kernel's block names no instruction");
      id_ = id;
      expect(!placed_[id], "one place in one block, or none as a leaf");
      placed_[id] = true;
      const Instruction& x = current();
      check(x);
      expect(x.code != Code::leave || is_loop, "a place in a loop's own block");
      // A loop's counter lasts as long as its body, and any other value from here to the end of its block.
      visible_[id] = has_value(x.code);
      for (const Block* inner : {&x.body, &x.otherwise}) {
        check_block(*inner, x.code == Code::loop);
        for (int ended : *inner) visible_[ended] = false;
      }
      if (x.code == Code::loop) visible_[id] = false;
    }
  }

  void check(const Instruction& x) const {
    expect(x.lanes >= 1 && !is_narrow_float(x.dtype), "at least one lane, of a type that is no narrow float");
    expect(x.body.empty() || x.code == Code::loop || x.code == Code::branch, "no body");
    expect(x.otherwise.empty() || x.code == Code::branch, "no second body");
    for (int id : x.operands) {
      expect(id >= 0 && id < id_ && visible_[id], "operands that are defined before it, in an open block");
      expect(has_several_results(function_.instructions[id]) == (x.code == Code::result), "operands that are values");
    }
    if (is_leaf(x.code)) return check_leaf(x);
    if (touches_memory(x.code)) return check_access(x);
    switch (x.code) {
      case Code::broadcast: expect_operands(1, 1); return expect_operand(0, x.dtype, 1);
      case Code::arithmetic: return check_arithmetic(x);
      case Code::extreme:
        expect_operands(2, 2);
        expect(x.dtype == f32 && (x.op == Op::minimum || x.op == Op::maximum), "a minimum or maximum of f32");
        expect_operand(0, f32, x.lanes);
        return expect_operand(1, f32, x.lanes);
      case Code::widen: return expect_conversion(u16, f32);
      case Code::narrow: return expect_conversion(f32, u16);
      case Code::popcount: expect(is_integer(x.dtype), "an integer"); return expect_conversion(x.dtype, x.dtype);
      case Code::dot:
        expect_operands(3, 3);
        for (int i = 0; i < 3; ++i) expect_operand(i, i32, x.lanes);
        return expect(x.dtype == i32 && x.value <= static_cast<Bits>(Dot::i16_by_i16), "a kind of dot product");
      case Code::shuffle: return check_shuffle(x);
      case Code::join_lanes:
        expect_operands(1, 1);
        expect(x.dtype == i32 && is_integer(operand(0).dtype), "words of integers");
        return expect(operand(0).lanes * byte_width(operand(0).dtype) == x.lanes * byte_width(i32), "as many bytes");
      case Code::split_lanes:
        expect_operands(1, 1);
        expect(x.dtype == u32 && x.lanes % 2 == 0, "pairs of u32");
        return expect_operand(0, u64, x.lanes / 2);
      case Code::any:
        expect_operands(1, 1);
        return expect(x.dtype == boolean && x.lanes == 1 && operand(0).dtype == boolean, "one bool of many");
      case Code::lane_bits:
        expect_operands(1, 1);
        expect(operand(0).dtype == boolean && operand(0).lanes <= bit_width(i16), "up to 16 bools");
        return expect(x.dtype == i32 && x.lanes == 1, "one i32");
      case Code::call: return check_call(x);
      case Code::result:
        expect_operands(1, 1);
        expect_operand(0, x.dtype, x.lanes);
        return expect(x.value < function_.routines[operand(0).value].results.size(), "a result that the routine has");
      case Code::exchange:
        expect_operands(2, 2);
        expect_operand(0, x.dtype, 1);
        return expect_operand(1, i32, 1);
      case Code::loop:
        expect_operands(3, 3);
        for (int i = 0; i < 3; ++i) expect_operand(i, x.dtype, 1);
        expect(is_signed(x.dtype), "a signed counter");
        return expect(operand(2).code == Code::constant && to_int64(operand(2).value, x.dtype) > 0, "a positive step");
      case Code::leave:
      case Code::branch: expect_operands(1, 1); return expect_operand(0, boolean, 1);
      case Code::comment: expect(x.value < function_.notes.comments.size(), "a text"); [[fallthrough]];
      default: expect_operands(0, 0);
    }
  }

  bool has_several_results(const Instruction& x) const {
    return x.code == Code::call && function_.routines[x.value].results.size() > 1;
  }

  void check_leaf(const Instruction& x) const {
    expect_operands(0, 0);
    const std::size_t lanes = x.code == Code::lane_list   ? x.list.size()
                              : x.code == Code::parameter ? function_.lanes
                                                          : 1;
    expect(x.lanes == lanes, "its number of lanes");
    if (x.code == Code::constant) expect(x.value == truncate(x.value, x.dtype), "zero-extended bits");
    if (x.code != Code::parameter) return;
    expect(x.value < function_.parameters.size() && function_.parameters[x.value].dtype == x.dtype, "a parameter");
  }

  void check_arithmetic(const Instruction& x) const {
    const int arity = info(x.op).arity;
    expect(arity > 0, "an operation that hardware has");
    expect_operands(arity, arity);
    const DType source = operand(arity - 1).dtype;
    expect(hardware_has(x.op, source), "an operation that hardware has");
    for (int i = x.op == Op::select ? 1 : 0; i < arity; ++i) expect_operand(i, source, x.lanes);
    if (x.op == Op::select) expect_operand(0, boolean, operand(0).lanes == 1 ? 1 : x.lanes);

    if (x.op == Op::cast) return expect(x.dtype != boolean, "a number as its result");
    if (x.op == Op::bitcast)
      return expect(x.dtype != boolean && byte_width(x.dtype) == byte_width(source), "one width");
    expect(x.dtype == (is_comparison(x.op) ? boolean : source), "its result's type");
  }

  void check_shuffle(const Instruction& x) const {
    expect_operands(1, 2);
    int available = 0;
    for (std::size_t i = 0; i < x.operands.size(); ++i) {
      expect(operand(i).dtype == x.dtype, "operands of the right type");
      available += operand(i).lanes;
    }
    expect(x.list.size() == x.lanes, "a pick for each lane");
    for (int pick : x.list) expect(pick >= 0 && pick < available, "picks among its operands' lanes");
  }

  void check_call(const Instruction& x) const {
    expect(x.value < function_.routines.size(), "a routine");
    const Function& routine = function_.routines[x.value];
    expect_operands(routine.parameters.size(), routine.parameters.size());
    for (std::size_t i = 0; i < x.operands.size(); ++i) expect_operand(i, routine.parameters[i].dtype, x.lanes);
    expect(!routine.results.empty(), "a routine with a result");
    expect(routine.lanes == 1 || (routine.lanes == x.lanes && routine.results.size() == 1), "its routine's lanes");
    for (int result : routine.results) expect(routine.instructions.at(result).dtype == x.dtype, "its result's type");
  }

  void check_access(const Instruction& x) const {
    expect(x.value < function_.memories.size(), "a memory");
    const Memory& memory = function_.memories[x.value];
    const bool writes = x.code == Code::store || x.code == Code::stream || x.code == Code::atomic;
    const bool may_have_mask = x.code == Code::load || x.code == Code::store;
    const std::size_t unmasked = writes ? 2 : 1;
    expect_operands(unmasked, may_have_mask ? unmasked + 1 : unmasked);
    expect(x.dtype == memory.dtype, "its memory's type");

    if (x.code == Code::atomic)
      expect(memory.space == Memory::Space::global && is_integer(x.dtype), "integers in global memory");

    const Instruction& offset = operand(0);
    expect(is_signed(offset.dtype) && (offset.lanes == 1 || offset.lanes == x.lanes),
           "a signed offset of one lane or all");
    if (writes) {
      expect_operand(1, x.dtype, x.lanes);
      expect(memory.written, "a memory that is marked as written");
    }
    if (x.operands.size() > unmasked) {
      expect_operand(unmasked, boolean, operand(unmasked).lanes == 1 ? 1 : x.lanes);
    } else if (memory.size > 0 && offset.code == Code::constant) {
      const std::int64_t first = to_int64(offset.value, offset.dtype);
      expect(first >= 0 && first + x.lanes <= memory.size, "an offset within its array");
    }
  }

  const Function& function_;
  /// Which values the instruction being checked may read, and which instructions have been met.
  std::vector<bool> visible_, placed_;
  int id_ = 0;
};

}  // namespace

void verify(const Function& function) { Verifier(function).run(); }

}  // namespace norn::kernel

// Turns one parsed PTX instruction into the interpreter's instructions.
#include "ptx/decoder.h"

#include <bit>

#include "ptx/numbers.h"
#include "ptx/operations.h"

namespace sim {
namespace {

class Decoder {
 public:
  Decoder(const Statement& statement, Kernel& kernel, std::map<u64, Register>& constants)
      : statement_(statement),
        operands_(statement.operands),
        kernel_(kernel),
        constants_(constants),
        opcode_(statement.opcode) {
    if (opcode_.types.empty()) return;
    mode_.type = opcode_.types.back();
    mode_.result = opcode_.types.front();
    mode_.mask = mode_.type.mask();
    mode_.sign = mode_.type.sign();
  }

  void run() {
    const std::string_view name = opcode_.name;
    expect(opcode_.types.size() <= (name == "cvt" || name == "set" || name == "dp4a" || name == "dp2a" ? 2 : 1));
    if (opcode_.types.empty()) {
      control();
    } else if (name == "ld" || name == "ldu" || name == "st") {
      load_or_store();
    } else if (name == "atom" || name == "red") {
      atomic();
    } else if (name == "shfl" || name == "vote" || name == "activemask") {
      collective();
    } else if (name == "mov") {
      move();
    } else if (name == "cvta") {
      convert_address();
    } else if (name == "setp" || name == "set") {
      set();
    } else if (const bool carries_out = opcode_.take("cc");
               carries_out || name == "addc" || name == "subc" || name == "madc") {
      carry_chain(carries_out);
    } else {
      arithmetic();
    }
    expect(opcode_.modifiers.empty());
  }

 private:
  void expect(bool condition, const char* problem = "unknown instruction") const {
    if (condition) return;
    throw Fault{CUDA_ERROR_INVALID_PTX, std::string(problem) + " '" + std::string(statement_.opcode) + "'"};
  }

  void expect_operands(size_t count) const { expect(operands_.size() == count, "wrong number of operands for"); }

  Instruction& emit(Action action) {
    kernel_.origins.push_back({std::string(statement_.opcode), statement_.line, !emitted_});
    emitted_ = true;
    return kernel_.code.emplace_back(Instruction{.action = action,
                                                 .guarded = statement_.guarded,
                                                 .guard_negated = statement_.guard.negated,
                                                 .guard = statement_.guard.index,
                                                 .mode = mode_});
  }

  Register compute(LaneFunction function, std::array<Register, 4> sources, std::optional<Register> target = {}) {
    Instruction& instruction = emit(Action::kCompute);
    instruction.function = function;
    instruction.sources = sources;
    return instruction.results[0] = target ? *target : kernel_.registers++;
  }

  void copy(Register from, Register to) { compute(LANES(a), {from}, to); }

  Register constant(u64 value) {
    const auto [entry, is_new] = constants_.try_emplace(value, kernel_.registers);
    if (is_new) kernel_.constants.emplace_back(kernel_.registers++, value);
    return entry->second;
  }

  Register source(const Operand& operand) {
    expect(operand.kind != Operand::kList && operand.kind != Operand::kLabel, "bad source for");
    if (operand.kind != Operand::kRegister) return constant(literal_bits(operand, mode_.type));
    return operand.negated ? compute(LANES(~a), {operand.index}) : operand.index;
  }

  Register source(size_t position) { return source(operands_[position]); }

  Register result(const Operand& operand) const {
    expect(operand.kind == Operand::kRegister, "bad destination for");
    return operand.index;
  }

  static std::vector<Operand> elements(const Operand& operand) {
    return operand.kind == Operand::kList ? operand.elements : std::vector<Operand>{operand};
  }

  Space take_space() {
    if (opcode_.take("shared::cta")) return Space::kShared;
    if (opcode_.take_one_of({"param::entry", "param::func"}) >= 0) return Space::kParameter;
    return static_cast<Space>(1 + opcode_.take_one_of({"global", "const", "shared", "local", "param"}));
  }

  // Warps run one at a time on one coherent memory, so ordering and caching change nothing.
  void take_memory_hints() {
    opcode_.take_one_of({"weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "sc"});
    opcode_.take_one_of({"cta", "gpu", "gl", "sys"});
    opcode_.take_one_of({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
    opcode_.take_one_of(
        {"L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last", "L1::no_allocate"});
    opcode_.take_one_of({"L2::64B", "L2::128B", "L2::256B"});
  }

  Instruction& emit_access(Action action, Space space, const Operand& address) {
    expect(address.kind == Operand::kRegister || address.kind == Operand::kVariable, "bad address for");
    Instruction& instruction = emit(action);
    // The parameters of a call live in local memory.
    const bool names_space =
        address.kind == Operand::kVariable && (space == Space::kGeneric || space == Space::kParameter);
    instruction.space = names_space ? address.space : space;
    instruction.address = address.index;
    instruction.offset = address.value;
    return instruction;
  }

  void load_or_store() {
    const bool stores = opcode_.name == "st";
    const Space space = take_space();
    take_memory_hints();
    if (!stores && space == Space::kGlobal) opcode_.take("nc");
    const size_t count = 1 << (1 + opcode_.take_one_of({"v2", "v4"}));
    expect(mode_.type.bits >= 8 && count * mode_.type.bytes() <= 16);
    expect_operands(2);
    const std::vector<Operand> values = elements(operands_[stores]);
    expect(values.size() == count, "wrong vector length for");
    std::array<Register, 4> registers{};
    for (size_t i = 0; i < count; ++i) registers[i] = stores ? source(values[i]) : result(values[i]);
    Instruction& instruction = emit_access(stores ? Action::kStore : Action::kLoad, space, operands_[!stores]);
    instruction.elements = count;
    (stores ? instruction.sources : instruction.results) = registers;
  }

  void atomic() {
    const Space space = take_space();
    expect(space == Space::kGlobal || space == Space::kGeneric);
    take_memory_hints();
    Operation operation;
    if (opcode_.take("exch")) operation = {LANES(b), 2};
    if (opcode_.take("cas")) operation = {LANES(((a ^ b) & m.mask) == 0 ? c : a), 3};
    if (opcode_.take("inc")) operation = {LANES((a & m.mask) >= (b & m.mask) ? 0 : a + 1), 2};
    for (const char* name : {"add", "min", "max", "and", "or", "xor"}) {
      if (!opcode_.take(name)) continue;
      Opcode inner(name);
      if (mode_.type.bits == 32 && mode_.type.is_float()) inner.modifiers.emplace_back("ftz");
      operation = mode_.type.is_float() ? float_operation(inner, mode_) : integer_operation(inner, mode_);
    }
    expect(operation.function && mode_.type.bits >= 16);
    const size_t first = opcode_.name == "atom";
    expect_operands(first + operation.sources);
    const Register b = source(first + 1), c = operation.sources == 3 ? source(first + 2) : kZero;
    Instruction& instruction = emit_access(Action::kAtomic, space, operands_[first]);
    instruction.function = operation.function;
    instruction.sources = {b, c};
    if (first) instruction.results[0] = result(operands_[0]);
  }

  void control() {
    const std::string_view name = opcode_.name;
    if (name == "bra" || (name == "brx" && opcode_.take("idx"))) {
      opcode_.take("uni");
      expect_operands(name == "bra" ? 1 : 2);
      expect(operands_.back().kind == Operand::kLabel, "bad target for");
      const Register index = name == "bra" ? kZero : source(0);
      Instruction& instruction = emit(name == "bra" ? Action::kBranch : Action::kBranchIndexed);
      instruction.sources[0] = index;
      instruction.offset = operands_.back().value;
    } else if (name == "bar" || name == "barrier") {
      const bool warp = opcode_.take("warp");
      opcode_.take("cta");
      opcode_.take("aligned");
      expect(opcode_.take("sync"));
      expect(operands_.size() == 1, "unknown instruction: a thread count on");
      const Register members = source(0);
      emit(warp ? Action::kWarpBarrier : Action::kBarrier).address = members;
      kernel_.has_barrier |= !warp;
    } else if (name == "membar" || name == "fence") {
      take_memory_hints();
      emit(Action::kNothing);
    } else {
      opcode_.take("uni");
      expect(name == "exit" || name == "ret" || name == "trap");
      emit(name == "trap" ? Action::kTrap : Action::kExit);
    }
  }

  void collective() {
    const bool shuffles = opcode_.name == "shfl", votes = opcode_.name == "vote";
    const int variant = shuffles ? opcode_.take_one_of({"up", "down", "bfly", "idx"})
                        : votes  ? opcode_.take_one_of({"all", "any", "uni", "ballot"})
                                 : 0;
    expect(variant >= 0 && opcode_.take("sync") == (shuffles || votes));
    expect_operands(shuffles ? 5 : votes ? 3 : 1);
    mode_.option = variant;
    std::array<Register, 4> sources{};
    for (size_t i = 1; i < operands_.size(); ++i) sources[i - 1] = source(i);
    Instruction& instruction = emit(shuffles ? Action::kShuffle : votes ? Action::kVote : Action::kActiveMask);
    instruction.sources = sources;
    instruction.address = sources[shuffles ? 3 : 1];
    const std::vector<Operand> results = elements(operands_[0]);
    expect(results.size() <= 2, "bad destination for");
    for (size_t i = 0; i < results.size(); ++i) instruction.results[i] = result(results[i]);
  }

  void move() {
    expect_operands(2);
    const std::vector<Operand> results = elements(operands_[0]), values = elements(operands_[1]);
    const size_t count = std::max(results.size(), values.size());
    expect(count <= 4 && count != 3 && std::min(results.size(), values.size()) == 1, "wrong vector length for");
    if (count == 1) return copy(source(values[0]), result(results[0]));
    const u64 width = mode_.option = mode_.type.bits / count;
    mode_.mask = (u64{1} << width) - 1;
    if (values.size() == 1) {
      for (size_t i = 0; i < count; ++i) {
        mode_.option = width * i;
        compute(LANES(a >> m.option), {source(values[0])}, result(results[i]));
      }
      return;
    }
    std::array<Register, 4> sources{};
    for (size_t i = 0; i < count; ++i) sources[i] = source(values[i]);
    compute(LANES((a & m.mask) | ((b & m.mask) | ((c & m.mask) | d << m.option) << m.option) << m.option), sources,
            result(results[0]));
  }

  void convert_address() {
    const bool to_space = opcode_.take("to");
    const Space space = take_space();
    expect(space != Space::kGeneric && mode_.type.bits == 64);
    expect_operands(2);
    const u64 base = space == Space::kShared ? kSharedWindow : 0;
    compute(LANES(a + b), {source(1), constant(to_space ? -base : base)}, result(operands_[0]));
  }

  void set() {
    const Operation operation = comparison(opcode_, mode_);
    const int logic = opcode_.take_one_of({"and", "or", "xor"});
    expect(operation.function);
    expect_operands(logic < 0 ? 3 : 4);
    const std::vector<Operand> results = elements(operands_[0]);
    expect(results.size() <= 2, "bad destination for");
    const bool packed = mode_.type.packed, to_predicate = opcode_.name == "setp";
    const Register x = source(1), y = source(2);
    if (to_predicate && logic < 0 && results.size() == 1) {
      compute(operation.function, {x, y}, result(results[0]));
      return;
    }
    std::array<Register, 2> answers{compute(operation.function, {x, y})};
    const LaneFunction upper = LANES(a >> 16);
    answers[1] = packed ? compute(operation.function, {compute(upper, {x}), compute(upper, {y})})
                        : compute(LANES(~a), {answers[0]});
    if (logic >= 0) {
      const LaneFunction combine = logic == 0 ? LANES(a & b) : logic == 1 ? LANES(a | b) : LANES(a ^ b);
      for (Register& answer : answers) answer = compute(combine, {answer, source(3)});
    }
    if (to_predicate) {
      for (size_t i = 0; i < results.size(); ++i) copy(answers[i], result(results[i]));
      return;
    }
    const u64 truth = mode_.result.is_float() ? encode(1, mode_.result, Rounding::kNearest) : packed ? 0xffff : ~u64{0};
    compute(LANES((a & 1) * c | (b & 1) * c << 16), {answers[0], packed ? answers[1] : kZero, constant(truth)},
            result(operands_[0]));
  }

  void carry_chain(bool carries_out) {
    const std::string_view name = opcode_.name.substr(0, 3);
    expect((name == "add" || name == "sub" || name == "mad") && !mode_.type.is_float());
    expect_operands(name == "mad" ? 4 : 3);
    std::array<Register, 4> terms{source(1), source(2), opcode_.name.size() == 4 ? kCarry : kZero};
    if (name == "sub") {
      // The flag is the carry of a + ~b + 1. The ISA calls it a borrow, but NVVM's own division relies on this.
      terms = {terms[0], compute(LANES(~a), {terms[1]}), terms[2] == kCarry ? kCarry : constant(1)};
    } else if (name == "mad") {
      opcode_.name = "mul";
      const Operation product = integer_operation(opcode_, mode_);
      expect(product.function);
      terms = {compute(product.function, {terms[0], terms[1]}), source(3), terms[2]};
    }
    const Register sum = compute(LANES(a + b + (c & 1)), terms);
    terms[3] = sum;
    if (carries_out) {
      compute(LANES(c & 1 ? (d & m.mask) <= (a & m.mask) : (d & m.mask) < (a & m.mask)), terms, kCarry);
    }
    copy(sum, result(operands_[0]));
  }

  void arithmetic() {
    const Operation operation = opcode_.name == "selp"  ? Operation{LANES(b ^ ((a ^ b) & -(c & 1))), 3}
                                : opcode_.name == "cvt" ? conversion(opcode_, mode_)
                                : mode_.type.is_float() ? float_operation(opcode_, mode_)
                                                        : integer_operation(opcode_, mode_);
    expect(operation.function && opcode_.modifiers.empty());
    expect_operands(1 + operation.sources);
    std::array<Register, 4> sources{};
    for (size_t i = 0; i < operation.sources; ++i) sources[i] = source(i + 1);
    compute(operation.function, sources, result(operands_[0]));
    if (operation.uses_host_rounding && mode_.rounding != Rounding::kNearest) {
      kernel_.code.back().action = Action::kComputeRounded;
    }
  }

  const Statement& statement_;
  const std::vector<Operand>& operands_;
  Kernel& kernel_;
  std::map<u64, Register>& constants_;
  Opcode opcode_;
  Mode mode_;
  bool emitted_ = false;
};

}  // namespace

void decode_statement(const Statement& statement, Kernel& kernel, std::map<u64, Register>& constants) {
  Decoder(statement, kernel, constants).run();
}

void mark_padding(Kernel& kernel) {
  std::vector<bool> used(kernel.registers);
  for (const Instruction& instruction : kernel.code) {
    for (const Register source : instruction.sources) used[source] = true;
    used[instruction.address] = true;
  }
  for (Instruction& load : kernel.code) {
    if (load.action != Action::kLoad || load.elements == 1 || load.space <= Space::kGlobal) continue;
    for (int i = 0; i < load.elements; ++i) {
      if (used[load.results[i]]) continue;
      load.results[i] = kSink;
      load.has_padding = true;
    }
  }
}

u64 literal_bits(const Operand& literal, Type type) {
  if (literal.kind != Operand::kReal) return literal.value;
  return encode(std::bit_cast<double>(literal.value), {Type::kFloat, type.bits == 64 ? type.bits : uint8_t{32}},
                Rounding::kNearest);
}

}  // namespace sim

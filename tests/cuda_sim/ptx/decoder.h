// Turns one parsed PTX instruction into the interpreter's instructions.
#pragma once

#include <map>
#include <string_view>

#include "ptx/program.h"

namespace sim {

struct Operand {
  enum Kind : uint8_t { kRegister, kInteger, kReal, kVariable, kLabel, kList };
  Kind kind = kRegister;
  Register index = kZero;
  u64 value = 0;                  // an integer, a double's bits, an address, a label, or the offset from a register
  Space space = Space::kGeneric;  // of a variable
  bool negated = false;
  std::vector<Operand> elements;  // of `{a, b}` or `a|b`
};

struct Statement {
  std::string_view opcode;
  int line = 0;
  bool guarded = false;
  Operand guard;
  std::vector<Operand> operands;
};

// Appends to the kernel's code, or throws a Fault that names the instruction.
void decode_statement(const Statement& statement, Kernel& kernel, std::map<u64, Register>& constants);

// NVVM widens neighbouring loads of a variable into a vector whose spare elements may lie outside it, or be unwritten.
// This marks the elements that nothing uses, in all but global memory.
void mark_padding(Kernel& kernel);

// The bits of a literal when it is used as `type`.
u64 literal_bits(const Operand& literal, Type type);

}  // namespace sim

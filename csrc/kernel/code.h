// The kernel IR: structured loops over values with an explicit number of lanes. A back end translates it one to one.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/op.h"
#include "support/dtype.h"
#include "symbolic/expr.h"

namespace norn::kernel {

/// Operands have the instruction's lanes unless told otherwise. Narrow floats travel as u8 or u16.
enum class Code : std::uint8_t {
  // Leaves, which stand in no block.
  constant,   // value: its bits
  parameter,  // value: its number
  special,    // value: a Special
  lane_list,  // an integer constant with a number from `list` for each lane

  // Functions of their operands alone.
  broadcast,  // of one lane
  // `op`, one that hardware has, on operands that need no guard: divisors are not zero, shifts are in range, and a
  // float fits the integer that it is cast to. Float `minimum` is `a < b ? a : b`. A select's condition may be one
  // lane.
  arithmetic,
  extreme,      // `op`, minimum or maximum, of two f32 as the graph defines it: NaN wins, and -0 is below +0
  widen,        // u16 to f32; value: f16 or bf16
  narrow,       // f32 to u16, to nearest even; value: f16 or bf16
  popcount,     // the number of bits that are set
  dot,          // (sum, a, b), all i32: the sum plus the products of the parts of a and b, exactly; value: a Dot
  shuffle,      // `list` picks from the lanes of one or two operands, laid end to end
  split_lanes,  // each u64 as two u32, the low one first
  join_lanes,   // neighbouring integers of 8 or 16 bits as one i32, the first one lowest
  any,          // one bool from many
  lane_bits,    // up to 16 bools as the bits of one i32, the first one lowest. Only on a CPU
  call,         // routine number `value`. If that has several results, only `result` reads this
  result,       // (call): its result number `value`

  // (offset[, mask]) and (offset, value[, mask]) in memory number `value`. An offset of one lane addresses consecutive
  // elements. A mask has one lane or all; lanes that are off touch nothing and read as anything.
  load,
  store,
  stream,    // a store of whole cache lines without a mask, which goes past the caches if it starts with a line
  atomic,    // a store that combines one integer into global memory by `op`: add, minimum or maximum. Only on a GPU
  prefetch,  // (offset), which may be out of range; `list` has the cache level

  // Between the threads of a block.
  exchange,  // (value, distance): the value of the thread in this warp whose number differs by that bit
  barrier,

  loop,     // (begin, end, step): its value is the counter; value: 1 to unroll it
  leave,    // (condition): ends the loop in whose own block it stands
  branch,   // (condition): `body`, else `otherwise`
  comment,  // value: its number in Notes::comments
};

const char* name(Code code);

constexpr bool is_leaf(Code code) { return code <= Code::lane_list; }
constexpr bool touches_memory(Code code) { return code >= Code::load && code <= Code::prefetch; }
/// Whether it is needed although nothing reads it.
constexpr bool has_effect(Code code) {
  return (touches_memory(code) && code != Code::load) || code == Code::barrier || code == Code::leave;
}
constexpr bool has_value(Code code) { return !has_effect(code) && code != Code::branch && code != Code::comment; }

/// The parts of the two words that Code::dot multiplies. A schedule asks only for what its target has.
enum class Dot : std::uint8_t { i8_by_i8, u8_by_i8, i16_by_i16 };

/// Where in its launch a function runs: a range of items as i64, or a thread of a block as i32.
enum class Special : std::uint8_t { first_item, end_item, block, thread };

/// Instructions, by their places in Function::instructions, in the order in which they run.
using Block = std::vector<int>;

struct Instruction {
  Code code = Code::constant;
  DType dtype = boolean;
  int lanes = 1;
  std::vector<int> operands;
  Bits value = 0;
  graph::Op op = graph::Op::constant;
  std::vector<int> list;
  /// For a load or store of consecutive elements: its address is a multiple of its size, or of 16.
  bool aligned = false;
  Block body, otherwise;
  auto operator<=>(const Instruction&) const = default;
};

struct Memory {
  enum class Space : std::uint8_t {
    global,   // behind a parameter
    local,    // registers, where the offsets are constants
    scratch,  // a thread's own kScratchBytes
    shared,   // a block's own
  };
  Space space = Space::local;
  DType dtype = f32;
  /// In elements; 0 where only the call knows it.
  std::int64_t size = 0;
  /// For global memory its parameter; for scratch its first byte.
  std::int64_t base = 0;
  bool written = false;
};

inline constexpr std::int64_t kScratchBytes = 2 << 20;
/// A cache line, for `stream` and `prefetch`.
inline constexpr int kLineBytes = 64;

/// Every parameter of a kernel is passed as 64 bits, of which `dtype` uses the low ones.
struct Parameter {
  /// What the host passes. The code does not depend on it.
  sym::Expr value;
  DType dtype = u64;
};

/// What a function says to people. Nothing here changes what it does, so kernels that differ only here are one.
struct Notes {
  struct Note {
    /// Any text; a printer makes an identifier of it.
    std::string name;
    std::string remark;
  };
  /// Each by its number.
  std::map<int, Note> instructions, memories, parameters;
  std::vector<std::string> comments;
  /// Lines about the whole.
  std::vector<std::string> heading;
};

/// A kernel, or a routine: a function of its parameters alone, which kernels call.
struct Function {
  /// Operands come before their readers.
  std::vector<Instruction> instructions;
  Block body;
  std::vector<Memory> memories;
  std::vector<Parameter> parameters;

  /// Of a kernel: the most threads that a block will have, or 0 where there are no blocks.
  int max_threads = 0;
  /// Of a kernel: whether it has so few blocks that registers are not worth saving for the sake of occupancy.
  bool few_blocks = false;
  /// Of a kernel: whether it takes a table, with a row of parameters and a range of blocks for each of several
  /// segments.
  bool takes_table = false;
  std::vector<Function> routines;

  /// Of a routine. Routines of one name are equal, and their results have one type.
  std::string name;
  std::vector<int> results;
  /// Of a routine's parameters and results. One of a single lane is called once for each lane.
  int lanes = 1;

  Notes notes;
};

/// A listing, for people.
std::string to_string(const Function& function);

/// Bytes that are equal for two functions only if they are the same code.
std::string fingerprint(const Function& function);

/// Throws an internal error that names the first instruction which breaks the rule of its code.
void verify(const Function& function);

/// Drops the instructions that no effect and no result needs, and numbers the others anew.
void prune(Function& function);

}  // namespace norn::kernel

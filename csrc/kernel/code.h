// The kernel IR: structured loops over values with an explicit number of lanes. Both back ends translate it one to one.
#pragma once

#include <string>
#include <vector>

#include "graph/op.h"
#include "support/dtype.h"
#include "symbolic/expr.h"

namespace norn::kernel {

/// Operands have the instruction's lanes unless told otherwise. There are no halves: they travel as u16.
enum class Code : std::uint8_t {
  constant,   // value; in no block
  parameter,  // value: its number; in no block
  special,    // value: a Special; an i64 on the CPU and an i32 on CUDA; in no block
  lane_list,  // an integer constant with a number from `list` for each lane; in no block
  broadcast,  // of one lane
  // `op`, one that hardware has, on operands that need no guard: divisors are not zero, shifts are in range, and a
  // float fits the integer that it is cast to. Float `minimum` is `a < b ? a : b`. A select's condition may be one
  // lane.
  arithmetic,
  widen,        // u16 to f32; value: f16 or bf16
  narrow,       // f32 to u16, to nearest even; value: f16 or bf16
  popcount,     //
  shuffle,      // `list` picks from the lanes of all operands, laid end to end
  split_lanes,  // each u64 as two u32, the low one first
  any,          // one bool from many
  // (offset[, mask]) and (offset, value[, mask]) in memory number `value`. An offset of one lane addresses consecutive
  // elements. A mask has one lane or all; lanes that are off touch nothing and read as anything.
  load,
  store,
  stream,    // a store of whole lines without a mask, which goes past a CPU's caches if it starts with a line
  prefetch,  // (offset), which may be out of range; `list` has the cache level
  loop,      // (begin, end, step): its value is the counter; value: 1 to unroll it
  branch,    // (condition): `body`, else `otherwise`
  // CUDA only.
  extreme,   // `op`, minimum or maximum, of two f32 as the graph defines it: NaN wins, and -0 is below +0
  exchange,  // (value, distance): the value of the thread whose number differs by that bit
  barrier,
};

constexpr bool has_effect(Code code) {
  return (code >= Code::store && code <= Code::prefetch) || code == Code::barrier;
}

enum class Special : std::uint8_t { first_item, end_item, block, thread };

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
  std::vector<int> body, otherwise;
  auto operator<=>(const Instruction&) const = default;
};

struct Memory {
  enum class Space : std::uint8_t {
    global,   // behind a parameter
    local,    // registers, where the offsets are constants
    scratch,  // a CPU thread's own kScratchBytes
    shared,   // a CUDA block's own
  };
  Space space = Space::local;
  DType dtype = f32;
  std::int64_t size = 0;
  /// For global memory its parameter; for scratch its first byte.
  std::int64_t base = 0;
  bool written = false;
};

inline constexpr std::int64_t kScratchBytes = 2 << 20;
/// Of a CPU's caches.
inline constexpr int kLineBytes = 64;

/// Every parameter is passed as 64 bits, of which `dtype` uses the low ones.
struct Parameter {
  sym::Expr value;
  DType dtype = u64;
};

struct Function {
  std::vector<Instruction> instructions;
  std::vector<int> body;
  std::vector<Memory> memories;
  std::vector<Parameter> parameters;
  /// The most threads that a CUDA block will have.
  int max_threads = 0;
  /// Whether it has so few blocks that registers are not worth saving for the sake of occupancy.
  bool few_blocks = false;
};

/// A listing that holds everything that the CPU back end reads, so it also serves as its cache key.
std::string to_string(const Function& function);

}  // namespace norn::kernel

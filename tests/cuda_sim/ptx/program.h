// The decoded form of a PTX kernel, which the parser makes and the interpreter runs.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "fault.h"

namespace sim {

constexpr int kWarpSize = 32;

// One register across a warp. Bits above an instruction's type are unspecified, so every reader masks them.
using Lanes = std::array<u64, kWarpSize>;
using Register = u32;
constexpr Register kZero = 0, kSink = 1, kCarry = 2, kFirstFreeRegister = 3;

// The generic address space. A shared address is an offset into its window; all others are generic already.
constexpr u64 kWindowSize = u64{1} << 32;
constexpr u64 kSharedWindow = u64{1} << 54;
constexpr u64 kLocalWindow = kSharedWindow + kWindowSize;
constexpr u64 kParameterWindow = kLocalWindow + kWindowSize;
constexpr u64 kDeviceWindow = u64{1} << 55;  // no host page can be mapped here

enum class Space : uint8_t { kGeneric, kGlobal, kConstant, kShared, kLocal, kParameter };
enum class Rounding : uint8_t { kNearest, kTowardZero, kDown, kUp };

struct Type {
  enum Kind : uint8_t { kBits, kUnsigned, kSigned, kFloat, kBrainFloat };
  Kind kind = kBits;
  uint8_t bits = 0;     // of one element; 1 for a predicate
  bool packed = false;  // two elements in a register

  bool is_float() const { return kind >= kFloat; }
  u64 mask() const { return bits == 64 ? ~u64{0} : (u64{1} << bits) - 1; }
  u64 sign() const { return kind == kSigned ? u64{1} << (bits - 1) : 0; }
  u32 bytes() const { return bits / (packed ? 4 : 8); }
};

// What an instruction's modifiers say, in the form that its lane function reads.
struct Mode {
  u64 mask = 0, sign = 0;  // of `type`
  u64 option = 0;          // meaning set by the operation: a comparison's outcomes, a selector, a flag
  Type type, result;       // `result` is for conversions
  Rounding rounding = Rounding::kNearest;
  bool flush = false, saturate = false;

  u64 extend(u64 value) const { return ((value & mask) ^ sign) - sign; }
};

// Computes all 32 lanes, active or not, so it must be harmless on any bits.
using LaneFunction = void (*)(u64* result, const u64*, const u64*, const u64*, const u64*, const Mode&);

// clang-format off
enum class Action : uint8_t {
  kCompute, kComputeRounded, kLoad, kStore, kAtomic, kBranch, kBranchIndexed, kExit, kTrap, kNothing,
  kBarrier, kWarpBarrier, kShuffle, kVote, kActiveMask
};
// clang-format on
enum Shuffle : uint8_t { kShuffleUp, kShuffleDown, kShuffleButterfly, kShuffleIndex };
enum Vote : uint8_t { kVoteAll, kVoteAny, kVoteUniform, kVoteBallot };

struct Instruction {
  Action action = Action::kCompute;
  Space space = Space::kGeneric;
  uint8_t elements = 1;
  bool has_padding = false;  // a vector load whose elements that go to kSink are not read
  bool guarded = false, guard_negated = false;
  Register guard = kZero;
  Register address = kZero;  // for a warp-wide operation, its member mask
  std::array<Register, 4> results{kSink, kSink, kSink, kSink}, sources{};
  LaneFunction function = nullptr;
  u64 offset = 0;  // added to `address`; for a branch, its label
  Mode mode;
};

struct Origin {
  std::string opcode;
  int line = 0;
  bool counted = true;  // an instruction that is decoded into several counts once
};

struct Extent {
  u32 offset = 0, size = 0;
};

// Indices into the values of the special registers. The first four have three axes each.
enum Special : uint8_t { kThread = 0, kBlockSize = 3, kBlock = 6, kGridSize = 9, kLane = 12, kWarp, kDynamicShared };

struct Kernel {
  std::string name;
  std::vector<Instruction> code;
  std::vector<Origin> origins;                  // parallel to `code`
  std::vector<u32> labels;                      // positions in `code`
  std::vector<std::vector<u32>> branch_tables;  // of labels
  Register registers = kFirstFreeRegister;
  std::vector<std::pair<Register, u64>> constants;
  std::vector<std::pair<Register, int>> specials;
  std::vector<Extent> parameters, shared_variables;
  u32 parameter_bytes = 0, shared_bytes = 0, local_bytes = 0;
  u32 max_threads = 1024;
  std::array<u32, 3> required_block{};  // all zero when any will do
  bool has_barrier = false;
};

// Shared variables lie this far apart, so that an overrun of one does not land in the next.
constexpr u32 kSharedGap = 1024;
constexpr u32 kDynamicSharedOffset = 1 << 20;

}  // namespace sim

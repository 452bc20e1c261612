// Runs a kernel's grid, a warp at a time.
#include "ptx/interpreter.h"

#include <algorithm>
#include <bit>
#include <cfenv>
#include <numeric>
#include <random>

#include "ptx/memory_unit.h"

namespace sim {
namespace {

constexpr u32 kAllLanes = ~0u;
constexpr u64 kUnwrittenRegister = 0xcdcdcdcdcdcdcdcd;

// Without a branch or a call, which would keep the loop from being vectorised.
u32 true_lanes(const Lanes& predicate) {
  static constexpr Lanes kBits = [] {
    Lanes bits;
    for (int lane = 0; lane < kWarpSize; ++lane) bits[lane] = u64{1} << lane;
    return bits;
  }();
  u64 lanes = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) lanes |= kBits[lane] & -(predicate[lane] & 1);
  return lanes;
}

std::string triple(u64 index, const std::array<u32, 3>& sizes) {
  return "(" + std::to_string(index % sizes[0]) + ", " + std::to_string(index / sizes[0] % sizes[1]) + ", " +
         std::to_string(index / sizes[0] / sizes[1]) + ")";
}

class Interpreter {
 public:
  Interpreter(const Kernel& kernel, const Launch& launch, const AddressMap& memory, Statistics& statistics)
      : kernel_(kernel),
        launch_(launch),
        memory_(kernel, launch, memory, statistics.counters),
        statistics_(statistics),

        counts_(kernel.code.size()),
        threads_(launch.block[0] * launch.block[1] * launch.block[2]),
        warp_order_((threads_ + 31) / kWarpSize),
        random_(statistics.counters.launches + 1) {
    std::iota(warp_order_.begin(), warp_order_.end(), 0);
    // Without a barrier each warp runs to its end, so one set of registers serves them all.
    warps_.resize(kernel.has_barrier ? warp_order_.size() : 1);
    Lanes unwritten;
    unwritten.fill(kUnwrittenRegister);
    for (Warp& warp : warps_) {
      warp.registers.assign(kernel.registers, unwritten);
      for (const auto& [index, value] : kernel.constants) warp.registers[index].fill(value);
      warp.local.assign(size_t{kernel.local_bytes} * kWarpSize, 0xcd);
    }
    for (u32 thread = 0; thread < warp_order_.size() * kWarpSize; ++thread) {
      const auto [x, y, z] = launch.block;
      thread_indices_.push_back({thread % x, thread / x % y, thread / x / y});
    }
  }

  void run() {
    const u64 blocks = u64{launch_.grid[0]} * launch_.grid[1] * launch_.grid[2];
    NornSimCounters& counters = statistics_.counters;
    ++counters.launches;
    counters.last_blocks = blocks;
    counters.last_threads = blocks * threads_;
    if (counters.last_threads > counters.largest_threads) {
      counters.largest_blocks = blocks;
      counters.largest_threads = counters.last_threads;
    }
    try {
      // A stride that is coprime to the count visits every block once, with no table. The first is never block 0.
      u64 stride = 1 + random_() % blocks;
      while (std::gcd(stride, blocks) != 1) ++stride;
      block_ = blocks == 1 ? 0 : 1 + random_() % (blocks - 1);
      for (u64 done = 0; done < blocks; ++done, block_ = (block_ + stride) % blocks) run_block();
    } catch (Fault& fault) {
      const Origin& origin = kernel_.origins[position_];
      fault.message += "; kernel " + kernel_.name + ", block " + triple(block_, launch_.grid) + ", thread " +
                       triple(warp_->index * kWarpSize + warp_->lane, launch_.block) + ", " + origin.opcode +
                       " on PTX line " + std::to_string(origin.line);
      throw;
    }
    for (size_t i = 0; i < counts_.size(); ++i) {
      if (counts_[i] == 0 || !kernel_.origins[i].counted) continue;
      counters.instructions += counts_[i];
      statistics_.by_opcode[kernel_.origins[i].opcode] += counts_[i];
    }
  }

 private:
  Lanes& reg(Register index) { return warp_->registers[index]; }

  void start_warp(Warp& warp, u32 index) {
    const u32 count = std::min<u32>(kWarpSize, threads_ - index * kWarpSize);
    warp.index = index;
    warp.live = kAllLanes >> (kWarpSize - count);
    warp.paths.assign(1, {0, warp.live});
    const auto [x, y, z] = launch_.grid;
    const u64 uniform[] = {0,
                           0,
                           0,
                           launch_.block[0],
                           launch_.block[1],
                           launch_.block[2],
                           block_ % x,
                           block_ / x % y,
                           block_ / x / y,
                           x,
                           y,
                           z,
                           0,
                           index,
                           launch_.dynamic_shared_bytes};
    for (const auto& [target, special] : kernel_.specials) {
      Lanes& lanes = warp.registers[target];
      if (special < kBlockSize) {
        for (int lane = 0; lane < kWarpSize; ++lane) lanes[lane] = thread_indices_[index * kWarpSize + lane][special];
      } else if (special == kLane) {
        std::iota(lanes.begin(), lanes.end(), 0);
      } else {
        lanes.fill(uniform[special]);
      }
    }
  }

  void run_block() {
    memory_.shared.start_block();
    std::shuffle(warp_order_.begin(), warp_order_.end(), random_);
    for (size_t i = 0; i < warp_order_.size(); ++i) {
      Warp& warp = warps_[kernel_.has_barrier ? i : 0];
      start_warp(warp, warp_order_[i]);
      run_warp(warp);
    }
    while (release_barrier()) {
      for (Warp& warp : warps_) run_warp(warp);
    }
  }

  // Returns false when the block has finished. Every thread must have come to the same barrier.
  bool release_barrier() {
    const auto waiter = std::ranges::find_if(warps_, [](const Warp& warp) { return warp.live != 0; });
    if (waiter == warps_.end()) return false;
    blame(*waiter, waiter->paths[0]);
    u32 arrived = 0;
    for (Warp& warp : warps_) {
      for (Path& path : warp.paths) {
        if (path.position == position_) arrived += std::popcount(path.lanes);
        path = {path.position + 1, path.lanes};
      }
    }
    if (arrived != threads_) {
      throw Fault{CUDA_ERROR_LAUNCH_FAILED, "divergent barrier: " + std::to_string(arrived) + " of " +
                                                std::to_string(threads_) + " threads reached it"};
    }
    counts_[position_] += threads_;
    memory_.shared.pass_barrier();
    return true;
  }

  void blame(Warp& warp, const Path& path) {
    warp_ = &warp;
    position_ = path.position;
    warp_->lane = std::countr_zero(path.lanes);
  }

  void add_path(Path added) {
    if (added.lanes == 0) return;
    for (Path& path : warp_->paths) {
      if (path.position != added.position) continue;
      path = {path.position, path.lanes | added.lanes};
      return;
    }
    warp_->paths.push_back(added);
  }

  // Runs until every lane has exited or is at a barrier. The path that is furthest behind goes first, which makes
  // paths meet again.
  void run_warp(Warp& warp) {
    warp_ = &warp;
    while (true) {
      auto next = warp.paths.end();
      for (auto path = warp.paths.begin(); path != warp.paths.end(); ++path) {
        if (!path->waiting && (next == warp.paths.end() || path->position < next->position)) next = path;
      }
      if (next == warp.paths.end()) break;
      const Path path = *next;
      warp.paths.erase(next);
      u32 limit = ~0u;
      for (const Path& other : warp.paths) {
        if (other.position > path.position) limit = std::min(limit, other.position);
      }
      run_path(path, limit);
    }
    for (const Path& path : warp.paths) {
      if (kernel_.code[path.position].action == Action::kBarrier) continue;
      blame(warp, path);
      throw Fault{CUDA_ERROR_LAUNCH_FAILED, "divergent warp: some lanes of the member mask never arrive"};
    }
  }

  // Runs until the path branches, waits, or comes to `limit`, where another one is.
  void run_path(Path path, u32 limit) {
    const int all = std::popcount(path.lanes);
    for (position_ = path.position; position_ != limit; ++position_) {
      const Instruction& instruction = kernel_.code[position_];
      u32 active = path.lanes;
      if (instruction.guarded) {
        active &= true_lanes(reg(instruction.guard)) ^ (instruction.guard_negated ? kAllLanes : 0);
        if (active == 0) continue;
      }
      const int count = active == path.lanes ? all : std::popcount(active);
      if (instruction.action == Action::kCompute) {
        counts_[position_] += count;
        compute(instruction, active);
        continue;
      }
      warp_->lane = std::countr_zero(active);
      const bool waits = must_wait(instruction, active);
      if (waits) {
        add_path({position_, active, true});
      } else {
        counts_[position_] += count;
      }
      if (waits || !execute(instruction, active)) return add_path({position_ + 1, path.lanes & ~active});
    }
    add_path({limit, path.lanes});
  }

  bool must_wait(const Instruction& instruction, u32 active) {
    const Action action = instruction.action;
    if (action != Action::kShuffle && action != Action::kVote && action != Action::kWarpBarrier) {
      return action == Action::kBarrier;
    }
    const Lanes& masks = reg(instruction.address);
    u32 members = 0;
    for_lanes(active, [&](int lane) {
      warp_->lane = lane;
      require(masks[lane] >> lane & 1, CUDA_ERROR_ILLEGAL_INSTRUCTION, "a lane is not in its own member mask");
      members |= masks[lane];
    });
    return (members & warp_->live & ~active) != 0;
  }

  // Returns whether the active lanes go on to the next instruction.
  bool execute(const Instruction& instruction, u32 active) {
    switch (instruction.action) {
      case Action::kComputeRounded: {
        static constexpr int kHostModes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
        std::fesetround(kHostModes[static_cast<int>(instruction.mode.rounding)]);
        compute(instruction, active);
        std::fesetround(FE_TONEAREST);
        return true;
      }
      case Action::kLoad:
      case Action::kStore:
      case Action::kAtomic: memory_.execute(instruction, *warp_, active); return true;
      case Action::kBranch: add_path({kernel_.labels[instruction.offset], active}); return false;
      case Action::kBranchIndexed:
        for_lanes(active, [&](int lane) {
          const std::vector<u32>& table = kernel_.branch_tables[instruction.offset];
          const u32 index = reg(instruction.sources[0])[warp_->lane = lane];
          require(index < table.size(), CUDA_ERROR_INVALID_PC, "a branch index is out of bounds");
          add_path({kernel_.labels[table[index]], 1u << lane});
        });
        return false;
      case Action::kExit:
        warp_->live &= ~active;
        // A shuffle or a vote does not wait for lanes that have exited.
        for (Path& path : warp_->paths) path.waiting &= kernel_.code[path.position].action == Action::kBarrier;
        return false;
      case Action::kTrap: throw Fault{CUDA_ERROR_LAUNCH_FAILED, "trap"};
      case Action::kWarpBarrier:
        for (u32 rest = active; rest;) {
          const u32 members = reg(instruction.address)[std::countr_zero(rest)] & active;
          memory_.shared.pass_warp_barrier(warp_->index, members);
          rest &= ~members;
        }
        return true;
      case Action::kShuffle: shuffle(instruction, active); return true;
      case Action::kVote: vote(instruction, active); return true;
      case Action::kActiveMask:
        for_lanes(active, [&](int lane) { reg(instruction.results[0])[lane] = active; });
        return true;
      default: return true;
    }
  }

  void assign(Register target, const Lanes& values, u32 active) {
    Lanes& lanes = reg(target);
    if (active == warp_->live) {
      lanes = values;
    } else {
      for_lanes(active, [&](int lane) { lanes[lane] = values[lane]; });
    }
  }

  void compute(const Instruction& instruction, u32 active) {
    const auto [a, b, c, d] = instruction.sources;
    const Register target = instruction.results[0];
    const bool direct = active == warp_->live && target != a && target != b && target != c && target != d;
    Lanes values;
    instruction.function(direct ? reg(target).data() : values.data(), reg(a).data(), reg(b).data(), reg(c).data(),
                         reg(d).data(), instruction.mode);
    if (!direct) assign(target, values, active);
  }

  void shuffle(const Instruction& instruction, u32 active) {
    Lanes values{}, in_range{};
    for_lanes(active, [&](int lane) {
      const int step = reg(instruction.sources[1])[lane] & 31;
      const u32 control = reg(instruction.sources[2])[lane];
      const int segment = control >> 8 & 31, first = lane & segment, last = first | (control & 31 & ~segment);
      const int candidates[] = {lane - step, lane + step, lane ^ step, first | (step & ~segment)};
      const int wanted = candidates[instruction.mode.option];
      in_range[lane] = instruction.mode.option == kShuffleUp ? wanted >= last : wanted <= last;
      const int from = in_range[lane] ? wanted : lane;
      warp_->lane = lane;
      require((active & reg(instruction.address)[lane]) >> from & 1, CUDA_ERROR_LAUNCH_FAILED,
              "a shuffle reads a lane that does not take part");
      values[lane] = reg(instruction.sources[0])[from];
    });
    assign(instruction.results[0], values, active);
    assign(instruction.results[1], in_range, active);
  }

  void vote(const Instruction& instruction, u32 active) {
    const u32 ayes = true_lanes(reg(instruction.sources[0]));
    for_lanes(active, [&](int lane) {
      const u32 members = reg(instruction.address)[lane] & active, ballot = ayes & members;
      const u32 answers[] = {ballot == members, ballot != 0, ballot == members || ballot == 0, ballot};
      reg(instruction.results[0])[lane] = answers[instruction.mode.option];
    });
  }

  const Kernel& kernel_;
  const Launch& launch_;
  MemoryUnit memory_;
  Statistics& statistics_;
  std::vector<u64> counts_;
  u32 threads_;
  std::vector<u32> warp_order_;
  std::mt19937_64 random_;
  std::vector<Warp> warps_;
  std::vector<std::array<u32, 3>> thread_indices_;

  // Where execution is, which a fault reports.
  u64 block_ = 0;
  Warp* warp_ = nullptr;
  u32 position_ = 0;
};

}  // namespace

void run_kernel(const Kernel& kernel, const Launch& launch, const AddressMap& memory, Statistics& statistics) {
  Interpreter(kernel, launch, memory, statistics).run();
}

}  // namespace sim

// Runs a kernel's grid, a warp at a time.
#pragma once

#include "control.h"
#include "ptx/global_memory.h"
#include "ptx/program.h"

namespace sim {

struct Launch {
  std::array<u32, 3> grid, block;
  u32 dynamic_shared_bytes;
  std::vector<uint8_t> parameters;
  u64 context;
  int device;
};

struct Statistics {
  NornSimCounters counters{};
  std::map<std::string, u64> by_opcode;
};

// Needs the default floating-point environment. Throws a Fault that names the kernel, the thread and the instruction.
void run_kernel(const Kernel& kernel, const Launch& launch, const AddressMap& memory, Statistics& statistics);

}  // namespace sim

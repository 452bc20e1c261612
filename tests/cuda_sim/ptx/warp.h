// The state of a running warp.
#pragma once

#include <bit>

#include "ptx/program.h"

namespace sim {

// Lanes of a warp that are at the same instruction.
struct Path {
  u32 position, lanes;
  bool waiting = false;
};

struct Warp {
  std::vector<Lanes> registers;
  std::vector<uint8_t> local;
  std::vector<Path> paths;
  u32 index = 0, live = 0;
  int lane = 0;  // the one in progress, which a fault names
};

template <class Function>
void for_lanes(u32 lanes, Function function) {
  for (; lanes; lanes &= lanes - 1) function(std::countr_zero(lanes));
}

}  // namespace sim

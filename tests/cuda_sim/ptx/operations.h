// The arithmetic of PTX, as functions over a warp's lanes.
#pragma once

#include "ptx/opcode.h"

namespace sim {

struct Operation {
  LaneFunction function = nullptr;  // null when the instruction is unknown
  size_t sources = 0;
  bool uses_host_rounding = false;  // the caller must set Mode::rounding on the host around the call
};

// Each takes its modifiers from `opcode` and completes `mode`, whose type is set already.
Operation integer_operation(Opcode& opcode, Mode& mode);
Operation float_operation(Opcode& opcode, Mode& mode);
Operation comparison(Opcode& opcode, Mode& mode);
Operation conversion(Opcode& opcode, Mode& mode);

template <class Function>
[[gnu::flatten]] void each_lane(u64* __restrict result, const u64* a, const u64* b, const u64* c, const u64* d,
                                const Mode& mode) {
  const Mode copy = mode;
  for (int lane = 0; lane < kWarpSize; ++lane) result[lane] = Function{}(a[lane], b[lane], c[lane], d[lane], copy);
}

#ifdef __x86_64__
template <class Function>
[[gnu::flatten, gnu::target("avx2,fma")]] void each_lane_avx2(u64* __restrict result, const u64* a, const u64* b,
                                                              const u64* c, const u64* d, const Mode& mode) {
  const Mode copy = mode;
  for (int lane = 0; lane < kWarpSize; ++lane) result[lane] = Function{}(a[lane], b[lane], c[lane], d[lane], copy);
}
#endif

template <class Function>
LaneFunction lane_function(Function) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return each_lane_avx2<Function>;
#endif
  return each_lane<Function>;
}

// The lane function of an expression in the sources a, b, c, d and the mode m.
#define LANES(...)                                                                                                 \
  lane_function([]([[maybe_unused]] u64 a, [[maybe_unused]] u64 b, [[maybe_unused]] u64 c, [[maybe_unused]] u64 d, \
                   [[maybe_unused]] const Mode& m) -> u64 { return __VA_ARGS__; })

}  // namespace sim

// Hand-written AVX2 for three workloads: the practical limit for the CPU back end.
#pragma once

#include <cstdint>
#include <string_view>

namespace norn::bench {

/// Computes elements [begin, end) of a workload's output for the Philox key (seed, 4 * tick). Both bounds are multiples
/// of kHandStep.
using HandKernel = void (*)(std::uint64_t seed, std::uint64_t tick, const float* x, float* y, std::int64_t begin,
                            std::int64_t end);
inline constexpr std::int64_t kHandStep = 32;

/// Null when the workload has none, or this processor lacks AVX2 or FMA.
HandKernel hand_kernel(std::string_view workload);

}  // namespace norn::bench

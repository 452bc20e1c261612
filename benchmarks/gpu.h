// The few driver calls that the benchmarks make themselves, all on `settings.stream`.
#pragma once

#include "measure.h"

namespace norn::bench::gpu {

/// Makes the primary context of `settings.device` current, and returns a new stream.
Stream start();
/// Seconds between events around `calls` calls. They wait behind other work until all are queued, so the host's own
/// time is left out.
double time_calls(int calls, const Action& call);
void copy(void* to, const void* from, std::size_t bytes);
/// A bare cuLaunchKernel of a kernel that does nothing.
void launch_nothing();

}  // namespace norn::bench::gpu

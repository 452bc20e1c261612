// Norn's own threads, for hosts that pass none.
#pragma once

#include <cstdint>

namespace norn {

/// How many processors this process may use, by its affinity mask and its cgroup's quota.
int available_threads();

/// Calls `task(context, i)` for each i in [0, count) on up to `threads` threads, the caller's among them, and returns
/// when all calls have. Tasks must not throw. Any number of threads may call it at once, and so may a task or the
/// child of a fork. Once the threads exist it allocates nothing.
void parallel_for(int threads, std::int64_t count, void (*task)(void* context, std::int64_t i), void* context);

}  // namespace norn

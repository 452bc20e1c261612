// The host's caches.
#pragma once

#include <cstdint>

namespace norn::cpu {

/// The bytes of the last cache level, over the processors that this process can use, or what NORN_CPU_CACHE_MIB says.
std::int64_t cache_bytes();

}  // namespace norn::cpu

// Reads the caches' sizes from Linux. The C library would give the whole socket's, of which a core reaches a part.
#include "backend/cpu/caches.h"

#include <bit>
#include <fstream>

#include "support/setting.h"
#include "support/thread_pool.h"

namespace norn::cpu {
namespace {

// For a host that does not tell. Too large a guess only leaves stores as they usually are.
constexpr std::uint32_t kUnknownMib = 256;

/// The folder of the deepest cache from the third level on. An Arm host may tell of none, though it has one.
std::string last_level_folder() {
  std::string found;
  int deepest = 2;
  for (int index = 0, level = 0;; ++index) {
    const std::string folder = fmt::format("/sys/devices/system/cpu/cpu0/cache/index{}/", index);
    if (!(std::ifstream(folder + "level") >> level)) return found;
    if (level <= deepest) continue;
    deepest = level;
    found = folder;
  }
}

std::uint32_t host_mib() {
  const std::string folder = last_level_folder();
  if (folder.empty()) return kUnknownMib;
  std::uint32_t kib = 0, sharers = 0;
  std::ifstream(folder + "size") >> kib;
  std::ifstream map(folder + "shared_cpu_map");
  for (std::uint32_t word = 0; map >> std::hex >> word; map.ignore()) sharers += std::popcount(word);
  if (kib == 0 || sharers == 0) return kUnknownMib;
  return (available_threads() + sharers - 1) / sharers * (kib >> 10);
}

}  // namespace

std::int64_t cache_bytes() {
  static const std::uint32_t host = host_mib();
  return static_cast<std::int64_t>(setting("NORN_CPU_CACHE_MIB", host) << 20);
}

}  // namespace norn::cpu

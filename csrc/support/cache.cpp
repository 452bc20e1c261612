// The memory cache, in front of the disk cache, and the environment variables that size them.
#include "support/cache.h"

#include <pthread.h>

#include <cstdlib>
#include <list>
#include <mutex>
#include <unordered_map>

#include "support/digest.h"
#include "support/disk_cache.h"
#include "support/error.h"
#include "support/setting.h"

namespace norn {
namespace {

using Bytes = std::shared_ptr<const std::string>;

/// Empty when there is to be no disk cache.
std::string cache_folder() {
  if (const char* folder = secure_getenv("NORN_CACHE_DIR")) return folder;
  if (const char* base = secure_getenv("XDG_CACHE_HOME"); base && *base == '/') return std::string(base) + "/norn";
  if (const char* home = secure_getenv("HOME"); home && *home == '/') return std::string(home) + "/.cache/norn";
  return {};
}

struct MemoryCache {
  /// The most recently used first.
  std::list<std::pair<std::string, Bytes>> entries;
  std::unordered_map<std::string_view, decltype(entries)::iterator> index;
  std::uint64_t bytes = 0;
};

constinit std::mutex mutex;
/// Made on first use, and absent again once the process exits or the library is unloaded.
constinit MemoryCache* memory = nullptr;

const struct Lifetime {
  Lifetime() {
    pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  }
  ~Lifetime() {
    const std::lock_guard lock(mutex);
    delete memory;
    memory = nullptr;
  }
} lifetime;

Bytes recall(const std::string& key_digest) {
  const std::lock_guard lock(mutex);
  if (memory == nullptr) return nullptr;
  const auto found = memory->index.find(key_digest);
  if (found == memory->index.end()) return nullptr;
  memory->entries.splice(memory->entries.begin(), memory->entries, found->second);
  return found->second->second;
}

void remember(const std::string& key_digest, const Bytes& bytes) {
  const std::uint64_t max_entries = setting("NORN_CACHE_MEMORY_ENTRIES", 1024);
  const std::uint64_t max_bytes = setting("NORN_CACHE_MEMORY_MIB", 64) << 20;
  const std::lock_guard lock(mutex);
  if (memory == nullptr) memory = new MemoryCache;
  if (bytes->size() > max_bytes || memory->index.contains(key_digest)) return;
  memory->entries.emplace_front(key_digest, bytes);
  memory->bytes += bytes->size();
  memory->index.emplace(memory->entries.front().first, memory->entries.begin());
  while (memory->entries.size() > max_entries || memory->bytes > max_bytes) {
    memory->bytes -= memory->entries.back().second->size();
    memory->index.erase(memory->entries.back().first);
    memory->entries.pop_back();
  }
}

}  // namespace

Cached cached(std::string_view key, const std::function<std::string()>& make) {
  const std::string key_digest = digest({key});
  if (Bytes bytes = recall(key_digest)) return {std::move(bytes), true};

  const DiskCache disk{cache_folder(), setting("NORN_CACHE_DISK_MIB", 256) << 20};
  std::optional<std::string> stored = disk.folder.empty() ? std::nullopt : disk.read(key_digest);
  const bool hit = stored.has_value();
  const Bytes bytes = std::make_shared<const std::string>(hit ? std::move(*stored) : make());
  if (!hit && !disk.folder.empty()) disk.write(key_digest, *bytes);
  remember(key_digest, bytes);
  return {bytes, hit};
}

}  // namespace norn

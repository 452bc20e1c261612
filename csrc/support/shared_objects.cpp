// A table of weak pointers.
#include "support/shared_objects.h"

#include <pthread.h>

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "support/digest.h"

namespace norn {
namespace {

struct Entry {
  /// Held while the object is made.
  std::mutex mutex;
  std::shared_ptr<const void> object;
};

struct Table {
  std::unordered_map<std::string, std::weak_ptr<Entry>> entries;
  /// Dead entries are swept out each time that the table has doubled.
  std::size_t size_for_sweep = 64;
};

constinit std::mutex mutex;
/// Made on first use, and absent again once the process exits or the library is unloaded.
constinit Table* table = nullptr;

void drop_table_and_unlock() {
  delete table;
  table = nullptr;
  mutex.unlock();
}

const struct Lifetime {
  // The child of a fork starts afresh, since an entry may be locked by a thread that it does not have.
  Lifetime() {
    pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, drop_table_and_unlock);
  }
  ~Lifetime() {
    mutex.lock();
    drop_table_and_unlock();
  }
} lifetime;

std::shared_ptr<Entry> entry_for(const std::string& key_digest) {
  const std::lock_guard lock(mutex);
  if (table == nullptr) table = new Table;
  if (table->entries.size() >= table->size_for_sweep) {
    std::erase_if(table->entries, [](const auto& each) { return each.second.expired(); });
    table->size_for_sweep = std::max(table->size_for_sweep, 2 * table->entries.size());
  }
  std::weak_ptr<Entry>& known = table->entries[key_digest];
  std::shared_ptr<Entry> entry = known.lock();
  if (!entry) known = entry = std::make_shared<Entry>();
  return entry;
}

}  // namespace

std::shared_ptr<const void> share_any(std::string_view key, const std::function<std::shared_ptr<const void>()>& make) {
  const std::shared_ptr<Entry> entry = entry_for(digest({key}));
  const std::lock_guard lock(entry->mutex);
  if (!entry->object) entry->object = make();
  return {entry, entry->object.get()};
}

}  // namespace norn

// Compiled code by content, in memory and on disk. Both caches are bounded.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace norn {

struct Cached {
  std::shared_ptr<const std::string> bytes;
  /// False when `make` ran in this call.
  bool hit = false;
};

/// The bytes for `key`, which says everything that they depend on. `make` runs with no lock held, and may throw.
/// A cache that cannot be read or written is a miss and no error.
Cached cached(std::string_view key, const std::function<std::string()>& make);

}  // namespace norn

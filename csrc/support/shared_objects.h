// Objects that all of a process's programs share by content, for as long as any of them holds one.
#pragma once

#include <functional>
#include <memory>
#include <string_view>

namespace norn {

/// The live object for `key`, or else a new one from `make`, which may throw. Threads that ask for one key at once wait
/// for the first. The key says everything that the object depends on, its type included.
std::shared_ptr<const void> share_any(std::string_view key, const std::function<std::shared_ptr<const void>()>& make);

template <class T>
std::shared_ptr<const T> share(std::string_view key, const std::function<std::shared_ptr<const T>()>& make) {
  return std::static_pointer_cast<const T>(share_any(key, make));
}

}  // namespace norn

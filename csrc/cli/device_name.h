// How the command's reports name a device.
#pragma once

#include <fmt/format.h>
#include <norn/types.h>

namespace norn::cli {

/// A GPU has its number too, since there may be several.
inline std::string full_name(Device device) {
  if (device.kind != Device::Kind::cuda) return describe(device);
  return fmt::format("{} ({})", to_string(device), describe(device));
}

}  // namespace norn::cli

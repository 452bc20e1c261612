// Virtual devices: a kind, an ordinal and a memory scope, each of which may be open.
#pragma once

#include <norn/types.h>

#include <optional>

namespace norn::graph {

struct Place {
  enum class Scope : std::uint8_t { global, pinned };
  std::optional<Device::Kind> kind;
  std::optional<int> ordinal;
  std::optional<Scope> scope;

  /// Reads "cpu", "cpu/pinned", "cuda" or "cuda:N".
  static Place parse(std::string_view text);
  static Place of(Device device) { return {device.kind, device.ordinal, Scope::global}; }
  /// Open fields read as the CPU and ordinal 0.
  Device device() const { return {kind.value_or(Device::Kind::cpu), ordinal.value_or(0)}; }
  bool operator==(const Place&) const = default;
};

/// The place that meets both, unless a field conflicts.
std::optional<Place> join(const Place& a, const Place& b);
std::string to_string(const Place& place);

}  // namespace norn::graph

// Reading, joining and printing virtual devices.
#include "graph/place.h"

#include <charconv>

#include "support/error.h"

namespace norn::graph {

Place Place::parse(std::string_view text) {
  if (text == "cpu") return {Device::Kind::cpu};
  if (text == "cpu/pinned") return {Device::Kind::cpu, {}, Scope::pinned};
  if (text == "cuda") return {Device::Kind::cuda};
  if (text.starts_with("cuda:")) {
    int number = 0;
    const auto [end, error] = std::from_chars(text.data() + 5, text.data() + text.size(), number);
    if (error == std::errc() && end == text.data() + text.size() && number >= 0) return {Device::Kind::cuda, number};
  }
  fail(Error::Kind::fusion, R"("{}" is no device; expected "cpu", "cpu/pinned", "cuda" or "cuda:N")", text);
}

std::optional<Place> join(const Place& a, const Place& b) {
  const auto conflict = [](const auto& x, const auto& y) { return x && y && *x != *y; };
  if (conflict(a.kind, b.kind) || conflict(a.ordinal, b.ordinal) || conflict(a.scope, b.scope)) return std::nullopt;
  return Place{a.kind ? a.kind : b.kind, a.ordinal ? a.ordinal : b.ordinal, a.scope ? a.scope : b.scope};
}

std::string to_string(const Place& place) {
  if (!place.kind) return "any";
  if (*place.kind == Device::Kind::cuda && !place.ordinal) return "cuda";
  return norn::to_string(place.device()) + (place.scope == Place::Scope::pinned ? "/pinned" : "");
}

}  // namespace norn::graph

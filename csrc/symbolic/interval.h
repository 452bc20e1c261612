// Interval arithmetic on integers, with infinite ends.
#pragma once

#include <algorithm>

#include "symbolic/integer.h"

namespace norn::sym {

/// Inclusive. An end that leaves the 64-bit range moves outwards.
struct Interval {
  static constexpr Wide kInfinity = Wide{1} << 63;

  constexpr Interval(Wide low = -kInfinity, Wide high = kInfinity)
      : min(std::clamp(low, -kInfinity, kInfinity - 1)), max(std::clamp(high, 1 - kInfinity, kInfinity)) {}

  bool has_min() const { return min != -kInfinity; }
  bool has_max() const { return max != kInfinity; }
  bool is_point() const { return min == max; }
  bool is_empty() const { return min > max; }
  bool operator==(const Interval&) const = default;

  Wide min, max;
};

inline Interval operator+(const Interval& a, const Interval& b) {
  return {a.has_min() && b.has_min() ? a.min + b.min : -Interval::kInfinity,
          a.has_max() && b.has_max() ? a.max + b.max : Interval::kInfinity};
}

inline Interval operator*(const Interval& a, const Interval& b) {
  const auto [low, high] = std::minmax({a.min * b.min, a.min * b.max, a.max * b.min, a.max * b.max});
  return {low, high};
}

inline Interval intersect(const Interval& a, const Interval& b) {
  return {std::max(a.min, b.min), std::min(a.max, b.max)};
}

/// Takes only the positive part of `b`, as the contract of a divisor allows.
inline Interval floor_div(const Interval& a, const Interval& b) {
  const Wide least = std::max<Wide>(b.min, 1), most = std::max(b.max, least);
  return {a.has_min() ? floor_quotient(a.min, a.min < 0 ? least : most) : a.min,
          a.has_max() ? floor_quotient(a.max, a.max < 0 ? most : least) : a.max};
}

}  // namespace norn::sym

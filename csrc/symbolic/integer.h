// Integer arithmetic that rounds down and never wraps.
#pragma once

#include <cstdint>

#include "support/error.h"

namespace norn::sym {

/// Holds any product of two sizes.
using Wide = __int128;

/// Rounds down, for either sign of `b`.
template <class T>
constexpr T floor_quotient(T a, T b) {
  const T rest = a % b;
  return a / b - (rest != 0 && (rest < 0) != (b < 0));
}

template <class T>
constexpr T ceil_quotient(T a, T b) {
  return -floor_quotient<T>(-a, b);
}

/// The lowest i64 is left out, so that every coefficient can be negated.
constexpr bool fits(Wide value) { return value >= -INT64_MAX && value <= INT64_MAX; }

inline std::int64_t checked(Wide value) {
  if (!fits(value)) fail(Error::Kind::fusion, "arithmetic on sizes overflows 64 bits");
  return static_cast<std::int64_t>(value);
}

}  // namespace norn::sym

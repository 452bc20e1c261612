// The layout of float and double, and operations on their signs, for generic code.
#pragma once

#include <limits>

#include "numerics/math/scalar.h"

namespace norn::math {

template <class T>
struct Format {
  static constexpr bool kIsFloat = std::is_same_v<T, float>;
  using Word = std::conditional_t<kIsFloat, std::uint32_t, std::uint64_t>;
  using Signed = std::make_signed_t<Word>;

  static constexpr int kWidth = 8 * sizeof(T);
  static constexpr int kFractionBits = std::numeric_limits<T>::digits - 1;
  static constexpr int kBias = std::numeric_limits<T>::max_exponent - 1;
  static constexpr Word kSignMask = Word{1} << (kWidth - 1);
  static constexpr Word kFractionMask = (Word{1} << kFractionBits) - 1;
  static constexpr Word kOneBits = Word{kBias} << kFractionBits;

  static constexpr T kInfinity = std::numeric_limits<T>::infinity();
  static constexpr T kNan = std::numeric_limits<T>::quiet_NaN();
  static constexpr T kLeastNormal = std::numeric_limits<T>::min();
  /// Adding this rounds a small number to an integer, and leaves that integer in the sum's low bits.
  static constexpr T kShifter = static_cast<T>(Word{3} << (kFractionBits - 1));

  static constexpr T power_of_two(int n) { return std::bit_cast<T>(static_cast<Word>(n + kBias) << kFractionBits); }
};

template <template <class> class V, class T>
V<typename Format<T>::Word> bits_of(V<T> x) {
  return reinterpret<typename Format<T>::Word>(x);
}

/// `x`, negated where the top bit of `word` is set.
template <template <class> class V, class T>
V<T> flip_sign(V<T> x, V<typename Format<T>::Word> word) {
  return reinterpret<T>(bits_of(x) ^ (word & Format<T>::kSignMask));
}

template <template <class> class V, class T>
V<bool> is_nan(V<T> x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

/// Keeps NaN.
template <template <class> class V, class T>
V<T> clamp(V<T> x, std::type_identity_t<T> low, std::type_identity_t<T> high) {
  return lesser(high, greater(low, x));
}

}  // namespace norn::math

// Conversions that hardware lacks or gets wrong. A half is its bit pattern, zero-extended to 32 bits.
#pragma once

#include "numerics/math/format.h"

namespace norn::math {

template <template <class> class V>
V<float> bf16_to_f32(V<std::uint32_t> half) {
  return reinterpret<float>(half << 16);
}

/// Rounds to nearest even. Every NaN gives the positive quiet one, unless `short_nans` promises that the lower half of
/// any NaN is zero, which spares the test.
template <template <class> class V>
V<std::uint32_t> f32_to_bf16(V<float> x, bool short_nans = false) {
  // Only a tie below an even result must not go up, and under this mask it looks like an exact even result.
  const V<std::uint32_t> bits = bits_of(x), rounded = bits + select((bits & 0x17FFF) == 0, V<std::uint32_t>(0), 0x8000);
  return (short_nans ? rounded : select(is_nan(x), 0x7FC00000, rounded)) >> 16;
}

template <template <class> class V>
V<float> f16_to_f32(V<std::uint32_t> half) {
  const V<std::uint32_t> rebiased = ((half & 0x7FFF) << 13) + (112 << 23);
  const V<float> normal = reinterpret<float>(rebiased);
  const V<float> subnormal = fma(normal, 2.0f, -0x1p-14f);
  const V<float> special = reinterpret<float>(rebiased | 0x7F800000);
  return flip_sign(select(normal < 0x1p16f, lesser(subnormal, normal), special), half << 16);
}

/// Rounds to nearest even. Every NaN gives the positive quiet one.
template <template <class> class V>
V<std::uint32_t> f32_to_f16(V<float> x) {
  const V<float> magnitude = lesser(0x1p16f, abs(x));
  const V<std::uint32_t> bits = bits_of(magnitude);
  const V<std::uint32_t> normal = (bits - ((112 << 23) - 0xFFF) + ((bits >> 13) & 1)) >> 13;
  // The floats from 0.5 up are as far apart as f16's subnormals.
  const V<std::uint32_t> subnormal = bits_of(magnitude + 0.5f) - std::bit_cast<std::uint32_t>(0.5f);
  return select(is_nan(x), 0x7E00, select(magnitude < 0x1p-14f, subnormal, normal) | ((bits_of(x) >> 16) & 0x8000));
}

/// A float that every half type rounds as it would round `x`: `x` rounded to odd, at 17 bits or more.
template <template <class> class V, class T>
V<float> to_f32_odd(V<T> x) {
  if constexpr (std::is_same_v<T, double>) {
    const V<float> nearest = convert<float>(x);
    const V<double> back = convert<double>(nearest);
    const V<std::uint32_t> bits = bits_of(nearest);
    return reinterpret<float>(select(back == x, bits, select(abs(back) > abs(x), bits - 1, bits) | 1));
  } else {
    // The low bits of an integer that is too long to convert exactly are gathered into one.
    using Float = std::conditional_t<sizeof(T) == 4, float, double>;
    constexpr T kLimit = T{1} << std::numeric_limits<Float>::digits;
    constexpr T kLow = (T{1} << (8 * sizeof(T) - std::numeric_limits<Float>::digits)) - 1;
    V<bool> fits = x < kLimit;
    if constexpr (std::is_signed_v<T>) fits = fits & (x > -kLimit);
    const V<Float> exact = convert<Float>(select(fits, x, (x | ((x & kLow) + kLow)) & ~kLow));
    if constexpr (sizeof(T) == 4) {
      return exact;
    } else {
      return to_f32_odd(exact);
    }
  }
}

/// Truncates to the nearest value of the integer type `To`. NaN gives 0.
template <class To, template <class> class V, class T>
V<To> saturate(V<T> x) {
  using Limits = std::numeric_limits<To>;
  constexpr T kEnd = Format<T>::power_of_two(Limits::digits);
  const V<T> inside = select(x < kEnd, greater(static_cast<T>(Limits::min()), x), T{0});
  return select(x >= kEnd, Limits::max(), convert<To>(inside));
}

}  // namespace norn::math

// Conversions that hardware lacks or gets wrong. A narrow float is its bit pattern, zero-extended to 32 bits.
#pragma once

#include "numerics/math/format.h"
#include "support/dtype.h"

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

/// An 8-bit float as the f16 that is its value divided by `f8_scale`. U has 16 or 32 bits.
template <template <class> class V, class U>
V<U> f8_to_f16(V<U> byte, DType dtype) {
  if (dtype == f8e5m2) return byte << 8;
  // Adding the sign once more moves it past f16's fifth bit of exponent. That bit is set for NaN alone, whose seven
  // other bits are all ones.
  const V<U> shifted = (byte + (byte & 0x80)) << 7;
  return shifted | ((shifted + 0x80) & 0x4000);
}

constexpr float f8_scale(DType dtype) {
  return Format<float>::power_of_two(least_exponent(dtype) - least_exponent(f16));
}

template <template <class> class V>
V<float> narrow_to_f32(V<std::uint32_t> bits, DType dtype) {
  if (dtype == bf16) return bf16_to_f32(bits);
  return dtype == f16 ? f16_to_f32(bits) : f16_to_f32(f8_to_f16(bits, dtype)) * f8_scale(dtype);
}

/// Rounds to nearest even. Every NaN gives the positive quiet one. What is too large gives infinity, but for f8e4m3,
/// which has none, its greatest number.
template <template <class> class V>
V<std::uint32_t> f32_to_narrow(V<float> x, DType dtype) {
  using F = Format<float>;
  if (dtype == bf16) return f32_to_bf16(x);
  const int dropped = F::kFractionBits - fraction_bits(dtype);
  const V<float> magnitude = lesser(dtype == f8e4m3 ? 448 : 0x1p16f, abs(x));
  const V<std::uint32_t> bits = bits_of(magnitude);
  const std::uint32_t rebias = (F::kBias - 1 + least_exponent(dtype)) << F::kFractionBits;
  const std::uint32_t below_half = (1 << (dropped - 1)) - 1;
  const V<std::uint32_t> normal = (bits - (rebias - below_half) + ((bits >> dropped) & 1)) >> dropped;
  // The floats from this one up are as far apart as the type's subnormals.
  const float shifter = F::power_of_two(least_exponent(dtype) + dropped);
  const V<std::uint32_t> subnormal = bits_of(magnitude + shifter) - std::bit_cast<std::uint32_t>(shifter);
  const V<std::uint32_t> sign = (bits_of(x) >> (F::kWidth - bit_width(dtype))) & (1 << (bit_width(dtype) - 1));
  const V<std::uint32_t> number = select(magnitude < F::power_of_two(least_exponent(dtype)), subnormal, normal) | sign;
  return select(is_nan(x), dtype == f16 ? 0x7E00 : 0x7F, number);
}

/// A float that every narrow float rounds as it would round `x`: `x` rounded to odd, at 17 bits or more.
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

// The draws' own elementary functions. Their bits are frozen: no operation here may change or move.
#pragma once

#include <numbers>

#include "numerics/math/format.h"
#include "numerics/random/coefficients.h"

namespace norn::random {

using math::Format;

/// The largest T below 1.
template <class T>
inline constexpr T kBelowOne = 1 - std::numeric_limits<T>::epsilon() / 2;

template <template <class> class V, class T, std::size_t N>
V<T> stream_polynomial(V<T> x, const std::array<T, N>& terms, std::type_identity_t<T> scale = 1) {
  V<T> sum = terms[N - 1] * scale;
  for (std::size_t i = N - 1; i-- > 0;) sum = fma(sum, x, terms[i] * scale);
  return sum;
}

/// The e for which a positive normal x / 2^e lies in [sqrt(1/2), sqrt(2)), placed in the exponent field.
template <template <class> class V, class T>
V<typename Format<T>::Word> stream_exponent(V<T> x) {
  constexpr auto kLeast = std::bit_cast<typename Format<T>::Word>(std::numbers::sqrt2_v<T> / 2);
  return (math::bits_of(x) - kLeast) & ~Format<T>::kFractionMask;
}

/// `step` times an exponent that lies in its field.
template <template <class> class V, class T>
V<T> stream_whole(V<typename Format<T>::Word> exponent, T step) {
  if constexpr (Format<T>::kIsFloat) {
    return convert<float>(reinterpret<std::int32_t>(exponent)) * (step * 0x1p-23f);
  } else {
    constexpr double kZero = 0x1p52 + 2048;
    return (reinterpret<double>((exponent >> 52) ^ std::bit_cast<std::uint64_t>(kZero)) - kZero) * step;
  }
}

/// scale * log(2^exponent * (1 + fraction)), where the scale is plus or minus a power of two.
template <template <class> class V, class T>
V<T> stream_log_of_parts(V<typename Format<T>::Word> exponent, V<T> fraction, T scale) {
  const V<T> whole = stream_whole<V, T>(exponent, scale * std::numbers::ln2_v<T>);
  return fma(fraction, stream_polynomial(fraction, Coefficients<T>::kLog1p, scale), whole);
}

/// scale * log(x) for a positive normal x.
template <template <class> class V, class T>
V<T> stream_log(V<T> x, std::type_identity_t<T> scale) {
  const auto exponent = stream_exponent(x);
  return stream_log_of_parts<V, T>(exponent, reinterpret<T>(math::bits_of(x) - exponent) - 1, scale);
}

/// -log(1 - x) for x below 1, and from -2^53 up in a double.
template <template <class> class V, class T>
V<T> stream_minus_log_complement(V<T> x) {
  const auto exponent = stream_exponent(1 - x);
  const V<T> factor = reinterpret<T>(Format<T>::kOneBits - exponent);
  return stream_log_of_parts<V, T>(exponent, fma(-x, factor, factor - 1), -1);
}

/// radius * sin(pi x) and radius * cos(pi x) for x in [-1/2, 1/2].
template <template <class> class V, class T>
std::array<V<T>, 2> stream_circle(V<T> radius, V<T> x) {
  const V<T> square = x * x;
  return {radius * (x * stream_polynomial(square, Coefficients<T>::kSinPi)),
          radius * stream_polynomial(square, Coefficients<T>::kCosPi)};
}

/// 2^x for x up to 0. Keeps NaN.
template <template <class> class V, class T>
V<T> stream_exp2(V<T> x) {
  using F = Format<T>;
  // The power is made this much too large, and the last product rounds it to a subnormal number if it is one.
  constexpr int kHeadroom = 64;
  constexpr T kShifter = F::kShifter + F::kBias + kHeadroom;
  const V<T> bounded = greater(1 - F::kBias - kHeadroom, x);
  const V<T> shifted = bounded + kShifter;
  const V<T> rest = bounded - (shifted - kShifter);
  const V<T> power = reinterpret<T>(math::bits_of(shifted) << F::kFractionBits);
  return fma(rest, stream_polynomial(rest, Coefficients<T>::kExp2m1), 1) * power * F::power_of_two(-kHeadroom);
}

/// 1 - 2^log2(erfc(|x|)), with the sign of x.
template <template <class> class V, class T>
V<T> stream_erf(V<T> x) {
  using F = Format<T>;
  constexpr T kShifter = F::kShifter + F::kBias;
  const V<T> a = lesser(F::kIsFloat ? 4 : 6, abs(x));
  const V<T> slope = stream_polynomial(a, Coefficients<T>::kErf);
  const V<T> shifted = fma(a, slope, kShifter);
  const V<T> rest = fma(a, slope, kShifter - shifted);
  const V<T> power = reinterpret<T>(math::bits_of(shifted) << F::kFractionBits);
  const V<T> magnitude = fma(-(power * rest), stream_polynomial(rest, Coefficients<T>::kExp2m1), 1 - power);
  return math::flip_sign(magnitude, math::bits_of(x));
}

/// Polynomials in w = -log(1 - x^2) and in its root, after Giles, "Approximating the erfinv function" (2011).
template <template <class> class V, class T>
V<T> stream_erfinv(V<T> x) {
  using F = Format<T>;
  const V<T> gap = fma(-x, x, 1);
  const V<T> w = stream_log(gap, -1);
  const auto tail = [&] {
    const V<T> inside = stream_polynomial(sqrt(w) - (F::kIsFloat ? 3 : 4), Coefficients<T>::kErfinvTail);
    return select(gap > 0, inside, select(gap == 0, V<T>(F::kInfinity), F::kNan));
  };
  constexpr T kGapAtFive = static_cast<T>(0.006737947);
  return x * rarely(gap < kGapAtFive, tail, stream_polynomial(w - T{2.5}, Coefficients<T>::kErfinv));
}

}  // namespace norn::random

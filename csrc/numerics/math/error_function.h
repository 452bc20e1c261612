// erf, erfc, erfinv and the normal distribution's CDF.
#pragma once

#include "numerics/math/exponential.h"
#include "numerics/math/logarithm.h"

namespace norn::math {

/// 1 - 2^log2(erfc(|x|)). The subtraction is done as in expm1, so one formula serves small arguments too.
template <template <class> class V, class T>
V<T> erf(V<T> x) {
  constexpr T kShifter = Format<T>::kShifter + Format<T>::kBias;
  const V<T> a = lesser(Format<T>::kIsFloat ? 4 : 6, abs(x));
  const V<T> slope = polynomial(a, Coefficients<T>::kErf);
  const V<T> shifted = fma(a, slope, kShifter);
  const V<T> rest = fma(a, slope, kShifter - shifted);
  const V<T> power = detail::power_from(shifted);
  return flip_sign(fma(-(power * rest), polynomial(rest, Coefficients<T>::kExp2m1), 1 - power), bits_of(x));
}

/// exp(-a^2) (1 + p) / (1 + 2a) for a = |x|, where p is small and smooth in a / (a + constant), after Shepherd and
/// Laframboise (1981).
template <template <class> class V, class T>
V<T> erfc(V<T> x) {
  using G = detail::Guarded<T>;
  constexpr bool kIsFloat = Format<T>::kIsFloat;
  const V<T> a = lesser(static_cast<T>(kIsFloat ? 10.26 : 27.32), abs(x));
  const V<T> u = a / (a + (kIsFloat ? 2 : 4));
  const V<T> p = u * polynomial(u - T{0.5}, Coefficients<T>::kErfc);

  const V<T> square = a * a;
  const V<T> shifted = fma(square, -std::numbers::log2e_v<T>, G::kShifter);
  const V<T> q = detail::expm1_of_rest(detail::minus_ln2_times(-square, shifted - G::kShifter) - fma(a, a, -square));

  // (1 + excess) / (1 + 2a), with a correction for the rounding of both sums.
  const V<T> excess = fma(p, q, p) + q;
  const V<T> inverse = 1 / fma(a, 2, 1);
  const V<T> estimate = fma(excess, inverse, inverse);
  const V<T> quotient = fma(fma(estimate, a * -2, 1) - estimate + excess, inverse, estimate);
  const V<T> tail = quotient * G::kFactor * detail::power_from(shifted);
  return select(x < 0, 2 - tail, tail);
}

/// Polynomials in w = -log(1 - x^2) and in its root, after Giles, "Approximating the erfinv function" (2011).
template <template <class> class V, class T>
V<T> erfinv(V<T> x) {
  using F = Format<T>;
  const V<T> gap = fma(-x, x, 1);
  const V<T> w = -detail::Split<V, T>::of_normal(gap).log();
  const auto tail = [&] {
    const V<T> inside = polynomial(sqrt(w) - (F::kIsFloat ? 3 : 4), Coefficients<T>::kErfinvTail);
    return select(gap > 0, inside, select(gap == 0, V<T>(F::kInfinity), F::kNan));
  };
  constexpr T kGapAtFive = static_cast<T>(0.006737947);
  return x * rarely(gap < kGapAtFive, tail, polynomial(w - T{2.5}, Coefficients<T>::kErfinv));
}

/// erfc(-x / sqrt(2)) / 2, to a small absolute error; docs/accuracy.md gives the relative one.
template <template <class> class V, class T>
V<T> gaussian_cdf(V<T> x) {
  if constexpr (Format<T>::kIsFloat) {
    // Past its interval the polynomial falls to -inf, so only its value needs a bound.
    const V<T> log2_tail = polynomial(abs(x), Coefficients<T>::kGaussianTail);
    const V<T> tail = detail::scaled_exp2(greater(detail::Guarded<T>::kLeast, log2_tail)).moderate();
    return select(x < 0, tail, 1 - tail);
  } else {
    return math::erfc(x * (-std::numbers::sqrt2 / 2)) * 0.5;
  }
}

}  // namespace norn::math

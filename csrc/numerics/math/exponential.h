// exp and its relatives. Each splits its argument into a power of two and a rest that a polynomial covers.
#pragma once

#include <numbers>

#include "numerics/math/polynomial.h"

namespace norn::math {
namespace detail {

/// A result is the product of 2^(n + kGuard) and a factor that carries 2^-kGuard. The first is then normal for every n
/// that matters, so one multiplication rounds to a subnormal properly; at kLeast it is zero.
template <class T>
struct Guarded {
  static constexpr int kGuard = Format<T>::kFractionBits + 2;
  static constexpr T kFactor = Format<T>::power_of_two(-kGuard);
  static constexpr T kLeast = -(Format<T>::kBias + kGuard);
  static constexpr T kGreatest = Format<T>::kBias - kGuard;
  static constexpr T kShifter = Format<T>::kShifter - kLeast;
};

/// The power of two whose biased exponent is in the low bits of `shifted`.
template <template <class> class V, class T>
V<T> power_from(V<T> shifted) {
  return reinterpret<T>(bits_of(shifted) << Format<T>::kFractionBits);
}

/// x - n * log(2).
template <template <class> class V, class T>
V<T> minus_ln2_times(V<T> x, V<T> n) {
  return fma(n, -Coefficients<T>::kLn2[1], fma(n, -Coefficients<T>::kLn2[0], x));
}

template <template <class> class V, class T>
V<T> expm1_of_rest(V<T> rest) {
  return fma(rest * rest, polynomial(rest, Coefficients<T>::kExpm1), rest);
}

/// factor * 2^(n + kGuard), where `shifted` is n + Guarded::kShifter.
template <template <class> class V, class T>
struct Scaled {
  V<T> factor, shifted;

  /// For n up to kGreatest.
  V<T> moderate() const { return factor * power_from(shifted); }

  /// For any n. `large` must hold where n is above kGreatest, and only where it is positive.
  V<T> any(V<bool> large) const {
    const auto in_two_steps = [&] {
      constexpr T kOverflow = Guarded<T>::kShifter + Format<T>::kBias + 1;
      const V<T> product = factor * power_from(shifted - 64) * T{0x1p64};
      return select(shifted > kOverflow, Format<T>::kInfinity, product);
    };
    return rarely(large, in_two_steps, moderate());
  }
};

template <template <class> class V, class T>
Scaled<V, T> scaled_exp(V<T> x) {
  using G = Guarded<T>;
  x = greater(G::kLeast * std::numbers::ln2_v<T>, x);
  const V<T> shifted = fma(x, std::numbers::log2e_v<T>, G::kShifter);
  return {polynomial(minus_ln2_times(x, shifted - G::kShifter), Coefficients<T>::kExp, G::kFactor), shifted};
}

/// For x from kLeast up.
template <template <class> class V, class T>
Scaled<V, T> scaled_exp2(V<T> x) {
  using G = Guarded<T>;
  const V<T> shifted = x + G::kShifter;
  return {polynomial(x - (shifted - G::kShifter), Coefficients<T>::kExp2, G::kFactor), shifted};
}

}  // namespace detail

template <template <class> class V, class T>
V<T> exp(V<T> x) {
  return detail::scaled_exp(x).any(x > detail::Guarded<T>::kGreatest * std::numbers::ln2_v<T>);
}

template <template <class> class V, class T>
V<T> exp2(V<T> x) {
  return detail::scaled_exp2(greater(detail::Guarded<T>::kLeast, x)).any(x > detail::Guarded<T>::kGreatest);
}

template <template <class> class V, class T>
V<T> expm1(V<T> x) {
  using F = Format<T>;
  // The power is halved, so that the largest one is finite.
  constexpr T kShifter = F::kShifter + F::kBias - 1;
  const V<T> bounded = clamp(x, -40, F::kIsFloat ? 89 : 710);
  const V<T> shifted = fma(bounded, std::numbers::log2e_v<T>, kShifter);
  const V<T> half_power = detail::power_from(shifted);
  const V<T> small = detail::expm1_of_rest(detail::minus_ln2_times(bounded, shifted - kShifter));
  return select(abs(x) < T{0x1p-60}, x, fma(half_power, small, half_power - T{0.5}) * 2);
}

/// e / (e + 2), where e = expm1(2 |x|).
template <template <class> class V, class T>
V<T> tanh(V<T> x) {
  constexpr T kShifter = Format<T>::kShifter + Format<T>::kBias;
  const V<T> twice = lesser(40, abs(x) * 2);
  const V<T> shifted = fma(twice, std::numbers::log2e_v<T>, kShifter);
  const V<T> power = detail::power_from(shifted);
  // One part of log(2) is enough, since the quotient forgets the error of e faster than that grows.
  const V<T> e = fma(power, detail::expm1_of_rest(fma(shifted - kShifter, -std::numbers::ln2_v<T>, twice)), power - 1);
  return flip_sign(e / (e + 2), bits_of(x));
}

template <template <class> class V, class T>
V<T> sigmoid(V<T> x) {
  const V<T> e = detail::scaled_exp(-abs(x)).moderate();
  return select(x < 0, e, T{1}) / (e + 1);
}

}  // namespace norn::math

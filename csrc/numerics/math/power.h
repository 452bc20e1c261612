// pow, for floats and for integers.
#pragma once

#include "numerics/math/exponential.h"
#include "numerics/math/logarithm.h"

namespace norn::math {
namespace detail {

/// x^y for x >= 0. Doubles have the bits that the product of y and the logarithm needs.
template <template <class> class V>
V<float> positive_pow(V<float> x, V<float> y) {
  using C = Coefficients<float>;
  constexpr double kShifter = Format<double>::kShifter + Format<double>::kBias;
  const V<double> wide = convert<double>(x);
  const auto [exponent, fraction] = Split<V, double>::of_normal(wide);
  const V<double> log2_x = with_log_limits(wide, fma(fraction, polynomial(fraction, C::kPowLog2), exponent));
  const V<double> product = clamp(convert<double>(y) * log2_x, -200, 200);
  const V<double> shifted = product + kShifter;
  return convert<float>(polynomial(product - (shifted - kShifter), C::kPowExp2) * power_from(shifted));
}

/// An unevaluated sum of two doubles.
template <template <class> class V>
struct Pair {
  V<double> high, low;

  /// Exact when `a` is zero or at least as large as `b`.
  static Pair sum(V<double> a, V<double> b) {
    const V<double> rounded = a + b;
    return {rounded, b - (rounded - a)};
  }
  static Pair product(V<double> a, V<double> b) {
    const V<double> rounded = a * b;
    return {rounded, fma(a, b, -rounded)};
  }
};

/// log(x) to about 64 bits, from log(1 + f) = 2 atanh(s) = 2s + s^3 (2/3 + ...), where s = f / (2 + f).
template <template <class> class V>
Pair<V> precise_log(V<double> x) {
  using C = Coefficients<double>;
  using P = Pair<V>;
  const auto [exponent, fraction] = Split<V, double>::of_positive(x);
  const P divisor = P::sum(2, fraction);
  const V<double> inverse = 1 / divisor.high;
  const V<double> s = fraction * inverse;
  const V<double> s_low = fma(-s, divisor.low, fma(-s, divisor.high, fraction)) * inverse;
  const P square = P::product(s, s);
  const P cube = P::product(s, square.high);
  const P series = P::sum(C::kTwoThirds[0], fma(square.high, polynomial(square.high, C::kAtanh), C::kTwoThirds[1]));
  const P term = P::product(cube.high, series.high);
  const P whole = P::product(exponent, C::kLn2[0]);
  const P first = P::sum(whole.high, s * 2);
  const P second = P::sum(first.high, term.high);

  V<double> low = fma(cube.high, series.low, fma(fma(s, square.low, cube.low), series.high, term.low));
  low = fma(s_low * 2, fma(square.high, square.high + 1, 1), low);
  return {second.high, low + fma(exponent, C::kLn2[1], whole.low) + first.low + second.low};
}

template <template <class> class V>
V<double> positive_pow(V<double> x, V<double> y) {
  using G = Guarded<double>;
  const Pair<V> log_x = precise_log(x);
  const auto product = Pair<V>::product(y, with_log_limits(x, log_x.high));
  const V<double> high = clamp(product.high, G::kLeast * std::numbers::ln2, 720);
  const V<double> low = select(high == product.high, fma(y, log_x.low, product.low), 0.0);
  const V<double> shifted = fma(high, std::numbers::log2e, G::kShifter);
  const V<double> small = expm1_of_rest(minus_ln2_times(high, shifted - G::kShifter) + low);
  return Scaled<V, double>{fma(small, G::kFactor, G::kFactor), shifted}.any(high > G::kGreatest * std::numbers::ln2);
}

}  // namespace detail

/// The exponents 0, 1 and 2 give exactly 1, x and x * x.
template <template <class> class V, class T>
V<T> pow(V<T> x, V<T> y) {
  using F = Format<T>;
  const V<T> magnitude = select(abs(x) == 1, T{1}, detail::positive_pow(abs(x), y));
  const V<T> half = y * T{0.5};
  const V<T> of_integer = select(trunc(half) == half, magnitude, flip_sign(magnitude, bits_of(x)));
  const V<T> of_fraction = select((x < 0) & (x > -F::kInfinity), F::kNan, magnitude);
  const V<T> general = select(trunc(y) == y, of_integer, of_fraction);
  return select(y == 0, T{1}, select(y == 1, x, select(y == 2, x * x, general)));
}

/// Wraps. A negative exponent gives 0, except for the bases 1 and -1.
template <template <class> class V, class T>
V<T> integer_pow(V<T> base, V<T> exponent) {
  using State = std::array<V<T>, 3>;  // the product, the next square, and the exponent's remaining bits
  constexpr int kUsualBits = 4;
  const auto step = [](State s) -> State {
    return {select((s[2] & 1) == 0, s[0], s[0] * s[1]), s[1] * s[1], s[2] >> 1};
  };
  State state = {T{1}, base, exponent};
  if constexpr (std::is_signed_v<T>) {
    const V<bool> negative = exponent < 0;
    state = {select(negative & (base != 1) & (base != -1), V<T>(0), 1), base, select(negative, exponent & 1, exponent)};
  }
  for (int i = 0; i < kUsualBits; ++i) state = step(state);
  const auto remaining = [&] { return repeat(8 * sizeof(T) - kUsualBits, state, step)[0]; };
  return rarely(state[2] != 0, remaining, state[0]);
}

}  // namespace norn::math

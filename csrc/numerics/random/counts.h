// The Poisson and binomial samplers. Their bits are frozen.
//
// A small mean is inverted: the masses of 0, 1, 2 and so on are taken from a unit until it is used up. Any other takes
// attempts at Hörmann's transformed rejection ("The generation of binomial random variates", 1993), whose hat serves
// the Poisson law too, as the limit of p = 0. All of it is in double, and no step subtracts numbers as large as the
// mean.
#pragma once

#include "numerics/random/philox.h"

namespace norn::random {

/// From this mean on, attempts are cheaper than inversion.
inline constexpr double kLeastMeanOfAttempts = 16;

/// In (0, 1): the top 52 bits, and a half.
template <template <class> class V>
V<double> open_unit(V<std::uint64_t> bits) {
  return reinterpret<double>(bits >> 12 | Format<double>::kOneBits) - kBelowOne<double>;
}

/// log(x / y) of positive numbers. `difference` is x - y, which the caller may know better than they do.
///
/// x is scaled by a power of two to within a factor of 1.5 of y, and the rest is 2 atanh((x - y) / (x + y)). The series
/// has a relative error of 1.1e-11 at that factor, which falls with the 14th power of the distance.
template <template <class> class V>
V<double> log_of_ratio(V<double> x, V<double> y, V<double> difference) {
  constexpr std::array kSeries = {2.0, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9, 2.0 / 11, 2.0 / 13};
  constexpr std::uint64_t kFractionMask = Format<double>::kFractionMask;
  const V<std::uint64_t> exponent = (math::bits_of(x) - math::bits_of(y) + kFractionMask / 2) & ~kFractionMask;
  const V<double> scaled = reinterpret<double>(math::bits_of(x) - exponent);
  const V<double> s = (scaled - x + difference) / (scaled + y);
  return fma(s, stream_polynomial(s * s, kSeries), stream_whole<V, double>(exponent, std::numbers::ln2));
}

/// The least k at which the masses add up to the unit of `bits`. `ratio(k)` is (k + 1) mass(k + 1) / mass(k).
template <template <class> class V, class Ratio>
V<double> invert_masses(V<std::uint64_t> bits, V<double> log_mass_of_zero, Ratio ratio) {
  // The rounded masses may add up to a little less than the unit, so the search also ends where they have become
  // negligible. For a mean of 16 that is at 67.
  constexpr double kNegligible = 0x1p-70;
  constexpr int kMostSteps = 80;
  const V<double> mass_of_zero = stream_exp2(log_mass_of_zero * std::numbers::log2e);
  const auto step = [&](std::array<V<double>, 3>& state, V<std::int32_t> turn) {
    auto& [count, unit_left, mass] = state;
    const V<double> k = convert<double>(turn);
    mass = mass * (ratio(k) * (1 / (k + 1)));
    const V<bool> goes_on = (unit_left > 0) & (mass > kNegligible);
    count = count + select(goes_on, V<double>(1), 0);
    unit_left = unit_left - mass;
    return goes_on;
  };
  const V<double> unit = open_unit(bits);
  return repeat_while(kMostSteps, std::array<V<double>, 3>{0, unit - mass_of_zero, mass_of_zero}, step)[0];
}

/// A probability, as exp(exponent) / sqrt(2 pi spread).
template <template <class> class V>
struct Mass {
  V<double> exponent, spread;
};

/// That of k under a Poisson law, whose mean it exceeds by `excess`, by Stirling's formula for k!.
template <template <class> class V>
Mass<V> poisson_mass(V<double> k, V<double> mean, V<double> excess) {
  // n times what the formula lacks of log((n - 1)!), as a polynomial in 1 / n^2. It is exact at 1, 2, 3, 4, 6 and 12,
  // and the quotient is within 1.1e-11 at every whole n.
  constexpr std::array kRemainder = {0.08333333318159056,    -0.002777745500269303, 0.0007919154297737093,
                                     -0.0005592741421366604, 0.0005025159135825524, -0.00022927808721359515};
  const V<double> n = k + 1, inverse = 1 / n, beyond_mean = excess + 1;
  const V<double> leading = fma(k, log_of_ratio(mean, n, -beyond_mean), beyond_mean);
  return {fma(-inverse, stream_polynomial(inverse * inverse, kRemainder), leading), n};
}

/// For a law with this mean, and a variance of 1 - p times that. A unit less 1/2, u, with a gap of g = 1/2 - |u|, moves
/// (2 a / g + b) u from the mean. The density of that, times `height`, lies above the law.
template <template <class> class V>
struct Hat {
  Hat(V<double> mean, V<double> p)
      : b(fma(sqrt(fma(-p, mean, mean)), 2.53, 1.15)),
        a(fma(b, 0.0248, fma(p, 0.01, -0.0873))),
        // The paper's height is a multiple of the law's peak, which would have to be computed.
        height(1.13 + 1.6 / b) {}

  V<double> b, a, height;
};

/// One attempt under that hat. It gives a whole number from 0 up, or kOpen. `mass(k, k - mean)` is the law.
template <template <class> class V, class Law>
V<double> attempt_count(const Quad<V>& words, V<double> mean, V<double> p, Law mass) {
  const auto [b, a, height] = Hat<V>(mean, p);
  const V<double> whole = floor(mean), fraction = mean - whole;

  const auto [first, second] = philox_quad<std::uint64_t>(Distribution::bits, words);
  const V<double> u = open_unit(first) - 0.5, inverse_gap = 1 / (0.5 - abs(u));
  const V<double> steps = floor(fma(fma(a * 2, inverse_gap, b), u, fraction + 0.5)), k = whole + steps;
  const Mass<V> of_k = mass(k, steps - fraction);

  // Both sides of level / slope <= mass are squared, which spares a root.
  const V<double> level = open_unit(second) * height, slope = fma(a * inverse_gap, inverse_gap, b);
  const V<double> above = level * level * (of_k.spread * (2 * std::numbers::pi)), below = slope * slope;
  const V<bool> passes = log_of_ratio(above, below, above - below) <= of_k.exponent * 2;
  return select(passes & (k >= 0) & (k < 2 * kMostEvents), k, kOpen);
}

template <template <class> class V>
class Poisson {
 public:
  explicit Poisson(V<double> rate)
      : is_valid_((rate >= 0) & (rate <= kMostEvents)), rate_(select(is_valid_, rate, 0)) {}

  V<bool> inverts() const { return rate_ < kLeastMeanOfAttempts; }

  V<double> invert(V<std::uint64_t> bits) const {
    const V<double> rate = select(inverts(), rate_, 0);
    return select(is_valid_, invert_masses(bits, -rate, [&](V<double>) { return rate; }), Format<double>::kNan);
  }

  V<double> attempt(const Quad<V>& words) const {
    const V<double> mean = greater(kLeastMeanOfAttempts, rate_);
    return attempt_count(words, mean, V<double>(0),
                         [&](V<double> k, V<double> excess) { return poisson_mass(k, mean, excess); });
  }

 private:
  V<bool> is_valid_;
  V<double> rate_;
};

/// It counts the rarer outcome.
template <template <class> class V>
class Binomial {
 public:
  Binomial(V<double> count, V<double> p)
      : is_valid_((count >= 0) & (count <= kMostEvents) & (floor(count) == count) & (p >= 0) & (p <= 1)),
        counts_failures_(p > 0.5),
        count_(select(is_valid_, count, 0)),
        p_(select(is_valid_, select(counts_failures_, 1 - p, p), 0)) {}

  V<bool> inverts() const { return mean() < kLeastMeanOfAttempts; }

  V<double> invert(V<std::uint64_t> bits) const {
    const V<double> count = select(inverts(), count_, 0), odds = p_ / (1 - p_);
    const auto ratio = [&](V<double> k) { return (count - k) * odds; };
    const V<double> rarer = invert_masses(bits, -count * stream_minus_log_complement(p_), ratio);
    return select(is_valid_, successes(rarer), Format<double>::kNan);
  }

  V<double> attempt(const Quad<V>& words) const {
    // Successes and failures are independent Poisson counts, given that their sum is `count`.
    const Mass<V> of_sum = poisson_mass(count_, count_, V<double>(0));
    const auto mass = [&](V<double> k, V<double> excess) {
      const Mass<V> rarer = poisson_mass(k, mean(), excess), other = poisson_mass(count_ - k, count_ - mean(), -excess);
      return Mass<V>{rarer.exponent + other.exponent - of_sum.exponent,
                     rarer.spread * other.spread * (1 / of_sum.spread)};
    };
    const V<double> k = attempt_count(words, greater(kLeastMeanOfAttempts, mean()), p_, mass);
    return select((k >= 0) & (k <= count_), successes(k), kOpen);
  }

 private:
  V<double> mean() const { return count_ * p_; }
  V<double> successes(V<double> rarer) const { return select(counts_failures_, count_ - rarer, rarer); }

  V<bool> is_valid_, counts_failures_;
  V<double> count_, p_;
};

}  // namespace norn::random

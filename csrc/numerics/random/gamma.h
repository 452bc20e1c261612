// The gamma sampler of Marsaglia and Tsang (2000), for a concentration from 1 up. Its bits are frozen.
#pragma once

#include "numerics/random/philox.h"

namespace norn::random {

template <template <class> class V, class T>
class Gamma {
 public:
  explicit Gamma(V<T> concentration)
      : is_valid_((concentration >= 1) & (concentration < F::kInfinity)),
        scale_(select(is_valid_, concentration, 1) - T{1} / 3) {}

  /// Only a wrong concentration takes no attempts.
  V<bool> inverts() const { return !is_valid_; }
  V<T> invert(V<std::uint64_t>) const { return F::kNan; }

  /// With d = concentration - 1/3, a normal z and y = z / (3 sqrt(d)), it tries d (1 + y)^3. The paper's test comes to
  /// log(u) <= 3 d (log(1 + y) - y + y^2 / 2 - y^3 / 3).
  V<T> attempt(const Quad<V>& words) const {
    const auto [z, u] = normal_and_unit(words);
    const V<T> y = z * (T{1} / 3 / sqrt(scale_)), root = 1 + y;

    // A large d makes y small. Then the test's terms cancel, and 1 + y has lost digits.
    const V<bool> is_small = abs(y) < T{0.125};
    const V<T> cubic = y * fma(y, fma(y, T{1} / 3, T{-0.5}), 1);
    const V<T> by_logarithm = (stream_minus_log_complement(-y) + cubic) * -3 * scale_;
    const V<T> by_series = (z * y) * (z * y) * stream_polynomial(y, kSeries);
    const V<T> result = select(is_small, fma(y * fma(y, y + 3, 3), scale_, scale_), root * root * root * scale_);

    const V<bool> passes = stream_log(u, 1) <= select(is_small, by_series, by_logarithm);
    return select(passes & (root > 0), result, kOpen);
  }

 private:
  using F = Format<T>;

  /// (log(1 + y) - y + y^2 / 2 - y^3 / 3) / (3 y^4).
  static constexpr auto kSeries = [] {
    std::array<T, F::kIsFloat ? 6 : 15> terms{};
    for (std::size_t i = 0; i < terms.size(); ++i) terms[i] = (i % 2 == 0 ? T{-1} : T{1}) / (3 * (i + 4));
    return terms;
  }();

  static std::array<V<T>, 2> normal_and_unit(const Quad<V>& words) {
    if constexpr (F::kIsFloat) {
      return {philox_pair<T>(Distribution::normal, words[0], words[1])[0], philox_unit(words[3])};
    } else {
      // The radius has 53 bits. The angle and the unit have 32, and lie in the middle of their steps.
      const V<std::uint32_t> middle = 1 << 20;
      const Quad<V> of_normal{words[0], words[1], middle, words[2]};
      return {philox_quad<T>(Distribution::normal, of_normal)[0], philox_unit(middle, words[3])};
    }
  }

  V<bool> is_valid_;
  /// d.
  V<T> scale_;
};

}  // namespace norn::random

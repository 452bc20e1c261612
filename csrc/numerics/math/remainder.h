// The exact floating-point remainder.
#pragma once

#include "numerics/math/format.h"

namespace norn::math {

template <template <class> class V, class T>
V<T> fmod(V<T> x, V<T> y) {
  using F = Format<T>;
  // A quotient of this many bits is at worst one too large, and then the fused product leaves an exact remainder.
  constexpr int kStepBits = F::kFractionBits - 1;
  const auto reduce = [](V<T> dividend, V<T> divisor) {
    const V<T> rest = fma(-trunc(dividend / divisor), divisor, dividend);
    return select(rest < 0, rest + divisor, rest);
  };
  const V<T> a = abs(x), b = abs(y);
  // Long division by b * 2^k, with k falling to 0 from the largest that is finite.
  const auto in_steps = [&] {
    using State = std::array<V<T>, 2>;
    constexpr auto kTopExponent = std::bit_cast<typename F::Word>(F::power_of_two(F::kBias));
    const V<T> normal = select(b < F::kLeastNormal, b * T{0x1p64}, b);
    const State first = {a, reinterpret<T>((bits_of(normal) & F::kFractionMask) | kTopExponent)};
    return repeat((2 * F::kBias + F::kFractionBits) / kStepBits + 2, first, [&](State s) -> State {
      return {reduce(s[0], s[1]), greater(b, s[1] * F::power_of_two(-kStepBits))};
    })[0];
  };
  const V<T> rest = rarely(a / b > F::power_of_two(kStepBits), in_steps, select(a < b, a, reduce(a, b)));
  return flip_sign(rest, bits_of(x));
}

}  // namespace norn::math

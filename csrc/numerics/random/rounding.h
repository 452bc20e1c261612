// Stochastic rounding. Its bits are frozen.
#pragma once

#include "numerics/math/format.h"
#include "support/dtype.h"

namespace norn::random {

/// The bits of x as a narrower float. The word's top 31 bits, as a fraction, are added to the magnitude in units of
/// that type's step, and the sum is cut off. Infinity counts as the step after the greatest number, and a type without
/// it saturates.
template <template <class> class V, class T>
V<typename math::Format<T>::Word> round_randomly(V<T> x, V<std::uint32_t> word, DType dtype) {
  using F = math::Format<T>;
  using Word = typename F::Word;
  const V<Word> bits = math::bits_of(x);
  const int dropped = F::kFractionBits - fraction_bits(dtype), narrower_by = F::kWidth - bit_width(dtype);
  const Word sign_bit = F::kSignMask >> narrower_by, nan = sign_bit - 1;
  // A bf16 is the upper half of a float, subnormal or not.
  if (F::kIsFloat && dtype == bf16) return select(math::is_nan(x), nan, (bits + convert<Word>(word >> 16)) >> 16);

  const T limit = dtype == f8e4m3 ? 448 : F::power_of_two(2 - least_exponent(dtype));
  const V<T> magnitude = lesser(abs(x), limit);
  const T least = F::power_of_two(least_exponent(dtype));
  const V<Word> power = math::bits_of(greater(magnitude, least)) & ~F::kFractionMask;
  const Word inverse_step = static_cast<Word>(2 * F::kBias + fraction_bits(dtype)) << F::kFractionBits;
  const V<T> steps = magnitude * reinterpret<T>(inverse_step - power), whole = floor(steps);
  // Both have 31 bits, so their sum carries into the top one.
  const auto as_word = [](V<T> number) { return reinterpret<std::uint32_t>(convert<std::int32_t>(number)); };
  const V<std::uint32_t> carry = (as_word((steps - whole) * T{0x1p31}) + (word >> 1)) >> 31;

  const V<Word> rounded = ((power - std::bit_cast<Word>(least)) >> dropped) + convert<Word>(as_word(whole) + carry);
  return select(math::is_nan(x), nan, rounded | ((bits >> narrower_by) & sign_bit));
}

}  // namespace norn::random

// Philox4x32-10 (Salmon et al., 2011), and the transforms from its words to elements.
#pragma once

#include "numerics/random/draw.h"
#include "numerics/random/functions.h"
#include "numerics/random/tails.h"
#include "support/error.h"

namespace norn::random {

/// The words of a block.
template <template <class> class V>
using Quad = std::array<V<std::uint32_t>, 4>;

/// The ten rounds, on words that lie in the low 32 bits of a U. A U of 64 bits is for vectors whose only widening
/// multiply is on such lanes: its upper half means nothing, going in and coming out.
template <template <class> class V, class U>
std::array<V<U>, 4> philox_rounds(std::array<V<U>, 4> counter, std::array<V<U>, 2> key) {
  const auto multiply = [](V<U> word, U factor) -> std::array<V<U>, 2> {
    if constexpr (sizeof(U) == 4) {
      return {mul_high(word, factor), word * factor};
    } else {
      const V<U> product = (word & 0xFFFFFFFF) * factor;
      return {product >> 32, product};
    }
  };
  for (int i = 0; i < 10; ++i) {
    const auto [high0, low0] = multiply(counter[0], 0xD2511F53);
    const auto [high2, low2] = multiply(counter[2], 0xCD9E8D57);
    // The key joins the word that does not wait for this round's product.
    counter = {high2 ^ (counter[1] ^ key[0]), low2, high0 ^ (counter[3] ^ key[1]), low0};
    key = {key[0] + 0x9E3779B9, key[1] + 0xBB67AE85};
  }
  return counter;
}

/// cuRAND's uniform float, in (0, 1].
template <template <class> class V>
V<float> philox_unit(V<std::uint32_t> word) {
  return fma(convert<float>(word), 0x1p-32f, 0x1p-33f);
}

/// cuRAND's uniform double, in (0, 1]: the 53 bits of `first ^ second << 21`, and a half.
template <template <class> class V>
V<double> philox_unit(V<std::uint32_t> first, V<std::uint32_t> second) {
  const V<double> low = fma(convert<double>(first ^ (second << 21)), 0x1p-53, 0x1p-54);
  return fma(convert<double>(reinterpret<std::int32_t>(second >> 11)), 0x1p-21, low);
}

/// The distributions that take one unit for each element.
template <template <class> class V, class T>
V<T> philox_from_unit(Distribution distribution, V<T> unit) {
  switch (distribution) {
    case Distribution::unit: return unit;
    case Distribution::uniform: return select(unit < 1, unit, T{0});
    case Distribution::exponential: return stream_log(lesser(kBelowOne<T>, unit), -1);
    case Distribution::gumbel: return stream_log(stream_minus_log_complement(lesser(kBelowOne<T>, unit)), -1);
    default: fail(Error::Kind::internal, "internal error: a Philox draw of floats has an integer distribution");
  }
}

/// Two 32-bit elements: 0 and 1 of a block from its words 0 and 1, or 2 and 3 from words 2 and 3.
template <class T, template <class> class V>
std::array<V<T>, 2> philox_pair(Distribution distribution, V<std::uint32_t> x, V<std::uint32_t> y) {
  if constexpr (std::is_integral_v<T>) {
    return {x, y};
  } else {
    if (has_two_tails(distribution)) return {from_tail<T>(distribution, x), from_tail<T>(distribution, y)};
    if (distribution != Distribution::normal) {
      return {philox_from_unit(distribution, philox_unit(x)), philox_from_unit(distribution, philox_unit(y))};
    }
    // Box-Muller. The angle is taken from the nearest half turn, and an odd one negates the radius.
    const V<float> radius = math::flip_sign(sqrt(stream_log(philox_unit(x), -2)), y + 0x40000000);
    return stream_circle(radius, fma(convert<float>(reinterpret<std::int32_t>(y << 1)), 0x1p-32f, 0x1p-32f));
  }
}

/// The two 64-bit elements of a block. `wide_low` and `wide_high` have only the first.
template <class T, template <class> class V>
std::array<V<T>, 2> philox_quad(Distribution distribution, std::array<V<std::uint32_t>, 4> words) {
  if constexpr (std::is_integral_v<T>) {
    const auto join = [&](int i) { return convert<T>(words[i]) | (convert<T>(words[i + 1]) << 32); };
    return {join(distribution == Distribution::wide_high ? 2 : 0), join(2)};
  } else {
    if (has_two_tails(distribution)) {
      const auto [x, y] = philox_quad<std::uint64_t>(Distribution::bits, words);
      return {from_tail<T>(distribution, x), from_tail<T>(distribution, y)};
    }
    const V<double> first = philox_unit(words[0], words[1]);
    const V<double> second = philox_unit(words[2], words[3]);
    if (distribution != Distribution::normal) {
      return {philox_from_unit(distribution, first), philox_from_unit(distribution, second)};
    }
    const V<double> radius = sqrt(stream_log(first, -2));
    const V<double> half_turns = round(second * 2);
    return stream_circle(select(half_turns == 1, -radius, radius), fma(second, 2, -half_turns));
  }
}

/// The number of words whose unit is below `p`. They are the smallest words, and for p < 1 never all of them.
std::uint32_t bernoulli_threshold(float p);

}  // namespace norn::random

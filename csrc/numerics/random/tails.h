// Distributions whose quantile functions are steep at both ends. Their bits are frozen.
//
// A float's steps near 1 are too coarse for an upper tail. So a word stands for a unit u, and what is rounded to a
// float is its *tail*, min(u, 1 - u).
#pragma once

#include "numerics/random/draw.h"
#include "numerics/random/functions.h"

namespace norn::random {

/// In (0, 1/2]. For a float u is (word + 1/2) / 2^32, and for a double the same of the word's top 53 bits.
template <class T, template <class> class V>
V<T> tail_of(V<typename Format<T>::Word> word) {
  using F = Format<T>;
  const V<typename F::Word> folded = word ^ -(word >> (F::kWidth - 1));
  if constexpr (F::kIsFloat) {
    return fma(convert<float>(reinterpret<std::int32_t>(folded)), 0x1p-32f, 0x1p-33f);
  } else {
    return fma(reinterpret<double>((folded >> 11) | F::kOneBits) - 1, 0.5, 0x1p-54);
  }
}

/// -log(1 - u).
template <template <class> class V, class T>
V<T> exponential_of_tail(V<T> tail, V<bool> is_upper) {
  // 1 - u is `whole` + `rest`, a sum that may round. Only its exponent is taken from that.
  const V<T> whole = select(is_upper, V<T>(0), 1), rest = select(is_upper, tail, -tail);
  const auto exponent = stream_exponent(whole + rest);
  const V<T> factor = reinterpret<T>(Format<T>::kOneBits - exponent);
  return stream_log_of_parts<V, T>(exponent, fma(rest, factor, fma(whole, factor, -1)), -1);
}

/// One of the distributions for which `has_two_tails` holds. The signs are those of JAX.
template <class T, template <class> class V>
V<T> from_tail(Distribution distribution, V<typename Format<T>::Word> word) {
  const V<T> tail = tail_of<T>(word);
  switch (distribution) {
    case Distribution::laplace: return math::flip_sign(stream_log(tail * 2, -1), word);
    case Distribution::logistic: return math::flip_sign(stream_log(tail / (1 - tail), 1), word);
    case Distribution::cauchy: {
      const auto [sine, cosine] = stream_circle(V<T>(1), tail);
      return math::flip_sign(-cosine / sine, word);
    }
    default: return exponential_of_tail(tail, reinterpret<typename Format<T>::Signed>(word) < 0);
  }
}

}  // namespace norn::random

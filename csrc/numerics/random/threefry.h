// Threefry2x32-20 (Salmon et al., 2011), and JAX's transforms from a block to an element.
#pragma once

#include "numerics/random/draw.h"
#include "numerics/random/functions.h"
#include "numerics/random/tails.h"
#include "support/error.h"

namespace norn::random {

/// A counter and a key are both (high, low).
template <template <class> class V>
std::array<V<std::uint32_t>, 2> threefry(std::array<V<std::uint32_t>, 2> counter, std::array<V<std::uint32_t>, 2> key) {
  constexpr std::uint32_t kRotations[2][4] = {{17, 29, 16, 24}, {13, 15, 26, 6}};
  const std::array<V<std::uint32_t>, 3> keys = {key[0], key[1], key[0] ^ key[1] ^ 0x1BD11BDA};
  V<std::uint32_t> a = counter[0] + keys[0];
  V<std::uint32_t> b = counter[1] + keys[1];
  for (std::uint32_t group = 1; group <= 5; ++group) {
    for (const std::uint32_t rotation : kRotations[group % 2]) {
      a = a + b;
      b = ((b << rotation) | (b >> (32 - rotation))) ^ a;
    }
    a = a + keys[group % 3];
    b = b + (keys[(group + 1) % 3] + group);
  }
  return {a, b};
}

/// T is uint32_t, uint64_t, float or double.
template <class T, template <class> class V>
V<T> threefry_element(Distribution distribution, std::array<V<std::uint32_t>, 2> block) {
  if constexpr (std::is_same_v<T, std::uint32_t>) {
    return block[0] ^ block[1];
  } else if constexpr (std::is_same_v<T, std::uint64_t>) {
    return (convert<T>(block[0]) << 32) | convert<T>(block[1]);
  } else {
    using F = Format<T>;
    const auto bits = threefry_element<typename F::Word>(Distribution::bits, block);
    if (has_two_tails(distribution)) return from_tail<T>(distribution, bits);
    const V<T> unit = reinterpret<T>((bits >> (F::kWidth - F::kFractionBits)) | F::kOneBits) - 1;
    switch (distribution) {
      case Distribution::unit:
      case Distribution::uniform: return unit;
      case Distribution::normal: return stream_erfinv(fma(unit, 2, -kBelowOne<T>)) * std::numbers::sqrt2_v<T>;
      case Distribution::exponential: return stream_log(lesser(kBelowOne<T>, 1 - unit), -1);
      case Distribution::gumbel: return stream_log(stream_log(greater(F::kLeastNormal, unit), -1), -1);
      default: fail(Error::Kind::internal, "internal error: a Threefry draw of floats has an integer distribution");
    }
  }
}

}  // namespace norn::random

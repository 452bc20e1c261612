// What a primitive draw is: an algorithm, and a way to turn its blocks into elements.
#pragma once

#include "support/dtype.h"

namespace norn::random {

/// A key is two u64 words: (seed, offset) for the Philox layouts, and (high, low), each below 2^32, for Threefry.
enum class Algorithm : std::uint8_t { philox, threefry, torch_cuda };

enum class Distribution : std::uint8_t {
  bits,         // u32 or u64
  wide_low,     // Philox only, u64: the two halves of a whole block, one element to a block
  wide_high,    //
  unit,         // f32 or f64: what `bernoulli` compares with p; (0, 1] for Philox and [0, 1) for Threefry
  uniform,      // f32 or f64 in [0, 1)
  normal,       // f32 or f64, standard
  exponential,  // f32 or f64
  gumbel,       // f32 or f64
};

inline const char* name(Algorithm algorithm) {
  constexpr const char* kNames[] = {"philox", "threefry", "torch_cuda"};
  return kNames[static_cast<int>(algorithm)];
}

inline const char* name(Distribution distribution) {
  constexpr const char* kNames[] = {"bits",    "wide_low", "wide_high",   "unit",
                                    "uniform", "normal",   "exponential", "gumbel"};
  return kNames[static_cast<int>(distribution)];
}

/// The `value` of a draw node. A torch_cuda draw has its `threads` as one more entry at the end of the node's `sizes`.
struct Draw {
  Algorithm algorithm = Algorithm::philox;
  Distribution distribution = Distribution::bits;

  Bits pack() const { return static_cast<Bits>(algorithm) << 8 | static_cast<Bits>(distribution); }
  static Draw unpack(Bits bits) { return {static_cast<Algorithm>(bits >> 8), static_cast<Distribution>(bits & 255)}; }

  /// How many consecutive elements come from one block.
  int per_block(DType dtype) const {
    const bool wide = distribution == Distribution::wide_low || distribution == Distribution::wide_high;
    return algorithm == Algorithm::threefry || wide ? 1 : 16 / byte_width(dtype);
  }
};

}  // namespace norn::random

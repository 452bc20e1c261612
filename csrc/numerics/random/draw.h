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

  // f32 or f64, from the `bits` of that width, as tails.h says.
  laplace,
  logistic,
  cauchy,
  fine_exponential,

  // Those of the primitive `sample`, which have parameters. samplers.h has them.
  gamma,     // f32 or f64
  poisson,   // f64
  binomial,  // f64
};

constexpr bool has_two_tails(Distribution d) {
  return d >= Distribution::laplace && d <= Distribution::fine_exponential;
}

/// A key's blocks lie in *layers*, of 2^56 each. Draws that are made of several parts read each from a layer of its
/// own, and a sampler reads a further layer at each attempt. Layer 0 is the plain stream.
inline constexpr int kLogLayerBlocks = 56;
/// So many elements fit a layer, since an attempt takes two of Threefry's blocks.
inline constexpr std::int64_t kMostLayeredElements = std::int64_t{1} << (kLogLayerBlocks - 1);
/// Less than one attempt in three fails, so fewer than one element in 10^30 runs out of them.
inline constexpr int kMostAttempts = 63;
/// For the second part of a draw. It comes after all attempts at the first.
inline constexpr int kSecondLayer = 1 + kMostAttempts;
/// What an element is until an attempt is accepted. No sampler has a negative result.
inline constexpr int kOpen = -1;
/// The greatest rate or count of a sampler. An f64 has every integer that can come of it.
inline constexpr double kMostEvents = 1e15;

inline const char* name(Algorithm algorithm) {
  constexpr const char* kNames[] = {"philox", "threefry", "torch_cuda"};
  return kNames[static_cast<int>(algorithm)];
}

inline const char* name(Distribution distribution) {
  constexpr const char* kNames[] = {"bits",   "wide_low",         "wide_high", "unit",    "uniform",
                                    "normal", "exponential",      "gumbel",    "laplace", "logistic",
                                    "cauchy", "fine_exponential", "gamma",     "poisson", "binomial"};
  return kNames[static_cast<int>(distribution)];
}

/// The `value` of a draw or a sample. A torch_cuda draw has its `threads` as one more entry at the end of the node's
/// `sizes`.
struct Draw {
  Algorithm algorithm = Algorithm::philox;
  Distribution distribution = Distribution::bits;
  /// For a sampler, that of its first attempt.
  std::uint8_t layer = 0;

  Bits pack() const { return Bits{layer} << 16 | static_cast<Bits>(algorithm) << 8 | static_cast<Bits>(distribution); }
  static Draw unpack(Bits bits) {
    const auto byte = [&](int number) { return static_cast<std::uint8_t>(bits >> 8 * number); };
    return {static_cast<Algorithm>(byte(1)), static_cast<Distribution>(byte(0)), byte(2)};
  }

  /// For a sampler: the draw that it inverts.
  Draw inverted() const { return {algorithm, Distribution::bits, kSecondLayer}; }

  /// How many consecutive elements come from one block.
  int per_block(DType dtype) const {
    const bool wide = distribution == Distribution::wide_low || distribution == Distribution::wide_high;
    return algorithm == Algorithm::threefry || wide ? 1 : 16 / byte_width(dtype);
  }
};

}  // namespace norn::random

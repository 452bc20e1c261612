// Single elements and keys of the random streams, on the host.
#pragma once

#include <array>
#include <span>

#include "numerics/random/draw.h"

namespace norn::random {

/// Element `index` of a draw of u32, u64, f32 or f64 from the key (word0, word1). Only torch_cuda reads `count`, the
/// size of the whole draw, and `threads`. Needs the default floating-point mode.
Bits element(Draw draw, DType dtype, std::uint64_t word0, std::uint64_t word1, std::uint64_t index,
             std::uint64_t count = 0, std::uint64_t threads = 0);

/// Element `index` of a sampler's draw of f32 or f64, whose `parameters` have that type too.
Bits sample(Draw draw, DType dtype, std::uint64_t word0, std::uint64_t word1, std::uint64_t index,
            std::span<const Bits> parameters);

/// The words of the key that `data`, modulo 2^63, derives from a Philox or Threefry key.
std::array<std::uint64_t, 2> fold_in(Algorithm algorithm, std::uint64_t word0, std::uint64_t word1, std::uint64_t data);

/// How far a torch_cuda draw of `count` elements moves PyTorch's offset.
std::uint64_t torch_cuda_consumed(std::uint64_t count, std::uint64_t threads, int per_block);

}  // namespace norn::random

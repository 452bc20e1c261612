// Finds the block of an element in each layout, and transforms it.
#include "numerics/random/stream.h"

#include <algorithm>

#include "numerics/random/philox.h"
#include "numerics/random/samplers.h"
#include "numerics/random/threefry.h"

namespace norn::random {
namespace {

using std::uint32_t;
using std::uint64_t;
using Word = math::Scalar<uint32_t>;

constexpr uint64_t kTopBit = uint64_t{1} << 63;

Word low(uint64_t x) { return static_cast<uint32_t>(x); }
Word high(uint64_t x) { return static_cast<uint32_t>(x >> 32); }

template <class T>
Bits pack(math::Scalar<T> x) {
  return std::bit_cast<std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>(x.value);
}

std::array<Word, 4> philox_block(uint64_t seed, uint64_t offset, uint64_t number) {
  return philox_rounds<math::Scalar, std::uint32_t>({low(offset / 4), high(offset / 4), low(number), high(number)},
                                                    {low(seed), high(seed)});
}

std::array<Word, 2> threefry_block(uint64_t word0, uint64_t word1, uint64_t number) {
  return threefry<math::Scalar>({high(number), low(number)}, {low(word0), low(word1)});
}

uint64_t divide_up(uint64_t a, uint64_t b) { return a / b + (a % b != 0); }

/// The threads that PyTorch launches, in blocks of 256.
uint64_t torch_cuda_grid(uint64_t count, uint64_t threads) {
  if (threads < 256) fail(Error::Kind::argument, "torch_cuda_key: threads must be at least 256, but is {}", threads);
  return 256 * std::clamp<uint64_t>(divide_up(count, 256), 1, threads / 256);
}

template <class T>
Bits typed_element(Draw draw, uint64_t word0, uint64_t word1, uint64_t number, int slot) {
  if (draw.algorithm == Algorithm::threefry) {
    return pack(threefry_element<T>(draw.distribution, threefry_block(word0, word1, number)));
  }
  const std::array<Word, 4> words = philox_block(word0, word1, number);
  if constexpr (sizeof(T) == 4) {
    return pack(philox_pair<T>(draw.distribution, words[slot & 2], words[slot | 1])[slot & 1]);
  } else {
    return pack(philox_quad<T>(draw.distribution, words)[slot]);
  }
}

Quad<math::Scalar> attempt_words(Draw draw, uint64_t word0, uint64_t word1, uint64_t index, uint64_t attempt) {
  const uint64_t layer = (draw.layer + attempt) << kLogLayerBlocks;
  if (draw.algorithm == Algorithm::philox) return philox_block(word0, word1, layer + index);
  const auto [a, b] = threefry_block(word0, word1, layer + 2 * index);
  const auto [c, d] = threefry_block(word0, word1, layer + 2 * index + 1);
  return {a, b, c, d};
}

}  // namespace

Bits element(Draw draw, DType dtype, uint64_t word0, uint64_t word1, uint64_t index, uint64_t count, uint64_t threads) {
  const uint64_t per_block = draw.per_block(dtype);
  uint64_t number = (uint64_t{draw.layer} << kLogLayerBlocks) + index / per_block;
  auto slot = static_cast<int>(index % per_block);
  if (draw.algorithm == Algorithm::torch_cuda) {
    const uint64_t grid = torch_cuda_grid(count, threads);
    const uint64_t turn = index / grid;
    number = index % grid;
    slot = static_cast<int>(turn % per_block);
    word1 += 4 * (turn / per_block);
  }
  switch (dtype) {
    case u32: return typed_element<uint32_t>(draw, word0, word1, number, slot);
    case u64: return typed_element<uint64_t>(draw, word0, word1, number, slot);
    case f32: return typed_element<float>(draw, word0, word1, number, slot);
    case f64: return typed_element<double>(draw, word0, word1, number, slot);
    default: fail(Error::Kind::internal, "internal error: a primitive draw of {}", to_string(dtype));
  }
}

Bits sample(Draw draw, DType dtype, uint64_t word0, uint64_t word1, uint64_t index, std::span<const Bits> parameters) {
  const auto parameter = [&]<class T>(T, int number) {
    return math::Scalar<T>(std::bit_cast<T>(static_cast<typename Format<T>::Word>(parameters[number])));
  };
  return with_sampler(draw.distribution, dtype, parameter, [&](const auto& sampler) {
    const auto words = [&](int attempt) { return attempt_words(draw, word0, word1, index, attempt); };
    if (sampler.inverts().value) return pack(sampler.invert(element(draw.inverted(), u64, word0, word1, index)));
    auto result = sampler.attempt(words(0));
    for (int attempt = 1; attempt < kMostAttempts && result.value == kOpen; ++attempt)
      result = sampler.attempt(words(attempt));
    return pack(result);
  });
}

std::array<uint64_t, 2> fold_in(Algorithm algorithm, uint64_t word0, uint64_t word1, uint64_t data) {
  ensure(algorithm != Algorithm::torch_cuda, "fold_in of a torch_cuda key");
  if (algorithm == Algorithm::threefry) {
    const auto [a, b] = threefry_block(word0, word1, data & ~kTopBit);
    return {a.value, b.value};
  }
  const auto [seed, offset] = philox_quad<uint64_t>(Distribution::bits, philox_block(word0, word1, data | kTopBit));
  return {seed.value, offset.value & ~uint64_t{3}};
}

uint64_t torch_cuda_consumed(uint64_t count, uint64_t threads, int per_block) {
  return 4 * divide_up(divide_up(count, torch_cuda_grid(count, threads)), per_block);
}

}  // namespace norn::random

// Philox4x32-10 and its transforms in AVX2. `uniform` and `dropout` give Norn's bits, and `normal` nearly so.
#include "by_hand.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define NORN_AVX2 [[gnu::target("avx2,fma")]]
#define NORN_AVX2_INLINE [[gnu::target("avx2,fma"), gnu::always_inline]] inline

namespace norn::bench {
namespace {

using Wide = std::uint64_t __attribute__((vector_size(32)));
using Words = std::uint32_t __attribute__((vector_size(32)));
using Ints = std::int32_t __attribute__((vector_size(32)));
using Floats = __m256;

/// Four blocks, in the lane order 0, 2, 1, 3 that AVX2's interleaving undoes. Only a lane's low half counts.
struct Blocks {
  Wide a, b, c, d;
};

NORN_AVX2_INLINE Wide multiply(Wide x, std::uint32_t factor) {
  return Wide(_mm256_mul_epu32(__m256i(x), __m256i(Wide{} + factor)));
}

NORN_AVX2_INLINE void mix(Blocks& s, Wide key_low, Wide key_high) {
  const Wide first = multiply(s.a, 0xD2511F53), second = multiply(s.c, 0xCD9E8D57);
  s = {(s.b ^ key_low) ^ second >> 32, second, (s.d ^ key_high) ^ first >> 32, first};
}

NORN_AVX2_INLINE Words pair_up(Wide even, Wide odd) {
  return Words(_mm256_blend_epi32(__m256i(even), __m256i(odd << 32), 0b10101010));
}

template <class... Rest>
NORN_AVX2_INLINE Floats horner(Floats x, float constant, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return _mm256_set1_ps(constant);
  } else {
    return _mm256_fmadd_ps(horner(x, rest...), x, _mm256_set1_ps(constant));
  }
}

/// In (0, 1]. AVX2 converts only signed integers, so the word goes in two exact halves.
NORN_AVX2_INLINE Floats unit(Words w) {
  const Floats whole = _mm256_fmadd_ps(_mm256_cvtepi32_ps(__m256i(w >> 16)), _mm256_set1_ps(0x1p16F),
                                       _mm256_cvtepi32_ps(__m256i(w & 0xFFFF)));
  return horner(whole, 0x1p-33F, 0x1p-32F);
}

NORN_AVX2_INLINE void store_uniform(Words w, const float*, float* y, std::int64_t at) {
  const Floats u = unit(w);
  _mm256_storeu_ps(y + at, Floats(Ints(u) & (u < 1.0F)));
}

NORN_AVX2_INLINE void store_dropout(Words w, const float* x, float* y, std::int64_t at) {
  const Floats scaled = _mm256_loadu_ps(x + at) * static_cast<float>(1 / 0.9);
  _mm256_storeu_ps(y + at, Floats(Ints(scaled) & (unit(w) < 0.9F)));
}

template <void kStore(Words, const float*, float*, std::int64_t)>
NORN_AVX2_INLINE void store_in_order(const Blocks& s, const float* x, float* y, std::int64_t at) {
  const __m256i front = __m256i(pair_up(s.a, s.b)), back = __m256i(pair_up(s.c, s.d));
  kStore(Words(_mm256_unpacklo_epi64(front, back)), x, y, at);
  kStore(Words(_mm256_unpackhi_epi64(front, back)), x, y, at + 8);
}

/// Box and Muller's transform, with Taylor series of the degrees that minimax ones need for f32.
NORN_AVX2_INLINE void store_normal(const Blocks& s, const float*, float* y, std::int64_t at) {
  const Ints bits = Ints(unit(pair_up(s.a, s.c)));
  const Ints power = (bits - 0x3F3504F3) >> 23;
  const Floats f = Floats(bits - (power << 23)) - 1.0F;
  const Floats series = horner(f, -2.F, 1.F, -2.F / 3, 0.5F, -0.4F, 1.F / 3, -2.F / 7, 0.25F, -2.F / 9, 0.2F);
  const Floats radius =
      _mm256_sqrt_ps(_mm256_fmadd_ps(_mm256_cvtepi32_ps(__m256i(power)), _mm256_set1_ps(-1.3862944F), f * series));

  const Words angle = pair_up(s.b, s.d), quadrant = angle + (1U << 29);
  const Floats r = _mm256_cvtepi32_ps(__m256i(angle << 2)) * (1.5707964F * 0x1p-32F), square = r * r;
  const Floats sine = r * horner(square, 1.F, -1.F / 6, 1.F / 120, -1.F / 5040);
  const Floats cosine = horner(square, 1.F, -0.5F, 1.F / 24, -1.F / 720, 1.F / 40320);
  const Floats odd = Floats(quadrant << 1);
  const Floats first = _mm256_blendv_ps(sine, cosine, odd) * Floats(Words(radius) ^ (quadrant & 1U << 31));
  const Floats second =
      _mm256_blendv_ps(cosine, sine, odd) * Floats(Words(radius) ^ ((quadrant ^ Words(odd)) & 1U << 31));
  _mm256_storeu_ps(y + at, _mm256_unpacklo_ps(first, second));
  _mm256_storeu_ps(y + at + 8, _mm256_unpackhi_ps(first, second));
}

/// Two independent sets of blocks hide the multiplier's latency.
template <void kStore(const Blocks&, const float*, float*, std::int64_t)>
NORN_AVX2 void kernel(std::uint64_t seed, std::uint64_t tick, const float* x, float* y, std::int64_t begin,
                      std::int64_t end) {
  Wide keys[10][2];
  for (std::uint64_t round = 0; round < 10; ++round) {
    keys[round][0] = Wide{} + (seed + round * 0x9E3779B9);
    keys[round][1] = Wide{} + ((seed >> 32) + round * 0xBB67AE85);
  }
  const Wide ticks = Wide{} + tick;
  Wide block = Wide{0, 2, 1, 3} + static_cast<std::uint64_t>(begin / 4);
  for (std::int64_t at = begin; at < end; at += kHandStep, block += 8) {
    Blocks early{ticks, ticks >> 32, block, block >> 32}, late{ticks, ticks >> 32, block + 4, (block + 4) >> 32};
#pragma GCC unroll 10
    for (const auto& key : keys) {
      mix(early, key[0], key[1]);
      mix(late, key[0], key[1]);
    }
    kStore(early, x, y, at);
    kStore(late, x, y, at + kHandStep / 2);
  }
}

}  // namespace

HandKernel hand_kernel(std::string_view workload) {
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return nullptr;
  if (workload == "uniform") return kernel<store_in_order<store_uniform>>;
  if (workload == "dropout") return kernel<store_in_order<store_dropout>>;
  return workload == "normal" ? kernel<store_normal> : nullptr;
}

}  // namespace norn::bench

#else

norn::bench::HandKernel norn::bench::hand_kernel(std::string_view) { return nullptr; }

#endif

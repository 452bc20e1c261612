// The integer form of a Bernoulli draw on Philox words.
#include "numerics/random/philox.h"

#include <algorithm>

namespace norn::random {

std::uint32_t bernoulli_threshold(float p) {
  if (!(p > 0)) return 0;
  // A word succeeds when float(word) + 0.5 rounds below `scaled`. Floats below 2^32 are at most 256 apart, so the
  // first word that fails is near it.
  const float scaled = std::min(p, 1.0f) * 0x1p32f;
  std::int64_t failing = static_cast<std::int64_t>(scaled) + 1;
  for (int step = 128; step > 0; step /= 2) {
    if (static_cast<float>(failing - step) + 0.5f >= scaled) failing -= step;
  }
  return static_cast<std::uint32_t>(failing);
}

}  // namespace norn::random

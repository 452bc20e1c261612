// Horner's rule.
#pragma once

#include "numerics/math/coefficients.h"
#include "numerics/math/format.h"

namespace norn::math {

/// The polynomial times `scale`, a power of two that goes into the coefficients and so costs nothing.
template <template <class> class V, class T, std::size_t N>
V<T> polynomial(V<T> x, const std::array<T, N>& terms, std::type_identity_t<T> scale = 1) {
  V<T> sum = terms[N - 1] * scale;
  for (std::size_t i = N - 1; i-- > 0;) sum = fma(sum, x, terms[i] * scale);
  return sum;
}

}  // namespace norn::math

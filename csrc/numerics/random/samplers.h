// The *samplers*: distributions that take attempts until one is accepted. Their bits are frozen.
//
// A sampler is made from an element's parameters. `attempt(words)` gives the element, or kOpen if it rejects these
// words. What it computes from the parameters alone, a kernel lifts out of its loop.
//
// Where `inverts()` holds it takes no attempts, and the element is `invert(bits)`
// of its 64 bits in kSecondLayer. A wrong parameter gives NaN at once.
#pragma once

#include "numerics/random/counts.h"
#include "numerics/random/gamma.h"

namespace norn::random {

/// Calls `use` with the sampler of a distribution. `parameter(T{}, n)` gives parameter number n as a V<T>.
template <class Parameter, class Use>
auto with_sampler(Distribution distribution, DType dtype, Parameter parameter, Use use) {
  if (distribution == Distribution::poisson) return use(Poisson(parameter(double{}, 0)));
  if (distribution == Distribution::binomial) return use(Binomial(parameter(double{}, 0), parameter(double{}, 1)));
  return dtype == f32 ? use(Gamma(parameter(float{}, 0))) : use(Gamma(parameter(double{}, 0)));
}

}  // namespace norn::random

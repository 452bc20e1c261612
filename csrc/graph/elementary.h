// The list of the primitives on floats that a template of numerics/ computes.
//
// A row is ROW(name, arity, cost, call), where the call's operands are x and y. From it follow the enumerator, the
// record, the evaluation on the host and the tracing into kernels. A public row also defines the C++ function, which
// include/norn/ops.h declares, and the operation of the text format.
#pragma once

#define NORN_RELEASED_FUNCTIONS(ROW)    \
  ROW(exp, 1, 16, math::exp(x))         \
  ROW(exp2, 1, 15, math::exp2(x))       \
  ROW(expm1, 1, 22, math::expm1(x))     \
  ROW(log, 1, 26, math::log(x))         \
  ROW(log2, 1, 26, math::log2(x))       \
  ROW(log1p, 1, 32, math::log1p(x))     \
  ROW(sin, 1, 70, math::sin(x))         \
  ROW(cos, 1, 70, math::cos(x))         \
  ROW(tanh, 1, 32, math::tanh(x))       \
  ROW(sigmoid, 1, 28, math::sigmoid(x)) \
  ROW(erf, 1, 36, math::erf(x))         \
  ROW(erfc, 1, 50, math::erfc(x))       \
  ROW(erfinv, 1, 60, math::erfinv(x))   \
  ROW(atan2, 2, 40, math::atan2(x, y))

// These came after release 0.1, so their C++ functions are declared with NORN_YIELDS. A new row goes here.
#define NORN_YIELDING_FUNCTIONS(ROW)   \
  ROW(tan, 1, 76, math::tan(x))        \
  ROW(asin, 1, 28, math::asin(x))      \
  ROW(acos, 1, 30, math::acos(x))      \
  ROW(atan, 1, 32, math::atan(x))      \
  ROW(sinh, 1, 28, math::sinh(x))      \
  ROW(cosh, 1, 24, math::cosh(x))      \
  ROW(asinh, 1, 56, math::asinh(x))    \
  ROW(acosh, 1, 48, math::acosh(x))    \
  ROW(atanh, 1, 36, math::atanh(x))    \
  ROW(lgamma, 1, 160, math::lgamma(x)) \
  ROW(digamma, 1, 150, math::digamma(x))

#define NORN_PUBLIC_FUNCTIONS(ROW) NORN_RELEASED_FUNCTIONS(ROW) NORN_YIELDING_FUNCTIONS(ROW)

// Only composites reach these: `gelu` the first, and the draws their own copies, whose bits never change.
#define NORN_PRIVATE_FUNCTIONS(ROW)                   \
  ROW(gaussian_cdf, 1, 24, math::gaussian_cdf(x))     \
  ROW(stream_erf, 1, 36, random::stream_erf(x))       \
  ROW(stream_erfinv, 1, 60, random::stream_erfinv(x)) \
  ROW(stream_exp2, 1, 15, random::stream_exp2(x))     \
  ROW(stream_hazard, 1, 20, random::stream_minus_log_complement(x))

#define NORN_ELEMENTARY_FUNCTIONS(ROW) NORN_PUBLIC_FUNCTIONS(ROW) NORN_PRIVATE_FUNCTIONS(ROW)

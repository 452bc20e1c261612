// The list of the primitives on floats that a template of numerics/ computes.
//
// A row is ROW(name, arity, cost, call), where the call's operands are x and y. From it follow the enumerator, the
// record, the evaluation on the host and the tracing into kernels. A public row also defines the C++ function, which
// include/norn/ops.h declares, and the operation of the text format.
#pragma once

#define NORN_PUBLIC_FUNCTIONS(ROW)      \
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

// Only composites reach these: `gelu` the first, and the draws their own copies, whose bits never change.
#define NORN_PRIVATE_FUNCTIONS(ROW)               \
  ROW(gaussian_cdf, 1, 24, math::gaussian_cdf(x)) \
  ROW(stream_erf, 1, 36, random::stream_erf(x))   \
  ROW(stream_erfinv, 1, 60, random::stream_erfinv(x))

#define NORN_ELEMENTARY_FUNCTIONS(ROW) NORN_PUBLIC_FUNCTIONS(ROW) NORN_PRIVATE_FUNCTIONS(ROW)

// Conversions between PTX's number formats, exact in every rounding mode.
#pragma once

#include "ptx/program.h"

namespace sim {

// The value of one element of a floating-point type.
double decode(u64 bits, Type type);

// Rounds once to a floating-point type.
u64 encode(double value, Type type, Rounding rounding);

// A subnormal becomes the zero of its sign.
u64 flush_subnormal(u64 bits, Type type);

// Applies `.sat` and `.ftz` while encoding a result.
u64 finish(double value, Type type, Rounding rounding, bool saturate, bool flush);

// a * b + c for 16-bit operands, rounded to odd so that a later rounding to 16 bits is the only one that shows.
double fma_to_odd(double a, double b, double c);

// `cvt` from mode.type to mode.result. A non-zero mode.option rounds to an integer first.
u64 convert(u64 bits, const Mode& mode);

}  // namespace sim

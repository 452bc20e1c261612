// Finds the numbers that reach an f64 computation by way of an f32 that nobody asked for.
#pragma once

#include "frontend/ops/builder.h"

namespace norn::ops {

/// A warning for each such place. In `where(mask, a, 0.0) * x`, with an f64 scalar a and an f64 tensor x, `where` has
/// no float tensor to take its type from. It gives f32, so the product has only 24 bits of a.
std::vector<std::string> lost_precision(const Builder& b);

}  // namespace norn::ops

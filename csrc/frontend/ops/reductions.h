// The step that reductions and layers share.
#pragma once

#include "frontend/ops/builder.h"

namespace norn::ops {

/// A reduction primitive over sorted axes, of which there may be none. Over no elements, `max` and `min` give a value
/// that the caller must not let through.
Value reduce(Builder& b, Op op, const Value& x, const std::vector<int>& axes, bool keepdims);

}  // namespace norn::ops

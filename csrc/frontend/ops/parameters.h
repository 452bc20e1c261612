// An operation's parameters, read from its C++ declaration.
#pragma once

#include "frontend/ops/table.h"

namespace norn::ops {

/// Reads "Fusion& fusion, const Value& x, int axis = -1" as `x` and `axis=-1`. `DrawOptions` gives one parameter for
/// each of its fields. A default is `{}`, a number, a string, or a word such as `true` or `f32`. The names point into
/// `declared`.
std::vector<Operation::Parameter> read_parameters(std::string_view declared);

}  // namespace norn::ops

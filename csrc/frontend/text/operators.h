// The infix and prefix operators, and what they do to integers, dims and values.
#pragma once

#include <span>

#include "frontend/ops/argument.h"

namespace norn::text {

/// Python's precedence, loosest first.
enum class Level : std::uint8_t { comparison, bit_or, bit_xor, bit_and, shift, sum, product, prefix, power };

struct Operator {
  std::string_view symbol;
  /// The operation that it is on values.
  std::string_view operation;
  Level level;
};

std::span<const Operator> operators();

/// Integers are computed exactly, dims stay dims where they can, and anything else becomes the operation's call.
ops::Arg apply_infix(Fusion& fusion, const Operator& op, const ops::Arg& left, const ops::Arg& right);
ops::Arg apply_prefix(Fusion& fusion, const Operator& op, const ops::Arg& operand);

}  // namespace norn::text

// The shape rule and the derivative of a custom operation, from text. docs/embedding.md defines both forms.
#pragma once

#include <norn/custom.h>

namespace norn::text {

struct CustomSignature {
  decltype(CustomOp::shape_rule) shape_rule;
  std::size_t operand_count = 0, result_count = 0;
};

/// Reads a text such as `(x: T[..., n]) -> (y: T[..., n // 2])`. Errors name `operation`.
CustomSignature parse_signature(std::string_view operation, std::string text);

/// Reads functions, of which the last is the derivative. As with any function, its body is checked when it is called.
/// It may call the operations that `registry` has by then, which must last until that call.
CustomDerivative parse_derivative(std::string_view operation, std::string text, const CustomSignature& signature,
                                  const Registry& registry);

}  // namespace norn::text

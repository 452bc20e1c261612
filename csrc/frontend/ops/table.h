// The operations by name, with their parameters: what the parser calls and the printer spells.
#pragma once

#include <functional>
#include <span>

#include "frontend/ops/argument.h"

namespace norn::ops {

struct Operation {
  struct Parameter {
    std::string_view name;
    /// None when the argument must be given.
    std::optional<Arg> fallback;
  };
  std::string_view name;
  std::vector<Parameter> parameters;
  /// Takes one argument for each parameter.
  std::function<Arg(Fusion&, const Operation&, std::span<const Arg>)> invoke;
};

std::span<const Operation> operations();
/// Null when there is none.
const Operation* find_operation(std::string_view name);

}  // namespace norn::ops

// What a Solver holds, for the files that implement it.
#pragma once

#include "symbolic/knowledge.h"

namespace norn::sym {

struct Solver::State {
  /// Knowledge of the same symbols from `conditions` alone, or nothing when they contradict each other.
  std::optional<Knowledge> replay(std::span<const Condition> conditions) const;

  /// One for each symbol, empty for a hidden one.
  std::vector<std::string> names;
  std::vector<Requirement> requirements;
  Knowledge knowledge;
};

}  // namespace norn::sym

// What a Solver holds, for the files that implement it.
#pragma once

#include "symbolic/knowledge.h"

namespace norn::sym {

struct Solver::State {
  struct Declaration {
    std::string name;
    Range range{0};
  };

  /// Knowledge of the same symbols from `conditions` alone, or nothing when they contradict each other.
  std::optional<Knowledge> replay(std::span<const Condition> conditions) const;

  /// One for each symbol.
  std::vector<Declaration> declarations;
  std::vector<Requirement> requirements;
  Knowledge knowledge;
};

}  // namespace norn::sym

// What a Solver holds, for the files that implement it.
#pragma once

#include <mutex>

#include "symbolic/knowledge.h"

namespace norn::sym {

struct Solver::State {
  State() = default;
  /// Cheap, since each declaration and each requirement makes a new state.
  State(const State& other) : names(other.names), requirements(other.requirements), knowledge(other.knowledge) {}
  State& operator=(const State&) = delete;

  /// Knowledge of the same symbols from `conditions` alone, or nothing when they contradict each other.
  std::optional<Knowledge> replay(std::span<const Condition> conditions) const;
  /// The state after `solver.require`, where this is the solver's, without its limit. Null if it would be the same.
  std::shared_ptr<const State> after(const Solver& solver, const Condition& condition, std::string_view origin) const;
  void name_new_symbols();

  /// One for each symbol, empty for a hidden one.
  SharedVector<std::string> names;
  SharedVector<Requirement> requirements;
  Knowledge knowledge;

  /// The requirements in one piece, from when they are first asked for.
  mutable std::vector<Requirement> listed;
  mutable std::once_flag listing;
};

}  // namespace norn::sym

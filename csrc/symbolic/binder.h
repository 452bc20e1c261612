// Finds the values of the dims from the sizes of a call's arguments, and checks them.
#pragma once

#include "symbolic/solver.h"
#include "symbolic/tape.h"

namespace norn::sym {

/// Immutable, so calls may share it between threads.
class Binder {
 public:
  struct Input {
    std::string name;
    /// Canonical sizes work too, but the declared ones give messages in the user's own words.
    Shape shape;
  };

  Binder() : Binder(Solver(), {}) {}
  Binder(Solver dims, std::vector<Input> inputs);

  /// The dims that no input fixes, in declaration order. A call passes their values.
  const std::vector<Symbol>& free_dims() const;
  /// How many slots `bind` needs. Those from `Solver::symbol_count` on are scratch, and free for reuse afterwards.
  int slot_count() const;

  /// Writes each symbol's value to `slots[symbol]`. `sizes` holds every input's sizes, input after input; the caller
  /// has checked the ranks. Allocates nothing unless it throws: an `Error::Kind::argument` that names the argument, the
  /// axis, the size and the requirement.
  void bind(std::span<const std::int64_t> sizes, std::span<const std::int64_t> free_values, std::int64_t* slots) const;

  struct Plan;

 private:
  std::shared_ptr<const Plan> plan_;
};

}  // namespace norn::sym

// Expressions compiled for evaluation on the call path.
#pragma once

#include "symbolic/expr.h"

namespace norn::sym {

/// Straight-line code over an array of slots. Symbol s is slot s; the tape's own values take the slots from `first` on.
class Tape {
 public:
  explicit Tape(int first = 0);
  /// The slot that holds `e` after `run`. Equal subexpressions share their steps.
  int add(const Expr& e);
  /// One past the last slot that `run` writes.
  int end() const;
  /// Allocates nothing. Division by zero gives 0. False when a value overflows.
  bool run(std::int64_t* slots) const;
};

}  // namespace norn::sym

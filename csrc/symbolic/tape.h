// Expressions compiled for evaluation on the call path.
#pragma once

#include <map>
#include <tuple>
#include <unordered_map>

#include "symbolic/expr.h"

namespace norn::sym {

/// Straight-line code over an array of slots. Symbol s is slot s; the tape's own values take the slots from `first` on.
class Tape {
 public:
  explicit Tape(int first = 0);
  /// The slot that holds `e` after `run`. Equal subexpressions share their steps.
  int add(const Expr& e);
  /// Likewise for a number, which may be the least of all, as no Expr can.
  int add_constant(std::int64_t value) { return emit(Code::constant, 0, value); }
  /// Writes `e` to the slot of `symbol`, which no earlier step may have read.
  void assign(Symbol symbol, const Expr& e);
  /// One past the last slot that `run` writes.
  int end() const;
  /// Allocates nothing. Division by zero gives 0. False when a value overflows.
  bool run(std::int64_t* slots) const;

 private:
  /// The first five take `right` as a number, and the rest as a slot.
  enum class Code : std::uint8_t { constant, copy, offset, scale, shift, add, subtract, multiply, floor_div, min, max };
  struct Step {
    Code code;
    int result, left;
    std::int64_t right;
  };
  int emit(Code code, int left, std::int64_t right);
  int add_atom(const Atom& atom);
  /// The product of a term's atoms, of which it has some.
  int add_product(const Term& term);

  int end_;
  std::vector<Step> steps_;
  std::map<std::tuple<Code, int, std::int64_t>, int> step_slots_;
  std::unordered_map<Expr, int> expression_slots_;
};

}  // namespace norn::sym

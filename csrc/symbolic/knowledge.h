// What is known about the symbols, in solved form: ranges, replacements, and the constraints that neither captures.
#pragma once

#include "symbolic/constraints.h"
#include "symbolic/prover.h"
#include "symbolic/solver.h"

namespace norn::sym {

/// Cheap to copy.
class Knowledge {
 public:
  struct Entry {
    Interval range{0};
    /// Set once an equality has eliminated the symbol. It may mention symbols that were eliminated later.
    std::optional<Expr> replacement;
    /// For a hidden symbol, its exact value over declared dims.
    std::optional<Ratio> definition;
  };

  Symbol add_symbol();
  const SharedVector<Entry>& symbols() const { return symbols_; }
  const Constraints& constraints() const { return constraints_; }
  /// Whether the symbol occurs in canonical forms.
  bool is_live(Symbol symbol) const { return !symbols_[symbol].replacement && !symbols_[symbol].range.is_point(); }

  /// False when the condition cannot hold, after which this object has no meaning.
  [[nodiscard]] bool assume(const Condition& condition);
  /// Carries the ranges through all constraints, where `assume` stops after a few. False as for `assume`.
  [[nodiscard]] bool tighten();

  Truth decide(const Condition& condition) const;
  Expr canonical(const Expr& e) const;
  Interval interval(const Expr& e) const;
  /// The exact value of `e` over declared dims.
  Ratio over_dims(const Expr& e) const;
  Expr without_hidden(const Expr& e) const;

 private:
  /// Knows the ranges, and the constraints near `subject`.
  Prover prover(const Expr& subject) const;
  /// Knows the ranges alone, which is all that intervals use.
  Prover range_prover() const;
  Expr canonical(const Expr& e, std::optional<Prover>& prover, int rewrites_left) const;
  Ratio hidden_over_dims(Symbol hidden) const;
  bool is_proven_nonzero(const Expr& e, Prover& prover) const;

  bool propagate(std::vector<Constraints::Id> queue, std::size_t budget);
  bool revisit(Constraints::Id id);
  bool absorb(const Constraint& constraint);
  bool absorb_zero(const Expr& e);
  bool absorb_nonzero(const Expr& e);
  bool absorb_nonnegative(const Expr& e);
  bool keep(const Constraint& constraint);

  bool solve_for_symbol(const Expr& e);
  bool solve_divisibility(const Expr& e);
  /// As `absorb`, or nothing where the constraint has to be kept.
  std::optional<bool> solve_periodic(const Constraint& constraint, Symbol symbol);
  void eliminate(Symbol symbol, const Expr& replacement);
  void parametrize(Symbol symbol, const Expr& step, std::int64_t first);

  bool narrow(const Expr& nonnegative);
  bool narrow_linear(const Expr& nonnegative);
  bool narrow(const Atom& atom, const Interval& bounds);

  SharedVector<Entry> symbols_;
  Constraints constraints_;
  /// The symbols whose range or replacement has changed since their constraints were last absorbed.
  std::vector<Symbol> changed_;
  int hidden_left_ = 0;
};

}  // namespace norn::sym

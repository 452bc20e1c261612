// Queries of what is known: canonical forms, proofs and ranges.
#include "symbolic/knowledge.h"

#include "symbolic/polynomial.h"
#include "symbolic/shorten.h"

namespace norn::sym {
namespace {

/// Bounds the chains of rewriting by unsolved equalities, which need not end. Stopping early is sound.
constexpr int kRewriteDepth = 6;

}  // namespace

Symbol Knowledge::add_symbol() {
  symbols_.push_back({});
  return static_cast<Symbol>(symbols_.size() - 1);
}

Prover Knowledge::range_prover() const {
  return Prover({[this](Symbol symbol) { return symbols_[symbol].range; }});
}

Prover Knowledge::prover(const Expr& subject) const {
  Premises premises{[this](Symbol symbol) { return symbols_[symbol].range; }};
  for (const Constraints::Id id : constraints_.near(subject)) {
    const Constraint& constraint = constraints_[id];
    if (constraint.kind != Constraint::Kind::nonzero) premises.facts.push_back(constraint.value);
    if (constraint.kind == Constraint::Kind::zero) premises.facts.push_back(-constraint.value);
  }
  return Prover(std::move(premises));
}

Expr Knowledge::canonical(const Expr& e) const {
  if (e.constant()) return e;
  std::optional<Prover> on_demand;
  return canonical(e, on_demand, kRewriteDepth);
}

Expr Knowledge::canonical(const Expr& e, std::optional<Prover>& on_demand, int rewrites_left) const {
  const auto visit = [&](const Expr& part) { return canonical(part, on_demand, rewrites_left); };
  const Expr result = map_atoms(e, [&](const Atom& atom) -> std::optional<Expr> {
    if (atom.kind == Atom::Kind::symbol) {
      ensure(static_cast<std::size_t>(atom.symbol) < symbols_.size(), "a size mentions only its own fusion's dims");
      const Entry& entry = symbols_[atom.symbol];
      if (is_live(atom.symbol)) return std::nullopt;
      return entry.replacement ? visit(*entry.replacement) : checked(entry.range.min);
    }
    const Expr left = visit(atom.left), right = visit(atom.right);
    if (!constraints_.are_few()) return prover(left - right).apply_simplified(atom.kind, left, right);
    if (!on_demand) on_demand = prover(e);
    return on_demand->apply_simplified(atom.kind, left, right);
  });
  if (rewrites_left == 0) return result;
  for (const Constraints::Id id : constraints_.equalities_near(result)) {
    const Constraint& constraint = constraints_[id];
    const Expr multiples = divide(result, Expr::sum({constraint.value.terms()[constraint.pivot]})).quotient;
    if (multiples != 0) return canonical(result - multiples * constraint.value, on_demand, rewrites_left - 1);
  }
  return result;
}

bool Knowledge::is_proven_nonzero(const Expr& e, Prover& proofs) const {
  if (const auto value = e.constant()) return *value != 0;
  if (constant_term(e) % content(e) != 0) return true;
  const Expr reduced = divide_by_content(e);
  for (const Constraints::Id id : constraints_.near(reduced)) {
    const Constraint& constraint = constraints_[id];
    if (constraint.kind == Constraint::Kind::nonzero && (constraint.value == reduced || constraint.value == -reduced))
      return true;
  }
  return proofs.is_nonnegative(reduced - 1) || proofs.is_nonnegative(-reduced - 1);
}

Truth Knowledge::decide(const Condition& condition) const {
  const auto [left, relation, right] = condition;
  const Expr margin = left == right ? Expr() : canonical(canonical(right) - canonical(left));
  if (const auto value = margin.constant()) return holds(0, relation, *value) ? Truth::yes : Truth::no;
  Prover proofs = prover(margin);
  if (relation == Relation::lt || relation == Relation::le) {
    const Expr slack = relation == Relation::lt ? margin - 1 : margin;
    return proofs.is_nonnegative(slack) ? Truth::yes : proofs.is_nonnegative(-slack - 1) ? Truth::no : Truth::unknown;
  }
  if (shorten(margin) == 0 || (proofs.is_nonnegative(margin) && proofs.is_nonnegative(-margin)))
    return relation == Relation::eq ? Truth::yes : Truth::no;
  if (is_proven_nonzero(margin, proofs)) return relation == Relation::eq ? Truth::no : Truth::yes;
  return Truth::unknown;
}

Interval Knowledge::interval(const Expr& e) const {
  const Expr form = canonical(e);
  if (const auto value = form.constant()) return {*value, *value};
  // The variable part is bounded on its own, so that the ends round inwards to values that `e` can take.
  const std::int64_t offset = constant_term(form), step = content(form);
  const Expr part = divide_by_content(form - offset);
  Prover proofs = range_prover();
  Interval bounds = proofs.interval(part);
  for (const Constraints::Id id : constraints_.near(part)) {
    const Constraint& constraint = constraints_[id];
    if (constraint.kind == Constraint::Kind::nonzero) continue;
    const bool exact = constraint.kind == Constraint::Kind::zero;
    const Interval below = proofs.interval(part - constraint.value), above = proofs.interval(part + constraint.value);
    bounds = intersect(bounds, exact ? intersect(below, above) : Interval(below.min, above.max));
  }
  return intersect(bounds * Interval(step, step) + Interval(offset, offset), proofs.interval(e));
}

/// Prefers a dim that is `step * hidden + offset`, which stays simple whatever happens to the other dims.
Ratio Knowledge::hidden_over_dims(Symbol hidden) const {
  const Expr self = Expr::symbol(hidden);
  for (const Symbol dim : symbols_of(symbols_[hidden].definition->numerator())) {
    const Expr form = canonical(Expr::symbol(dim));
    if (form - constant_term(form) == content(form) * self && !form.constant()) {
      return Ratio::over_positive(Expr::symbol(dim) - constant_term(form), content(form));
    }
  }
  return *symbols_[hidden].definition;
}

Ratio Knowledge::over_dims(const Expr& e) const {
  Ratio total;
  for (const Term& term : e.terms()) {
    Ratio value = term.coefficient;
    for (const Atom& atom : term.atoms) {
      if (atom.kind == Atom::Kind::symbol) {
        value = value * (symbols_[atom.symbol].definition ? hidden_over_dims(atom.symbol) : to_expr(atom));
      } else {
        value = value * apply(atom.kind, without_hidden(atom.left), without_hidden(atom.right));
      }
    }
    total = total + value;
  }
  return total;
}

Expr Knowledge::without_hidden(const Expr& e) const {
  if (!mentions(e, [&](Symbol symbol) { return symbols_[symbol].definition.has_value(); })) return e;
  Expr total;
  for (const Term& term : e.terms()) total = total + floor(over_dims(Expr::sum({term})));
  return total;
}

}  // namespace norn::sym

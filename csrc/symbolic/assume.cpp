// Adding a condition to what is known: solving equalities, and propagating ranges.
#include <numeric>
#include <unordered_set>
#include <utility>

#include "symbolic/knowledge.h"
#include "symbolic/polynomial.h"

namespace norn::sym {
namespace {

using Kind = Constraint::Kind;

/// Propagation need not reach a fixed point, as in `a < b, b * b < a`, and stopping early is sound. It absorbs each
/// constraint about so many times at most.
constexpr std::size_t kRounds = 24;
/// Among many constraints, a new one has only so many looked at again. In a chain `a > b > c ...` each link would else
/// move the ranges of all before it.
constexpr std::size_t kRevisits = 16;
constexpr int kHiddenInOneStep = 8;
/// How many values at each end of a range are tried against a constraint on one symbol.
constexpr int kScanLength = 64;

/// The x in [0, modulus) with `a * x == b` modulo `modulus`, to which a is coprime.
std::int64_t solve_congruence(Wide a, Wide b, Wide modulus) {
  const auto reduce = [&](Wide x) { return x - modulus * floor_quotient(x, modulus); };
  Wide remainder = modulus, next_remainder = reduce(a), inverse = 0, next_inverse = 1;
  while (next_remainder != 0) {
    const Wide quotient = remainder / next_remainder;
    remainder = std::exchange(next_remainder, remainder - quotient * next_remainder);
    inverse = std::exchange(next_inverse, inverse - quotient * next_inverse);
  }
  return checked(reduce(reduce(inverse) * reduce(b)));
}

bool has_no_products(const Expr& e) {
  return std::ranges::all_of(e.terms(), [](const Term& term) {
    return term.atoms.empty() ||
           (term.atoms.size() == 1 && has_no_products(term.atoms[0].left) && has_no_products(term.atoms[0].right));
  });
}

/// A multiple of every divisor in `e`, or more than `kScanLength`.
std::int64_t period(const Expr& e) {
  std::int64_t result = 1;
  for (const Atom& atom : atoms_of(e)) {
    if (atom.kind != Atom::Kind::floor_div) continue;
    const std::int64_t divisor = std::min<std::int64_t>(atom.right.constant().value_or(INT64_MAX), kScanLength + 1);
    result = std::min<std::int64_t>(std::lcm(result, divisor * period(atom.left)), kScanLength + 1);
  }
  return result;
}

std::optional<Symbol> lone_symbol(const Term& term) {
  if (term.atoms.size() == 1 && term.atoms[0].kind == Atom::Kind::symbol) return term.atoms[0].symbol;
  return std::nullopt;
}

/// The most deeply nested term, and of those the longest, so that no other term can bring it back.
std::size_t choose_pivot(const Expr& e) {
  const auto rank = [](const Term& term) {
    return std::tuple(!term.atoms.empty(), Expr::sum({term}).depth(), term.atoms.size(),
                      std::abs(term.coefficient) == 1);
  };
  std::size_t best = 0;
  for (std::size_t i = 1; i < e.terms().size(); ++i) {
    if (rank(e.terms()[i]) >= rank(e.terms()[best])) best = i;
  }
  return best;
}

}  // namespace

bool Knowledge::assume(const Condition& condition) {
  const Expr margin = condition.right - condition.left - (condition.relation == Relation::lt ? 1 : 0);
  const Kind kind = condition.relation == Relation::eq   ? Kind::zero
                    : condition.relation == Relation::ne ? Kind::nonzero
                                                         : Kind::nonnegative;
  hidden_left_ = kHiddenInOneStep;
  const bool few = constraints_.are_few();
  if (!absorb({kind, margin})) return false;
  return few ? propagate(constraints_.all(), kRounds * constraints_.size()) : propagate({}, kRevisits);
}

bool Knowledge::tighten() {
  hidden_left_ = kHiddenInOneStep;
  // What `assume` left undone lies before the newest.
  std::vector<Constraints::Id> queue = constraints_.all();
  std::ranges::reverse(queue);
  return propagate(std::move(queue), kRounds * constraints_.size());
}

/// Absorbs the constraints in `queue` again, and those of each symbol that changes, until the budget is spent.
bool Knowledge::propagate(std::vector<Constraints::Id> queue, std::size_t budget) {
  std::unordered_set<Constraints::Id> waiting(queue.begin(), queue.end());
  const auto enqueue = [&](Constraints::Id id) {
    if (queue.size() < budget && waiting.insert(id).second) queue.push_back(id);
  };
  for (std::size_t next = 0;; ++next) {
    if (!changed_.empty() && constraints_.are_few()) std::ranges::for_each(constraints_.all(), enqueue);
    for (const Symbol symbol : std::exchange(changed_, {})) {
      const std::span<const Constraints::Id> ids = constraints_.mentioning(symbol);
      // No constraint may keep a symbol that has gone from canonical forms. That happens once to each.
      if (!is_live(symbol)) budget += ids.size();
      for (std::size_t i = ids.size(); i-- > 0 && queue.size() < budget;) enqueue(ids[i]);
    }
    if (next == queue.size()) return true;
    waiting.erase(queue[next]);
    if (constraints_.has(queue[next]) && !revisit(queue[next])) return false;
  }
}

bool Knowledge::revisit(Constraints::Id id) {
  // Among many, an inequality that keeps its form only passes ranges on. Proofs would cost far more, and find little.
  const std::span<const Symbol> symbols = constraints_.symbols(id);
  if (!constraints_.are_few() && constraints_[id].kind == Kind::nonnegative && symbols.size() > 1 &&
      std::ranges::all_of(symbols, [&](Symbol symbol) { return is_live(symbol); }))
    return narrow(constraints_[id].value);
  // A constraint leaves while it is absorbed, so that it cannot prove itself.
  return absorb(constraints_.take(id));
}

bool Knowledge::absorb(const Constraint& constraint) {
  const Expr e = canonical(constraint.value);
  return constraint.kind == Kind::zero      ? absorb_zero(e)
         : constraint.kind == Kind::nonzero ? absorb_nonzero(e)
                                            : absorb_nonnegative(e);
}

bool Knowledge::absorb_zero(const Expr& e) {
  if (e == 0) return true;
  Prover proofs = prover(e);
  if (is_proven_nonzero(e, proofs)) return false;
  const Expr reduced = divide_by_content(e);
  if (solve_for_symbol(reduced)) return true;
  if (solve_divisibility(reduced)) return absorb({Kind::zero, reduced});
  return narrow(reduced) && narrow(-reduced) && keep({Kind::zero, reduced, choose_pivot(reduced)});
}

bool Knowledge::absorb_nonzero(const Expr& e) {
  if (e == 0) return false;
  Prover proofs = prover(e);
  if (is_proven_nonzero(e, proofs)) return true;
  if (proofs.is_nonnegative(e)) return absorb_nonnegative(e - 1);
  if (proofs.is_nonnegative(-e)) return absorb_nonnegative(-e - 1);
  return keep({Kind::nonzero, divide_by_content(e)});
}

bool Knowledge::absorb_nonnegative(const Expr& e) {
  const Expr reduced = divide_by_content(e);
  if (range_prover().interval(reduced).min >= 0) return true;
  if (prover(reduced).is_nonnegative(-reduced)) return absorb_zero(reduced);
  if (!narrow(reduced)) return false;
  return prover(reduced).is_nonnegative(reduced) || keep({Kind::nonnegative, reduced});
}

bool Knowledge::keep(const Constraint& constraint) {
  if (const auto symbols = symbols_of(constraint.value); symbols.size() == 1) {
    if (const auto possible = solve_periodic(constraint, symbols[0])) return *possible;
    const auto holds = [&](Wide at) {
      const auto value = evaluate(constraint.value, [&](Symbol) { return static_cast<std::int64_t>(at); });
      return !value || constraint.admits(*value);
    };
    // An end moves only when a solution is near, or else each round would move it again.
    Interval range = symbols_[symbols[0]].range;
    const auto first_solution = [&](Wide from, int step) {
      for (Wide at = from; at != from + step * kScanLength; at += step) {
        if (at < range.min || at > range.max || !fits(at) || holds(at)) return at;
      }
      return from;
    };
    range.min = first_solution(range.min, 1);
    if (range.has_max()) range.max = first_solution(range.max, -1);
    if (!narrow({Atom::Kind::symbol, symbols[0]}, range)) return false;
  }
  constraints_.add(constraint);
  return true;
}

void Knowledge::eliminate(Symbol symbol, const Expr& replacement) {
  Entry& entry = symbols_.edit(symbol);
  entry.replacement = replacement;
  constraints_.add({Kind::nonnegative, replacement - checked(entry.range.min)});
  if (entry.range.has_max()) constraints_.add({Kind::nonnegative, checked(entry.range.max) - replacement});
  changed_.push_back(symbol);
  // The bounds that were just added have not narrowed anything yet.
  for (const Symbol other : symbols_of(replacement)) changed_.push_back(other);
}

/// Prefers a solution that is plainly not negative, then a hidden symbol, then the one declared last.
bool Knowledge::solve_for_symbol(const Expr& e) {
  std::optional<std::tuple<bool, bool, Symbol, Expr>> best;
  for (const Term& term : e.terms()) {
    const auto symbol = lone_symbol(term);
    if (!symbol || std::abs(term.coefficient) != 1) continue;
    const Expr solution = Expr::symbol(*symbol) - term.coefficient * e;
    if (mentions(solution, *symbol)) continue;
    best = std::max(best, std::optional(std::tuple(is_plainly_nonnegative(solution),
                                                   symbols_[*symbol].definition.has_value(), *symbol, solution)));
  }
  if (best) eliminate(std::get<Symbol>(*best), std::get<Expr>(*best));
  return best.has_value();
}

void Knowledge::parametrize(Symbol symbol, const Expr& step, std::int64_t first) {
  const Ratio inverse = over_dims(step);
  const Ratio definition =
      over_dims(Expr::symbol(symbol) - first) * Ratio::over_positive(inverse.denominator(), inverse.numerator());
  const Symbol hidden = add_symbol();
  symbols_.edit(hidden).definition = definition;
  --hidden_left_;
  eliminate(symbol, step * Expr::symbol(hidden) + first);
}

/// Writes a symbol as `step * k + first` for a new hidden k, where the equation implies that form.
bool Knowledge::solve_divisibility(const Expr& e) {
  if (hidden_left_ == 0) return false;
  for (const Term& term : e.terms()) {
    const auto symbol = lone_symbol(term);
    if (!symbol) continue;
    const Expr self = Expr::symbol(*symbol), rest = e - term.coefficient * self;
    if (content(rest) > 1 && (has_no_products(rest) || !mentions(rest, *symbol))) {
      parametrize(*symbol, content(rest), solve_congruence(term.coefficient, -constant_term(rest), content(rest)));
      return true;
    }
    for (const Atom& atom : atoms_of(rest)) {
      if (atom.kind != Atom::Kind::floor_div || mentions(atom.right, *symbol)) continue;
      if (e != term.coefficient * mod(self, atom.right) || !prover(atom.right).is_nonnegative(atom.right - 1)) continue;
      parametrize(*symbol, atom.right, 0);
      return true;
    }
  }
  return false;
}

/// Tries each residue, where the constraint depends on nothing else: `ceil(n / 2) == n // 2` says that n is even.
std::optional<bool> Knowledge::solve_periodic(const Constraint& constraint, Symbol symbol) {
  const std::int64_t length = period(constraint.value);
  if (length == 1 || length > kScanLength || hidden_left_ == 0 || !has_no_products(constraint.value))
    return std::nullopt;
  std::vector<std::int64_t> residues;
  for (std::int64_t residue = 0; residue < length; ++residue) {
    const auto value =
        substitute(constraint.value, [&](Symbol) { return length * Expr::symbol(symbol) + residue; }).constant();
    if (!value) return std::nullopt;
    if (constraint.admits(*value)) residues.push_back(residue);
  }
  if (residues.empty()) return false;
  const auto count = static_cast<std::int64_t>(residues.size()), step = length / count;
  if (length % count != 0 ||
      !std::ranges::all_of(residues, [&](std::int64_t residue) { return residue % step == residues[0]; }))
    return std::nullopt;
  // An equality that always holds is still kept, to give its sides one form.
  if (step == 1) return constraint.kind == Kind::zero ? std::nullopt : std::optional(true);
  parametrize(symbol, step, residues[0]);
  return absorb(constraint);
}

/// Bounds each atom x of `c * x + rest >= 0` by the ranges of c and of the rest.
bool Knowledge::narrow(const Expr& nonnegative) {
  if (const auto value = nonnegative.constant()) return *value >= 0;
  if (nonnegative.depth() == 0 && has_no_products(nonnegative)) return narrow_linear(nonnegative);
  for (const Atom& atom : atoms_of(nonnegative)) {
    const auto [coefficient, rest] = split(nonnegative, atom);
    Prover proofs = range_prover();
    Interval weight = proofs.interval(coefficient);
    const Interval others = proofs.interval(rest);
    if (!others.has_max()) continue;
    const bool rising = weight.min >= 0;
    if (!rising) weight = weight * Interval(-1, -1);
    // Where the weight may be 0, the atom is free unless the rest alone is negative.
    if (weight.min < 0 || weight.max == 0 || (weight.min == 0 && others.max >= 0)) continue;
    const Wide least = ceil_quotient(-others.max, others.max < 0 ? weight.max : weight.min);
    if (!narrow(atom, rising ? Interval(least) : Interval(-Interval::kInfinity, -least))) return false;
  }
  return true;
}

/// The same in one pass, however long the sum is.
bool Knowledge::narrow_linear(const Expr& nonnegative) {
  const std::span<const Term> terms = nonnegative.terms();
  const auto values = [&](const Term& term) {
    const Interval weight(term.coefficient, term.coefficient);
    return term.atoms.empty() ? weight : weight * symbols_[term.atoms[0].symbol].range;
  };
  std::vector<Interval> from(terms.size() + 1, Interval(0, 0));
  for (std::size_t i = terms.size(); i-- > 0;) from[i] = from[i + 1] + values(terms[i]);
  Interval before(0, 0);
  for (std::size_t i = 0; i < terms.size() && !terms[i].atoms.empty(); ++i) {
    const Interval others = before + from[i + 1];
    before = before + values(terms[i]);
    if (!others.has_max()) continue;
    const Wide least = ceil_quotient<Wide>(-others.max, std::abs(terms[i].coefficient));
    const Interval bounds = terms[i].coefficient > 0 ? Interval(least) : Interval(-Interval::kInfinity, -least);
    if (!narrow(terms[i].atoms[0], bounds)) return false;
  }
  return true;
}

bool Knowledge::narrow(const Atom& atom, const Interval& bounds) {
  const Interval before = range_prover().interval(to_expr(atom)), after = intersect(before, bounds);
  if (after.is_empty()) return false;
  if (after == before) return true;
  if (atom.kind == Atom::Kind::symbol) {
    symbols_.edit(atom.symbol).range = after;
    changed_.push_back(atom.symbol);
    return true;
  }
  const Expr &a = atom.left, &b = atom.right;
  // `margin` is not negative for both operands, or for one of them.
  const auto narrow_operands = [&](bool both, const auto& margin) {
    if (both) return narrow(margin(a)) && narrow(margin(b));
    if (range_prover().interval(margin(a)).max < 0) return narrow(margin(b));
    return range_prover().interval(margin(b)).max >= 0 || narrow(margin(a));
  };
  try {
    if (after.min != before.min) {
      const Expr low = checked(after.min);
      const bool possible = atom.kind == Atom::Kind::floor_div
                                ? narrow(a - low * b)
                                : narrow_operands(atom.kind == Atom::Kind::min, [&](const Expr& x) { return x - low; });
      if (!possible) return false;
    }
    if (after.max == before.max) return true;
    const Expr high = checked(after.max);
    if (atom.kind == Atom::Kind::floor_div) return narrow((high + 1) * b - 1 - a);
    return narrow_operands(atom.kind == Atom::Kind::max, [&](const Expr& x) { return high - x; });
  } catch (const Error&) {
    return true;  // A bound that overflows is no bound.
  }
}

}  // namespace norn::sym

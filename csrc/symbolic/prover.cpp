// Proves inequalities from the bounds of symbols, and removes the atoms that they decide.
#include "symbolic/prover.h"

#include "symbolic/polynomial.h"

namespace norn::sym {
namespace {

constexpr int kSearchSteps = 96;
constexpr int kFactsInOneProof = 4;

std::uint64_t scramble(std::uint64_t x) {
  for (int round = 0; round < 2; ++round) x = ((x ^ x >> 31) + 1) * 0x9E3779B97F4A7C15;
  return x >> 33;
}

/// The first points put every loop variable at one end; the others mix ends and inner values.
Wide pick(Symbol symbol, int point, const Interval& range, bool is_variable) {
  const std::uint64_t random = scramble(static_cast<std::uint64_t>(symbol) * 64 + point);
  const Wide low = range.has_min() ? range.min : std::min<Wide>(range.max, 0) - 20;
  if (is_variable) {
    const auto choice = point < 4 ? (point > 0) : random % 3;
    return choice == 0 || range.max <= low ? low
           : choice == 1                   ? range.max
                                           : low + (random >> 2) % (range.max - low + 1);
  }
  if (point == 2) return low;
  if (point == 3) return range.has_max() ? range.max : low + 1000 + random % 1000;
  return std::min(range.max, low + (point < 8 ? 8 + random % 60 : random % 4 == 0 ? 300 : random % 7));
}

}  // namespace

Interval Prover::interval(const Atom& atom) {
  if (atom.kind == Atom::Kind::symbol) {
    const Expr* last = premises_.last ? premises_.last(atom.symbol) : nullptr;
    return last ? Interval(0, std::max<Wide>(interval(*last).max, 0)) : premises_.range(atom.symbol);
  }
  if (const auto found = intervals_.find(atom); found != intervals_.end()) return found->second;
  const Interval a = interval(atom.left), b = interval(atom.right);
  return intervals_[atom] = atom.kind == Atom::Kind::floor_div ? floor_div(a, b)
                            : atom.kind == Atom::Kind::min ? Interval(std::min(a.min, b.min), std::min(a.max, b.max))
                                                           : Interval(std::max(a.min, b.min), std::max(a.max, b.max));
}

Interval Prover::termwise_interval(const Expr& e) {
  Interval total(0, 0);
  for (const Term& term : e.terms()) {
    Interval value(term.coefficient, term.coefficient);
    for (const Atom& atom : term.atoms) value = value * interval(atom);
    total = total + value;
  }
  return total;
}

Interval Prover::interval(const Expr& e) {
  const Interval plain = termwise_interval(e);
  const auto found = find_modulo(e);
  if (!found) return plain;
  const Interval remainder(0, std::max<Wide>(termwise_interval(found->divisor - 1).max, 0));
  return intersect(plain, interval(found->rest) + termwise_interval(found->multiplier) * remainder);
}

const Prover::Samples& Prover::sample(const Atom& atom) {
  if (const auto found = samples_.find(atom); found != samples_.end()) return found->second;
  Samples result;
  if (atom.kind == Atom::Kind::symbol) {
    const Expr* last = premises_.last ? premises_.last(atom.symbol) : nullptr;
    if (last) result = sample(*last);
    const Interval range = premises_.range(atom.symbol);
    for (int point = 0; point < kSamples; ++point) {
      const Wide value = pick(atom.symbol, point, last ? Interval(0, result.values[point]) : range, last != nullptr);
      result.values[point] = static_cast<std::int64_t>(value);
    }
  } else {
    const Samples left = sample(atom.left), right = sample(atom.right);
    result.valid = left.valid & right.valid;
    for (int point = 0; point < kSamples; ++point) {
      const auto value = apply_to_values(atom.kind, left.values[point], right.values[point]);
      if (!value || (atom.kind == Atom::Kind::floor_div && right.values[point] < 0)) result.valid &= ~(1u << point);
      result.values[point] = value.value_or(0);
    }
  }
  return samples_[atom] = result;
}

Prover::Samples Prover::sample(const Expr& e) {
  Samples total;
  for (const Term& term : e.terms()) {
    std::array<std::int64_t, kSamples> values;
    values.fill(term.coefficient);
    for (const Atom& atom : term.atoms) {
      const Samples& factor = sample(atom);
      total.valid &= factor.valid;
      for (int point = 0; point < kSamples; ++point) {
        if (__builtin_mul_overflow(values[point], factor.values[point], &values[point])) total.valid &= ~(1u << point);
      }
    }
    for (int point = 0; point < kSamples; ++point) {
      if (__builtin_add_overflow(total.values[point], values[point], &total.values[point]))
        total.valid &= ~(1u << point);
    }
  }
  return total;
}

Prover::Samples Prover::sample_within_premises(const Expr& e) {
  if (!points_in_premises_) {
    unsigned points = Samples().valid;
    for (const Expr& fact : premises_.facts) {
      const Samples values = sample(fact);
      points &= values.valid;
      for (int point = 0; point < kSamples; ++point) points &= ~(unsigned{values.values[point] < 0} << point);
    }
    points_in_premises_ = points;
  }
  Samples result = sample(e);
  result.valid &= *points_in_premises_;
  return result;
}

bool Prover::is_nonnegative(const Expr& e) {
  tried_.clear();
  steps_left_ = kSearchSteps;
  facts_used_ = 0;
  try {
    return search(e);
  } catch (const Error&) {
    return false;  // A bound overflowed, so there is no proof this way.
  }
}

bool Prover::search(const Expr& e) {
  if (const auto value = e.constant()) return *value >= 0;
  const Interval range = termwise_interval(e);
  if (range.min >= 0 || range.max < 0) return range.min >= 0;
  const Samples samples = sample_within_premises(e);
  for (int point = 0; point < kSamples; ++point) {
    if ((samples.valid >> point & 1) && samples.values[point] < 0) return false;
  }
  const Expr goal = divide_by_content(e);
  if (const auto [entry, is_new] = tried_.try_emplace(goal, false); !is_new) return entry->second;
  if (--steps_left_ < 0) return false;

  // A loop variable outside all other atoms loses nothing, so it goes first. Then an atom goes before those that its
  // bounds mention, and a coarser quotient before a finer one.
  std::vector<Atom> atoms = atoms_of(goal);
  std::vector<Symbol> nested;
  for (const Atom& atom : atoms) {
    if (atom.kind != Atom::Kind::symbol) std::ranges::copy(symbols_of(atom.left), std::back_inserter(nested));
  }
  const auto rank = [&](const Atom& atom) {
    const bool is_variable = atom.kind == Atom::Kind::symbol && premises_.last && premises_.last(atom.symbol);
    const bool exact = is_variable && std::ranges::find(nested, atom.symbol) == nested.end();
    return std::tuple(exact, depth(atom), is_variable, sample(atom.right).values[0], atom.symbol);
  };
  std::ranges::stable_sort(atoms, std::greater(), rank);
  // No proof has the steps to eliminate more.
  atoms.resize(std::min<std::size_t>(atoms.size(), kSearchSteps));
  const bool proven = subtract_facts(goal, false) ||
                      std::ranges::any_of(atoms, [&](const Atom& atom) { return eliminate(goal, atom); }) ||
                      subtract_facts(goal, true);
  return tried_[goal] = proven;
}

bool Prover::eliminate(const Expr& e, const Atom& atom) {
  if (steps_left_ < 0) return false;
  const Division parts = split(e, atom);
  const Expr &coefficient = parts.quotient, &rest = parts.remainder;
  const auto holds_at = [&](const Expr& value) { return search(coefficient * value + rest); };
  const bool rising = search(coefficient), monotonic = rising || search(-coefficient);

  if (atom.kind == Atom::Kind::min || atom.kind == Atom::Kind::max) {
    const bool either_bounds = monotonic && rising == (atom.kind == Atom::Kind::max);
    return either_bounds ? holds_at(atom.left) || holds_at(atom.right) : holds_at(atom.left) && holds_at(atom.right);
  }
  if (!monotonic) return false;
  if (atom.kind == Atom::Kind::symbol && !rising && premises_.last) {
    if (const Expr* last = premises_.last(atom.symbol)) return holds_at(*last);
  }
  const Interval range = interval(atom);
  if (const Wide end = rising ? range.min : range.max; fits(end) && holds_at(checked(end))) return true;
  if (atom.kind == Atom::Kind::symbol) return false;

  const Expr &a = atom.left, &b = atom.right;
  const Expr weight = rising ? coefficient : -coefficient;
  if (weight.constant() != 1) {
    // With b = g * m, g times the atom lies in (a // m - g, a // m].
    if (const Expr g = common_factor(weight, b); g.constant() != 1) {
      const Expr finer = floor_div(a, *exact_div(b, g));
      if (search(*exact_div(coefficient, g) * (rising ? finer - g + 1 : finer) + rest)) return true;
    }
    const auto [multiples, left_over] = divide(rest, weight);
    if (search(left_over) && search(multiples + (rising ? to_expr(atom) : -to_expr(atom)))) return true;
  }
  // An integer e is not negative if b * e > -b.
  return search(coefficient * (rising ? a - b + 1 : a) + b * rest + b - 1);
}

/// Cancels one term of `e` with a multiple of a fact, as Fourier-Motzkin elimination does.
bool Prover::subtract_facts(const Expr& e, bool deep) {
  if (deep && facts_used_ == kFactsInOneProof) return false;
  for (const Expr& fact : premises_.facts) {
    for (const Term& known : fact.terms()) {
      for (const Term& term : e.terms()) {
        if (known.atoms.empty() || (known.coefficient < 0) != (term.coefficient < 0)) continue;
        auto atoms = atoms_without(term, known);
        if (!atoms) continue;
        const Expr multiplier = Expr::sum({{std::abs(term.coefficient), std::move(*atoms)}});
        if (termwise_interval(multiplier).min < 0) continue;
        const std::int64_t scale = std::abs(known.coefficient);
        const Expr left = scale * e - multiplier * fact + (scale - 1);
        ++facts_used_;
        const bool proven = deep ? search(left) : termwise_interval(left).min >= 0;
        --facts_used_;
        if (proven || steps_left_ < 0) return proven;
      }
    }
  }
  return false;
}

/// Also proves that `b` is positive.
std::optional<std::int64_t> Prover::constant_quotient(const Expr& a, const Expr& b) {
  const Samples dividends = sample_within_premises(a), divisors = sample(b);
  std::optional<std::int64_t> guess;
  for (int point = 0; point < kSamples; ++point) {
    if (!((dividends.valid & divisors.valid) >> point & 1) || divisors.values[point] <= 0) continue;
    const std::int64_t value = floor_quotient(dividends.values[point], divisors.values[point]);
    if (guess.value_or(value) != value) return std::nullopt;
    guess = value;
  }
  const Expr remainder = a - guess.value_or(0) * b;
  if (is_nonnegative(remainder) && is_nonnegative(b - 1 - remainder)) return guess.value_or(0);
  return std::nullopt;
}

std::optional<Expr> Prover::decide_floor(const Expr& a, const Expr& b) {
  if (const auto value = constant_quotient(a, b)) return *value;
  // Rounding can absorb a clamp: (max(n - 1, 0) + 1) // 2 is n // 2.
  const Expr variable = a - constant_term(a);
  if (const Atom* clamp = as_atom(variable);
      clamp && clamp->kind >= Atom::Kind::min && clamp->right.constant() && b.constant()) {
    const Expr inside = floor_div(clamp->left + constant_term(a), b),
               limit = floor_div(clamp->right + constant_term(a), b);
    if (is_nonnegative(clamp->kind == Atom::Kind::max ? inside - limit : limit - inside)) return simplify(inside);
  }
  // (g * x + y) // (g * m) is x // m when y lies in [0, g).
  std::vector<Expr> factors;
  for (const Atom& atom : atoms_of(a)) {
    Expr stride = split(a, atom).quotient;
    if (stride.terms().front().coefficient < 0) stride = -stride;
    const Expr g = exact_div(b, stride) ? stride : common_term(stride, b);
    if (g.constant() == 1 || g == b || std::ranges::find(factors, g) != factors.end()) continue;
    factors.push_back(g);
    const auto [x, y] = divide(a, g);
    if (const auto carry = constant_quotient(y, g))
      return apply_simplified(Atom::Kind::floor_div, x + *carry, *exact_div(b, g));
  }
  return std::nullopt;
}

std::optional<Expr> Prover::decide(const Atom& atom) {
  if (atom.kind == Atom::Kind::symbol) {
    const Interval range = interval(atom);
    return range.is_point() ? std::optional<Expr>(checked(range.min)) : std::nullopt;
  }
  if (const auto [entry, is_new] = decided_.try_emplace(atom); !is_new) return entry->second;
  std::optional<Expr> result;
  const bool is_min = atom.kind == Atom::Kind::min;
  if (const Interval range = interval(atom); range.is_point()) {
    result = checked(range.min);
  } else if (atom.kind == Atom::Kind::floor_div) {
    result = decide_floor(atom.left, atom.right);
  } else if (is_nonnegative(atom.right - atom.left)) {
    result = is_min ? atom.left : atom.right;
  } else if (is_nonnegative(atom.left - atom.right)) {
    result = is_min ? atom.right : atom.left;
  }
  return decided_[atom] = result;
}

Expr Prover::apply_simplified(Atom::Kind kind, const Expr& left, const Expr& right) {
  return map_atoms(apply(kind, left, right),
                   [&](const Atom& atom) { return atom.kind == Atom::Kind::symbol ? std::nullopt : decide(atom); });
}

Expr Prover::simplify(const Expr& e) {
  if (const auto found = simplified_.find(e); found != simplified_.end()) return found->second;
  const Expr result = map_atoms(e, [&](const Atom& atom) -> std::optional<Expr> {
    if (atom.kind == Atom::Kind::symbol) return decide(atom);
    const Expr left = simplify(atom.left), right = simplify(atom.right);
    if (left == atom.left && right == atom.right) return decide(atom);
    // A divisor that the premises make 0 belongs to a value that does not matter.
    if (atom.kind == Atom::Kind::floor_div && right.constant() == 0) return Expr();
    return apply_simplified(atom.kind, left, right);
  });
  return simplified_[e] = result;
}

}  // namespace norn::sym

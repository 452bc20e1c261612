// Tries identities of divisions, minima and maxima on a size, and keeps those that make it shorter.
#include "symbolic/shorten.h"

#include <algorithm>

#include "support/error.h"
#include "symbolic/polynomial.h"

namespace norn::sym {
namespace {

using Kind = Atom::Kind;

/// Larger sizes are left as they are. Each identity that is tried costs time in proportion to the size, and there are
/// a few for each atom. Sizes are shortened as they are built, so one that can be short never gets here.
constexpr int kMostParts = 256;

bool is_extreme(const Atom& atom) { return atom.kind == Kind::min || atom.kind == Kind::max; }
Kind opposite(Kind extreme) { return extreme == Kind::min ? Kind::max : Kind::min; }

/// `apply`, without a minimum or maximum whose operands plainly have an order.
Expr apply_plainly(Kind kind, const Expr& a, const Expr& b) {
  if (kind == Kind::floor_div) return floor_div(a, b);
  if (is_plainly_nonnegative(a - b)) return kind == Kind::max ? a : b;
  return apply(kind, a, b);
}

/// `kind(value, limit)`, where kind is min or max.
struct Clamp {
  Kind kind;
  Expr value, limit;
};

/// Reads `max(a, 0) + rest` as `max(a + rest, rest)`, where the rest has no atoms but symbols.
std::optional<Clamp> as_clamp(const Expr& e) {
  const auto is_nested = [](const Term& term) { return std::ranges::any_of(term.atoms, depth); };
  if (std::ranges::count_if(e.terms(), is_nested) != 1) return std::nullopt;
  const Term& term = *std::ranges::find_if(e.terms(), is_nested);
  const Atom& atom = term.atoms.front();
  if (term.atoms.size() != 1 || !is_extreme(atom) || !atom.right.constant()) return std::nullopt;
  const Expr rest = e - Expr::sum({term});
  return Clamp{term.coefficient > 0 ? atom.kind : opposite(atom.kind), term.coefficient * atom.left + rest,
               term.coefficient * atom.right + rest};
}

/// `apply(kind, left, right)` with the clamps in `left` moved outwards, past the divisions, and maxima past minima.
/// What they stood between can then merge: two divisions, two minima, or two maxima.
Expr apply_under_clamps(Kind kind, const Expr& left, const Expr& right) {
  const auto clamp = right.constant() ? as_clamp(left) : std::nullopt;
  if (!clamp) return apply_plainly(kind, left, right);
  if (kind == clamp->kind) {
    const bool limit_is_idle = is_plainly_nonnegative(kind == Kind::max ? right - clamp->limit : clamp->limit - right);
    return apply_plainly(kind, limit_is_idle ? clamp->value : left, right);
  }
  if (kind == Kind::max || !clamp->limit.constant()) return apply_plainly(kind, left, right);
  // A minimum with a constant, and a division by one, never reverse an order.
  return apply_plainly(clamp->kind, apply_under_clamps(kind, clamp->value, right), apply(kind, clamp->limit, right));
}

Expr with_clamps_outermost(const Expr& e) {
  return map_atoms(e, [](const Atom& atom) -> std::optional<Expr> {
    if (atom.kind == Kind::symbol) return std::nullopt;
    return apply_under_clamps(atom.kind, with_clamps_outermost(atom.left), with_clamps_outermost(atom.right));
  });
}

/// Other ways to write the atom. Each is longer, but its terms may cancel the atom's neighbours.
std::vector<Expr> equivalents(const Atom& atom) {
  const Expr &a = atom.left, &b = atom.right;
  if (atom.kind == Kind::floor_div) {
    if (b.constant().value_or(1) % 2 != 0) return {};
    // A number is its half rounded down, plus its half rounded up.
    const std::int64_t half = *b.constant() / 2;
    return {floor_div(a, half) - floor_div(a + half, b)};
  }
  // What a slice from `b` on leaves of `a`, and the reverse; and the part before such a slice.
  const Expr excess = max(a - b, 0), lack = max(b - a, 0), offset = constant_term(a);
  const Expr other = apply(opposite(atom.kind), a - offset, b - offset) + offset;
  if (atom.kind == Kind::min) return {a - excess, b - lack, a + b - other};
  return {b + excess, a + lack, a + b - other};
}

/// Forms of `e` in which one of its atoms is written in another way.
std::vector<Expr> rewritings(const Expr& e, const Atom& atom) {
  const auto [weight, rest] = split(e, atom);
  std::vector<Expr> forms;
  for (const Expr& equivalent : equivalents(atom)) forms.push_back(weight * equivalent + rest);
  if (const auto factor = weight.constant(); factor && is_extreme(atom) && !rest.constant()) {
    const Kind kind = *factor > 0 ? atom.kind : opposite(atom.kind);
    forms.push_back(apply(kind, weight * atom.left + rest, weight * atom.right + rest));
  }
  return forms;
}

/// The shortest form that one identity gives, or `e`.
Expr step(const Expr& e) {
  Expr best = e;
  int fewest = count_parts(e, kMostParts);
  const auto consider = [&](const Expr& form) {
    if (const int parts = count_parts(form, fewest); parts < fewest) std::tie(best, fewest) = std::pair(form, parts);
  };
  try {
    if (e.depth() > 1) consider(with_clamps_outermost(e));
    if (e.terms().size() - (constant_term(e) != 0) < 2) return best;
    for (const Atom& atom : atoms_of(e)) {
      if (atom.kind != Kind::symbol) std::ranges::for_each(rewritings(e, atom), consider);
    }
  } catch (const Error&) {
    // A constant of some form overflows, so that form is of no use.
  }
  return best;
}

}  // namespace

int count_parts(const Expr& e, int limit) {
  int parts = 0;
  for (const Term& term : e.terms()) {
    parts += 1 + static_cast<int>(term.atoms.size());
    for (const Atom& atom : term.atoms) {
      if (parts > limit) return parts;
      parts += count_parts(atom.left, limit - parts);
      parts += count_parts(atom.right, limit - parts);
    }
  }
  return parts;
}

Expr shorten(const Expr& e) {
  if (e.depth() == 0 || count_parts(e, kMostParts) > kMostParts) return e;
  const Expr shorter = step(e);
  return shorter == e ? e : shorten(shorter);
}

}  // namespace norn::sym

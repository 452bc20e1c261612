// Taking expressions apart: terms, factors and quotients.
#include "symbolic/polynomial.h"

#include <algorithm>
#include <numeric>

#include "symbolic/integer.h"

namespace norn::sym {
namespace {

bool is_plainly_nonnegative(const Atom& atom) {
  switch (atom.kind) {
    case Atom::Kind::symbol: return true;
    case Atom::Kind::floor_div: return sym::is_plainly_nonnegative(atom.left);
    case Atom::Kind::min: return sym::is_plainly_nonnegative(atom.left) && sym::is_plainly_nonnegative(atom.right);
    case Atom::Kind::max: return sym::is_plainly_nonnegative(atom.left) || sym::is_plainly_nonnegative(atom.right);
  }
  return false;
}

/// How many times to take `divisor` out of `coefficient`. A positive coefficient stays so. A large negative one keeps
/// its smallest residue, because it is what remains of `x - n * x` where an index was split and joined in another
/// order.
std::int64_t whole_multiples(std::int64_t coefficient, std::int64_t divisor) {
  if (divisor < 0) return -whole_multiples(coefficient, -divisor);
  if (coefficient > -divisor) return coefficient / divisor;
  return checked(floor_quotient<Wide>(Wide{coefficient} + (divisor - 1) / 2, divisor));
}

template <class T>
void sort_unique(std::vector<T>& items) {
  std::sort(items.begin(), items.end());
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

}  // namespace

const Atom* as_atom(const Expr& e) {
  const auto terms = e.terms();
  return terms.size() == 1 && terms[0].coefficient == 1 && terms[0].atoms.size() == 1 ? &terms[0].atoms[0] : nullptr;
}

std::vector<Atom> atoms_of(const Expr& e) {
  std::vector<Atom> atoms;
  for (const Term& term : e.terms()) atoms.insert(atoms.end(), term.atoms.begin(), term.atoms.end());
  sort_unique(atoms);
  return atoms;
}

std::vector<Symbol> symbols_of(const Expr& e) {
  std::vector<Symbol> symbols;
  mentions(e, [&](Symbol symbol) {
    symbols.push_back(symbol);
    return false;
  });
  sort_unique(symbols);
  return symbols;
}

bool mentions(const Expr& e, Symbol symbol) {
  return mentions(e, [symbol](Symbol other) { return other == symbol; });
}

int depth(const Atom& atom) {
  return atom.kind == Atom::Kind::symbol ? 0 : 1 + std::max(atom.left.depth(), atom.right.depth());
}

bool is_plainly_nonnegative(const Expr& e) {
  return std::ranges::all_of(e.terms(), [](const Term& term) {
    return term.coefficient > 0 &&
           std::ranges::all_of(term.atoms, [](const Atom& atom) { return is_plainly_nonnegative(atom); });
  });
}

Expr apply(Atom::Kind kind, const Expr& left, const Expr& right) {
  return kind == Atom::Kind::floor_div ? floor_div(left, right)
         : kind == Atom::Kind::min     ? min(left, right)
                                       : max(left, right);
}

std::optional<std::int64_t> apply_to_values(Atom::Kind kind, std::int64_t left, std::int64_t right) {
  if (kind != Atom::Kind::floor_div) return kind == Atom::Kind::min ? std::min(left, right) : std::max(left, right);
  if (right == 0 || !fits(left)) return std::nullopt;
  return floor_quotient(left, right);
}

Expr map_atoms(const Expr& e, const std::function<std::optional<Expr>(const Atom&)>& replacement) {
  if (const Atom* atom = as_atom(e)) return replacement(*atom).value_or(e);
  std::vector<Term> terms;
  bool changed = false;
  for (const Term& term : e.terms()) {
    Term kept{term.coefficient, {}};
    std::optional<Expr> factor;
    for (const Atom& atom : term.atoms) {
      if (const auto value = replacement(atom)) {
        factor = factor ? *factor * *value : *value;
      } else {
        kept.atoms.push_back(atom);
      }
    }
    if (!factor) {
      terms.push_back(std::move(kept));
      continue;
    }
    changed = true;
    const Expr expanded = Expr::sum({std::move(kept)}) * *factor;
    terms.insert(terms.end(), expanded.terms().begin(), expanded.terms().end());
  }
  return changed ? Expr::sum(std::move(terms)) : e;
}

std::int64_t constant_term(const Expr& e) {
  return !e.terms().empty() && e.terms().back().atoms.empty() ? e.terms().back().coefficient : 0;
}

std::int64_t content(const Expr& e) {
  std::int64_t divisor = 0;
  for (const Term& term : e.terms()) {
    if (!term.atoms.empty()) divisor = std::gcd(divisor, term.coefficient);
  }
  return divisor;
}

Expr divide_by_content(const Expr& e) { return content(e) > 1 ? divide(e, content(e)).quotient : e; }

std::optional<std::vector<Atom>> atoms_without(const Term& term, const Term& factor) {
  if (!std::includes(term.atoms.begin(), term.atoms.end(), factor.atoms.begin(), factor.atoms.end()))
    return std::nullopt;
  std::vector<Atom> rest;
  std::set_difference(term.atoms.begin(), term.atoms.end(), factor.atoms.begin(), factor.atoms.end(),
                      std::back_inserter(rest));
  return rest;
}

Division divide(const Expr& e, const Expr& divisor) {
  if (divisor.terms().empty()) return {0, e};
  const Term& leading = divisor.terms().front();
  Division result{0, e};
  // A step changes only the terms from the one it reduces on, so this ends as polynomial division does.
  while (true) {
    std::vector<Term> multiples;
    for (const Term& term : result.remainder.terms()) {
      auto atoms = atoms_without(term, leading);
      if (!atoms) continue;
      const std::int64_t count = term.atoms.empty() ? floor_quotient(term.coefficient, leading.coefficient)
                                                    : whole_multiples(term.coefficient, leading.coefficient);
      if (count == 0) continue;
      multiples.push_back({count, std::move(*atoms)});
      if (divisor.terms().size() > 1) break;
    }
    if (multiples.empty()) return result;
    const Expr step = Expr::sum(std::move(multiples));
    result = {result.quotient + step, result.remainder - step * divisor};
  }
}

std::optional<Expr> exact_div(const Expr& a, const Expr& b) {
  if (b.terms().empty()) return std::nullopt;
  if (a == b) return 1;
  if (a.terms().empty() || b.constant() == 1) return a;
  // The first and the last terms of a product are the products of the factors' first and last terms.
  const auto goes_into = [](const Term& factor, const Term& term) {
    return term.coefficient % factor.coefficient == 0 && atoms_without(term, factor);
  };
  if (!goes_into(b.terms().front(), a.terms().front()) || !goes_into(b.terms().back(), a.terms().back()))
    return std::nullopt;
  const Division division = divide(a, b);
  return division.remainder.terms().empty() ? std::optional(division.quotient) : std::nullopt;
}

Division split(const Expr& e, const Atom& atom) {
  std::vector<Term> with, without;
  for (Term term : e.terms()) {
    const auto found = std::ranges::find(term.atoms, atom);
    const bool has = found != term.atoms.end();
    if (has) term.atoms.erase(found);
    (has ? with : without).push_back(std::move(term));
  }
  return {Expr::sum(std::move(with)), Expr::sum(std::move(without))};
}

Expr common_term(const Expr& a, const Expr& b) {
  std::optional<Term> common;
  for (const Expr* e : {&a, &b}) {
    for (const Term& term : e->terms()) {
      if (!common) common = term;
      Term shared{std::gcd(common->coefficient, term.coefficient), {}};
      std::set_intersection(term.atoms.begin(), term.atoms.end(), common->atoms.begin(), common->atoms.end(),
                            std::back_inserter(shared.atoms));
      common = std::move(shared);
    }
  }
  if (!common) return 1;
  std::erase_if(common->atoms, [](const Atom& atom) { return !is_plainly_nonnegative(atom); });
  return Expr::sum({std::move(*common)});
}

Expr common_factor(const Expr& a, const Expr& b) {
  return exact_div(a, b) ? b : exact_div(b, a) ? a : common_term(a, b);
}

std::optional<Modulo> find_modulo(const Expr& e) {
  if (e.terms().size() < 2 || e.depth() == 0) return std::nullopt;
  const auto variable_terms = [](const Expr& x) { return x.terms().size() - (constant_term(x) != 0); };
  std::vector<Atom> atoms = atoms_of(e);
  std::ranges::stable_sort(atoms, std::greater(), [](const Atom& atom) { return depth(atom); });
  for (const Atom& atom : atoms) {
    if (atom.kind != Atom::Kind::floor_div) continue;
    const auto [coefficient, rest] = split(e, atom);
    // With a divisor g * m the atom is also (a // m) // g, so it may belong to a remainder by g.
    Expr divisor = exact_div(coefficient, atom.right) ? atom.right : common_term(coefficient, atom.right);
    if (divisor.constant() == 1) continue;
    Modulo found{0, -*exact_div(coefficient, divisor), floor_div(atom.left, *exact_div(atom.right, divisor)), divisor};
    found.rest = rest - found.multiplier * found.dividend;
    if (variable_terms(found.rest) < variable_terms(rest)) return found;
  }
  return std::nullopt;
}

}  // namespace norn::sym

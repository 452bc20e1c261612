// Taking expressions apart: terms, factors and quotients.
#pragma once

#include "symbolic/expr.h"

namespace norn::sym {

/// The atom that `e` is, or null.
const Atom* as_atom(const Expr& e);
/// The distinct atoms in the terms of `e`, without those nested in them.
std::vector<Atom> atoms_of(const Expr& e);
/// The distinct symbols at any depth, sorted.
std::vector<Symbol> symbols_of(const Expr& e);
bool mentions(const Expr& e, Symbol symbol);
/// How deeply atoms nest in this one. A symbol has 0.
int depth(const Atom& atom);
/// Whether the form alone shows that `e` is not negative, given that no symbol is.
bool is_plainly_nonnegative(const Expr& e);

/// `floor_div`, `min` or `max`.
Expr apply(Atom::Kind kind, const Expr& left, const Expr& right);
std::optional<std::int64_t> apply_to_values(Atom::Kind kind, std::int64_t left, std::int64_t right);
/// Replaces each atom in the terms of `e` for which `replacement` gives a value.
Expr map_atoms(const Expr& e, const std::function<std::optional<Expr>(const Atom&)>& replacement);

std::int64_t constant_term(const Expr& e);
/// The greatest common divisor of the coefficients, the constant term aside. 0 for a constant.
std::int64_t content(const Expr& e);
/// Divides by the content, rounding the constant term down. The result is negative exactly where `e` is.
Expr divide_by_content(const Expr& e);

/// `quotient * divisor + remainder`.
struct Division {
  Expr quotient, remainder;
};
/// Divides until the leading term of `divisor` goes into no term of the remainder.
Division divide(const Expr& e, const Expr& divisor);
/// Takes one power of `atom` out of each term that has it.
Division split(const Expr& e, const Atom& atom);
/// The atoms of `term` without those of `factor`, if it has them all.
std::optional<std::vector<Atom>> atoms_without(const Term& term, const Term& factor);
/// The largest term that divides both and is plainly not negative.
Expr common_term(const Expr& a, const Expr& b);
/// A factor of both, and positive if they are: one of them where it divides the other, or else their common term.
Expr common_factor(const Expr& a, const Expr& b);

/// `rest + multiplier * (dividend mod divisor)`.
struct Modulo {
  Expr rest, multiplier, dividend, divisor;
};
/// Finds a remainder that was multiplied out in `e`.
std::optional<Modulo> find_modulo(const Expr& e);

}  // namespace norn::sym

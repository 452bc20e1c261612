// The canonical forms of divisions, minima and maxima.
#include <algorithm>
#include <numeric>

#include "symbolic/integer.h"
#include "symbolic/polynomial.h"

namespace norn::sym {
namespace {

Expr make_atom(Atom::Kind kind, const Expr& left, const Expr& right) {
  // Everything that walks an expression recurses.
  constexpr int kMaxDepth = 200;
  if (std::max(left.depth(), right.depth()) >= kMaxDepth) {
    fail(Error::Kind::fusion, "a size or an index nests more than {} divisions, minima and maxima", kMaxDepth);
  }
  return to_expr({kind, 0, left, right});
}

/// Nested divisions merge while their divisors' product leaves room in 64 bits to add it to a size, as rounding up
/// does.
bool can_merge(const Expr& inner, const Expr& outer) {
  constexpr Wide kLargestDivisor = Wide{1} << 60;
  return Wide{inner.constant().value_or(1)} * outer.constant().value_or(1) <= kLargestDivisor;
}

/// `a // b`, where no whole multiple of b is left in a.
Expr floor_of_remainder(const Expr& a, const Expr& b) {
  if (a.terms().empty()) return 0;
  const std::int64_t offset = constant_term(a);
  const Expr variable = a - offset;
  if (const Atom* inner = as_atom(variable);
      inner && inner->kind == Atom::Kind::floor_div && can_merge(inner->right, b)) {
    return floor_div(inner->left + offset * inner->right, inner->right * b);
  }
  if (const std::int64_t factor = std::gcd(content(a), std::gcd(content(b), constant_term(b))); factor > 1) {
    return floor_div(divide(a, factor).quotient, *exact_div(b, factor));
  }
  if (const Expr factor = common_term(a, b); !factor.constant())
    return floor_div(*exact_div(a, factor), *exact_div(b, factor));
  if (a.constant() == -1) return -1;
  return make_atom(Atom::Kind::floor_div, a, b);
}

Expr extreme(Atom::Kind kind, const Expr& a, const Expr& b) {
  const auto pick = [&](std::int64_t x, std::int64_t y) { return *apply_to_values(kind, x, y) == x; };
  const auto differ_by_constant = [](const Expr& x, const Expr& y) {
    return x - constant_term(x) == y - constant_term(y);
  };
  if (differ_by_constant(a, b)) return pick(constant_term(a), constant_term(b)) ? a : b;
  for (const auto& [outer, other] : {std::pair(&a, &b), std::pair(&b, &a)}) {
    // A chain of slices gives max(max(n - 1, 0) - 1, 0), which is max(n - 2, 0).
    const std::int64_t offset = constant_term(*outer);
    const Expr variable = *outer - offset;
    const Atom* nested = as_atom(variable);
    if (!nested || nested->kind != kind) continue;
    const Expr left = nested->left + offset, right = nested->right + offset;
    if (differ_by_constant(left, *other)) return extreme(kind, extreme(kind, left, *other), right);
    if (differ_by_constant(right, *other)) return extreme(kind, left, extreme(kind, right, *other));
  }
  // Zero has no terms and so sorts first, but reads better last, like the other constants.
  const bool in_order = b.terms().empty() || (!a.terms().empty() && a < b);
  return in_order ? make_atom(kind, a, b) : make_atom(kind, b, a);
}

}  // namespace

Expr floor_div(const Expr& a, const Expr& b) {
  if (const auto divisor = b.constant()) {
    if (*divisor == 0) fail(Error::Kind::fusion, "a size is divided by 0");
    if (*divisor == 1) return a;
    if (*divisor < 0) return floor_div(-a, -b);
    if (const auto dividend = a.constant()) return floor_quotient(*dividend, *divisor);
  }
  const auto [quotient, remainder] = divide(a, b);
  // Dividing by a sum can trade one term for several, as in A // (A + B).
  const auto variable_terms = [](const Expr& e) { return e.terms().size() - (constant_term(e) != 0); };
  if (b.terms().size() > 1 && variable_terms(remainder) >= variable_terms(a)) return floor_of_remainder(a, b);
  return quotient + floor_of_remainder(remainder, b);
}

Expr ceil_div(const Expr& a, const Expr& b) {
  return b.constant().value_or(1) < 0 ? ceil_div(-a, -b) : floor_div(a - 1, b) + 1;
}
Expr mod(const Expr& a, const Expr& b) { return a - b * floor_div(a, b); }
Expr min(const Expr& a, const Expr& b) { return extreme(Atom::Kind::min, a, b); }
Expr max(const Expr& a, const Expr& b) { return extreme(Atom::Kind::max, a, b); }

Expr max(std::span<const Expr> all) {
  return all.size() == 1 ? all[0] : max(max(all.first(all.size() / 2)), max(all.subspan(all.size() / 2)));
}

}  // namespace norn::sym

// Arithmetic on exact quotients.
#include "symbolic/ratio.h"

#include "support/error.h"
#include "symbolic/polynomial.h"

namespace norn::sym {
namespace {

/// Applies `combine` to the numerators over a common denominator.
Ratio on_numerators(const Ratio& a, const Ratio& b, Expr (*combine)(const Expr&, const Expr&)) {
  if (a.denominator() == b.denominator())
    return Ratio::over_positive(combine(a.numerator(), b.numerator()), a.denominator());
  const Expr shared = common_factor(a.denominator(), b.denominator());
  const Expr for_a = *exact_div(b.denominator(), shared), for_b = *exact_div(a.denominator(), shared);
  return Ratio::over_positive(combine(a.numerator() * for_a, b.numerator() * for_b), a.denominator() * for_a);
}

}  // namespace

Ratio Ratio::over_positive(const Expr& numerator, const Expr& denominator) {
  if (denominator.constant() == 0) fail(Error::Kind::fusion, "a size is divided by 0");
  if (auto quotient = exact_div(numerator, denominator)) return std::move(*quotient);
  const Expr factor = common_term(numerator, denominator);
  Ratio result(*exact_div(numerator, factor));
  result.denominator_ = *exact_div(denominator, factor);
  return result;
}

std::optional<Expr> Ratio::integer() const {
  return denominator_.constant() == 1 ? std::optional(numerator_) : std::nullopt;
}

Ratio operator+(const Ratio& a, const Ratio& b) {
  return on_numerators(a, b, [](const Expr& x, const Expr& y) { return x + y; });
}
Ratio operator-(const Ratio& a, const Ratio& b) { return a + -b; }
Ratio operator-(const Ratio& a) { return Ratio::over_positive(-a.numerator(), a.denominator()); }

Ratio operator*(const Ratio& a, const Ratio& b) {
  const Ratio first = Ratio::over_positive(a.numerator(), b.denominator());
  const Ratio second = Ratio::over_positive(b.numerator(), a.denominator());
  return Ratio::over_positive(first.numerator() * second.numerator(), first.denominator() * second.denominator());
}

Ratio operator/(const Ratio& a, const Ratio& b) {
  const Expr& n = b.numerator();
  if (const auto quotient = exact_div(a.numerator(), n))
    return Ratio::over_positive(*quotient * b.denominator(), a.denominator());
  if (is_plainly_nonnegative(n)) return a * Ratio::over_positive(b.denominator(), n);
  if (is_plainly_nonnegative(-n)) return a * Ratio::over_positive(-b.denominator(), -n);
  const Expr sign = max(min(n, 1), -1);
  return a * Ratio::over_positive(sign * b.denominator(), max(n, -n));
}

Expr floor(const Ratio& r) { return floor_div(r.numerator(), r.denominator()); }
Expr ceil(const Ratio& r) { return ceil_div(r.numerator(), r.denominator()); }
Ratio min(const Ratio& a, const Ratio& b) { return on_numerators(a, b, min); }
Ratio max(const Ratio& a, const Ratio& b) { return on_numerators(a, b, max); }

}  // namespace norn::sym

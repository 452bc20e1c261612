// Exact quotients of integer expressions: what `H / 7` is.
#pragma once

#include "symbolic/expr.h"

namespace norn::sym {

/// A quotient whose denominator is positive wherever it is defined. Its symbols are dims, and so not negative.
class Ratio {
 public:
  Ratio(std::int64_t value = 0) : numerator_(value) {}
  Ratio(Expr value) : numerator_(std::move(value)) {}
  /// Cancels common factors. The caller knows that `denominator` is positive; `operator/` takes any sign.
  static Ratio over_positive(const Expr& numerator, const Expr& denominator);

  const Expr& numerator() const { return numerator_; }
  const Expr& denominator() const { return denominator_; }
  /// The value, when the denominator is 1. `Solver::to_integer` handles the other cases.
  std::optional<Expr> integer() const;
  /// Structural.
  bool operator==(const Ratio&) const = default;

 private:
  Expr numerator_;
  Expr denominator_ = 1;
};

Ratio operator+(const Ratio& a, const Ratio& b);
Ratio operator-(const Ratio& a, const Ratio& b);
Ratio operator-(const Ratio& a);
Ratio operator*(const Ratio& a, const Ratio& b);
/// Refuses the constant 0. Any other divisor must be kept from 0 by the caller, as `Solver::divide` does.
Ratio operator/(const Ratio& a, const Ratio& b);

/// Python's `a // b` is `floor(a / b)`, and its `a % b` is `a - b * floor(a / b)`, for divisors of either sign.
Expr floor(const Ratio& r);
Expr ceil(const Ratio& r);
Ratio min(const Ratio& a, const Ratio& b);
Ratio max(const Ratio& a, const Ratio& b);

std::string to_string(const Ratio& r, const Namer& name);

}  // namespace norn::sym

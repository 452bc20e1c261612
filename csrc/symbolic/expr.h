// Integer expressions over symbols, always in canonical form.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace norn::sym {

using Symbol = std::int32_t;
struct Term;

/// A polynomial with integer coefficients over atoms. Immutable, cheap to copy, and safe to share between threads.
/// Overflow is an error.
///
/// There is no modulo atom: `a mod b` is `a - b * floor(a / b)`, so an index that is split into axes and joined again
/// cancels by itself. `floor_div` takes whole multiples of the divisor out of the numerator, cancels common factors
/// and merges nested divisions. Wherever the value matters, every divisor must be a nonzero constant or be positive,
/// and the symbols in it must not be negative.
class Expr {
 public:
  Expr(std::int64_t value = 0);
  static Expr symbol(Symbol symbol);
  /// Sorts the terms and joins the like ones. Their atoms must come from other expressions.
  static Expr sum(std::vector<Term> terms);

  /// In a fixed order that does not depend on addresses. Zero has none.
  std::span<const Term> terms() const;
  std::optional<std::int64_t> constant() const;
  std::optional<Symbol> as_symbol() const;
  std::size_t hash() const;
  /// How deeply divisions, minima and maxima nest. A plain polynomial has 0.
  int depth() const;

  /// Structural, and quick to say no.
  friend bool operator==(const Expr& a, const Expr& b);
  friend std::strong_ordering operator<=>(const Expr& a, const Expr& b);

  struct Data;

 private:
  std::shared_ptr<const Data> data_;
};

struct Atom {
  enum class Kind : std::uint8_t { symbol, floor_div, min, max };
  Kind kind = Kind::symbol;
  Symbol symbol = 0;
  Expr left, right;
  auto operator<=>(const Atom&) const = default;
};

/// A coefficient times a sorted product of atoms, in which an atom may repeat.
struct Term {
  std::int64_t coefficient = 0;
  std::vector<Atom> atoms;
};

Expr to_expr(const Atom& atom);

Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator-(const Expr& a);
Expr operator*(const Expr& a, const Expr& b);
Expr floor_div(const Expr& a, const Expr& b);
Expr ceil_div(const Expr& a, const Expr& b);
Expr mod(const Expr& a, const Expr& b);
Expr min(const Expr& a, const Expr& b);
Expr max(const Expr& a, const Expr& b);
/// Of at least one, nested no deeper than it must be.
Expr max(std::span<const Expr> all);
Expr product(std::span<const Expr> factors);

/// Whether any symbol in `e`, at any depth, passes `test`.
bool mentions(const Expr& e, const std::function<bool(Symbol)>& test);
/// Replaces each symbol for which `replacement` gives a value.
Expr substitute(const Expr& e, const std::function<std::optional<Expr>(Symbol)>& replacement);

/// Nothing when a value overflows or a divisor is 0.
std::optional<std::int64_t> evaluate(const Expr& e, const std::function<std::int64_t(Symbol)>& value);
std::optional<std::int64_t> evaluate(const Expr& e, std::span<const std::int64_t> values);
/// `a / b`, when it is a polynomial with integer coefficients.
std::optional<Expr> exact_div(const Expr& a, const Expr& b);

using Namer = std::function<std::string(Symbol)>;
/// In the text format's syntax, with `%` and `ceil` put back where they read better.
std::string to_string(const Expr& e, const Namer& name);

}  // namespace norn::sym

template <>
struct std::hash<norn::sym::Expr> {
  std::size_t operator()(const norn::sym::Expr& e) const { return e.hash(); }
};

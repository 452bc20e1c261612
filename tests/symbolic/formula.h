// Random formulas that can be computed on plain integers, as the oracle, and on expressions.
#pragma once

#include <algorithm>
#include <cmath>
#include <random>

#include "symbolic/expr.h"

namespace norn::sym::test {

using Values = std::vector<std::int64_t>;

inline std::int64_t round_down(std::int64_t a, std::int64_t b) {
  return static_cast<std::int64_t>(std::floor(static_cast<double>(a) / static_cast<double>(b)));
}

struct Random {
  explicit Random(unsigned seed) : engine(seed) {}
  int between(int low, int high) { return low + static_cast<int>(engine() % (high - low + 1)); }
  std::mt19937 engine;
};

struct Formula {
  Expr expr;
  std::function<std::int64_t(const Values&)> value;
};

inline Formula constant(std::int64_t value) {
  return {value, [value](const Values&) { return value; }};
}

inline Formula variable(Symbol symbol) {
  return {Expr::symbol(symbol), [symbol](const Values& values) { return values[symbol]; }};
}

/// Over the symbols below `symbols`, of which those below `dims` are not negative and may occur in divisors.
inline Formula random_formula(Random& random, int depth, int symbols, int dims) {
  if (depth == 0 || random.between(0, 7) == 0) {
    return random.between(0, 2) == 0 ? constant(random.between(-6, 9)) : variable(random.between(0, symbols - 1));
  }
  const Formula a = random_formula(random, depth - 1, symbols, dims);
  const int kind = random.between(0, 9);
  Formula b = kind == 9 ? constant(random.between(-4, 6)) : random_formula(random, depth - 1, symbols, dims);
  if (kind >= 6 && kind < 9) {
    const int scale = random.between(1, 6), first = random.between(0, dims - 1), second = random.between(0, dims - 1);
    switch (random.between(0, 5)) {
      case 0:
        b = {scale * Expr::symbol(first) + scale, [=](const Values& v) { return scale * v[first] + scale; }};
        break;
      case 1:
        b = {(Expr::symbol(first) + 1) * (Expr::symbol(second) + 2),
             [=](const Values& v) { return (v[first] + 1) * (v[second] + 2); }};
        break;
      case 2: b = constant(-scale); break;
      default: b = constant(scale + 1);
    }
  }
  const Expr &x = a.expr, &y = b.expr;
  const Expr expr = kind < 2                 ? x + y
                    : kind == 2              ? x - y
                    : kind == 3 || kind == 9 ? x * y
                    : kind == 4              ? min(x, y)
                    : kind == 5              ? max(x, y)
                    : kind == 6              ? floor_div(x, y)
                    : kind == 7              ? ceil_div(x, y)
                                             : mod(x, y);
  return {expr, [=](const Values& values) {
            const std::int64_t p = a.value(values), q = b.value(values);
            return kind < 2                 ? p + q
                   : kind == 2              ? p - q
                   : kind == 3 || kind == 9 ? p * q
                   : kind == 4              ? std::min(p, q)
                   : kind == 5              ? std::max(p, q)
                   : kind == 6              ? round_down(p, q)
                   : kind == 7              ? -round_down(-p, q)
                                            : p - q * round_down(p, q);
          }};
}

/// Every point of the box from `low` to `high`, both inclusive.
inline std::vector<Values> points(const Values& low, const Values& high) {
  std::vector<Values> result{{}};
  for (std::size_t axis = 0; axis < low.size(); ++axis) {
    std::vector<Values> longer;
    for (const Values& point : result) {
      for (std::int64_t value = low[axis]; value <= high[axis]; ++value) longer.emplace_back(point).push_back(value);
    }
    result = std::move(longer);
  }
  return result;
}

inline std::string show(const Expr& e) {
  return to_string(e, [](Symbol symbol) { return std::string(1, static_cast<char>('a' + symbol)); });
}

}  // namespace norn::sym::test

namespace norn::sym {
inline void PrintTo(const Expr& e, std::ostream* out) { *out << test::show(e); }
}  // namespace norn::sym

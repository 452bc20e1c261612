// Index arithmetic: simplification under the bounds of loop variables, and reshapes.
#pragma once

#include <map>

#include "symbolic/expr.h"

namespace norn::sym {

class Prover;

using Shape = std::vector<Expr>;
/// One position for each axis.
using Index = std::vector<Expr>;

/// What is known inside a loop nest. A symbol that is not declared here is a dim, and so not negative.
class Bounds {
 public:
  /// Declares `0 <= variable < extent`, which also makes the extent positive.
  void add(Symbol variable, const Expr& extent);
  /// Declares a symbol that may have any value, such as a stride or an index read from a tensor.
  void add_unbounded(Symbol symbol);

  /// True only when proven.
  bool is_nonnegative(const Expr& e) const;
  /// Removes the divisions, minima and maxima that the bounds decide.
  Expr simplify(const Expr& e) const;

 private:
  Prover prover(const Expr& subject) const;

  /// The largest value of each variable, or nothing for an unbounded symbol.
  std::map<Symbol, std::optional<Expr>> last_;
  /// Expressions that are at least 1.
  std::vector<Expr> positive_;
};

/// The row-major position of `index`.
Expr linearize(const Index& index, const Shape& shape);
/// May give another expression for a position, before it is split over axes of these sizes.
using Rename = std::function<Expr(const Expr& position, std::span<const Expr> sizes)>;
/// The index in `to` of the element that has `index` in `from`; both hold the same, positive, number of elements.
/// Axes are split and joined only within the smallest runs whose products are equal, and other axes pass unchanged.
Index reshape_index(const Index& index, const Shape& from, const Shape& to, const Bounds& bounds,
                    const Rename& rename = {});

}  // namespace norn::sym

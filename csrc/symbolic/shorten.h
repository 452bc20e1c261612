// Shorter forms of sizes, so that a chain of slices, pads and concatenations does not make them grow.
#pragma once

#include "symbolic/expr.h"

namespace norn::sym {

/// The terms and factors of `e` at every depth, as it would be written out. Counting stops soon after `limit`.
int count_parts(const Expr& e, int limit);

/// An expression with the value of `e` wherever no symbol is negative. It has fewer parts, or else is `e` itself.
/// So `n + n % 2` becomes `2 * ceil(n / 2)`, and `max(n - 3, 0) + min(n, 3)` becomes `n`.
Expr shorten(const Expr& e);

}  // namespace norn::sym

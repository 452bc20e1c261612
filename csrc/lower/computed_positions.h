// The positions of a gather, as an index expression, where the graph computes them from an iota.
//
// `take(x, (iota(n) + 1) % n, 0)` reads x at `(column + 1) mod n`. As an expression that needs no 64-bit division and
// no test of its range, and a back end can see where its lanes are consecutive.
#pragma once

#include "lower/context.h"

namespace norn::lower {

/// What reading positions needs of the search for a segment's elements.
struct PositionScope {
  Context& context;
  sym::Bounds& bounds;
  /// Whether the segment loads a node, and so does not know how it was computed.
  std::function<bool(graph::NodeId)> is_loaded;
  /// Makes a `named` element of an expression whose magnitude is at most `limit`, and gives its symbol.
  std::function<sym::Expr(const sym::Expr& position, const sym::Expr& limit)> name;
};

/// The element of `positions` at `index`, as a position in [0, `size`). It knows sums, constant factors, `%`, minima,
/// maxima and `abs`, of iotas and host scalars. Nothing for any other, and for a call in which a step could overflow or
/// a position is out of range. What that took to know becomes guards.
std::optional<sym::Expr> computed_position(const PositionScope& scope, graph::NodeId positions, const sym::Index& index,
                                           const sym::Expr& size);

}  // namespace norn::lower

// The divisions in a segment's indices. Sums and products may wrap around, but what is divided must fit its type.
//
// It need not be as small as the index that it is part of: a quotient's canonical form takes multiples of the divisor
// out of the dividend, and what stays can be larger by the product of some sizes.
#pragma once

#include "lower/elements.h"

namespace norn::lower {

/// Whether `e` divides something that varies, with another such division in it. Each level multiplies the dividend.
bool nests_divisions(const sym::Expr& e);
bool nests_divisions(const Elements& elements);

/// For each division of something that varies: its divisor, and a bound on the magnitude of its dividend.
std::vector<sym::Expr> division_bounds(const Elements& elements);

}  // namespace norn::lower

// The nest of three loops on which pointwise work and reductions run.
//
// Lanes run along `column`, and a *sweep* is one trip along it. With reductions, `row` covers the segment's rows, and
// its columns are `middle * extent(kColumn) + column`: `middle` takes the part that is not contiguous with `column`.
// Without, the loops follow the tensors' layouts, and `middle` is the second axis of a tile if there is one.
#pragma once

#include "lower/context.h"

namespace norn::lower {

inline constexpr Loop kRow = 0, kMiddle = 1, kColumn = 2;
inline constexpr LoopSet kRowLoop = bit(kRow), kColumnLoops = bit(kMiddle) | bit(kColumn);
inline constexpr LoopSet kAllLoops = kRowLoop | kColumnLoops;

inline sym::Expr rows(const Context& context) { return context.extent(kRow); }
inline sym::Expr columns(const Context& context) { return context.extent(kMiddle) * context.extent(kColumn); }
/// Whether `middle` is the second axis of a tile.
bool is_tiled(const Context& context);
/// The transposed operands that go through a tile: loads that are contiguous along `middle`, and not along `column`.
std::vector<int> tiled_loads(const Elements& elements);

/// Chooses the loops, so that as many accesses as can be are contiguous along the column.
Elements choose_sweep_nest(Context& context);

}  // namespace norn::lower

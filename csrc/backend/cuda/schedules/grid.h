// A block of kBlock threads as a rectangle, for reducing down columns. Along x lie different results, so that a warp's
// accesses are contiguous. Along y lie the leaves of one result's tree, which a BlockFolder then combines.
#pragma once

#include "backend/cuda/schedules/threads.h"

namespace norn::cuda {

struct Grid {
  /// For `results` of `leaves` each. It is no higher than the leaves need, and 2^`log_least_width` wide if the results
  /// are that many.
  Grid(Context& context, const sym::Expr& results, const sym::Expr& leaves, int log_least_width) : width(results) {
    Probe& probe = context.probe;
    const sym::Expr log_least = sym::min(probe.log2_ceil(results), log_least_width);
    log_height = sym::min(probe.log2_ceil(leaves), kLogBlock - log_least);
    log_width = kLogBlock - log_height;
    blocks_across = sym::ceil_div(results, probe.power_of_two(log_width));
  }

  /// Of all the blocks side by side.
  sym::Expr width;
  sym::Expr log_width, log_height, blocks_across;
};

/// Where a thread is.
struct GridPlace {
  GridPlace(Emitter& out, const Grid& grid) {
    out.builder.comment("This thread's place.");
    const auto [down, across] = out.divide(block_number(out), grid.blocks_across);
    const Value thread = thread_number(out), log_width = out.index(grid.log_width);
    part = named("part", down);
    y = named("grid_y", thread >> log_width);
    // The thread's number is y * 2^log_width, plus its x within the block.
    x = named("grid_x", ((across - y) << log_width) + thread);
    has_result = named("has_result", x < out.index(grid.width));
  }

  /// Whether it ends up with a result, after the fold.
  Value is_on_top() const { return named("is_on_top", has_result & (y == 0)); }

  /// The row of blocks that it is in. `x` counts over all blocks of that, and `y` within its own.
  Value part, x, y;
  Value has_result;
};

}  // namespace norn::cuda

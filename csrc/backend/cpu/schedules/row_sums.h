// A sweep that reduces its row, in the order of numerics/orders.h.
#pragma once

#include "backend/cpu/schedules/sweep.h"
#include "lower/row_cache.h"

namespace norn::cpu {

struct RowSweep : Sweep {
  /// How many of the order's kRowLanes it has. Those that no element of a short row reaches would only add -0.
  int sum_lanes = kRowLanes;
  /// Whether a row may be longer than a chunk of the order.
  bool has_chunks = true;
};

RowSweep decide_row_sweep(Context& context, const Pass& pass, const std::function<bool(int element)>& is_kept = {});
/// The same for each pass, given what the row keeps between them.
std::vector<RowSweep> decide_row_sweeps(Context& context, std::span<const Pass> passes, const RowCache& cache);

/// What a row would keep. It never keeps a load, since it finds the row in its cache.
RowCache row_cache_for(const Context& context, std::span<const Pass> passes);
/// The number of the pass with the most arithmetic, during which fetching later rows costs least.
int busiest_pass(std::span<const Pass> passes);

/// Sweeps the bound row's columns in `range`, which begins with a chunk, and gives the states of the pass's row
/// reductions. `visit` does the work at each vector.
std::vector<State> reduce_row(Emitter& out, const RowSweep& sweep, Range range,
                              const std::function<void(Value column, const Accumulate&)>& visit);

}  // namespace norn::cpu

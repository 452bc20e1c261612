// How a CPU kernel's data passes the caches: what is fetched early, and what is written past them.
#pragma once

#include "lower/schedule.h"

namespace norn::cpu {

using namespace lower;

using IsKept = std::function<bool(int element)>;

/// Marks the stores that go past the caches. That spares reading their lines first, and pays once the segment's
/// tensors no longer fit. It takes whole lines, so a sweep of rows that begin elsewhere starts early, where it can.
/// `is_kept` names the elements that the pass takes from an earlier one.
Pass with_streaming(Context& context, Pass pass, int lanes, const IsKept& is_kept = {});

/// The bytes of cache that a column of `passes` takes, while the next row is on its way.
int bytes_with_next_row(const Context& context, std::span<const Pass> passes);

/// The most columns by which a sweep of `pass` starts early.
int most_early(const Context& context, const Pass& pass);
/// The same, but 0 in a call whose rows all begin with a line.
sym::Expr most_early_in_call(const Context& context, const Pass& pass);

/// Calls `body` at each vector of the bound row's columns [first, end). Where sweeps start early, so does the next one,
/// and this one ends early for it.
void sweep_columns(Context& context, Evaluator& e, const Pass& pass, Value first, Value end, int lanes,
                   const std::function<void(Value)>& body);

/// Asks for `lanes` columns from `point` on, of what `passes` move and what changes along `moving`.
void prefetch(const Context& context, Evaluator& e, std::span<const Pass> passes, const Evaluator::Point& point,
              Axis moving, int lanes);

}  // namespace norn::cpu

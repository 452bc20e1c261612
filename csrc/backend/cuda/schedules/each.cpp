// One thread for each result. It serves what is left to do for each row after other launches, and reductions over
// nothing.
#include "backend/cuda/schedules/kinds.h"

namespace norn::cuda {

void each(Context& context, const sym::Expr& count, const Sink& sink) {
  Emitter out(context);
  out.builder.comment("Each thread stores one position of the results.");
  const Value position = named("position", block_number(out) * kBlock + thread_number(out));
  out.builder.when(position < out.index(count), [&] { sink(out, position, 1); });
  launch(out, sym::ceil_div(count, kBlock), kBlock, kBlock, {"each"});
}

}  // namespace norn::cuda

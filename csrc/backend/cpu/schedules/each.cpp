// One item for each result, without vectors. It serves what is left to do for each row after other launches, and
// reductions over nothing.
#include "backend/cpu/schedules/kinds.h"

namespace norn::cpu {

void each(Context& context, const sym::Expr& count, const Sink& sink) {
  // Work is reckoned for vectors, and one lane at a time takes about so many times as long.
  constexpr int kScalarSlowdown = 8;
  Emitter out(context);
  for_each_item(out, [&](Value item) { sink(out, item, 1); });
  out.launch(count, count * kScalarSlowdown * context.cost(), {"each"});
}

}  // namespace norn::cpu

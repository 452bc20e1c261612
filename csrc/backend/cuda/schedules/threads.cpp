// When to unroll, and how a kernel ends.
#include "backend/cuda/schedules/threads.h"

#include <algorithm>

namespace norn::cuda {

bool can_unroll(const Context& context, int count) {
  // Beyond this much code NVRTC takes seconds. A rolled loop's arrays go to local memory, which so long a body hides.
  constexpr int kMostUnrolledCost = 1200;
  // An access brings an address and a predicate with it.
  constexpr int kCostOfAccess = 4;
  const Elements& elements = context.elements;
  const auto accesses =
      std::ranges::count(elements.list, Element::Kind::load, &Element::kind) + std::ssize(elements.stores);
  return count * (context.cost() + kCostOfAccess * accesses) <= kMostUnrolledCost;
}

bool needs_unrolling(const Context& context) {
  // From the cost of a draw on, the arithmetic of other warps hides a load by itself.
  constexpr int kCostThatHidesLoads = 30;
  return context.cost() < kCostThatHidesLoads;
}

Function& launch(Emitter& out, const sym::Expr& blocks, const sym::Expr& threads, int max_threads,
                 Decisions decisions) {
  decisions.list.insert(decisions.list.begin(), {{"blocks", blocks}, {"threads in a block", threads}});
  Function& kernel = out.launch(blocks, threads, std::move(decisions));
  kernel.max_threads = max_threads;
  return kernel;
}

}  // namespace norn::cuda

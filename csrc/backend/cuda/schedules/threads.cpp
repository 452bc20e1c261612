// When to unroll, and how a kernel ends.
#include "backend/cuda/schedules/threads.h"

#include <algorithm>

#include "backend/cuda/table.h"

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
  // A table's parameters take registers and a search. From this many points on, a kernel runs for tens of microseconds
  // on the fastest GPUs, and its own launch costs nothing beside that.
  constexpr int kMostPointsInTable = 1 << 23;
  Context& context = out.context;
  const bool takes_table =
      context.in_batch && context.probe.at_most(context.points(), kMostPointsInTable, "whether it shares a launch");
  if (context.in_batch) decisions.list.emplace_back("shares the launch", takes_table);
  Function& kernel = out.launch(blocks, threads, std::move(decisions));
  kernel.takes_table = takes_table && Table(kernel).rows() > 1;
  kernel.max_threads = max_threads;
  return kernel;
}

}  // namespace norn::cuda

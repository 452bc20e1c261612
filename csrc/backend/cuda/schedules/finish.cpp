// Combines the partials that an earlier launch left. The parts of one result are cut into leaves, each thread folds a
// run of leaves, and a block folds its threads.
#include "backend/cuda/schedules/folds.h"
#include "backend/cuda/schedules/grid.h"
#include "backend/cuda/schedules/kinds.h"

namespace norn::cuda {
namespace {

using sym::Expr;

// The partials that a thread loads at once. The launch is short, so it is their latency that counts.
constexpr int kPartsInLeaf = 8;
// 8 f32 are one 32-byte sector. So narrow a block can be high, and its threads have few leaves each.
constexpr int kLogLeastWidth = 3;
constexpr int kFullHeight = kBlock >> kLogLeastWidth;
// A loose bound: where a row has several parts, all but the last have a chunk or more for each of a block's 8 warps.
// Only the depth of a thread's tree follows from it, and a tree that is too deep gives the same sums.
constexpr int kLeastColumnsInPart = 2 * kRowChunk;

struct Finish {
  Expr leaves;
  Grid grid;
  Expr log_leaves_for_thread;
  int depth = 0;

  Decisions describe() const {
    return {"finish",
            {{"parts in a leaf", kPartsInLeaf},
             {"leaves", leaves},
             {"log2 of a block's height", grid.log_height},
             {"depth of a thread's tree", depth}}};
  }
};

Finish decide(Context& context, const Partials& partials) {
  const Expr leaves = sym::ceil_div(partials.parts, kPartsInLeaf);
  const Grid grid(context, partials.kept, leaves, kLogLeastWidth);
  // The number of parts has derived symbols, which a guard cannot have, so the depth goes by a bound on it.
  const Expr most_parts = partials.are_for_rows(context) ? sym::ceil_div(columns(context), kLeastColumnsInPart)
                                                         : sym::ceil_div(rows(context), kColumnSteps);
  const Expr most_leaves_for_thread = sym::ceil_div(most_parts, kPartsInLeaf * kFullHeight);
  return {.leaves = leaves,
          .grid = grid,
          .log_leaves_for_thread = context.probe.log2_ceil(leaves) - grid.log_height,
          .depth = choose_tree_depth(context, most_leaves_for_thread)};
}

/// The tree over the parts of one leaf. Those past the last are the identity.
State fold_leaf(Emitter& out, const Partials& partials, int reduction, const Reducer& reducer, const GridPlace& place,
                Value leaf) {
  const StateArray source = partials.states(out.builder, out.context, reduction);
  std::vector<State> states(kPartsInLeaf);
  for (int i = 0; i < kPartsInLeaf; ++i) {
    const Value part = named("part", leaf * kPartsInLeaf + i);
    const Value exists = named("exists", place.has_result & (part < out.index(partials.parts)));
    states[i] = select(exists, source.load(part * out.index(partials.kept) + place.x, 1, exists), reducer.identity());
  }
  for (int distance = 1; distance < kPartsInLeaf; distance *= 2) {
    for (int i = 0; i < kPartsInLeaf; i += 2 * distance) states[i] = reducer.combine(states[i], states[i + distance]);
  }
  return states[0];
}

void emit(Context& context, const Finish& plan, const Partials& partials, const Sink& sink) {
  Emitter out(context);
  const GridPlace place(out, plan.grid);
  const std::vector<Reducer> reducers = reducers_for(out.builder, context, partials.reductions);
  const Value log_run = out.index(plan.log_leaves_for_thread);
  const Value first = named("first_leaf", place.y << log_run);
  const Value count = named("leaves", lesser(out.index(plan.leaves) - first, first.like(1) << log_run));

  out.builder.comment("Fold its run of leaves.");
  const std::vector<State> totals = fold_leaves(out, reducers, count, plan.depth, [&](Value leaf) {
    std::vector<State> states;
    states.reserve(reducers.size());
    for (int i = 0; i < reducers.size(); ++i)
      states.push_back(fold_leaf(out, partials, i, reducers[i], place, first + leaf));
    return states;
  });
  BlockFolder folder(out, {.log_width = plan.grid.log_width, .log_height = plan.grid.log_height});
  for (int i = 0; i < reducers.size(); ++i) {
    out.define(partials.reductions[i], reducers[i].finish(folder.fold(reducers[i], totals[i])));
  }
  out.builder.comment("The top row of threads stores the results.");
  out.builder.when(place.is_on_top(), [&] { sink(out, place.x, 1); });
  launch(out, plan.grid.blocks_across, kBlock, kBlock, plan.describe()).few_blocks = true;
}

}  // namespace

void finish(Context& context, const Partials& partials, const Sink& sink) {
  emit(context, decide(context, partials), partials, sink);
}

}  // namespace norn::cuda

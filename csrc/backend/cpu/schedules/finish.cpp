// Combines the partials that an earlier launch left. An item is one row, or a tile of columns, and the parts are the
// leaves of its tree.
#include <algorithm>

#include "backend/cpu/schedules/column_sums.h"
#include "backend/cpu/schedules/kinds.h"

namespace norn::cpu {
namespace {

// Narrower than the tiles that made the partials, since the parts are few and the tiles are all that threads can share.
constexpr int kWidestTile = 256;
// Each partial is loaded, stored on the stack, loaded again and added.
constexpr int kCostOfPartial = 4;

struct Finish {
  /// Rows are few, so they go one at a time.
  int lanes = 1, tile = 1;

  Decisions describe() const { return {"finish", {{"lanes", lanes}, {"results in an item", tile}}}; }
};

Finish decide(Context& context, const Partials& partials) {
  if (partials.are_for_rows(context)) return {};
  const int lanes = choose_lanes(context);
  return {lanes, std::max(lanes, tile_width(context, partials.reductions, Tree::kAnyDepth, kWidestTile))};
}

void emit(Context& context, const Finish& plan, const Partials& partials, const Sink& sink) {
  Emitter out(context);
  out.builder.comment("For each tile of results, combine the parts.");
  for_each_item(out, [&](Value item) {
    const Range own = piece(out, item, plan.tile, partials.kept);
    const Value width = plan.tile == 1 ? out.constant(1) : own.end - own.first;
    const Value parts = out.index(partials.parts);
    const ColumnSums sums(out, partials.reductions, std::int64_t{Tree::kAnyDepth} * plan.tile, width, plan.lanes);
    for (int i = 0; i < partials.reductions.size(); ++i) {
      const Tree& tree = sums.tree(i);
      const StateArray source = partials.states(out.builder, context, i);
      out.builder.loop(out.constant(0), parts, 1, [&](Value part) {
        tree.across([&](Value at) {
          const State leaf = source.load(named("part", part) * out.index(partials.kept) + own.first + at, plan.lanes);
          tree.stack().store(tree.top(part) + at, leaf, plan.lanes);
        });
        tree.close(part, parts);
      });
    }
    sums.finish(sink, own.first);
  });
  out.launch(sym::ceil_div(partials.kept, plan.tile), partials.parts * partials.kept * kCostOfPartial, plan.describe());
}

}  // namespace

void finish(Context& context, const Partials& partials, const Sink& sink) {
  emit(context, decide(context, partials), partials, sink);
}

}  // namespace norn::cpu

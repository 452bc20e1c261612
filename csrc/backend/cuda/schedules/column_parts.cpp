// One pass that reduces columns alone. A thread adds one vector of columns down one chunk of kColumnSteps rows, and a
// block folds the chunks that it has. `finish` combines the blocks, unless one has all the rows.
#include "backend/cuda/schedules/folds.h"
#include "backend/cuda/schedules/grid.h"
#include "backend/cuda/schedules/kinds.h"

namespace norn::cuda {
namespace {

using sym::Expr;

struct ColumnParts {
  const Pass& pass;
  /// In one position of `middle`.
  Expr vectors_across;
  Grid grid;
  /// Whether one block has all the rows, so that there are no partials.
  bool is_direct = false;
  Expr parts;
  bool unrolls = true;

  Decisions describe() const {
    return {"column_parts",
            {{"lanes", kLanes},
             {"rows for a thread", kColumnSteps},
             {"log2 of a block's height", grid.log_height},
             {"parts in a column", parts},
             {"unrolled", unrolls}}};
  }
};

ColumnParts decide(Context& context, const Pass& pass) {
  const Expr chunks = sym::ceil_div(rows(context), kColumnSteps);
  const Expr vectors_across = sym::ceil_div(context.extent(kColumn), kLanes);
  // A block that is a warp wide reads 512 bytes of f32 from each row, and is high enough for kShortColumn rows.
  const Grid grid(context, context.extent(kMiddle) * vectors_across, chunks, kLogWarp);
  static_assert(kShortColumn <= kColumnSteps * kBlock / kWarp);
  const bool is_direct = columns_are_short(context);
  return {.pass = pass,
          .vectors_across = vectors_across,
          .grid = grid,
          .is_direct = is_direct,
          .parts = is_direct ? 1 : sym::ceil_div(chunks, context.probe.power_of_two(grid.log_height)),
          .unrolls = needs_unrolling(context)};
}

/// Gives the sums of this thread's columns over its chunk of rows.
std::vector<StateArray> sum_chunk(Emitter& out, const ColumnParts& plan, const GridPlace& place,
                                  const std::vector<Reducer>& reducers) {
  const Context& context = out.context;
  const Value zero = out.constant(0);
  const auto [middle, vector] =
      context.extent(kMiddle) == 1 ? std::pair(zero, place.x) : out.divide(place.x, plan.vectors_across);
  const Value column = named("column", vector * kLanes);
  out.bind(kMiddle, named("middle", middle));
  out.spread(kColumn, column, kLanes, place.has_result);
  out.prepare(plan.pass.roots, kColumnLoops);

  const Value first_row =
      named("first_row", ((place.part << out.index(plan.grid.log_height)) + place.y) * kColumnSteps);
  out.builder.comment(purpose(context, "Down its chunk of rows", plan.pass));
  std::vector<StateArray> sums;
  for (const Reducer& reducer : reducers) {
    sums.emplace_back(reducer, Memory::Space::local, kLanes, "columns").store(zero, reducer.identity(), kLanes);
  }
  repeat(out, "step", kColumnSteps, plan.unrolls, [&](Value step) {
    const Value wanted_row = named("wanted_row", first_row + step);
    out.bind(kRow, named("row", lesser(wanted_row, out.index(rows(context) - 1))));
    out.spread(kColumn, column, kLanes, named("active", place.has_result & (wanted_row < out.index(rows(context)))));
    emit_pass(out, plan.pass, {}, [&](int i, const Update& update) { sums[i].update(zero, kLanes, update); });
  });
  return sums;
}

Partials emit(Context& context, const ColumnParts& plan, const Sink& sink) {
  const std::vector<int>& reductions = plan.pass.column_reductions;
  Partials partials;
  if (!plan.is_direct)
    partials = {context, reductions, plan.parts, context.extent(kMiddle) * padded_columns(context, kLanes)};

  Emitter out(context);
  prepare_constants(out, {&plan.pass, 1});
  const GridPlace place(out, plan.grid);
  const std::vector<Reducer> reducers = reducers_for(out.builder, context, reductions);
  const std::vector<StateArray> sums = sum_chunk(out, plan, place, reducers);

  BlockFolder folder(out, {.log_width = plan.grid.log_width, .log_height = plan.grid.log_height, .lanes = kLanes});
  for (int i = 0; i < reducers.size(); ++i) {
    const State total = folder.fold(reducers[i], sums[i].load(out.constant(0), kLanes));
    if (plan.is_direct) {
      out.define(reductions[i], reducers[i].finish(total));
    } else {
      out.builder.comment("The top row of threads leaves it for the finishing launch.");
      const Value is_on_top = place.is_on_top();
      const Value offset = place.part * out.index(partials.kept) + place.x * kLanes;
      partials.states(out.builder, context, i).store(offset, total, kLanes, is_on_top);
    }
  }
  if (plan.is_direct) {
    out.builder.comment("The top row of threads stores the results.");
    out.builder.when(place.is_on_top(), [&] { sink(out, place.x * kLanes, kLanes); });
  }
  launch(out, plan.parts * plan.grid.blocks_across, kBlock, kBlock, plan.describe());
  return partials;
}

}  // namespace

Partials column_parts(Context& context, const Pass& pass, const Sink& sink) {
  return emit(context, decide(context, pass), sink);
}

}  // namespace norn::cuda

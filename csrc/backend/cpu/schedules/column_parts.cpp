// One pass that reduces columns alone. An item is a tile of columns in a run of rows, whose sums stay in the cache
// while it goes down the rows. `finish` combines the runs, unless there is only one.
#include "backend/cpu/schedules/column_sums.h"
#include "backend/cpu/schedules/kinds.h"
#include "backend/cpu/schedules/sweep.h"

namespace norn::cpu {
namespace {

using sym::Expr;

// A page of f32 from each row. Its sums take an eighth of a first-level cache.
constexpr int kWidestTile = 1024;

struct ColumnParts {
  Sweep sweep;
  int tile_columns = 0;
  /// In one position of `middle`, and in all.
  Expr tiles_across, tiles;
  /// Whether one run has all the rows, so that there are no partials.
  bool is_direct = false;
  Expr rows_in_item, parts;

  Decisions describe() const {
    return {"column_parts",
            {{"lanes", sweep.lanes},
             {"columns in an item", tile_columns},
             {"rows in an item", rows_in_item},
             {"parts in a column", parts},
             {"streams its stores", streams(sweep)}}};
  }
};

ColumnParts decide(Context& context, const Pass& pass) {
  ColumnParts plan{.sweep = decide_sweep(context, pass),
                   .tile_columns = tile_width(context, pass.column_reductions, kLevelsInRun, kWidestTile)};
  plan.tiles_across = sym::ceil_div(context.extent(kColumn), plan.tile_columns);
  plan.tiles = context.extent(kMiddle) * plan.tiles_across;
  plan.is_direct = columns_are_short(context);
  plan.rows_in_item = plan.is_direct ? kShortColumn : rows_in_run(context, plan.tiles);
  plan.parts = plan.is_direct ? 1 : sym::ceil_div(rows(context), plan.rows_in_item);
  return plan;
}

Partials emit(Context& context, const ColumnParts& plan, const Sink& sink) {
  const Pass& pass = plan.sweep.pass;
  const int lanes = plan.sweep.lanes;
  const Expr padded = padded_columns(context, lanes);
  Partials partials;
  if (!plan.is_direct) partials = {context, pass.column_reductions, plan.parts, context.extent(kMiddle) * padded};

  Emitter out(context);
  prepare_constants(out, {&pass, 1});
  out.builder.comment(purpose(context, "For each tile of columns in a run of rows", pass));
  for_each_item(out, [&](Value item) {
    const auto [part, tile] = out.divide(item, plan.tiles);
    const auto [middle, across] = out.divide(tile, plan.tiles_across);
    const Range own = piece(out, across, plan.tile_columns, padded);
    const Value width = named("width", own.end - own.first);
    ColumnSums sums(out, pass.column_reductions, std::int64_t{kLevelsInRun} * plan.tile_columns, width, lanes);

    out.bind(kMiddle, middle);
    sums.add_rows(piece(out, part, plan.rows_in_item, rows(context)), [&](Value) {
      out.prepare(pass.roots, kRowLoop | bit(kMiddle));
      out.builder.loop(out.constant(0), width, lanes, [&](Value offset) {
        out.spread(kColumn, named("column", own.first + offset), lanes);
        prefetch_rows_ahead(out, plan.sweep, 1);
        emit_pass(out, pass, {}, sums.at(offset));
      });
    });

    const Value first = middle * out.index(padded) + own.first;
    if (plan.is_direct) return sums.finish(sink, first);
    sums.store(partials, part * out.index(partials.kept) + first);
  });
  out.launch(plan.parts * plan.tiles, work(context), plan.describe());
  return partials;
}

}  // namespace

Partials column_parts(Context& context, const Pass& pass, const Sink& sink) {
  return emit(context, decide(context, pass), sink);
}

}  // namespace norn::cpu

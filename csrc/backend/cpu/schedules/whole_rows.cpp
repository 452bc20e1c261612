// All passes along one row, and then along the next, so that only the first pass reads it from memory.
//
// An item is a row. If columns are reduced too, it is a run of rows, whose column sums become one part of the partials.
#include <algorithm>

#include "backend/cpu/schedules/column_sums.h"
#include "backend/cpu/schedules/draws_ahead.h"
#include "backend/cpu/schedules/kinds.h"
#include "backend/cpu/schedules/row_sums.h"

namespace norn::cpu {
namespace {

using sym::Expr;

// Two rows of this length, 32 KiB of f32 each, are small beside the second-level cache, whatever else the passes move.
constexpr std::int64_t kRowThatAlwaysFitsTwice = 8192;
// Under a lighter pass, fetching a long row early only competes with the loads that are due.
constexpr int kCostThatHidesFetch = 6;

struct WholeRows {
  std::span<const Pass> passes;
  /// Empty if a row is too long for it. Each pass then computes its operands again.
  RowCache cache;
  std::int64_t cached_columns = 0;
  std::vector<RowSweep> sweeps;
  /// The pass during which the next row is fetched. Without one, each pass fetches a little ahead of itself.
  std::optional<int> prefetching_pass;
  std::vector<int> column_reductions;
  /// With column reductions.
  Expr rows_in_item = 1;

  Decisions describe(const Context& context) const {
    return {"whole_rows",
            {{"lanes", sweeps[0].lanes},
             {"rows in an item", rows_in_item},
             {"passes", std::ssize(passes)},
             {"keeps", cache.names(context)},
             {"prefetches the next row", prefetching_pass.has_value()},
             {"streams its stores", std::ranges::any_of(sweeps, streams)}}};
  }
};

/// The bytes of cache that the tensors take for each column, while the next row is on its way.
int bytes_with_next_row(const Context& context, const std::vector<RowSweep>& sweeps) {
  int bytes = 0;
  for (const RowSweep& sweep : sweeps) {
    for (int id : sweep.pass.new_loads) {
      const int rows_held = context.elements[id].varies & kRowLoop ? 2 : 1;
      bytes += rows_held * byte_width(context.node(id).dtype);
    }
    for (const Store& store : sweep.pass.stores) {
      if (!store.in_place && !store.streamed) bytes += 2 * context.element_bytes(store.node);
    }
  }
  return bytes;
}

/// With one pass, the loads are spread over all of a row's time already.
bool revisits_rows(const Context& context, std::span<const Pass> passes) {
  return passes.size() > 1 && rows(context) != 1;
}

std::optional<int> decide_prefetching_pass(Context& context, const WholeRows& plan) {
  if (!revisits_rows(context, plan.passes)) return std::nullopt;
  const int busiest = busiest_pass(plan.passes);
  std::int64_t longest = kRowThatAlwaysFitsTwice;
  if (plan.passes[busiest].cost >= kCostThatHidesFetch) {
    // A row that is only computed may take no bytes at all, and the divisor must not be 0.
    constexpr int kSpareByte = 1;
    const int bytes_for_column = kSpareByte + plan.cache.bytes() + bytes_with_next_row(context, plan.sweeps);
    longest = std::max(longest, kRowCacheBytes / bytes_for_column);
  }
  return context.probe.at_most(columns(context), longest, "whether rows are long") ? std::optional(busiest)
                                                                                   : std::nullopt;
}

WholeRows decide(Context& context, std::span<const Pass> passes) {
  WholeRows plan{.passes = passes, .cache = row_cache_for(context, passes)};
  if (plan.cache.bytes() > 0) {
    plan.cached_columns = columns_that_fit(kRowCacheBytes, plan.cache.bytes());
    if (!context.probe.at_most(columns(context), plan.cached_columns, "whether a row fits the cache")) plan.cache = {};
  }
  plan.sweeps = decide_row_sweeps(context, passes, plan.cache);
  plan.prefetching_pass = decide_prefetching_pass(context, plan);
  plan.column_reductions = all_column_reductions(passes);
  if (!plan.column_reductions.empty()) plan.rows_in_item = rows_in_run(context, 1);
  return plan;
}

/// The cache's columns before a row's first, for a sweep that starts early.
int cache_margin(const WholeRows& plan) {
  return std::ranges::any_of(plan.sweeps, &Sweep::starts_early) ? kMostEarlyColumns : 0;
}

/// All passes along the bound row. `column_sums` is null if no columns are reduced.
void emit_row(Emitter& out, const WholeRows& plan, const ColumnSums* column_sums) {
  int columns_reduced_before = 0;
  for (int number = 0; number < plan.sweeps.size(); ++number) {
    const RowSweep& sweep = plan.sweeps[number];
    out.builder.comment(purpose(out.context, plan.passes, number));
    out.prepare(sweep.pass.roots, kRowLoop);
    const Range whole_row{out.constant(0), out.index(columns(out.context))};
    const std::vector<State> states = reduce_row(out, sweep, whole_row, [&](Value column, const Accumulate& add) {
      if (!plan.prefetching_pass) prefetch_columns_ahead(out, sweep);
      if (plan.prefetching_pass == number) {
        for (const RowSweep& later : plan.sweeps) prefetch_rows_ahead(out, later, 1);
      }
      const Value in_cache = column + cache_margin(plan);
      plan.cache.restore(number, in_cache, sweep.lanes);
      emit_pass(out, sweep.pass, add, column_sums ? column_sums->at(column, columns_reduced_before) : Accumulate{});
      plan.cache.save(number, in_cache, sweep.lanes);
    });
    define_results(out, sweep.pass.row_reductions, states);
    columns_reduced_before += static_cast<int>(sweep.pass.column_reductions.size());
  }
}

Partials emit(Context& context, WholeRows plan, const Sink& sink) {
  const int lanes = plan.sweeps[0].lanes;
  Emitter out(context);
  prepare_constants(out, plan.passes);
  plan.cache.place(out, Memory::Space::scratch, cache_margin(plan) + plan.cached_columns + lanes);

  if (plan.column_reductions.empty()) {
    out.builder.comment("For each row.");
    for_each_item(out, [&](Value row) {
      out.bind(kRow, row);
      emit_row(out, plan, nullptr);
      sink(out, row, 1);
    });
    out.launch(rows(context), work(context), plan.describe(context));
    return {};
  }

  const Expr parts = sym::ceil_div(rows(context), plan.rows_in_item);
  const Partials partials(context, plan.column_reductions, parts, padded_columns(context, lanes));
  const Value width = out.index(partials.kept);
  ColumnSums sums(out, plan.column_reductions, kColumnSumBytes / state_bytes(context, plan.column_reductions), width,
                  lanes);
  out.builder.comment("For each run of rows.");
  for_each_item(out, [&](Value part) {
    sums.add_rows(piece(out, part, plan.rows_in_item, rows(context)), [&](Value row) {
      emit_row(out, plan, &sums);
      sink(out, row, 1);
    });
    sums.store(partials, part * width);
  });
  out.launch(parts, work(context), plan.describe(context));
  return partials;
}

}  // namespace

bool joins_columns(Context& context, std::span<const Pass> passes) {
  const int bytes_for_column = kLevelsInRun * state_bytes(context, all_column_reductions(passes));
  return context.extent(kMiddle) == 1 &&
         context.probe.at_most(columns(context), columns_that_fit(kColumnSumBytes, bytes_for_column),
                               "whether a row's column sums fit the cache");
}

Partials whole_rows(Context& context, std::span<const Pass> passes, const Sink& sink) {
  if (draws_ahead(context) ||
      (revisits_rows(context, passes) && all_column_reductions(passes).empty() && rows_are_short(context))) {
    short_rows(context, passes, sink);
    return {};
  }
  return emit(context, decide(context, passes), sink);
}

}  // namespace norn::cpu

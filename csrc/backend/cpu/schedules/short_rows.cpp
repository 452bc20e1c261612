// Several passes along rows of at most kShortRow columns. An item is a group of rows.
//
// Between two passes, a row has a chain of sums, roots and quotients, which for a short row would leave the processor
// idle most of the time. So the whole group goes through each pass before the next, and what depends on the row alone
// is computed with a lane for each row.
#include "backend/cpu/schedules/kinds.h"
#include "backend/cpu/schedules/row_sums.h"

namespace norn::cpu {
namespace {

using Space = Memory::Space;

// One register of f32 with AVX-512. What so many rows keep fits the first-level cache.
constexpr int kRowsTogether = 16;

struct ShortRows {
  std::span<const Pass> passes;
  RowCache cache;
  std::vector<RowSweep> sweeps;
  /// The pass during which the next group is fetched.
  int prefetching_pass = 0;

  Decisions describe(const Context& context) const {
    return {"short_rows",
            {{"lanes", sweeps[0].lanes},
             {"rows together", kRowsTogether},
             {"passes", std::ssize(passes)},
             {"keeps", cache.names(context)}}};
  }
};

ShortRows decide(Context& context, std::span<const Pass> passes) {
  ShortRows plan{.passes = passes, .cache = row_cache_for(context, passes), .prefetching_pass = busiest_pass(passes)};
  plan.sweeps = decide_row_sweeps(context, passes, plan.cache);
  return plan;
}

/// The code for one item. Its arrays have an entry for each of the group's rows.
class GroupWriter {
 public:
  GroupWriter(Emitter& out, const ShortRows& plan, Value item)
      : out_(out), plan_(plan), group_(piece(out, item, kRowsTogether, rows(out.context))) {}

  void run(const Sink& sink) {
    for (int number = 0; number < plan_.passes.size(); ++number) {
      out_.builder.comment(purpose(out_.context, plan_.passes, number));
      run_pass(number, compute_for_all_rows(plan_.passes[number]));
    }
    for_each_row(results_, [&](Value row, Value) { sink(out_, row, 1); });
  }

 private:
  /// Calls `body` with the row bound, and with its entries of `known` as their elements' values.
  void for_each_row(const std::vector<Kept>& known, const std::function<void(Value row, Value in_group)>& body) {
    out_.builder.loop(group_.first, group_.end, 1, [&](Value row) {
      out_.bind(kRow, named("row", row));
      const Value in_group = row - group_.first;
      for (const Kept& kept : known) kept.restore(in_group, 1);
      body(row, in_group);
    });
  }

  /// What the pass needs of the earlier ones' results, such as 1 / sqrt(variance), with a lane for each row.
  std::vector<Kept> compute_for_all_rows(const Pass& pass) {
    const Elements& elements = out_.context.elements;
    const Value zero = out_.constant(0);
    std::vector<Kept> values;
    out_.builder.scope([&] {
      out_.spread(kRow, group_.first, kRowsTogether);
      for (const Kept& result : results_) result.restore(zero, kRowsTogether);
      for (int id : elements.frontier(pass.roots, kRowLoop)) {
        if (elements[id].varies == 0 || elements[id].depth == 0) continue;
        values.emplace_back(out_, id, Space::scratch, kRowsTogether, "of_rows").save(zero, kRowsTogether);
      }
    });
    return values;
  }

  void run_pass(int number, const std::vector<Kept>& row_values) {
    const RowSweep& sweep = plan_.sweeps[number];
    const std::size_t first_result = results_.size();
    for (int id : sweep.pass.row_reductions) results_.emplace_back(out_, id, Space::scratch, kRowsTogether, "of_rows");

    for_each_row(row_values, [&](Value, Value in_group) {
      out_.prepare(sweep.pass.roots, kRowLoop);
      const Range whole_row{out_.constant(0), out_.index(columns(out_.context))};
      const std::vector<State> states = reduce_row(out_, sweep, whole_row, [&](Value column, const Accumulate& add) {
        if (number == plan_.prefetching_pass) {
          for (const RowSweep& later : plan_.sweeps) prefetch_rows_ahead(out_, later, kRowsTogether);
        }
        const Value in_cache = in_group * kShortRow + column;
        plan_.cache.restore(number, in_cache, sweep.lanes);
        emit_pass(out_, sweep.pass, add);
        plan_.cache.save(number, in_cache, sweep.lanes);
      });
      for (int i = 0; i < states.size(); ++i) {
        const Reducer reducer(out_.builder, out_.context, sweep.pass.row_reductions[i]);
        results_[first_result + i].store(in_group, reducer.finish(states[i]));
      }
    });
  }

  Emitter& out_;
  const ShortRows& plan_;
  const Range group_;
  /// The row reductions of the passes so far.
  std::vector<Kept> results_;
};

void emit(Context& context, ShortRows plan, const Sink& sink) {
  Emitter out(context);
  prepare_constants(out, plan.passes);
  plan.cache.place(out, Space::scratch, std::int64_t{kRowsTogether} * kShortRow);
  out.builder.comment("For each group of rows.");
  for_each_item(out, [&](Value item) { GroupWriter(out, plan, item).run(sink); });
  out.launch(sym::ceil_div(rows(context), kRowsTogether), work(context), plan.describe(context));
}

}  // namespace

void short_rows(Context& context, std::span<const Pass> passes, const Sink& sink) {
  emit(context, decide(context, passes), sink);
}

}  // namespace norn::cpu

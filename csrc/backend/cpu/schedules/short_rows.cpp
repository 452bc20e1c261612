// Several passes along rows of at most kShortRow columns, or any along somewhat longer rows whose draws are made ahead.
// An item is a group of kRowsTogether rows.
//
// Between two passes, a row has a chain of sums, roots and quotients, which for a short row would leave the processor
// idle most of the time. So the whole group goes through each pass before the next, and what depends on the row alone
// is computed with a lane for each row.
#include "backend/cpu/schedules/draws_ahead.h"
#include "backend/cpu/schedules/kinds.h"
#include "backend/cpu/schedules/row_sums.h"

namespace norn::cpu {
namespace {

using Space = Memory::Space;

constexpr int kFloatsInLine = kLineBytes / byte_width(f32);

struct ShortRows {
  std::span<const Pass> passes;
  RowCache cache;
  std::vector<RowSweep> sweeps;
  /// The pass during which the next group is fetched.
  int prefetching_pass = 0;
  /// Whether the group's draws come before its passes.
  bool draws_ahead = false;
  /// If so, the rows are longer, and memory would rest for most of a group's time if one pass did all the fetching. So
  /// the next group is fetched in so many equal shares, during the draws and each pass, but for a last one that
  /// streams.
  int shares = 0;

  Decisions describe(const Context& context) const {
    return {"short_rows",
            {{"lanes", sweeps[0].lanes},
             {"rows together", kRowsTogether},
             {"draws ahead", draws_ahead},
             {"passes", std::ssize(passes)},
             {"keeps", cache.names(context)}}};
  }
};

ShortRows decide(Context& context, std::span<const Pass> passes) {
  ShortRows plan{.passes = passes, .cache = row_cache_for(context, passes), .prefetching_pass = busiest_pass(passes)};
  plan.draws_ahead = draws_ahead(context);
  plan.sweeps = decide_row_sweeps(context, passes, plan.cache);
  static_assert(kLongestRowWithDrawsAhead <= kRowChunk);
  for (RowSweep& sweep : plan.sweeps) {
    sweep.has_chunks = false;
    sweep.peels_end = plan.draws_ahead;
  }
  if (plan.draws_ahead) plan.shares = 1 + static_cast<int>(passes.size()) - streams(plan.sweeps.back());
  return plan;
}

/// The code for one item. Its arrays have an entry for each of the group's rows.
class GroupWriter {
 public:
  GroupWriter(Emitter& out, const ShortRows& plan, Value item)
      : out_(out),
        plan_(plan),
        group_(piece(out, item, kRowsTogether, rows(out.context))),
        draws_(out, group_, [this](Value first, int lanes) { prefetch_beside_draws(first, lanes); }) {}

  void run(const Sink& sink) {
    for (int number = 0; number < plan_.passes.size(); ++number) {
      out_.builder.comment(purpose(out_.context, plan_.passes, number));
      run_pass(number, compute_for_all_rows(plan_.passes[number]));
    }
    for_each_row(results_, [&](Value row, Value) { sink(out_, row, 1); });
  }

 private:
  /// Asks for `count` elements of the next group from number `first` on. In a dense tensor, the columns of the group's
  /// first row go on through its later rows.
  void prefetch_next_group(Value first, int count) {
    const Point ahead{group_.first + kRowsTogether, out_.constant(0), first};
    for (const RowSweep& sweep : plan_.sweeps) prefetch_pass(out_, sweep.pass, ahead, kRow, count);
  }

  /// The first share of the next group is fetched beside the draws.
  void prefetch_beside_draws(Value first, int lanes) {
    prefetch_next_group(out_.divide(first, plan_.shares).first, (lanes + plan_.shares - 1) / plan_.shares);
  }

  /// Each pass has a share of its own, and each row of it a sixteenth of that.
  void prefetch_beside_row(int pass, Value in_group) {
    if (pass + 1 >= plan_.shares) return;
    const Value count = out_.index(sym::ceil_div(columns(out_.context), plan_.shares));
    const Value first = (in_group + std::int64_t{pass + 1} * kRowsTogether) * count;
    out_.builder.loop(first, first + count, kFloatsInLine, [&](Value at) { prefetch_next_group(at, kFloatsInLine); });
  }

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
      prefetch_beside_row(number, in_group);
      out_.prepare(sweep.pass.roots, kRowLoop);
      const Range whole_row{out_.constant(0), out_.index(columns(out_.context))};
      const std::vector<State> states = reduce_row(out_, sweep, whole_row, [&](Value column, const Accumulate& add) {
        if (number == plan_.prefetching_pass && !plan_.draws_ahead) {
          for (const RowSweep& later : plan_.sweeps) prefetch_rows_ahead(out_, later, kRowsTogether);
        }
        const Value pitch = out_.index(sym::ceil_div(columns(out_.context), sweep.lanes) * sweep.lanes);
        const Value in_cache = in_group * pitch + kMostEarlyColumns + column;
        draws_.restore(in_group, column);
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
  const DrawsAhead draws_;
  /// The row reductions of the passes so far.
  std::vector<Kept> results_;
};

void emit(Context& context, ShortRows plan, const Sink& sink) {
  Emitter out(context);
  prepare_constants(out, plan.passes);
  // A sweep that starts early reads before the first row, and past the last.
  const int longest = plan.draws_ahead ? kLongestRowWithDrawsAhead : kShortRow;
  plan.cache.place(out, Space::scratch, kRowsTogether * longest + 2 * kMostEarlyColumns);
  out.builder.comment("For each group of rows.");
  for_each_item(out, [&](Value item) { GroupWriter(out, plan, item).run(sink); });
  out.launch(sym::ceil_div(rows(context), kRowsTogether), work(context), plan.describe(context));
}

}  // namespace

void short_rows(Context& context, std::span<const Pass> passes, const Sink& sink) {
  emit(context, decide(context, passes), sink);
}

}  // namespace norn::cpu

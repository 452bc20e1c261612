// All passes along a row in one launch, by one team, so that only the first pass reads it from memory.
//
// A team's *job* is one row. If columns are reduced too, it is a chunk of kColumnSteps rows: each thread adds its own
// columns in registers, and the block's sums become one part of the partials.
#include <algorithm>

#include "backend/cuda/schedules/folds.h"
#include "backend/cuda/schedules/kinds.h"
#include "backend/cuda/schedules/team.h"
#include "lower/row_cache.h"

namespace norn::cuda {
namespace {

using sym::Expr;
using Space = Memory::Space;

// 256 blocks are about two for each multiprocessor of an H100.
constexpr int kLogWantedBlocks = 8;
// The most shared memory that a block takes to combine column sums, of the 48 KiB that a kernel may declare.
constexpr int kFoldBytes = 32 << 10;

struct WholeRows {
  std::span<const Pass> passes;
  /// Empty if the registers cannot hold it. Each pass then computes its operands again.
  RowCache cache;
  Team team;
  std::vector<int> column_reductions;
  Expr log_teams_in_block, threads, blocks;
  /// How many of a thread's vectors of column sums share one fold, since a loop for each takes NVRTC long.
  int vectors_in_fold = 1;

  Decisions describe(const Context& context) const {
    Decisions decisions{"whole_rows", team.describe()};
    decisions.list.insert(decisions.list.end(), {{"rows for a team", column_reductions.empty() ? 1 : kColumnSteps},
                                                 {"passes", std::ssize(passes)},
                                                 {"keeps", cache.names(context)}});
    return decisions;
  }
};

RowCache row_cache_for(const Context& context, std::span<const Pass> passes) {
  // A GPU's cache holds only what every row reads, so the row's own loads are worth keeping too.
  return {context, passes, [&](const Element& load) { return load.varies & kRowLoop || rows(context) == 1; }};
}

/// For teams within a warp. With column sums the jobs are few, and smaller blocks spread them over the whole GPU.
Expr decide_log_threads(Context& context, const WholeRows& plan, const Expr& jobs) {
  if (plan.column_reductions.empty()) return kLogSmallBlock;
  const Expr log_all_threads = context.probe.log2_ceil(jobs) + plan.team.log_threads;
  return sym::min(sym::max(log_all_threads - kLogWantedBlocks, kLogWarp), kLogSmallBlock);
}

WholeRows decide(Context& context, std::span<const Pass> passes) {
  WholeRows plan{
      .passes = passes, .cache = row_cache_for(context, passes), .column_reductions = all_column_reductions(passes)};
  const int sum_bytes = state_bytes(context, plan.column_reductions);
  std::optional<Team> resident = resident_team(context, plan.cache.bytes() + sum_bytes);
  if (!resident) {
    plan.cache = {};
    resident = resident_team(context, 0);
  }
  constexpr int kColumnsForAllWarps = kRowChunk * kBlock / kWarp;
  plan.team = resident ? *resident : streaming_team(context, sym::ceil_div(columns(context), kColumnsForAllWarps));

  const Expr jobs = plan.column_reductions.empty() ? rows(context) : sym::ceil_div(rows(context), kColumnSteps);
  if (plan.team.warps) {
    plan.threads = kWarp * *plan.team.warps;
  } else {
    const Expr log_threads = decide_log_threads(context, plan, jobs);
    plan.threads = context.probe.power_of_two(log_threads);
    plan.log_teams_in_block = log_threads - plan.team.log_threads;
    plan.vectors_in_fold = plan.team.steps;
    const int bytes_for_vector = kSmallBlock * kLanes * sum_bytes;
    while (plan.vectors_in_fold > 1 && plan.vectors_in_fold * bytes_for_vector > kFoldBytes) plan.vectors_in_fold /= 2;
  }
  plan.blocks = sym::ceil_div(jobs, context.probe.power_of_two(plan.log_teams_in_block));
  return plan;
}

/// The code for one team's job.
class JobWriter {
 public:
  JobWriter(Emitter& out, const WholeRows& plan, const Sink& sink) : out_(out), plan_(plan), sink_(sink) {
    out.builder.comment("This thread's place.");
    const Value thread = thread_number(out), log_team = out.index(plan.team.log_threads);
    team_in_block_ = plan.team.warps ? out.constant(0) : named("team", thread >> log_team);
    in_team_ = named("in_team", thread - (team_in_block_ << log_team));
    job_ = named("job", (block_number(out) << out.index(plan.log_teams_in_block)) + team_in_block_);
  }

  void write_row() { write_passes(job_); }

  void write_chunk_of_rows(const Partials& partials) {
    const int columns_held = plan_.team.steps * kLanes;
    const std::vector<Reducer> reducers = reducers_for(out_.builder, out_.context, plan_.column_reductions);
    out_.builder.comment("The sums of this thread's columns, over the team's rows.");
    for (const Reducer& reducer : reducers) {
      column_sums_.emplace_back(reducer, Space::local, columns_held, "columns");
      column_sums_.back().store(out_.constant(0), reducer.identity(), columns_held);
    }
    repeat(out_, "in_job", kColumnSteps, false, [&](Value i) { write_passes(job_ * kColumnSteps + i); });
    store_column_sums(reducers, partials);
  }

 private:
  void write_passes(Value wanted_row) {
    Context& context = out_.context;
    // Threads past the last row still take part in exchanges and barriers.
    const Value has_row = named("has_row", wanted_row < out_.index(rows(context)));
    const Value row = named("row", lesser(wanted_row, out_.index(rows(context) - 1)));
    out_.bind(kRow, row);
    int columns_reduced_before = 0;
    for (int number = 0; number < plan_.passes.size(); ++number) {
      write_pass(number, has_row, columns_reduced_before);
      columns_reduced_before += static_cast<int>(plan_.passes[number].column_reductions.size());
    }

    // All threads must have read a row's old value before it is updated, and the warps' results before the next row's.
    const auto is_row_update = [](const Store& store) { return store.in_place && store.loops == kRowLoop; };
    const bool reuses_shared_memory = plan_.team.warps && !plan_.column_reductions.empty();
    if (reuses_shared_memory || std::ranges::any_of(context.elements.stores, is_row_update)) out_.builder.barrier();
    out_.builder.comment("One thread stores what there is for each row.");
    out_.builder.when(has_row & (in_team_ == 0), [&] { sink_(out_, row, 1); });
  }

  void write_pass(int number, Value has_row, int columns_reduced_before) {
    const Pass& pass = plan_.passes[number];
    out_.builder.comment(purpose(out_.context, plan_.passes, number));
    out_.prepare(pass.roots, kRowLoop);
    const Visit visit = [&](Value slot, const Accumulate& add_to_row) {
      const Accumulate add_to_column = [&](int i, const Update& update) {
        column_sums_[columns_reduced_before + i].update(slot, kLanes, update);
      };
      plan_.cache.restore(number, slot, kLanes);
      emit_pass(out_, pass, add_to_row, add_to_column);
      plan_.cache.save(number, slot, kLanes);
    };
    define_results(out_, pass.row_reductions, reduce_row(out_, plan_.team, pass, out_.constant(0), has_row, visit));
  }

  /// Combines the column sums of the block's teams, and stores them as the block's part.
  void store_column_sums(const std::vector<Reducer>& reducers, const Partials& partials) {
    const Team& team = plan_.team;
    const int together = plan_.vectors_in_fold;
    BlockFolder folder(out_, {.log_width = team.log_threads,
                              .log_height = plan_.log_teams_in_block,
                              .max_threads = kSmallBlock,
                              .vectors = together,
                              .lanes = kLanes});
    out_.builder.comment("Leave the block's column sums for the finishing launch.");
    const Value thread = thread_number(out_);
    const Value part = named("part_offset", block_number(out_) * out_.index(partials.kept));
    const Value in_first_team = team.warps ? Value{} : named("in_first_team", team_in_block_ == 0);
    unrolled(out_, "group", team.steps / together, [&](Value group) {
      for (int i = 0; i < reducers.size(); ++i) {
        const auto step_of = [&](Value vector) { return group * together + vector; };
        const BlockFolder::Vectors own = [&](Value vector) {
          return column_sums_[i].load(step_of(vector) * kLanes, kLanes);
        };
        const BlockFolder::Vectors totals = team.warps ? own : folder.fold(reducers[i], own);
        repeat(out_, "vector", together, together == 1, [&](Value vector) {
          const Value first_column = (thread >> kLogWarp) * kRowChunk + (thread & (kWarp - 1)) * kLanes;
          const Value column = named("column", first_column + step_of(vector) * kRowLanes);
          const Value active = named("active", both(in_first_team, column < out_.index(columns(out_.context))));
          const State total = totals(vector);
          partials.states(out_.builder, out_.context, i).store(part + column, total, kLanes, active);
        });
      }
    });
  }

  Emitter& out_;
  const WholeRows& plan_;
  const Sink& sink_;
  Value team_in_block_, in_team_, job_;
  std::vector<StateArray> column_sums_;
};

Partials emit(Context& context, WholeRows plan, const Sink& sink) {
  const Partials partials(context, plan.column_reductions, plan.blocks, padded_columns(context, kLanes));
  Emitter out(context);
  prepare_constants(out, plan.passes);
  plan.cache.place(out, Space::local, std::int64_t{plan.team.steps} * kLanes);
  JobWriter job(out, plan, sink);
  partials.empty() ? job.write_row() : job.write_chunk_of_rows(partials);
  launch(out, plan.blocks, plan.threads, plan.team.max_threads, plan.describe(context));
  return partials;
}

}  // namespace

bool joins_columns(Context& context, std::span<const Pass> passes) {
  const int bytes = row_cache_for(context, passes).bytes() + state_bytes(context, all_column_reductions(passes));
  const std::optional<Team> team = resident_team(context, bytes);
  return context.extent(kMiddle) == 1 && team && team->max_threads <= kBlock;
}

Partials whole_rows(Context& context, std::span<const Pass> passes, const Sink& sink) {
  return emit(context, decide(context, passes), sink);
}

}  // namespace norn::cuda

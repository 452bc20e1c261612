// Chooses a team, and writes its sweep along a row.
#include "backend/cuda/schedules/team.h"

#include "backend/cuda/schedules/folds.h"

namespace norn::cuda {
namespace {

using sym::Expr;
using Space = Memory::Space;

// What a thread may keep of a row: 160 of its 255 registers, which leaves the rest for the body.
constexpr int kRegisterBytes = 640;
constexpr int kWarpsInBlock = kBlock / kWarp;
// A thread of the largest team has 32 columns and 128 registers, so two f32 for each column take half of them.
constexpr int kMostBytesInLargestTeam = 8;

bool rows_are_within(Context& context, int length) {
  return context.probe.at_most(columns(context), length, "the class of the rows' length");
}

/// The code for one pass.
class RowReducer {
 public:
  RowReducer(Emitter& out, const Team& team, const Pass& pass, Value active, const Visit& visit)
      : out_(out),
        team_(team),
        reducers_(reducers_for(out.builder, out.context, pass.row_reductions)),
        active_(active),
        visit_(visit),
        zero_(out.constant(0)),
        lane_(named("lane", thread_number(out) & ((zero_.like(1) << out.index(team.log_threads)) - 1))) {}

  std::vector<State> run(Value part) {
    if (!team_.warps) return reduce_chunk(zero_);
    const Value warp = named("warp", thread_number(out_) >> kLogWarp);
    const Value first = named("first_chunk", (part * out_.index(*team_.warps) + warp) << out_.index(team_.log_run));
    std::vector<State> states = team_.streams() ? reduce_run(first) : reduce_chunk(first);
    return states.empty() ? states : fold_warps(warp, states);
  }

 private:
  /// Each thread combines its own steps, lane by lane, then its lanes, and then the warp its threads.
  std::vector<State> reduce_chunk(Value chunk) {
    const Context& context = out_.context;
    std::vector<StateArray> sums;
    for (const Reducer& reducer : reducers_) {
      sums.emplace_back(reducer, Space::local, kLanes, "lanes").store(zero_, reducer.identity(), kLanes);
    }
    // A resident team's steps must be unrolled for what it keeps to be in registers.
    const bool unrolls = team_.streams() ? needs_unrolling(context) : can_unroll(context, team_.steps);
    repeat(out_, "step", team_.steps, unrolls, [&](Value step) {
      const Value in_step = named("first_column", chunk * kRowChunk + lane_ * kLanes);
      const Value column = named("column", in_step + step * kRowLanes);
      spread_columns(out_, column, kLanes, named("active", both(active_, column < out_.index(columns(context)))));
      visit_(named("slot", step * kLanes), [&](int i, const Update& update) { sums[i].update(zero_, kLanes, update); });
    });
    std::vector<State> states;
    for (int i = 0; i < reducers_.size(); ++i) {
      const State own = reducers_[i].fold(sums[i].load(zero_, kLanes), context.target.vector_bytes);
      states.push_back(fold_warp(out_, reducers_[i], own, team_.log_threads));
    }
    return states;
  }

  std::vector<State> reduce_run(Value first) {
    const Value remaining = out_.index(chunks_in_row(out_.context)) - first;
    const Value count = named("chunks", lesser(remaining, zero_.like(1) << out_.index(team_.log_run)));
    return fold_leaves(out_, reducers_, count, team_.depth, [&](Value i) { return reduce_chunk(first + i); });
  }

  /// Each warp leaves its state in shared memory, and then every warp folds them all.
  std::vector<State> fold_warps(Value warp, std::vector<State> states) {
    out_.builder.comment("Share each warp's result with the others.");
    std::vector<StateArray> shared;
    for (int i = 0; i < reducers_.size(); ++i) {
      shared.emplace_back(reducers_[i], Space::shared, kMostWarps, "of_warps").store(warp, states[i], 1, lane_ == 0);
    }
    out_.builder.barrier();
    const Value source = named("source", lane_ & (kMostWarps - 1));
    const Value exists = named("exists", source < out_.index(*team_.warps));
    for (int i = 0; i < reducers_.size(); ++i) {
      const State given = select(exists, shared[i].load(source, 1, exists), reducers_[i].identity());
      states[i] = fold_warp(out_, reducers_[i], given, kLogMostWarps);
    }
    return states;
  }

  Emitter& out_;
  const Team& team_;
  const std::vector<Reducer> reducers_;
  const Value active_;
  const Visit& visit_;
  const Value zero_;
  /// The thread's number within its warp, or within a smaller team.
  const Value lane_;
};

}  // namespace

std::optional<Team> resident_team(Context& context, int bytes) {
  Team team{.steps = 1};
  while (team.steps < kRowSteps && !rows_are_within(context, team.steps * kRowLanes)) team.steps *= 2;
  if (bytes * team.steps * kLanes > kRegisterBytes) return std::nullopt;

  // Part of a warp, or a whole one.
  if (team.steps == 1) team.log_threads = context.probe.log2_ceil(sym::ceil_div(columns(context), kLanes));
  if (team.steps < kRowSteps || rows_are_within(context, kRowChunk)) return team;

  // A warp for each chunk.
  team.warps = chunks_in_row(context);
  team.max_threads = kBlock;
  if (rows_are_within(context, kWarpsInBlock * kRowChunk)) return team;
  team.max_threads = kMostWarps * kWarp;
  if (bytes <= kMostBytesInLargestTeam && rows_are_within(context, kMostWarps * kRowChunk)) return team;
  return std::nullopt;
}

Team streaming_team(Context& context, const Expr& chunks) {
  Team team{
      .log_run = context.probe.log2_ceil(chunks), .depth = choose_tree_depth(context, chunks), .max_threads = kBlock};
  const Expr runs_in_row = sym::ceil_div(columns(context), kRowChunk * context.probe.power_of_two(team.log_run));
  team.warps = sym::min(runs_in_row, kWarpsInBlock);
  return team;
}

std::vector<Decision> Team::describe() const {
  std::vector<Decision> list{{"a row is for", std::string(warps                     ? "a block"
                                                          : log_threads == kLogWarp ? "a warp"
                                                                                    : "part of a warp")},
                             {"vectors for a thread in a chunk", steps},
                             {"lanes", kLanes}};
  if (streams()) list.emplace_back("log2 of the chunks for a warp", log_run);
  return list;
}

std::vector<State> reduce_row(Emitter& out, const Team& team, const Pass& pass, Value part, Value active,
                              const Visit& visit) {
  return RowReducer(out, team, pass, active, visit).run(part);
}

}  // namespace norn::cuda

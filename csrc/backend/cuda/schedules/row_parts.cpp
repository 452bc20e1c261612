// One pass along rows that are too few to fill the GPU. A block streams through a part of a row: 2^k chunks, which are
// a subtree of the order. `finish` combines the parts.
#include "backend/cuda/schedules/kinds.h"
#include "backend/cuda/schedules/team.h"

namespace norn::cuda {
namespace {

using sym::Expr;

// Up to here, the largest resident team holds the row.
constexpr int kLongestUnsharedRow = kMostWarps * kRowChunk;
// A block for each of 512 rows fills a GPU of over 100 multiprocessors. With several passes, sharing also costs two
// launches for each, so it pays only where most of them would idle.
constexpr int kEnoughRows = 512, kEnoughRowsForSeveralPasses = 64;
// Some thousands of blocks even out the load. Beyond that, warps take longer runs.
constexpr int kWantedBlocks = 8192;

struct RowParts {
  const Pass& pass;
  Team team;
  Expr parts;

  Decisions describe() const {
    Decisions decisions{"row_parts", team.describe()};
    decisions.list.emplace_back("parts in a row", parts);
    return decisions;
  }
};

RowParts decide(Context& context, const Pass& pass) {
  constexpr int kWantedWarps = kWantedBlocks * kBlock / kWarp;
  const Expr chunks = chunks_in_row(context);
  const Expr chunks_for_warp = sym::min(sym::floor_div(rows(context) * chunks, kWantedWarps), chunks);
  const Team team = streaming_team(context, chunks_for_warp);
  const Expr chunks_for_block = *team.warps * context.probe.power_of_two(team.log_run);
  return {pass, team, sym::ceil_div(chunks, chunks_for_block)};
}

Partials emit(Context& context, const RowParts& plan) {
  const Pass& pass = plan.pass;
  const Partials partials(context, pass.row_reductions, plan.parts, rows(context));
  Emitter out(context);
  prepare_constants(out, {&pass, 1});
  out.builder.comment("This block's place.");
  const auto [row, part] = out.divide(block_number(out), plan.parts);
  out.bind(kRow, named("row", row));
  out.prepare(pass.roots, kRowLoop);

  out.builder.comment(purpose(context, "Along its part of the row", pass));
  const std::vector<State> states = reduce_row(out, plan.team, pass, named("part", part), {},
                                               [&](Value, const Accumulate& add) { emit_pass(out, pass, add); });
  out.builder.comment("One thread leaves the part's results for the finishing launch.");
  for (int i = 0; i < states.size(); ++i) {
    const Value is_first = thread_number(out) == 0;
    partials.states(out.builder, context, i).store(part * out.index(rows(context)) + row, states[i], 1, is_first);
  }
  launch(out, rows(context) * plan.parts, kWarp * *plan.team.warps, plan.team.max_threads, plan.describe());
  return partials;
}

}  // namespace

bool shares_rows(Context& context, int passes) {
  return are_few_and_long(context, passes == 1 ? kEnoughRows : kEnoughRowsForSeveralPasses, kLongestUnsharedRow);
}

Partials row_parts(Context& context, const Pass& pass) { return emit(context, decide(context, pass)); }

}  // namespace norn::cuda

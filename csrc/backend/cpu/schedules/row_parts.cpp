// One pass along rows that are too few to keep all threads busy. An item is a part of a row: a run of 2^k chunks, which
// is a subtree of the order. `finish` combines the parts.
#include <bit>

#include "backend/cpu/schedules/kinds.h"
#include "backend/cpu/schedules/row_sums.h"

namespace norn::cpu {
namespace {

using sym::Expr;

// A part has at least 2^4 chunks, 64 KiB of f32, beside which its partial result costs nothing.
constexpr int kLogLeastChunks = 4;
// A row has at most 2^10 parts, which bounds the partials and the work of `finish`.
constexpr int kLogMostParts = 10;
// A row is shared only if it makes more than two parts.
constexpr int kLongestUnsharedRow = 2 * (kRowChunk << kLogLeastChunks);
// So many rows keep a large machine busy. With several passes, sharing also costs computing each row again in each, so
// it pays only where even a small machine would idle.
constexpr int kEnoughRows = 64, kEnoughRowsForSeveralPasses = 4;

struct RowParts {
  RowSweep sweep;
  Expr columns_in_part, parts;

  Decisions describe() const {
    return {"row_parts",
            {{"lanes", sweep.lanes},
             {"columns in a part", columns_in_part},
             {"parts in a row", parts},
             {"streams its stores", streams(sweep)}}};
  }
};

RowParts decide(Context& context, const Pass& pass) {
  Probe& probe = context.probe;
  const Expr log_chunks_in_row = probe.log2_ceil(columns(context)) - std::countr_zero<unsigned>(kRowChunk);
  const Expr log_chunks_in_part = sym::max(log_chunks_in_row - kLogMostParts, kLogLeastChunks);
  const Expr columns_in_part = kRowChunk * probe.power_of_two(log_chunks_in_part);
  return {decide_row_sweep(context, pass), columns_in_part, sym::ceil_div(columns(context), columns_in_part)};
}

Partials emit(Context& context, const RowParts& plan) {
  const Pass& pass = plan.sweep.pass;
  const Partials partials(context, pass.row_reductions, plan.parts, rows(context));
  Emitter out(context);
  prepare_constants(out, {&pass, 1});
  out.builder.comment(purpose(context, "For each part of a row", pass));
  for_each_item(out, [&](Value item) {
    const auto [row, part] = out.divide(item, plan.parts);
    out.bind(kRow, named("row", row));
    out.prepare(pass.roots, kRowLoop);
    const Range range = piece(out, named("part", part), plan.columns_in_part, columns(context));
    const std::vector<State> states = reduce_row(out, plan.sweep, range, [&](Value, const Accumulate& add) {
      prefetch_columns_ahead(out, plan.sweep);
      emit_pass(out, pass, add);
    });
    for (int i = 0; i < states.size(); ++i) {
      partials.states(out.builder, context, i).store(part * out.index(rows(context)) + row, states[i], 1);
    }
  });
  out.launch(rows(context) * plan.parts, work(context), plan.describe());
  return partials;
}

}  // namespace

bool shares_rows(Context& context, int passes) {
  const int enough_rows = passes == 1 ? kEnoughRows : kEnoughRowsForSeveralPasses;
  return are_few_and_long(context, enough_rows, kLongestUnsharedRow);
}

Partials row_parts(Context& context, const Pass& pass) { return emit(context, decide(context, pass)); }

}  // namespace norn::cpu

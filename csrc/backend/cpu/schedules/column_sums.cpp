// Sums runs of rows.
#include "backend/cpu/schedules/column_sums.h"

#include <algorithm>
#include <bit>

namespace norn::cpu {

using sym::Expr;

Expr rows_in_run(Context& context, const Expr& tiles) {
  // Enough for threads to share evenly; more would only add partials.
  constexpr int kWantedItems = 32;
  const Expr chunks = sym::ceil_div(rows(context), kColumnSteps);
  const Expr log_chunks = context.probe.log2_ceil(sym::floor_div(chunks * tiles, kWantedItems));
  return kColumnSteps * context.probe.power_of_two(sym::min(log_chunks, kLogLongestRun));
}

int tile_width(const Context& context, const std::vector<int>& reductions, int levels, int widest) {
  const std::int64_t bytes_for_column = std::int64_t{levels} * state_bytes(context, reductions);
  const auto fitting = static_cast<std::uint64_t>(kColumnSumBytes / bytes_for_column);
  return std::min(widest, static_cast<int>(std::bit_floor(fitting)));
}

ColumnSums::ColumnSums(Emitter& out, const std::vector<int>& reductions, std::int64_t size, Value width, int lanes)
    : out_(out), reductions_(reductions), lanes_(lanes) {
  for (const Reducer& reducer : reducers_for(out.builder, out.context, reductions)) {
    trees_.emplace_back(reducer, size, width, lanes);
  }
}

void ColumnSums::add_rows(Range run, const std::function<void(Value)>& visit) {
  const Value chunks = named("chunks", count_chunks(run, kColumnSteps));
  out_.builder.loop(out_.constant(0), chunks, 1, [&](Value chunk) {
    chunk_ = named("chunk", chunk);
    for (const Tree& tree : trees_) tree.clear(chunk);
    const Value first = run.first + chunk * kColumnSteps;
    out_.builder.loop(first, lesser(first + kColumnSteps, run.end), 1, [&](Value row) {
      out_.bind(kRow, named("row", row));
      visit(row);
    });
    for (const Tree& tree : trees_) tree.close(chunk, chunks);
  });
}

Accumulate ColumnSums::at(Value offset, int earlier) const {
  return [=, this](int i, const Update& update) {
    const Tree& tree = trees_[earlier + i];
    tree.stack().update(tree.top(chunk_) + offset, lanes_, update);
  };
}

void ColumnSums::store(const Partials& partials, Value first) const {
  out_.builder.comment("Leave the column sums for the finishing launch.");
  trees_[0].across([&](Value at) {
    for (int i = 0; i < trees_.size(); ++i) {
      const State sums = trees_[i].stack().load(at, lanes_);
      partials.states(out_.builder, out_.context, i).store(first + at, sums, lanes_);
    }
  });
}

void ColumnSums::finish(const Sink& sink, Value first) const {
  out_.builder.comment("Hand on the results.");
  trees_[0].across([&](Value at) {
    for (int i = 0; i < trees_.size(); ++i) {
      out_.define(reductions_[i], trees_[i].reducer().finish(trees_[i].stack().load(at, lanes_)));
    }
    sink(out_, first + at, lanes_);
  });
}

}  // namespace norn::cpu

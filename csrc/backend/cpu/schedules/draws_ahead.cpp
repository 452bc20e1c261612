// Decides whether draws are made ahead, and writes their loop.
#include "backend/cpu/schedules/draws_ahead.h"

#include <algorithm>

#include "backend/cpu/schedules/row_sums.h"

namespace norn::cpu {
namespace {

// As in any sweep with draws: the rounds of several registers hide each other's latency.
constexpr int kRegistersOfDraws = 4;

/// Whether it has one key, and each row's elements follow those of the row before.
bool runs_through_rows(const Context& context, const Element& draw) {
  const sym::Expr origin = draw.position - variable(kRow) * columns(context) - variable(kColumn);
  return !sym::mentions(origin, is_variable) &&
         std::ranges::all_of(draw.operands, [&](int word) { return context.elements[word].varies == 0; });
}

/// Whether a group's draws fit a thread's memory, with what its rows keep between their passes.
bool fits_scratch(const Context& context) {
  const std::int64_t bytes_for_column = row_cache_for(context, find_passes(context)).bytes() +
                                        byte_width(f64) * std::ssize(draws_along_columns(context.elements));
  return bytes_for_column * kRowsTogether * kLongestRowWithDrawsAhead <= kRowCacheBytes + kColumnSumBytes;
}

bool reduces_rows_alone(const Elements& elements) {
  LoopSet kept = 0;
  for (const Element& element : elements.list) {
    if (element.kind == Element::Kind::reduction) kept |= element.varies;
  }
  return kept == kRowLoop;
}

}  // namespace

bool draws_ahead(Context& context) {
  const std::vector<int> draws = draws_along_columns(context.elements);
  return !draws.empty() && reduces_rows_alone(context.elements) && fits_scratch(context) &&
         std::ranges::all_of(draws, [&](int id) { return runs_through_rows(context, context.elements[id]); }) &&
         context.probe.at_most(columns(context), kLongestRowWithDrawsAhead, "whether rows with draws are short") &&
         !context.probe.divides(kShortRow, {columns(context)}, "whether rows with draws hold whole vectors");
}

DrawsAhead::DrawsAhead(Emitter& out, Range group, const std::function<void(Value, int)>& beside) : out_(out) {
  Context& context = out.context;
  if (!draws_ahead(context)) return;
  const int lanes = kRegistersOfDraws * context.target.vector_bytes / byte_width(f32);
  // A sweep may start before the first row, and both it and this loop may overshoot the last.
  const int size = kMostEarlyColumns + kRowsTogether * kLongestRowWithDrawsAhead + lanes + kShortRow;
  for (int id : draws_along_columns(context.elements)) {
    draws_.emplace_back(out, id, Memory::Space::scratch, size, "drawn");
  }

  const Value length = out.index(columns(context));
  out.builder.comment("Make the draws of all of the group's rows.");
  out.builder.loop(out.constant(0), (group.end - group.first) * length, lanes, [&](Value first) {
    // Row 0 stands for all: its column numbers go on through the later rows.
    out.bind(kRow, out.constant(0));
    spread_columns(out, group.first * length + named("in_group", first), lanes);
    for (const Kept& draw : draws_) draw.save(first + kMostEarlyColumns, lanes);
    beside(first, lanes);
  });
}

void DrawsAhead::restore(Value in_group, Value column) const {
  for (const Kept& draw : draws_) {
    draw.restore(in_group * out_.index(columns(out_.context)) + kMostEarlyColumns + column, out_.lanes());
  }
}

}  // namespace norn::cpu

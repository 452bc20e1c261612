// A CPU's schedules for reductions down columns, and for finishing partials.
#include <algorithm>
#include <bit>

#include "backend/cpu/schedules/memory.h"
#include "backend/cpu/schedules/schedule.h"

namespace norn::cpu {

using namespace lower;
namespace {

using sym::Expr;

constexpr int kColumnTile = 1024;

}  // namespace

void CpuSchedule::sum_rows(Evaluator& e, const std::vector<Tree>& trees, Value part, const Expr& run,
                           const std::function<void(Value row, const AddAt&)>& visit) {
  const auto rows = span(e, part, run * kColumnSteps, rows_);
  const Value chunks = (rows.second - rows.first + (kColumnSteps - 1)) >> std::countr_zero<unsigned>(kColumnSteps);
  e.builder.loop(e.constant(0), chunks, 1, [&](Value chunk) {
    for (const Tree& tree : trees) tree.clear(chunk);
    const AddAt add_at = [&](int first_reduction, Value offset) -> Accumulate {
      return [&, first_reduction, offset](int i, const Update& update) {
        const Tree& tree = trees[first_reduction + i];
        tree.stack().update(tree.top(chunk) + offset, lanes(), update);
      };
    };
    const Value first = rows.first + chunk * kColumnSteps;
    e.builder.loop(first, lesser(first + kColumnSteps, rows.second), 1, [&](Value row) {
      e.bind(kRow, row);
      visit(row, add_at);
    });
    for (const Tree& tree : trees) tree.close(chunk, chunks);
  });
}

Expr CpuSchedule::run_length(const Expr& tiles) {
  const Expr wanted = sym::floor_div(sym::ceil_div(rows_, kColumnSteps) * tiles, 32);
  return probe_.power_of_two(sym::min(probe_.log2_ceil(wanted), kLongestRun));
}

std::vector<Tree> CpuSchedule::column_trees(Evaluator& e, const std::vector<int>& reductions, std::int64_t size,
                                            Value width) {
  std::vector<Tree> trees;
  trees.reserve(reductions.size());
  for (int id : reductions) trees.emplace_back(reducer(e, id), size, width, lanes());
  return trees;
}

void CpuSchedule::store_partials(Evaluator& e, const std::vector<Tree>& trees, const Partials& partials, Value first,
                                 Value width) {
  e.builder.loop(e.constant(0), width, lanes(), [&](Value at) {
    for (int i = 0; i < trees.size(); ++i) {
      StateArray(reducer(e, partials.reductions[i]), partials.addresses[i])
          .store(first + at, trees[i].stack().load(at, lanes()), lanes());
    }
  });
}

void CpuSchedule::sink_trees(Evaluator& e, const std::vector<Tree>& trees, const std::vector<int>& reductions,
                             Value first, Value width, int count, const Sink& sink) {
  e.builder.loop(e.constant(0), width, count, [&](Value at) {
    for (int i = 0; i < trees.size(); ++i)
      e.define(reductions[i], reducer(e, reductions[i]).finish(trees[i].stack().load(at, count)));
    sink(e, first + at, count, {});
  });
}

int CpuSchedule::tile_width(const std::vector<int>& reductions, int depth, int widest) {
  const auto fitting = static_cast<std::uint64_t>(kColumnStackBytes / (std::int64_t{depth} * state_bytes(reductions)));
  return std::min(widest, static_cast<int>(std::bit_floor(fitting)));
}

Partials CpuSchedule::columns(const Pass& plain, const Sink& sink) {
  const Pass pass = with_streaming(context_, plain, lanes());
  const std::vector<int>& reductions = pass.column_reductions;
  const int tile = tile_width(reductions, kLongestRun + 1, kColumnTile);
  const Expr across = sym::ceil_div(elements_.extents[kColumn], tile), tiles = elements_.extents[kMiddle] * across;
  const bool direct = probe_.at_most(rows_, 8 * kColumnSteps, "whether a column sum has few rows");
  const Expr run = direct ? 8 : run_length(tiles), parts = direct ? 1 : sym::ceil_div(rows_, run * kColumnSteps);
  const Partials partials =
      allocate(direct ? std::vector<int>{} : reductions, parts, elements_.extents[kMiddle] * padded_columns());

  const auto e = begin({pass});
  for_items(*e, [&](Value item) {
    const auto [part, rest] = e->divide(item, tiles);
    const auto [middle, x] = e->divide(rest, across);
    const auto columns = span(*e, x, tile, padded_columns());
    const Value width = columns.second - columns.first;
    const auto trees = column_trees(*e, reductions, std::int64_t{kLongestRun + 1} * tile, width);
    e->bind(kMiddle, middle);
    sum_rows(*e, trees, part, run, [&](Value, const AddAt& add_at) {
      e->prepare(pass.roots, bit(kRow) | bit(kMiddle));
      e->builder.loop(e->constant(0), width, lanes(), [&](Value offset) {
        e->spread(kColumn, columns.first + offset, lanes());
        prefetch_rows(*e, {&pass, 1}, 1);
        sweep(*e, pass, {}, add_at(0, offset));
      });
    });
    const Value first = middle * e->index(padded_columns()) + columns.first;
    if (direct) {
      sink_trees(*e, trees, reductions, first, width, lanes(), sink);
    } else {
      store_partials(*e, trees, partials, part * e->index(partials.kept) + first, width);
    }
  });
  launch(*e, parts * tiles, work());
  return partials;
}

void CpuSchedule::finish(const Partials& partials, int count, const Sink& sink) {
  const int tile = count == 1 ? 1 : std::max(count, tile_width(partials.reductions, kAnyDepth, 256));
  const auto e = begin();
  for_items(*e, [&](Value item) {
    const auto kept = span(*e, item, tile, partials.kept);
    const Value width = tile == 1 ? e->constant(1) : kept.second - kept.first, parts = e->index(partials.parts);
    std::vector<Tree> trees;
    for (int i = 0; i < partials.reductions.size(); ++i) {
      const Reducer own = reducer(*e, partials.reductions[i]);
      const Tree& tree = trees.emplace_back(own, std::int64_t{kAnyDepth} * tile, width, count);
      const StateArray source(own, partials.addresses[i]);
      e->builder.loop(e->constant(0), parts, 1, [&](Value part) {
        e->builder.loop(e->constant(0), width, count, [&](Value at) {
          tree.stack().store(tree.top(part) + at, source.load(part * e->index(partials.kept) + kept.first + at, count),
                             count);
        });
        tree.close(part, parts);
      });
    }
    sink_trees(*e, trees, partials.reductions, kept.first, width, count, sink);
  });
  launch(*e, sym::ceil_div(partials.kept, tile), partials.parts * partials.kept * 4);
}

}  // namespace norn::cpu

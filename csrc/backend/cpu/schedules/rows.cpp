// A CPU's schedules for reductions along rows.
#include <algorithm>
#include <bit>

#include "backend/cpu/schedules/memory.h"
#include "backend/cpu/schedules/schedule.h"

namespace norn::cpu {

using namespace lower;
namespace {

using sym::Expr;
using Space = Memory::Space;

// Short rows go through each pass this many at a time.
constexpr int kRowsTogether = 16;
// Fetching a longer row early pays only if both fit the cache, under a pass of some cost. Else each pass fetches a
// little ahead of itself.
constexpr std::int64_t kLongRow = 8192;
constexpr int kCostThatHidesFetch = 6;
constexpr std::int64_t kRowCacheBytes = 896 << 10;

}  // namespace

bool CpuSchedule::shares_rows(int passes) {
  // Shared rows are computed again in each pass, so they must be fewer to be worth it.
  const Expr enough = sym::min(columns_ - 32 * kRowChunk, (passes == 1 ? 64 : 4) - rows_);
  return !probe_.at_most(enough, 0, "whether rows are few and long");
}

bool CpuSchedule::joins_columns(const std::vector<Pass>& passes) {
  const std::int64_t fitting = kColumnStackBytes / ((kLongestRun + 1) * state_bytes(all_column_reductions(passes)));
  return elements_.extents[kMiddle] == 1 &&
         probe_.at_most(columns_, fitting / 64 * 64, "whether a row's column sums fit the cache");
}

std::vector<State> CpuSchedule::sweep_row(Evaluator& e, const Pass& pass, Value first, Value end,
                                          const std::function<void(Value, const Accumulate&)>& visit) {
  Builder& builder = e.builder;
  const int width = lanes();
  std::vector<Reducer> reducers;
  for (int id : pass.row_reductions) reducers.push_back(reducer(e, id));
  const bool ordered = std::ranges::any_of(reducers, &Reducer::is_ordered);
  // Lanes that no element reaches would add -0, so a short row needs only some of them.
  int sum_lanes = kRowLanes;
  if (ordered && rows_ != 1 && probe_.at_most(columns_, kShortRow, "whether rows are short")) {
    sum_lanes =
        probe_.at_most(columns_, kFewColumns, "whether rows are very short") ? std::max(width, kFewColumns) : kShortRow;
  }
  const bool chunked = ordered && sum_lanes == kRowLanes;

  const Value zero = e.constant(0);
  const auto lanes_of = [&](int i) { return reducers[i].is_ordered() ? sum_lanes : width; };
  std::vector<StateArray> sums;
  std::vector<Tree> trees;
  for (int i = 0; i < reducers.size(); ++i) {
    sums.emplace_back(reducers[i], Space::local, lanes_of(i));
    trees.emplace_back(reducers[i], kAnyDepth, e.constant(1), 1);
    if (!chunked || !reducers[i].is_ordered()) sums[i].store(zero, reducers[i].identity(), lanes_of(i));
  }
  const auto folded = [&](int i) {
    return reducers[i].fold(sums[i].load(zero, lanes_of(i)), context_.target.vector_bytes);
  };
  const auto sweep_span = [&](Value from, Value to) {
    sweep_columns(context_, e, pass, from, to, width, [&](Value column) {
      visit(column,
            [&](int i, const Update& update) { sums[i].update(column & (lanes_of(i) - width), width, update); });
    });
  };
  const auto for_ordered = [&](const std::function<void(int)>& body) {
    for (int i = 0; i < reducers.size(); ++i) {
      if (reducers[i].is_ordered()) body(i);
    }
  };

  if (chunked) {
    const Value chunks = (end - first + (kRowChunk - 1)) >> std::countr_zero<unsigned>(kRowChunk);
    builder.loop(zero, chunks, 1, [&](Value chunk) {
      for_ordered([&](int i) { sums[i].store(zero, reducers[i].identity(), kRowLanes); });
      sweep_span(first + chunk * kRowChunk, lesser(first + chunk * kRowChunk + kRowChunk, end));
      for_ordered([&](int i) {
        trees[i].stack().store(trees[i].top(chunk), folded(i), 1);
        trees[i].close(chunk, chunks);
      });
    });
  } else {
    sweep_span(first, end);
  }
  std::vector<State> states(reducers.size());
  for (int i = 0; i < reducers.size(); ++i) {
    states[i] = chunked && reducers[i].is_ordered() ? trees[i].stack().load(zero, 1) : folded(i);
  }
  return states;
}

// One row's chain of sums, roots and quotients would leave the processor idle, so several rows go through each pass
// together, and what depends on the row alone is computed with a lane for each.
void CpuSchedule::short_rows(const std::vector<Pass>& passes, const Pass* busiest, RowCache& cache, const Sink& sink) {
  const auto e = begin(passes);
  cache.place(*e, Space::scratch, std::int64_t{kRowsTogether} * kShortRow);
  std::vector<Kept> results;
  for_items(*e, [&](Value item) {
    const auto rows = span(*e, item, kRowsTogether, rows_);
    const auto each_row = [&](const std::vector<Kept>& known, const std::function<void(Value, Value)>& body) {
      e->builder.loop(rows.first, rows.second, 1, [&](Value row) {
        e->bind(kRow, row);
        for (const Kept& kept : known) kept.restore(row - rows.first, 1);
        body(row, row - rows.first);
      });
    };
    for (int p = 0; p < passes.size(); ++p) {
      const Pass& pass = passes[p];
      std::vector<Kept> uniform;
      e->builder.scope([&] {
        e->spread(kRow, rows.first, kRowsTogether);
        for (const Kept& kept : results) kept.restore(e->constant(0), kRowsTogether);
        for (int id : e->frontier(pass.roots, bit(kRow))) {
          if (elements_[id].varies == 0 || elements_[id].depth == 0) continue;
          uniform.emplace_back(*e, id, Space::scratch, kRowsTogether).save(e->constant(0), kRowsTogether);
        }
      });
      const std::size_t done = results.size();
      for (int id : pass.row_reductions) results.emplace_back(*e, id, Space::scratch, kRowsTogether);
      each_row(uniform, [&](Value, Value number) {
        e->prepare(pass.roots, bit(kRow));
        const auto states =
            sweep_row(*e, pass, e->constant(0), e->index(columns_), [&](Value column, const Accumulate& add) {
              if (&pass == busiest) prefetch_rows(*e, passes, kRowsTogether);
              cache.restore(p, number * kShortRow + column, lanes());
              sweep(*e, pass, add);
              cache.save(p, number * kShortRow + column, lanes());
            });
        for (int i = 0; i < states.size(); ++i)
          results[done + i].store(number, reducer(*e, pass.row_reductions[i]).finish(states[i]));
      });
    }
    each_row(results, [&](Value row, Value) { sink(*e, row, 1, {}); });
  });
  launch(*e, sym::ceil_div(rows_, kRowsTogether), work());
}

Partials CpuSchedule::whole_rows(const std::vector<Pass>& plain, const Sink& sink) {
  const std::vector<int> reductions = all_column_reductions(plain);
  const bool revisits = plain.size() > 1 && rows_ != 1;
  const bool are_short =
      revisits && reductions.empty() && probe_.at_most(columns_, kShortRow, "whether rows are short");
  RowCache cache(context_, plain);
  const std::int64_t fitting = kRowCacheBytes / std::max(cache.bytes(), 1) / 64 * 64;
  if (!are_short && cache.bytes() > 0 && !probe_.at_most(columns_, fitting, "whether a row fits the cache")) cache = {};
  std::vector<Pass> passes(plain.size());
  for (int p = 0; p < passes.size(); ++p)
    passes[p] = with_streaming(context_, plain[p], lanes(), [&](int id) { return cache.restores(p, id); });
  // Only one pass reads the row from memory, so the next row is fetched while the arithmetic is heaviest.
  const Pass* const busiest = &*std::ranges::max_element(passes, {}, &Pass::cost);
  if (are_short) {
    short_rows(passes, busiest, cache, sink);
    return {};
  }
  const std::int64_t with_next = kRowCacheBytes / (1 + cache.bytes() + bytes_with_next_row(context_, passes));
  const std::int64_t longest = busiest->cost >= kCostThatHidesFetch ? std::max(kLongRow, with_next) : kLongRow;
  const bool fetches_next_row = revisits && probe_.at_most(columns_, longest, "whether rows are long");

  const auto e = begin(passes);
  const std::int64_t margin = std::ranges::any_of(passes, &Pass::starts_early) ? kLineBytes : 0;
  cache.place(*e, Space::scratch, margin + fitting + lanes());
  const auto do_row = [&](Value row, const AddAt& add_at) {
    int column_reductions = 0;
    for (int p = 0; p < passes.size(); ++p) {
      const Pass& pass = passes[p];
      e->prepare(pass.roots, bit(kRow));
      const auto states =
          sweep_row(*e, pass, e->constant(0), e->index(columns_), [&](Value column, const Accumulate& add) {
            if (!fetches_next_row) prefetch_columns(*e, pass);
            if (fetches_next_row && &pass == busiest) prefetch_rows(*e, passes, 1);
            cache.restore(p, column + margin, lanes());
            sweep(*e, pass, add, add_at ? add_at(column_reductions, column) : Accumulate{});
            cache.save(p, column + margin, lanes());
          });
      define_results(*e, pass.row_reductions, states);
      column_reductions += static_cast<int>(pass.column_reductions.size());
    }
    sink(*e, row, 1, {});
  };

  if (reductions.empty()) {
    for_items(*e, [&](Value row) {
      e->bind(kRow, row);
      do_row(row, {});
    });
    launch(*e, rows_, work());
    return {};
  }
  const Expr run = run_length(1);
  const Partials partials = allocate(reductions, sym::ceil_div(rows_, run * kColumnSteps), padded_columns());
  const Value width = e->index(partials.kept);
  const auto trees = column_trees(*e, reductions, kColumnStackBytes / state_bytes(reductions), width);
  for_items(*e, [&](Value part) {
    sum_rows(*e, trees, part, run, do_row);
    store_partials(*e, trees, partials, part * width, width);
  });
  launch(*e, partials.parts, work());
  return partials;
}

Partials CpuSchedule::row_parts(const Pass& plain) {
  const Pass pass = with_streaming(context_, plain, lanes());
  const Expr length = kRowChunk * probe_.power_of_two(sym::max(probe_.log2_ceil(columns_) - 20, 4));
  const Partials partials = allocate(pass.row_reductions, sym::ceil_div(columns_, length), rows_);
  const auto e = begin({pass});
  for_items(*e, [&](Value item) {
    const auto [row, part] = e->divide(item, partials.parts);
    e->bind(kRow, row);
    e->prepare(pass.roots, bit(kRow));
    const auto [first, end] = span(*e, part, length, columns_);
    const auto states = sweep_row(*e, pass, first, end, [&](Value, const Accumulate& add) {
      prefetch_columns(*e, pass);
      sweep(*e, pass, add);
    });
    for (int i = 0; i < states.size(); ++i) {
      StateArray(reducer(*e, pass.row_reductions[i]), partials.addresses[i])
          .store(part * e->index(rows_) + row, states[i], 1);
    }
  });
  launch(*e, rows_ * partials.parts, work());
  return partials;
}

}  // namespace norn::cpu

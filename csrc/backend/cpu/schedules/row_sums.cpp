// The running sums of a row.
//
// The order has kRowLanes lanes, and a vector may have fewer. So the lanes' sums are a small array, of which each
// vector updates its own part. At the end of a chunk they are folded into one leaf of a tree.
#include "backend/cpu/schedules/row_sums.h"

#include <algorithm>

#include "backend/cpu/schedules/tree.h"

namespace norn::cpu {
namespace {

/// One row reduction. Where the order does not matter, it has one vector of states, and no chunks.
class RowSum {
 public:
  RowSum(Emitter& out, const RowSweep& sweep, const Reducer& reducer)
      : out_(out),
        reducer_(reducer),
        has_chunks_(reducer.is_ordered() && sweep.has_chunks),
        vector_lanes_(sweep.lanes),
        lanes_(reducer.is_ordered() ? sweep.sum_lanes : sweep.lanes),
        sums_(reducer, Memory::Space::local, lanes_, "lanes"),
        chunks_(reducer, Tree::kAnyDepth, out.constant(1), 1) {
    if (!has_chunks()) clear();
  }

  bool has_chunks() const { return has_chunks_; }
  void clear() const { sums_.store(out_.constant(0), reducer_.identity(), lanes_); }
  void add(Value column, const Update& update) const {
    sums_.update(column & (lanes_ - vector_lanes_), vector_lanes_, update);
  }

  void end_chunk(Value chunk, Value chunks) const {
    const State total = folded();
    chunks_.stack().store(chunks_.top(chunk), total, 1);
    chunks_.close(chunk, chunks);
  }

  State result() const { return has_chunks() ? chunks_.stack().load(out_.constant(0), 1) : folded(); }

 private:
  State folded() const { return reducer_.fold(sums_.load(out_.constant(0), lanes_), out_.context.target.vector_bytes); }

  Emitter& out_;
  Reducer reducer_;
  bool has_chunks_;
  int vector_lanes_, lanes_;
  StateArray sums_;
  Tree chunks_;
};

}  // namespace

RowSweep decide_row_sweep(Context& context, const Pass& pass, const std::function<bool(int)>& is_kept) {
  RowSweep sweep{decide_sweep(context, pass, is_kept)};
  const bool has_order = std::ranges::any_of(pass.row_reductions, [&](int id) { return is_ordered(context, id); });
  if (has_order && rows_are_short(context)) {
    const bool very_short = context.probe.at_most(columns(context), kVeryShortRow, "whether rows are very short");
    sweep.sum_lanes = very_short ? std::max(sweep.lanes, kVeryShortRow) : kShortRow;
    sweep.has_chunks = false;
  }
  return sweep;
}

std::vector<RowSweep> decide_row_sweeps(Context& context, std::span<const Pass> passes, const RowCache& cache) {
  std::vector<RowSweep> sweeps;
  sweeps.reserve(passes.size());
  for (int number = 0; number < passes.size(); ++number) {
    sweeps.push_back(decide_row_sweep(context, passes[number], [&](int id) { return cache.restores(number, id); }));
  }
  return sweeps;
}

RowCache row_cache_for(const Context& context, std::span<const Pass> passes) {
  return {context, passes, [](const Element&) { return false; }};
}

int busiest_pass(std::span<const Pass> passes) {
  return static_cast<int>(std::ranges::max_element(passes, {}, &Pass::cost) - passes.begin());
}

std::vector<State> reduce_row(Emitter& out, const RowSweep& sweep, Range range,
                              const std::function<void(Value, const Accumulate&)>& visit) {
  std::vector<RowSum> sums;
  for (const Reducer& reducer : reducers_for(out.builder, out.context, sweep.pass.row_reductions)) {
    sums.emplace_back(out, sweep, reducer);
  }
  const auto sweep_over = [&](Range part) {
    for_each_vector(out, sweep, part, [&](Value column) {
      visit(column, [&](int i, const Update& update) { sums[i].add(column, update); });
    });
  };

  if (std::ranges::none_of(sums, &RowSum::has_chunks)) {
    sweep_over(range);
  } else {
    const Value chunks = named("chunks", count_chunks(range, kRowChunk));
    out.builder.loop(out.constant(0), chunks, 1, [&](Value chunk) {
      for (const RowSum& sum : sums) {
        if (sum.has_chunks()) sum.clear();
      }
      const Value first = range.first + named("chunk", chunk) * kRowChunk;
      sweep_over({first, lesser(first + kRowChunk, range.end)});
      for (const RowSum& sum : sums) {
        if (sum.has_chunks()) sum.end_chunk(chunk, chunks);
      }
    });
  }

  std::vector<State> states;
  states.reserve(sums.size());
  for (const RowSum& sum : sums) states.push_back(sum.result());
  return states;
}

}  // namespace norn::cpu

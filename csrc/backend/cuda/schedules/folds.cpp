// Folds within a thread, across a warp and across a block.
#include "backend/cuda/schedules/folds.h"

namespace norn::cuda {

using sym::Expr;
using Space = Memory::Space;

State fold_warp(Emitter& out, const Reducer& reducer, const State& state, const Expr& log_threads) {
  const StateArray sum(reducer, Space::local, 1, "warp");
  const Value zero = out.constant(0);
  out.builder.comment("Fold " + reducer.name() + " across the threads of a warp.");
  sum.store(zero, state, 1);
  const auto exchange_with_neighbours = [&](Value level) {
    const Value distance = named("distance", convert(level.like(1) << named("level", level), i32));
    sum.update(zero, 1, [&](const State& own) {
      const State other = transform(own, [&](Value x) { return named("other", out.builder.exchange(x, distance)); });
      return reducer.combine(own, other, false);
    });
  };
  out.builder.loop(zero, out.index(log_threads), 1, exchange_with_neighbours, log_threads.constant().has_value());
  return sum.load(zero, 1);
}

int choose_tree_depth(Context& context, const Expr& leaves) {
  // Each level takes a register, so the usual tree is shallow. The deep one serves any tensor that fits in memory.
  constexpr int kShallow = 6, kDeep = 30;
  return context.probe.at_most(leaves, 1 << kShallow, "the depth of a thread's tree of sums") ? kShallow : kDeep;
}

// The levels are like the digits of a binary counter: level k holds a finished subtree of 2^k leaves, and a new leaf
// merges with as many levels as the counter carries. Selections keep the array's indices constant, so it is registers.
std::vector<State> fold_leaves(Emitter& out, const std::vector<Reducer>& reducers, Value count, int depth,
                               const std::function<std::vector<State>(Value)>& leaf) {
  std::vector<StateArray> levels;
  for (const Reducer& reducer : reducers) {
    levels.emplace_back(reducer, Space::local, depth + 1, "levels");
    unrolled(out, "level", depth + 1, [&](Value level) { levels.back().store(level, reducer.identity(), 1); });
  }
  const Value total = out.constant(depth);
  out.builder.loop(out.constant(0), count, 1, [&](Value number) {
    std::vector<State> states = leaf(named("leaf", number));
    out.builder.comment("Merge this leaf with the subtrees that it completes; the last leaf, with all.");
    const Value carries = named("carries", popcount(number ^ (number + 1)) - 1);
    const Value is_last = named("is_last", number + 1 == count);
    for (int i = 0; i < reducers.size(); ++i) {
      for (int level = 0; level < depth; ++level) {
        const State held = levels[i].load(out.constant(level), 1);
        levels[i].store(out.constant(level), select(carries == level, states[i], held), 1);
        const Value is_held = (number >> level & 1) != 0;
        const Value merges = named("merges", (carries > level) | (is_last & is_held));
        states[i] = select(merges, reducers[i].combine(held, states[i]), states[i]);
      }
      levels[i].store(total, states[i], 1);
    }
  });
  std::vector<State> totals;
  totals.reserve(levels.size());
  for (const StateArray& array : levels) totals.push_back(array.load(total, 1));
  return totals;
}

// Reductions take turns in the same memory, as words of each part's width.
StateArray BlockFolder::shared_states(const Reducer& reducer) {
  const std::int64_t size = std::int64_t{shape_.vectors} * shape_.max_threads * shape_.lanes;
  std::vector<int> memories;
  for (Value part : reducer.identity()) {
    const DType word = unsigned_type(byte_width(part.dtype()));
    const auto [entry, is_new] = arrays_.try_emplace({memories.size(), word});
    if (is_new) entry->second = out_.builder.array(Space::shared, word, size, "folded");
    memories.push_back(entry->second);
  }
  return {reducer, memories};
}

BlockFolder::Vectors BlockFolder::fold(const Reducer& reducer, const Vectors& states) {
  Builder& builder = out_.builder;
  const StateArray shared = shared_states(reducer);
  const int lanes = shape_.lanes, vectors = shape_.vectors;
  const Value thread = thread_number(out_), first = thread * lanes;
  const auto place_of = [first, pitch = shape_.max_threads * lanes](Value vector) { return first + vector * pitch; };

  builder.comment("Fold " + reducer.name() + " down the block's columns.");
  builder.barrier();
  unrolled(out_, "vector", vectors, [&](Value vector) { shared.store(place_of(vector), states(vector), lanes); });
  builder.loop(out_.constant(0), out_.index(shape_.log_height), 1, [&](Value level) {
    builder.barrier();
    // At level k, each 2^(k + 1)-th row of threads takes in the row 2^k below it.
    const Value row_in_pair = thread >> out_.index(shape_.log_width) & ((level.like(2) << named("level", level)) - 1);
    builder.when(row_in_pair == 0, [&] {
      repeat(out_, "vector", vectors, vectors == 1, [&](Value vector) {
        const Value own = named("own", place_of(vector));
        const Value below = named("below", own + (level.like(lanes) << (out_.index(shape_.log_width) + level)));
        const State later = shared.load(below, lanes);
        shared.update(own, lanes, [&](const State& earlier) { return reducer.combine(earlier, later); });
      });
    });
  });
  return [=](Value vector) { return shared.load(place_of(vector), lanes); };
}

}  // namespace norn::cuda

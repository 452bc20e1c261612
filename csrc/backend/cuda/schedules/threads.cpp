// Folds across the threads of a warp and of a block.
#include "backend/cuda/schedules/threads.h"

namespace norn::cuda {

using namespace lower;

using sym::Expr;
using Space = Memory::Space;

Value special(Evaluator& e, Special which) {
  return convert(e.builder.pure({Code::special, i32, 1, {}, static_cast<Bits>(which)}), e.constant(0).dtype());
}

void barrier(Builder& builder) { builder.effect({Code::barrier}); }

void unrolled(Evaluator& e, int count, const std::function<void(Value)>& body, bool unroll) {
  e.builder.loop(e.constant(0), e.constant(count), 1, body, unroll);
}

State fold_warp(Evaluator& e, const Reducer& reducer, const State& state, const Expr& log_threads) {
  const StateArray sum(reducer, Space::local, 1);
  const Value zero = e.constant(0);
  sum.store(zero, state, 1);
  e.builder.loop(
      zero, e.index(log_threads), 1,
      [&](Value level) {
        const Value distance = convert(level.like(1) << level, i32);
        const State own = sum.load(zero, 1);
        const State other = transform(
            own, [&](Value x) { return e.builder.effect({Code::exchange, x.dtype(), 1, {x.id, distance.id}}); });
        sum.store(zero, reducer.combine(own, other, false), 1);
      },
      log_threads.constant().has_value());
  return sum.load(zero, 1);
}

std::vector<State> fold_leaves(Evaluator& e, const std::vector<Reducer>& reducers, Value count, int depth,
                               const std::function<std::vector<State>(Value)>& leaf) {
  const Value zero = e.constant(0);
  std::vector<StateArray> levels;
  for (const Reducer& reducer : reducers) {
    levels.emplace_back(reducer, Space::local, depth + 1);
    unrolled(e, depth + 1, [&](Value level) { levels.back().store(level, reducer.identity(), 1); });
  }
  e.builder.loop(zero, count, 1, [&](Value number) {
    std::vector<State> states = leaf(number);
    const Value carries = popcount(number ^ (number + 1)) - 1, is_last = number + 1 == count;
    for (int i = 0; i < reducers.size(); ++i) {
      for (int level = 0; level < depth; ++level) {
        const State held = levels[i].load(e.constant(level), 1);
        levels[i].store(e.constant(level), select(carries == level, states[i], held), 1);
        const Value merges = (carries > level) | (is_last & ((number >> level & 1) != 0));
        states[i] = select(merges, reducers[i].combine(held, states[i]), states[i]);
      }
      levels[i].store(e.constant(depth), states[i], 1);
    }
  });
  std::vector<State> totals;
  totals.reserve(levels.size());
  for (const StateArray& array : levels) totals.push_back(array.load(e.constant(depth), 1));
  return totals;
}

BlockFolder::Vectors BlockFolder::fold(const Reducer& reducer, const Vectors& states) {
  // Reductions take turns in the same memory. A state's parts have one array for each width.
  std::vector<int> memories;
  for (Value part : reducer.identity()) {
    const DType word = unsigned_type(byte_width(part.dtype()));
    const auto [entry, is_new] = arrays_.try_emplace({memories.size(), word});
    if (is_new) entry->second = e_.builder.array(Space::shared, word, std::int64_t{pitch_} * vectors_);
    memories.push_back(entry->second);
  }
  const StateArray shared(reducer, memories);
  const Value thread = special(e_, Special::thread), first = thread * lanes_;
  barrier(e_.builder);
  unrolled(e_, vectors_, [&](Value number) { shared.store(first + number * pitch_, states(number), lanes_); });
  e_.builder.loop(e_.constant(0), e_.index(log_y_), 1, [&](Value level) {
    barrier(e_.builder);
    e_.builder.when((thread >> e_.index(log_x_) & ((level.like(2) << level) - 1)) == 0, [&] {
      const auto merge = [&](Value number) {
        const Value own = first + number * pitch_, below = own + (level.like(lanes_) << (e_.index(log_x_) + level));
        shared.store(own, reducer.combine(shared.load(own, lanes_), shared.load(below, lanes_)), lanes_);
      };
      unrolled(e_, vectors_, merge, vectors_ == 1);
    });
  });
  return [=, this](Value number) { return shared.load(first + number * pitch_, lanes_); };
}

}  // namespace norn::cuda

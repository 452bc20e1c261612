// How the threads of a GPU work together, and combine their states in the one order.
#pragma once

#include "lower/evaluator.h"
#include "lower/reducer.h"

namespace norn::cuda {

using namespace lower;

inline constexpr int kLogBlock = 8, kBlock = 1 << kLogBlock;

/// In the type of an index.
Value special(Evaluator& e, Special which);
void barrier(Builder& builder);
void unrolled(Evaluator& e, int count, const std::function<void(Value)>& body, bool unroll = true);

/// Combines the states of each aligned group of 2^`log_threads` threads of a warp. All of them get the result.
State fold_warp(Evaluator& e, const Reducer& reducer, const State& state, const sym::Expr& log_threads);

/// The pairwise tree over `count` leaves, at most 2^`depth`, with one register for each level.
std::vector<State> fold_leaves(Evaluator& e, const std::vector<Reducer>& reducers, Value count, int depth,
                               const std::function<std::vector<State>(Value)>& leaf);

/// Combines down the columns of a block that is 2^`log_x` threads wide and 2^`log_y` high, of at most `threads`.
/// Each thread brings `vectors` states.
class BlockFolder {
 public:
  BlockFolder(Evaluator& e, int lanes, sym::Expr log_x, sym::Expr log_y, int threads = kBlock, int vectors = 1)
      : e_(e),
        lanes_(lanes),
        pitch_(threads * lanes),
        vectors_(vectors),
        log_x_(std::move(log_x)),
        log_y_(std::move(log_y)) {}
  /// Every thread takes part, and the top row gets the results. They last until the next fold.
  using Vectors = std::function<State(Value number)>;
  Vectors fold(const Reducer& reducer, const Vectors& states);
  State fold(const Reducer& reducer, const State& state) {
    return fold(reducer, [&](Value) { return state; })(e_.constant(0));
  }

 private:
  Evaluator& e_;
  int lanes_, pitch_, vectors_;
  sym::Expr log_x_, log_y_;
  std::map<std::pair<std::size_t, DType>, int> arrays_;
};

}  // namespace norn::cuda

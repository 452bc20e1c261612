// How threads combine their states in the one order: pairwise by neighbours, level after level.
#pragma once

#include "backend/cuda/schedules/threads.h"

namespace norn::cuda {

/// Combines the states of each aligned group of 2^`log_threads` threads of a warp. All of them get the result.
State fold_warp(Emitter& out, const Reducer& reducer, const State& state, const sym::Expr& log_threads);

/// How deep a tree must be, in which a thread folds so many leaves. Asks only whether they are few.
int choose_tree_depth(Context& context, const sym::Expr& leaves);
/// Within one thread, the tree over `count` leaves, at most 2^`depth`. A leaf has a state for each of `reducers`.
std::vector<State> fold_leaves(Emitter& out, const std::vector<Reducer>& reducers, Value count, int depth,
                               const std::function<std::vector<State>(Value number)>& leaf);

/// Combines down the columns of a block, whose threads are numbered along its rows, in shared memory.
class BlockFolder {
 public:
  struct Shape {
    sym::Expr log_width, log_height;
    int max_threads = kBlock;
    /// Each thread brings so many states, of so many lanes.
    int vectors = 1, lanes = 1;
  };
  using Vectors = std::function<State(Value number)>;

  BlockFolder(Emitter& out, Shape shape) : out_(out), shape_(std::move(shape)) {}

  /// Every thread takes part, and the top row gets the results. They last until the next fold.
  Vectors fold(const Reducer& reducer, const Vectors& states);
  State fold(const Reducer& reducer, const State& state) {
    return fold(reducer, [&](Value) { return state; })(out_.constant(0));
  }

 private:
  StateArray shared_states(const Reducer& reducer);

  Emitter& out_;
  Shape shape_;
  /// By the number and the type of a state's part.
  std::map<std::pair<std::size_t, DType>, int> arrays_;
};

}  // namespace norn::cuda

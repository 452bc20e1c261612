// A *team*: the threads that reduce one row, or one part of it, together.
//
// A warp takes a chunk of the order, kRowChunk columns, in kRowSteps steps of one vector for each thread. So a row of
// 32 is a team of 8 threads, one of 1024 is a warp, and one of 4096 is a block of 4 warps. All those are *resident*:
// each thread has a fixed few columns, which it can keep in registers. That goes up to 8192 columns, a block of 8
// warps, and up to 16384 if a column keeps 8 bytes or less. A longer row *streams*: each warp goes through a run of
// chunks.
#pragma once

#include "backend/cuda/schedules/threads.h"

namespace norn::cuda {

/// The largest team. A block's 65,536 registers then allow each of its 512 threads 128.
inline constexpr int kLogMostWarps = 4, kMostWarps = 1 << kLogMostWarps;

struct Team {
  /// It is 2^log_threads threads of one warp, or else a whole block of `warps` warps.
  sym::Expr log_threads = kLogWarp;
  std::optional<sym::Expr> warps;
  /// The vectors that a thread has in a chunk.
  int steps = kRowSteps;
  /// When it streams, each warp takes 2^log_run chunks, and folds them in a tree of this depth.
  sym::Expr log_run = 0;
  int depth = 0;
  /// In a block, in any call.
  int max_threads = kSmallBlock;

  bool streams() const { return depth > 0; }
  /// For people.
  std::vector<Decision> describe() const;
};

/// The team that holds a whole row in registers, with `bytes` for each column, if there is one.
std::optional<Team> resident_team(Context& context, int bytes);
/// A block whose warps each stream through a run of at least `chunks`.
Team streaming_team(Context& context, const sym::Expr& chunks);

inline sym::Expr chunks_in_row(const Context& context) { return sym::ceil_div(columns(context), kRowChunk); }

/// The work at one of a thread's vectors. `slot` is the number of its first lane among the thread's in a chunk.
using Visit = std::function<void(Value slot, const Accumulate&)>;

/// Sweeps the team's `part` of the bound row, and gives each of its threads the states of the pass's row reductions.
/// Threads that are not `active` touch no tensor.
std::vector<State> reduce_row(Emitter& out, const Team& team, const Pass& pass, Value part, Value active,
                              const Visit& visit);

}  // namespace norn::cuda

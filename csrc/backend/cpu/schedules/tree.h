// How a CPU thread combines a long sequence of states in the one order.
//
// The order is a pairwise tree over the sequence. A thread keeps its finished subtrees on a stack, like the digits of a
// binary counter: after 6 leaves it holds the sum of the first 4 and that of the next 2.
#pragma once

#include <bit>

#include "backend/cpu/schedules/items.h"

namespace norn::cpu {

class Tree {
 public:
  /// Levels enough for any sequence that fits in memory.
  static constexpr int kAnyDepth = 40;

  /// Each leaf is `width` states, which are combined `lanes` at a time. `size` is the most that the stack holds.
  Tree(const Reducer& reducer, std::int64_t size, Value width, int lanes)
      : reducer_(reducer), stack_(reducer, Memory::Space::scratch, size, "stack"), width_(width), lanes_(lanes) {}

  const Reducer& reducer() const { return reducer_; }
  const StateArray& stack() const { return stack_; }
  /// Where on the stack leaf number `leaf` must be put. After the last leaf, the result is at 0.
  Value top(Value leaf) const { return popcount(leaf) * width_; }

  /// Makes the leaf the identity, for a caller that adds into it.
  void clear(Value leaf) const {
    across([&](Value at) { stack_.store(top(leaf) + at, reducer_.identity(), lanes_); });
  }

  /// Merges the subtrees that this leaf completes; after the last of `leaves`, all of them.
  void close(Value leaf, Value leaves) const {
    const Value remaining = select(leaf + 1 == leaves, leaf.like(1), popcount(leaf + 1));
    const Value merges = popcount(leaf) + 1 - remaining;
    leaf.builder->loop(leaf.like(0), merges, 1, [&](Value merged) {
      const Value upper = top(leaf) - merged * width_, lower = upper - width_;
      across([&](Value at) {
        const State later = stack_.load(upper + at, lanes_);
        stack_.update(lower + at, lanes_, [&](const State& earlier) { return reducer_.combine(earlier, later); });
      });
    });
  }

  /// Calls `body` at each vector of a leaf.
  void across(const std::function<void(Value)>& body) const {
    width_.builder->loop(width_.like(0), width_, lanes_, body);
  }

 private:
  Reducer reducer_;
  StateArray stack_;
  Value width_;
  int lanes_;
};

/// How many chunks of `length`, a power of two, cover `range`.
inline Value count_chunks(Range range, int length) {
  return (range.end - range.first + (length - 1)) >> std::countr_zero<unsigned>(length);
}

}  // namespace norn::cpu

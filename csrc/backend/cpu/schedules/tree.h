// How a CPU thread combines a long sequence of states in the one order.
#pragma once

#include "lower/reducer.h"

namespace norn::cpu {

using namespace lower;

/// The pairwise tree over a sequence of leaves, each `width` states wide, kept as a stack of finished subtrees.
class Tree {
 public:
  Tree(const Reducer& reducer, std::int64_t size, Value width, int lanes)
      : reducer_(reducer), stack_(reducer, Memory::Space::scratch, size), width_(width), lanes_(lanes) {}

  const StateArray& stack() const { return stack_; }
  /// Where leaf number `leaf` must be put. After the last, the result is at 0.
  Value top(Value leaf) const { return popcount(leaf) * width_; }

  void clear(Value leaf) const {
    across([&](Value at) { stack_.store(top(leaf) + at, reducer_.identity(), lanes_); });
  }

  void close(Value leaf, Value leaves) const {
    const Value remaining = select(leaf + 1 == leaves, leaf.like(1), popcount(leaf + 1));
    leaf.builder->loop(leaf.like(0), popcount(leaf) + 1 - remaining, 1, [&](Value merged) {
      const Value upper = top(leaf) - merged * width_, lower = upper - width_;
      across([&](Value at) {
        stack_.store(lower + at, reducer_.combine(stack_.load(lower + at, lanes_), stack_.load(upper + at, lanes_)),
                     lanes_);
      });
    });
  }

 private:
  void across(const std::function<void(Value)>& body) const {
    width_.builder->loop(width_.like(0), width_, lanes_, body);
  }

  Reducer reducer_;
  StateArray stack_;
  Value width_;
  int lanes_;
};

}  // namespace norn::cpu

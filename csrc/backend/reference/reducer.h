// Reductions of a stream of elements, in the one order that every back end keeps.
#pragma once

#include <array>
#include <vector>

#include "graph/evaluate.h"
#include "numerics/orders.h"

namespace norn::reference {

/// Cuts the elements into chunks, in which each lane combines every `lanes`-th element from left to right, and then
/// folds the lanes' results pairwise by neighbours.
class OrderedFold {
 public:
  OrderedFold(graph::Evaluator combine, bool last_axis)
      : combine_(combine),
        lanes_(last_axis ? orders::kRowLanes : 1),
        chunk_(last_axis ? orders::kRowChunk : orders::kColumnSteps) {}

  void push(Bits element) {
    Bits& lane = partials_[filled_ & (lanes_ - 1)];
    lane = filled_ < lanes_ ? element : combine_(lane, element, 0);
    if (++filled_ == chunk_) close_chunk();
  }

  /// The result of at least one element. The next `push` starts afresh.
  Bits finish() {
    close_chunk();
    while (trees_.size() > 1) join_last_trees();
    const Bits result = trees_[0];
    trees_.clear();
    leaves_ = 0;
    return result;
  }

 private:
  /// Two trees of equal height join at once, as a binary counter carries.
  void close_chunk() {
    for (int lane = 0; lane < filled_ && lane < lanes_; ++lane) {
      trees_.push_back(partials_[lane]);
      for (std::uint64_t carry = leaves_++; carry & 1; carry >>= 1) join_last_trees();
    }
    filled_ = 0;
  }

  void join_last_trees() {
    const Bits right = trees_.back();
    trees_.pop_back();
    trees_.back() = combine_(trees_.back(), right, 0);
  }

  graph::Evaluator combine_;
  int lanes_, chunk_, filled_ = 0;
  std::array<Bits, orders::kRowLanes> partials_{};
  std::uint64_t leaves_ = 0;
  std::vector<Bits> trees_;
};

/// The position of the first NaN, or else of the first greatest or least element.
class Search {
 public:
  Search(DType dtype, bool greatest)
      : less_(graph::evaluator(graph::Op::lt, dtype, boolean)),
        equal_(graph::evaluator(graph::Op::eq, dtype, boolean)),
        greatest_(greatest) {}

  void push(Bits element) {
    const bool better = is_nan(element) || (greatest_ ? less_(best_, element, 0) : less_(element, best_, 0));
    if (seen_ == 0 || (better && !is_nan(best_))) {
      best_ = element;
      position_ = seen_;
    }
    ++seen_;
  }

  Bits finish() {
    seen_ = 0;
    return position_;
  }

 private:
  bool is_nan(Bits element) const { return !equal_(element, element, 0); }

  graph::Evaluator less_, equal_;
  bool greatest_;
  Bits best_ = 0, position_ = 0, seen_ = 0;
};

}  // namespace norn::reference

// The running sums of columns, in the order of numerics/orders.h: each chunk of kColumnSteps rows is added into one
// leaf of a tree, which is as wide as the columns that an item has.
#pragma once

#include "backend/cpu/schedules/tree.h"

namespace norn::cpu {

/// An item sums a *run* of up to 2^kLogLongestRun chunks. Its partials are then 1/512 of what it reads.
inline constexpr int kLogLongestRun = 5;
inline constexpr int kLevelsInRun = kLogLongestRun + 1;

/// How many rows a run has, so that there are some dozens of items if the columns are cut into `tiles`.
sym::Expr rows_in_run(Context& context, const sym::Expr& tiles);

/// The most columns, a power of two up to `widest`, for which `levels` of all the reductions fit the scratch memory.
int tile_width(const Context& context, const std::vector<int>& reductions, int levels, int widest);

class ColumnSums {
 public:
  /// For `width` columns. `size` is the most states that each reduction's tree holds.
  ColumnSums(Emitter& out, const std::vector<int>& reductions, std::int64_t size, Value width, int lanes);

  const Tree& tree(int i) const { return trees_[i]; }
  /// Sums a run of rows. `visit` is called with each bound, and adds through `at`.
  void add_rows(Range run, const std::function<void(Value row)>& visit);
  /// Adds at a column's offset, for a pass whose column reductions come after `earlier` others.
  Accumulate at(Value offset, int earlier = 0) const;

  /// Hands the sums on as partials, from number `first` on.
  void store(const Partials& partials, Value first) const;
  /// Hands them on as the results for the columns from `first` on.
  void finish(const Sink& sink, Value first) const;

 private:
  Emitter& out_;
  std::vector<int> reductions_;
  int lanes_;
  std::vector<Tree> trees_;
  /// The chunk that `add_rows` is at.
  Value chunk_;
};

}  // namespace norn::cpu

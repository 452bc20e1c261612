// Maps launches onto a CPU: a function works through a range of items, with wide vectors along the columns.
#pragma once

#include "backend/cpu/schedules/tree.h"
#include "lower/schedule.h"

namespace norn::cpu {

using namespace lower;

class CpuSchedule : public Schedule {
 public:
  using Schedule::Schedule;

 private:
  static constexpr int kFewColumns = 8, kShortRow = 64;
  static constexpr std::int64_t kColumnStackBytes = 768 << 10;
  // An item sums up to 2^kLongestRun chunks of rows, and a tree of any size has fewer than kAnyDepth levels.
  static constexpr int kLongestRun = 5, kAnyDepth = 40;

  using AddAt = std::function<Accumulate(int first_reduction, Value offset)>;

  sym::Expr work() const { return rows_ * columns_ * cost(); }
  int lanes() override;
  bool gains_from_eight_registers();
  void for_items(Evaluator& e, const std::function<void(Value)>& body);
  // The piece of [0, extent) that is number `piece`.
  static std::pair<Value, Value> span(Evaluator& e, Value piece, const sym::Expr& length, const sym::Expr& extent);
  void prefetch_rows(Evaluator& e, std::span<const Pass> passes, int rows_ahead);
  void prefetch_columns(Evaluator& e, const Pass& pass);
  void pointwise(const Pass& plain) override;
  void tiled(const Pass& plain) override;
  void each(const sym::Expr& count, const Sink& sink) override;

  // In cpu_rows.cpp.
  bool shares_rows(int passes) override;
  bool joins_columns(const std::vector<Pass>& passes) override;
  // Sweeps the columns [first, end) of the bound row, and gives the states of the pass's row reductions.
  // `visit` does the work at each vector.
  std::vector<State> sweep_row(Evaluator& e, const Pass& pass, Value first, Value end,
                               const std::function<void(Value, const Accumulate&)>& visit);
  void short_rows(const std::vector<Pass>& passes, const Pass* busiest, RowCache& cache, const Sink& sink);
  Partials whole_rows(const std::vector<Pass>& plain, const Sink& sink) override;
  Partials row_parts(const Pass& plain) override;

  // In cpu_columns.cpp.
  // Sums the rows of part number `part` into `trees`. `visit` gets each row, and a way to add at a column's offset.
  void sum_rows(Evaluator& e, const std::vector<Tree>& trees, Value part, const sym::Expr& run,
                const std::function<void(Value row, const AddAt&)>& visit);
  // How many chunks an item sums, so that there are some dozens of items.
  sym::Expr run_length(const sym::Expr& tiles);
  std::vector<Tree> column_trees(Evaluator& e, const std::vector<int>& reductions, std::int64_t size, Value width);
  void store_partials(Evaluator& e, const std::vector<Tree>& trees, const Partials& partials, Value first, Value width);
  void sink_trees(Evaluator& e, const std::vector<Tree>& trees, const std::vector<int>& reductions, Value first,
                  Value width, int count, const Sink& sink);
  // The widest tile, a power of two, for which `depth` levels of each tree fit the scratch memory.
  int tile_width(const std::vector<int>& reductions, int depth, int widest);
  Partials columns(const Pass& plain, const Sink& sink) override;
  void finish(const Partials& partials, int count, const Sink& sink) override;
};

}  // namespace norn::cpu

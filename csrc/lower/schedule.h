// Cuts a segment into passes over its rows and into launches. A subclass maps each launch onto its hardware.
#pragma once

#include "lower/evaluator.h"
#include "lower/reducer.h"

namespace norn::lower {

/// One sweep along the columns. It may use the row reductions of the passes before it.
struct Pass {
  std::vector<int> row_reductions, column_reductions;
  std::vector<Store> stores;
  /// The elements that it computes at every point.
  std::vector<int> roots;
  /// About how many instructions a point takes, beyond what earlier passes did.
  int cost = 0;
  /// The loads along the columns that no earlier pass made.
  std::vector<int> new_loads;
  /// Whether a CPU starts each sweep early, so that the first streamed store gets vectors that begin with a line.
  bool starts_early = false;
};

/// The values that a pass keeps for later ones, because computing them again would cost more.
class RowCache {
 public:
  RowCache() = default;
  RowCache(const Context& context, const std::vector<Pass>& passes);
  /// The bytes that it keeps for each column.
  int bytes() const { return bytes_; }
  /// Comes before `restore` and `save`.
  void place(Evaluator& evaluator, Memory::Space space, std::int64_t size);
  bool restores(int pass, int element) const;
  void restore(int pass, Value offset, int lanes) const;
  void save(int pass, Value offset, int lanes) const;

 private:
  struct Entry {
    int saved_in = 0;
    std::vector<int> restored_in;
    std::optional<Kept> kept;
  };
  std::map<int, Entry> entries_;
  int bytes_ = 0;
};

/// Results of some reductions for each part of the reduced axis, in memory as [parts][kept].
struct Partials {
  std::vector<int> reductions;
  sym::Expr parts, kept;
  /// For each reduction, the address of each part of its state.
  std::vector<std::vector<sym::Expr>> addresses;
};

class Schedule {
 public:
  explicit Schedule(Context& context);
  virtual ~Schedule() = default;
  /// Adds the launches to the context's variant.
  void run();

 protected:
  /// Takes the finished reductions, which are defined in the evaluator, at kept position `first`.
  using Sink = std::function<void(Evaluator&, Value first, int lanes, Value active)>;
  /// Applies an update to the running state of reduction number `i` of a pass.
  using Accumulate = std::function<void(int i, const Update&)>;

  virtual void pointwise(const Pass& pass) = 0;
  virtual void tiled(const Pass& pass) = 0;
  /// Calls `sink` for each of `count` positions.
  virtual void each(const sym::Expr& count, const Sink& sink) = 0;
  /// Whether rows are so few and long that several workers should share each.
  virtual bool shares_rows(int passes) = 0;
  /// Whether column reductions fit beside a whole row.
  virtual bool joins_columns(const std::vector<Pass>& passes) = 0;
  /// Runs all passes on each row and then calls `sink`. Gives the partials of the column reductions, if any.
  virtual Partials whole_rows(const std::vector<Pass>& passes, const Sink& sink) = 0;
  virtual Partials row_parts(const Pass& pass) = 0;
  /// Calls `sink` itself, and gives no partials, when the rows are few.
  virtual Partials columns(const Pass& pass, const Sink& sink) = 0;
  virtual void finish(const Partials& partials, int lanes, const Sink& sink) = 0;
  /// The lanes along the columns. Kept columns are padded to a multiple of it.
  virtual int lanes() = 0;

  /// Starts a function.
  std::unique_ptr<Evaluator> begin(const std::vector<Pass>& passes = {});
  void launch(Evaluator& evaluator, const sym::Expr& items, const sym::Expr& size, int max_threads = 0);
  Reducer reducer(Evaluator& evaluator, int reduction) const;
  void define_results(Evaluator& evaluator, const std::vector<int>& reductions, const std::vector<State>& states) const;
  Partials allocate(const std::vector<int>& reductions, const sym::Expr& parts, const sym::Expr& kept);
  /// The bytes of the states of all `reductions`.
  int state_bytes(const std::vector<int>& reductions);
  /// The work of a pass at the evaluator's point.
  void sweep(Evaluator& evaluator, const Pass& pass, const Accumulate& row = {}, const Accumulate& column = {});
  /// The transposed operands that go through a tile. Any more are read lane by lane.
  std::vector<int> tiled_loads() const;
  sym::Expr padded_columns() { return sym::ceil_div(elements_.extents[kColumn], lanes()) * lanes(); }
  /// About how many instructions a point takes.
  int cost() const;
  bool has_draws() const;

  Context& context_;
  const Elements& elements_;
  Probe& probe_;
  const sym::Expr rows_, columns_;

 private:
  // Sets a pass's cost and new loads, from the elements that are not `seen` yet.
  void find_new_work(Pass& pass, std::vector<bool>& seen) const;
  std::vector<Pass> find_passes() const;
  void run_empty();
  void run_in_stages(const std::vector<Pass>& passes);
  void store_level(Evaluator& evaluator, segmenter::Level level, Value active);
  bool stores_level(segmenter::Level level) const;
  Sink row_sink(const std::vector<int>& spill, bool stores);
  Sink column_sink();

  std::map<int, sym::Expr> spilled_;
};

/// Writes the transpose of the square in `tile` to `target`, from `first` on and with `pitch` between its lines.
void transpose_tile(Evaluator& evaluator, const Kept& tile, int side, const Kept& target, Value first, int pitch);
std::vector<int> all_column_reductions(const std::vector<Pass>& passes);

Variant lower_segment(const Request& request, const Target& target, std::unique_ptr<Schedule> (*schedule)(Context&));

}  // namespace norn::lower

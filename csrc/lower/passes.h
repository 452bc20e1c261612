// A segment's work, cut into passes along its rows.
//
// Softmax has three: the first finds a row's maximum, the second sums the exponentials, and the third stores the
// quotients. The second keeps its exponentials for the third.
#pragma once

#include "lower/emitter.h"
#include "lower/reducer.h"
#include "lower/sweep_nest.h"

namespace norn::lower {

/// The work of one sweep. It may use the row reductions of the passes before it.
struct Pass {
  /// The elements that it reduces to one result for each row, and to one for each column.
  std::vector<int> row_reductions, column_reductions;
  std::vector<Store> stores;
  /// The elements that it computes at every point.
  std::vector<int> roots;
  /// About how many instructions a point takes, beyond what earlier passes did.
  int cost = 0;
  /// The loads along the columns that no earlier pass made.
  std::vector<int> new_loads;
};

/// At least one.
std::vector<Pass> find_passes(const Context& context);
/// Sets a pass's roots from its reductions and stores.
void find_roots(const Context& context, Pass& pass);
/// Sets a pass's cost and new loads, from the elements that are not `seen` yet.
void find_new_work(const Context& context, Pass& pass, std::vector<bool>& seen);
std::vector<int> all_column_reductions(std::span<const Pass> passes);
/// A comment that says what a pass is for, such as "For each row: store y." if `where` is "For each row".
std::string purpose(const Context& context, const std::string& where, const Pass& pass);
/// The same, for one of several.
std::string purpose(const Context& context, std::span<const Pass> passes, int number);

/// Computes, at the start of a function, all that the passes need and that is the same at every point.
void prepare_constants(Emitter& out, std::span<const Pass> passes);
/// Emitter::spread, for a position among all of the columns.
void spread_columns(Emitter& out, Value first, int lanes, Value active = {});

/// Applies an update to the running state of the pass's reduction number `i`. Where that is, a schedule decides.
using Accumulate = std::function<void(int i, const Update&)>;
/// The work of a pass at the emitter's point.
void emit_pass(Emitter& out, const Pass& pass, const Accumulate& for_row = {}, const Accumulate& for_column = {});
/// Makes the finished `states` the values of `reductions`.
void define_results(Emitter& out, const std::vector<int>& reductions, const std::vector<State>& states);

}  // namespace norn::lower

// The states that several workers leave in memory, when each has reduced a part of a row or of a column.
#pragma once

#include "lower/reducer.h"

namespace norn::lower {

/// Each part of a reduction's state is an array [parts][kept].
struct Partials {
  /// Takes the memory from the variant's own.
  Partials(Context& context, std::vector<int> reductions, sym::Expr parts, sym::Expr kept);
  Partials() = default;

  bool empty() const { return reductions.empty(); }
  /// Whether `kept` counts rows, and not columns.
  bool are_for_rows(const Context& context) const;
  /// The states of reduction number `i`.
  StateArray states(Builder& builder, const Context& context, int i) const {
    return {Reducer(builder, context, reductions[i]), addresses[i]};
  }

  std::vector<int> reductions;
  sym::Expr parts, kept;
  /// For each reduction, the address of each part of its state.
  std::vector<std::vector<sym::Expr>> addresses;
};

/// Whether there are fewer than `enough_rows` rows, of more than `longest_unshared` columns. It is one guard.
bool are_few_and_long(Context& context, int enough_rows, int longest_unshared);

/// One worker reduces up to so many rows of a column by itself: 8 chunks take less time than a second launch would.
inline constexpr int kShortColumn = 8 * kColumnSteps;
bool columns_are_short(Context& context);

/// The column loop's extent in whole vectors of `lanes`, which is how partials hold it.
sym::Expr padded_columns(const Context& context, int lanes);

}  // namespace norn::lower

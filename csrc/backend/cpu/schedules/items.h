// What all of a CPU's schedules share. A kernel is a function that works through a range of *items*, and threads take
// ranges of them. Within an item, wide vectors run along the columns.
#pragma once

#include "lower/machine.h"

namespace norn::cpu {

using namespace lower;

/// Rows of at most so many columns get narrower vectors, and fewer lanes for their sums. The second is the widest
/// vector that a pass with sums can have.
inline constexpr int kVeryShortRow = 8, kShortRow = 64;
bool rows_are_short(Context& context);

/// The lanes of a vector along the columns.
int choose_lanes(Context& context);

/// [first, end).
struct Range {
  Value first, end;
};

/// Piece number `number` of [0, extent), where all pieces but the last have `length`.
Range piece(Emitter& out, Value number, const sym::Expr& length, const sym::Expr& extent);

/// The function's outermost loop.
void for_each_item(Emitter& out, const std::function<void(Value item)>& body);

/// About how many instructions the whole space takes, from which a launch chooses its threads.
inline sym::Expr work(const Context& context) { return context.points() * context.cost(); }

// A thread has kScratchBytes, which these two share with room for their padding.

/// For what a row keeps between passes. It is 7/8 of a second-level cache of 1 MiB.
inline constexpr std::int64_t kRowCacheBytes = 896 << 10;
/// For the running sums of columns. Only their newest level is hot.
inline constexpr std::int64_t kColumnSumBytes = 768 << 10;

/// How many columns of `bytes` each fit `capacity`, in whole vectors.
constexpr std::int64_t columns_that_fit(std::int64_t capacity, std::int64_t bytes) {
  return capacity / bytes / kShortRow * kShortRow;
}

}  // namespace norn::cpu

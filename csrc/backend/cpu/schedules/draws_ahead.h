// The draws of a group of rows, made before its passes as if the group were one long row.
//
// A draw costs as much for a vector that is partly off as for a full one, and a row of odd length begins in the middle
// of a generator's block. The elements of 16 rows of 77 are consecutive too, so as one run of 1,232 they have neither
// cost.
#pragma once

#include "backend/cpu/schedules/items.h"

namespace norn::cpu {

/// One register of f32 with AVX-512, and a multiple of the elements in any generator's block. So each group of rows
/// begins with a block.
inline constexpr int kRowsTogether = 16;
/// Up to this length, the partial vector at a row's end would be a large part of its draws.
inline constexpr int kLongestRowWithDrawsAhead = 512;
/// The passes that follow have narrow vectors, of one line of f32, so that few lanes are off. The group's rows are
/// independent, and hide each other's latency as the registers of a wide vector would.
inline constexpr int kLanesAfterDraws = kLineBytes / byte_width(f32);

/// Whether the segment's draws are made ahead. It then runs as `short_rows`. Rows that hold whole vectors have neither
/// cost, and are faster without.
bool draws_ahead(Context& context);

class DrawsAhead {
 public:
  /// Makes the draws of a group, if the segment's are made ahead. `beside` is called at each vector of them, with the
  /// number of its first element in the group and with its lanes.
  DrawsAhead(Emitter& out, Range group, const std::function<void(Value first, int lanes)>& beside);

  /// Makes what was drawn the draws' values, for a vector of one of the group's rows.
  void restore(Value in_group, Value column) const;

 private:
  Emitter& out_;
  std::vector<Kept> draws_;
};

}  // namespace norn::cpu

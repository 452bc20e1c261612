// A sweep that takes turns between loops: one for each draw of a stretch of columns, and one for the rest.
//
// With 16 registers, a body that has both a draw and much arithmetic spills, and is longer than the processor looks
// ahead. Apart, each loop has the width that suits it, and the loads arrive while the draws are made. A sampler is
// apart on any processor, for the reason that sampled_stretch.h gives.
#pragma once

#include "backend/cpu/schedules/sweep.h"

namespace norn::cpu {

struct DrawsApart {
  /// The draws and samplers that get a loop of their own. None where one loop is better.
  std::vector<int> elements;
  /// Of a draw's loop.
  int lanes = 0;
  /// The columns of a stretch.
  int stretch = 0;
};

DrawsApart decide_draws_apart(Context& context);

/// Does the sweep's pass over `range` of the bound row's columns.
void sweep_with_draws_apart(Emitter& out, const Sweep& sweep, const DrawsApart& plan, Range range);

}  // namespace norn::cpu

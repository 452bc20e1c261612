// A sampler's elements for a whole stretch of columns, one attempt after another.
//
// Under a mask, a vector repeats an attempt for the sake of one lane. Here the elements that are still open move
// together after each attempt, so the next has full vectors again.
#pragma once

#include "backend/cpu/schedules/items.h"
#include "lower/steps.h"

namespace norn::cpu {

/// Puts the `columns` of the bound row into `results`. The sampler has one key there, and its elements follow the
/// columns. `stretch` goes through them.
void sample_stretch(Emitter& out, int sampler, Range columns, const Stretch& stretch, const Kept& results);

}  // namespace norn::cpu

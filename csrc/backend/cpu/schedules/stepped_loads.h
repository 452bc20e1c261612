// Loads whose lanes lie a few elements apart, forwards or backwards, as wide loads and shuffles.
#pragma once

#include "backend/cpu/schedules/items.h"

namespace norn::cpu {

/// Whether `load_stepped` takes this step.
bool is_short_step(std::int64_t step);
/// Whether the processor loads a tensor's elements under a mask in one instruction.
bool has_masked_loads(const Emitter& out, const Access& access);

/// The emitter's lanes from `first` on, `step` elements apart, where they are `on`. Without a mask for each lane it
/// reads the elements between its lanes too, but never one before the lowest or after the highest.
Value load_stepped(Emitter& out, int memory, Value first, std::int64_t step, Value on);

/// An access that has this `step_in_runs`. A vector that is one run is one stepped load, and one with a seam is two.
Value load_runs(Emitter& out, const Access& access, std::int64_t step);

}  // namespace norn::cpu

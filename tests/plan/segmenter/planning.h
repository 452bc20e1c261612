// Plans the text of a fusion, and checks what must hold for every plan.
#pragma once

#include <norn/custom.h>

#include "plan/segmenter/plan.h"

namespace norn::segmenter {

/// The text may call `pure(x)` and the nondeterministic `effect(x)`; `pair(x)` gives two results.
Plan plan_of(const std::string& text, const Options& options = {});

/// Whether the edges make segment `later` wait for `earlier`, or the two are one.
bool follows(const Plan& plan, int later, int earlier);

/// The whole plan as text.
std::string summary(const Plan& plan);

}  // namespace norn::segmenter

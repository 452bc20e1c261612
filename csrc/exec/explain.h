// Describes a plan to people and to tools.
#pragma once

#include <norn/program.h>

#include "plan/planner/planner.h"
#include "plan/segmenter/plan.h"

namespace norn::exec {

/// `copies` are in the order of the graph's `device_copy` nodes; their node numbers are from before segmenting.
std::string explain(const segmenter::Plan& plan, const std::vector<planner::Copy>& copies, const Signature& signature,
                    Format format);

}  // namespace norn::exec

// Concatenations that have no kernel: each piece is stored straight into its part of the whole.
//
// For `y = concat([exp(a), b], 0)`, the graph gains `copy exp(a)` and `copy b`. They are anchors like any other, so
// each shares a kernel with what it copies, and Plan::pieces says where in `y` they lie.
#pragma once

#include "plan/segmenter/plan.h"

namespace norn::segmenter {

/// The concatenations that have more pieces than masks serve well.
std::vector<graph::NodeId> wide_concatenations(const graph::Graph& graph);

/// The concatenations that a kernel of the plan only stores, so that masks save no trip through memory.
std::vector<graph::NodeId> lone_concatenations(const Plan& plan);

/// Adds the pieces of `wholes` to the plan and to the end of its graph. The segments are then out of date.
void add_pieces(const std::vector<graph::NodeId>& wholes, Plan& plan);

}  // namespace norn::segmenter

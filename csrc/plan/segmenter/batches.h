// Horizontal fusion: independent segments that do the same work run as one launch over a table of their arguments.
//
// An optimizer's step has a segment for each of some hundred tensors, most of them small. As a batch they cost one
// launch, and the threads share them as they would one large tensor.
#pragma once

#include "plan/segmenter/plan.h"

namespace norn::segmenter {

/// Moves the segments of each batch next to each other, and fills in Plan::batches. Every edge still points backwards.
/// Without `fuse`, each segment stays where it is, as a batch of its own.
void form_batches(Plan& plan, bool fuse);

}  // namespace norn::segmenter

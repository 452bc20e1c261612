// The samplers of numerics/random/samplers.h in lanes. A lane is *open* until it has its element.
#pragma once

#include "graph/graph.h"
#include "lower/operations.h"

namespace norn::lower {

/// Some elements of a `sample` node.
struct SampleCall {
  const graph::Node& node;
  /// The key's words, and then the parameters.
  std::vector<Value> operands;
  Value number;
  const Target& target;
};

inline constexpr int kFirstSamplerParameter = 2;

inline Value is_open(Value result) { return result == random::kOpen; }

/// The elements that take no attempts. The others are open. `draw` gives the same elements of a plain draw.
Value sample_without_attempts(const SampleCall& call, const std::function<Value(const DrawCall&)>& draw);
/// What attempt number `attempt`, an i32, gives in each lane.
Value take_attempt(const SampleCall& call, Value attempt);
/// The elements. All lanes take attempts until none is open, and each keeps its first result.
Value sample_under_mask(const SampleCall& call);

}  // namespace norn::lower

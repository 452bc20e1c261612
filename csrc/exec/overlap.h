// Whether strided tensors share memory.
#pragma once

#include <norn/tensor.h>

namespace norn::exec {

/// The addresses from a tensor's lowest byte up to one past its highest. Both are 0 for an empty tensor.
struct Footprint {
  std::uintptr_t begin = 0, end = 0;
  bool meets(const Footprint& other) const { return begin < other.end && other.begin < end; }
};

/// Refuses a view whose rank, sizes or strides cannot be those of a tensor. `name` is for the message.
Footprint footprint(const TensorView& view, std::string_view name);

/// Exact for ordinary layouts. One too intricate to decide quickly counts as overlapping.
bool overlap(const TensorView& a, const TensorView& b);
bool overlaps_itself(const TensorView& view);

}  // namespace norn::exec

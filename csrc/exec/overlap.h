// Whether strided tensors share memory.
#pragma once

#include <norn/tensor.h>

#include <span>
#include <string>
#include <vector>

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

/// One of the caller's tensors in a call.
struct CallTensor {
  const TensorView* view = nullptr;
  const std::string* name = nullptr;
  Footprint footprint;
  bool written = false, row_major = false;
};

/// Refuses a call that writes to a tensor that overlaps itself or another. Devices play no part: the host and the GPUs
/// share one address space, and managed memory can be given for several of them at once.
class OverlapCheck {
 public:
  /// Names the first such tensor, and the first that it overlaps. Allocates only for more tensors than before.
  void operator()(std::span<const CallTensor> tensors);

  /// A tensor's addresses, or their remainders by some period. Tensors whose intervals do not meet do not overlap.
  struct Interval {
    std::uintptr_t begin, end;
    const CallTensor* tensor;
    /// How many places ahead the next written one is, once they are sorted.
    std::uint32_t to_next_written;
    bool written;
  };

 private:
  /// Whether one of the first `count` tensors is written and overlaps any other.
  bool finds_overlap(std::span<const CallTensor> tensors, std::size_t count);

  std::vector<Interval> intervals_;
};

}  // namespace norn::exec

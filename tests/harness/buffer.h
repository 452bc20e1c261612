// A tensor in any layout on any device, fenced so that a stray access shows.
#pragma once

#include <memory>

#include "harness/array.h"

namespace norn::test {

struct Layout {
  /// Empty for row-major.
  Sizes strides;
  /// The elements between an aligned address and the lowest one used.
  int offset = 0;
  /// On the CPU: puts the highest element against a guard page, in place of the lowest.
  bool at_end = false;
  /// On the CPU: bytes to add to `offset`, which may leave every element unaligned.
  int odd_bytes = 0;
};

/// Permuted, padded, reversed or misaligned; with zero strides too if `may_repeat`.
Layout random_layout(const Sizes& shape, Random& random, bool may_repeat);

/// CPU memory lies between guard pages. Gaps in the layout, and the surroundings on a GPU, hold guard bytes.
class Buffer {
 public:
  Buffer(const Array& contents, Device device, const Layout& layout = {});

  const TensorView& view() const { return view_; }
  /// The logical contents, after the default stream's work. Throws if a guard byte has changed.
  Array read() const;

 private:
  /// Calls `visit(byte of the row-major array, byte of the memory, length)` for each run of elements.
  template <class Visit>
  void each_run(Visit visit) const;

  TensorView view_;
  std::size_t bytes_ = 0;
  /// Where element [0, ..., 0] is.
  std::int64_t origin_ = 0;
  std::shared_ptr<char> host_;
  Tensor on_gpu_;
};

}  // namespace norn::test

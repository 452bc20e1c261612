// Maps from row-major positions to strided ones, and single elements of host tensors.
#pragma once

#include <norn/tensor.h>

#include <cstring>
#include <vector>

#include "support/dtype.h"

namespace norn::reference {

using Sizes = std::vector<std::int64_t>;

/// `start` plus the sum over the axes of index times stride, modulo 2^64.
class Layout {
 public:
  explicit Layout(std::uint64_t start = 0) : start_(start) {}
  explicit Layout(const TensorView& view) {
    for (int i = 0; i < view.rank; ++i) append(view.sizes[i], view.strides[i]);
  }

  /// Adds an axis inside the earlier ones.
  void append(std::uint64_t size, std::uint64_t stride) {
    if (!axes_.empty() && axes_.back().stride == size * stride) {
      axes_.back() = {axes_.back().size * size, stride};
    } else if (size != 1) {
      axes_.push_back({size, stride});
    }
  }

  std::int64_t operator()(std::uint64_t position) const {
    std::uint64_t result = start_;
    for (std::size_t i = axes_.size(); i > 1; --i) {
      result += position % axes_[i - 1].size * axes_[i - 1].stride;
      position /= axes_[i - 1].size;
    }
    return static_cast<std::int64_t>(axes_.empty() ? result : result + position * axes_[0].stride);
  }

 private:
  struct Axis {
    std::uint64_t size, stride;
  };
  std::uint64_t start_ = 0;
  std::vector<Axis> axes_;
};

/// The product of `sizes[first...]`, modulo 2^64. That of `axis + 1` is the row-major stride of an axis.
inline std::uint64_t product_from(const Sizes& sizes, std::size_t first) {
  std::uint64_t product = 1;
  for (std::size_t i = first; i < sizes.size(); ++i) product *= sizes[i];
  return product;
}

/// Calls `function` with a zero of the unsigned type that is as wide as `dtype`.
template <class Function>
auto with_word(DType dtype, Function function) {
  switch (byte_width(dtype)) {
    case 1: return function(std::uint8_t{});
    case 2: return function(std::uint16_t{});
    case 4: return function(std::uint32_t{});
    default: return function(std::uint64_t{});
  }
}

inline Bits load(const TensorView& view, std::int64_t offset) {
  return with_word(view.dtype, [&](auto word) -> Bits {
    std::memcpy(&word, static_cast<const char*>(view.data) + offset * std::int64_t{sizeof word}, sizeof word);
    return view.dtype == boolean ? word != 0 : word;
  });
}

inline void store(const TensorView& view, std::int64_t offset, Bits bits) {
  with_word(view.dtype, [&](auto word) {
    word = static_cast<decltype(word)>(bits);
    std::memcpy(static_cast<char*>(view.data) + offset * std::int64_t{sizeof word}, &word, sizeof word);
  });
}

}  // namespace norn::reference

// Kernel IR to CUDA C++.
#pragma once

#include "lower/variant.h"

namespace norn::cuda {

/// For a compute capability such as 90.
lower::Target target(int architecture);

enum class Style : std::uint8_t {
  /// With the functions' notes, as names and comments.
  readable,
  /// The same statements without them. This is what is compiled and cached, so kernels that differ only in their
  /// names are one.
  plain,
};

/// One translation unit that includes nothing. Function i is named kernel_i.
std::string source(std::span<const lower::Launch> launches, Style style);

}  // namespace norn::cuda

// Kernel IR to CUDA C++.
#pragma once

#include "lower/variant.h"

namespace norn::cuda {

/// For a compute capability such as 90.
lower::Target target(int architecture);

/// One translation unit that includes nothing. Function i is named kernel_i.
std::string source(std::span<const lower::Launch> launches);

}  // namespace norn::cuda

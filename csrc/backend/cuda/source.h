// Kernel IR to CUDA C++.
#pragma once

#include "kernel/variant.h"

namespace norn::cuda {

/// For a compute capability such as 90.
kernel::Target target(int architecture);

/// One translation unit that includes nothing. Function i is named kernel_i.
std::string source(std::span<const kernel::Launch> launches);

}  // namespace norn::cuda

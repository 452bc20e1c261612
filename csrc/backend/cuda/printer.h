// One function of kernel IR as CUDA C++.
#pragma once

#include "backend/cuda/source.h"

namespace norn::cuda {

std::string print_kernel(const kernel::Function& kernel, const std::string& name, Style style);
std::string print_routine(const kernel::Function& routine, Style style);

}  // namespace norn::cuda

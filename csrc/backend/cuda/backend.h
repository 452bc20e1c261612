// The CUDA back end, as the interface sees it.
#pragma once

#include "backend/backend.h"

namespace norn::cuda {

const backend::Backend& instance();
std::unique_ptr<const backend::Compiler> make_compiler(const backend::Hardware& hardware);

}  // namespace norn::cuda

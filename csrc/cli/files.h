// The files that the command reads.
#pragma once

#include <norn/fusion.h>
#include <norn/tensor.h>

#include "progress.h"

namespace norn::cli {

/// Its text may call the custom operations that the libraries `plugins` register.
Fusion load_fusion(const std::string& path, const std::vector<std::string>& plugins, Progress& progress);
Tensor load_tensor(const std::string& path, DType wanted);
/// The type and the sizes, from the header alone.
TensorView describe_tensor(const std::string& path, DType wanted);
/// False for a pipe.
bool can_read_twice(const std::string& path);

}  // namespace norn::cli

// The files that the command reads and writes.
#pragma once

#include <norn/fusion.h>
#include <norn/tensor.h>

namespace norn::cli {

/// Its text may call the custom operations that the libraries `plugins` register.
Fusion load_fusion(const std::string& path, const std::vector<std::string>& plugins);
Tensor load_tensor(const std::string& path, bool as_bf16);

struct Result {
  std::string name;
  /// On the CPU.
  Tensor tensor;
};

/// Writes FOLDER/NAME.npy for each. No file takes its name until all are complete, and a failure leaves none behind.
void save_results(const std::string& folder, const std::vector<Result>& results);

}  // namespace norn::cli

// The folder that `run --out` writes.
#pragma once

#include <norn/tensor.h>

#include <vector>

namespace norn::cli {

struct Result {
  std::string name;
  /// On the CPU.
  Tensor tensor;
};

/// Refuses, as far as can be told without writing, a folder in which results of these names could not be saved.
void check_destination(const std::string& folder, const std::vector<std::string>& names);

/// Writes FOLDER/NAME.npy for each. No file takes its name until all are complete. A failure leaves the folder as it
/// was, and so does a signal that ends the process before they are complete.
void save_results(const std::string& folder, const std::vector<Result>& results);

}  // namespace norn::cli

// Runs CPU kernels' items on as many threads as their work deserves.
#pragma once

#include "backend/backend.h"
#include "backend/cpu/compiler.h"

namespace norn::cpu {

class LoadedModule final : public backend::Module {
 public:
  struct Function {
    Entry entry = nullptr;
    bool needs_scratch = false;
  };

  LoadedModule(const std::string& object, std::span<const lower::Launch> launches);

  /// Covers all rows, whatever their modules. A row's `size` is about how many scalar instructions its items take.
  std::size_t launch(std::span<const backend::LaunchValues> rows, const backend::Queue& queue,
                     const RunOptions& options) const override;
  const Function& function(int number) const { return functions_[number]; }

 private:
  cpu::Module linked_;
  std::vector<Function> functions_;
};

}  // namespace norn::cpu

// Kernel IR to LLVM IR.
#pragma once

#include "backend/cpu/compiler.h"

namespace llvm {
class Module;
}

namespace norn::cpu {

/// Adds a function with the type of Entry.
void translate(const kernel::Function& function, const std::string& name, const Processor& processor,
               llvm::Module& module);

}  // namespace norn::cpu

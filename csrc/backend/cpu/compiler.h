// Kernel IR to machine code for the host, through LLVM. Nothing of LLVM shows here.
#pragma once

#include <memory>

#include "backend/cpu/processor.h"
#include "lower/variant.h"

namespace norn::cpu {

enum class Output : std::uint8_t { llvm, assembly, object };

/// Function i is named kernel_i.
std::string compile(std::span<const lower::Launch> launches, const Processor& processor, Output output);
/// Everything that the object depends on.
std::string cache_key(std::span<const lower::Launch> launches, const Processor& processor);

using Entry = void (*)(const std::int64_t* parameters, std::int64_t first_item, std::int64_t end_item, void* scratch);

/// An object, linked into this process.
class Module {
 public:
  Module(const std::string& object, int functions);
  ~Module();
  Entry entry(int function) const { return entries_[function]; }

 private:
  struct Session;
  std::unique_ptr<Session> session_;
  std::vector<Entry> entries_;
};

}  // namespace norn::cpu

// Kernel IR to machine code for the host, through LLVM. Nothing of LLVM shows here.
#pragma once

#include <memory>

#include "lower/variant.h"

namespace norn::cpu {

struct Processor {
  std::string name;
  std::string features;
  lower::Target target;
  /// The narrowest element that it can load and store under a mask, in bytes.
  int masked_bytes = 16;

  /// The host for an empty name. Refuses a processor with instructions that the host lacks.
  static Processor named(const std::string& name);
};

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

// Puts the CPU's schedules, LLVM and the threads behind the interface.
#include "backend/cpu/backend.h"

#include <algorithm>
#include <limits>

#include "backend/cpu/compiler.h"
#include "backend/cpu/launch.h"
#include "backend/cpu/schedules/schedules.h"
#include "backend/host.h"
#include "support/cache.h"

namespace norn::cpu {
namespace {

class CpuModule final : public backend::Module {
 public:
  CpuModule(const std::string& object, std::span<const lower::Launch> launches)
      : linked_(object, static_cast<int>(launches.size())) {
    for (const lower::Launch& each : launches) {
      const bool needs_scratch =
          std::ranges::count(each.function.memories, kernel::Memory::Space::scratch, &kernel::Memory::space) > 0;
      functions_.push_back({linked_.entry(static_cast<int>(functions_.size())), needs_scratch});
    }
  }

  void launch(int number, const backend::LaunchValues& values, const backend::Queue&,
              const RunOptions& options) const override {
    std::int64_t parameters[backend::kMostParameters];
    std::ranges::transform(values.parameter_slots, parameters, [&](int slot) { return values.slots[slot]; });
    const Function& function = functions_[number];
    cpu::launch(function.entry, parameters, values.items, values.size, function.needs_scratch, options);
  }

 private:
  struct Function {
    Entry entry = nullptr;
    bool needs_scratch = false;
  };
  cpu::Module linked_;
  std::vector<Function> functions_;
};

class CpuCompiler final : public backend::Compiler {
 public:
  explicit CpuCompiler(Processor processor) : processor_(std::move(processor)) {}

  lower::Variant schedule(const lower::Request& request) const override {
    return cpu::schedule(request, processor_.target);
  }

  std::int64_t most_items() const override { return std::numeric_limits<std::int64_t>::max(); }

  Loaded load(std::span<const lower::Launch> launches, const backend::Queue&) const override {
    const Cached object =
        cached(cache_key(launches, processor_), [&] { return compile(launches, processor_, Output::object); });
    return {std::make_shared<CpuModule>(*object.bytes, launches), object.hit};
  }

  std::string emit(Stage stage, std::span<const lower::Launch> launches) const override {
    return compile(launches, processor_, stage == Stage::llvm ? Output::llvm : Output::assembly);
  }

 private:
  Processor processor_;
};

class CpuBackend final : public backend::Host {
 public:
  std::string name(Device) const override { return fmt::format("CPU ({})", Processor::named("").name); }
};

}  // namespace

const backend::Backend& instance() {
  static constexpr CpuBackend kInstance;
  return kInstance;
}

std::unique_ptr<const backend::Compiler> make_compiler(const backend::Hardware& hardware) {
  return std::make_unique<CpuCompiler>(Processor::named(hardware.processor));
}

}  // namespace norn::cpu

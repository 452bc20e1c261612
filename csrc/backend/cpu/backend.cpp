// Puts the CPU's schedules, LLVM and the threads behind the interface.
#include "backend/cpu/backend.h"

#include <limits>

#include "backend/cpu/compiler.h"
#include "backend/cpu/launch.h"
#include "backend/cpu/schedules/schedules.h"
#include "backend/host.h"
#include "support/cache.h"
#include "support/shared_objects.h"

namespace norn::cpu {
namespace {

class CpuCompiler final : public backend::Compiler {
 public:
  explicit CpuCompiler(Processor processor) : processor_(std::move(processor)) {}

  lower::Variant schedule(const lower::Request& request) const override {
    return cpu::schedule(request, processor_.target);
  }

  std::int64_t most_items() const override { return std::numeric_limits<std::int64_t>::max(); }

  Loaded load(std::span<const lower::Launch> launches, const backend::Queue&) const override {
    const std::string key = cache_key(launches, processor_);
    bool from_cache = true;
    const auto module = share<LoadedModule>(key, [&] {
      const Cached object = cached(key, [&] { return compile(launches, processor_, Output::object); });
      from_cache = object.hit;
      return std::make_shared<LoadedModule>(*object.bytes, launches);
    });
    return {module, from_cache};
  }

  std::string emit(Stage stage, std::span<const lower::Launch> launches) const override {
    return compile(launches, processor_, stage == Stage::llvm ? Output::llvm : Output::assembly);
  }

 private:
  Processor processor_;
};

class CpuBackend final : public backend::Host {
 public:
  std::string name(Device) const override { return fmt::format("CPU ({})", Processor::named("").tuned_for); }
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

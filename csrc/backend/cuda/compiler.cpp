// Puts the GPU's schedules, its source and NVRTC behind the interface.
#include <algorithm>
#include <charconv>

#include "backend/cuda/backend.h"
#include "backend/cuda/queue.h"
#include "backend/cuda/schedules/schedules.h"
#include "backend/cuda/source.h"
#include "backend/cuda/table.h"
#include "support/cache.h"
#include "support/error.h"
#include "support/shared_objects.h"

namespace norn::cuda {
namespace {

constexpr int kDefaultArchitecture = 90;

int parse_architecture(std::string_view text) {
  if (text.empty()) return kDefaultArchitecture;
  constexpr std::string_view kPrefix = "sm_";
  const char* const end = text.data() + text.size();
  int number = 0;
  if (!text.starts_with(kPrefix) || std::from_chars(text.data() + kPrefix.size(), end, number).ptr != end ||
      number <= 0) {
    fail(Error::Kind::argument, "'{}' is no architecture; expected one such as sm_90", text);
  }
  return number;
}

class CudaModule final : public backend::Module {
 public:
  CudaModule(std::unique_ptr<cuda::Module> loaded, std::span<const lower::Launch> launches)
      : loaded_(std::move(loaded)) {
    for (const lower::Launch& each : launches)
      tables_.push_back(each.function.takes_table ? std::optional(Table(each.function)) : std::nullopt);
  }

  std::size_t launch(std::span<const backend::LaunchValues> rows, const backend::Queue& queue,
                     const RunOptions&) const override {
    const backend::LaunchValues& first = rows[0];
    if (const std::optional<Table>& table = tables_[first.number]) {
      Table::Filled filled = table->fill(rows);
      void* address = filled.bytes.data();
      loaded_->launch(native(queue), first.number, filled.blocks, first.size, &address);
      return filled.rows;
    }
    void* addresses[backend::kMostParameters];
    // The driver only reads them.
    for (int i = 0; i < first.parameter_count; ++i) addresses[i] = const_cast<std::int64_t*>(first.parameters + i);
    loaded_->launch(native(queue), first.number, first.items, first.size, addresses);
    return 1;
  }

 private:
  std::unique_ptr<cuda::Module> loaded_;
  /// For each function.
  std::vector<std::optional<Table>> tables_;
};

class CudaCompiler final : public backend::Compiler {
 public:
  explicit CudaCompiler(const backend::Hardware& hardware) {
    if (hardware.architecture) architecture_ = parse_architecture(*hardware.architecture);
  }

  lower::Variant schedule(const lower::Request& request) const override {
    return cuda::schedule(request, target(architecture_of(request.segment.device)));
  }

  std::int64_t most_items() const override { return kMostBlocks; }

  Loaded load(std::span<const lower::Launch> launches, const backend::Queue& queue) const override {
    const int architecture = architecture_of(queue.device), version = driver().version();
    const std::string text = source(launches, Style::plain);
    const std::string key = cache_key(text, architecture, version);
    bool from_cache = true;
    const auto module = share<CudaModule>(fmt::format("context {} {}", queue.context_id, key), [&] {
      const Cached image = cached(key, [&] { return compile(text, architecture, version).serialize(); });
      from_cache = image.hit;
      auto loaded = driver().load(native(queue), Image::deserialize(*image.bytes), static_cast<int>(launches.size()));
      return std::make_shared<CudaModule>(std::move(loaded), launches);
    });
    return {module, from_cache};
  }

  std::string emit(Stage stage, std::span<const lower::Launch> launches) const override {
    if (stage == Stage::cuda) return source(launches, Style::readable);
    const int architecture = architecture_.value_or(kDefaultArchitecture);
    const Image image = compile(source(launches, Style::plain), architecture);
    if (stage == Stage::ptx) return image.ptx;
    if (image.cubin.empty()) fail(Error::Kind::device, "this NVRTC makes no cubin for sm_{}", architecture);
    return image.cubin;
  }

 private:
  int architecture_of(Device device) const { return architecture_ ? *architecture_ : driver().architecture(device); }

  std::optional<int> architecture_;
};

}  // namespace

std::unique_ptr<const backend::Compiler> make_compiler(const backend::Hardware& hardware) {
  return std::make_unique<CudaCompiler>(hardware);
}

}  // namespace norn::cuda

// Puts the GPU's schedules, its source and NVRTC behind the interface.
#include <algorithm>
#include <charconv>
#include <limits>

#include "backend/cuda/backend.h"
#include "backend/cuda/queue.h"
#include "backend/cuda/schedules/schedules.h"
#include "backend/cuda/source.h"
#include "support/cache.h"
#include "support/error.h"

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
  explicit CudaModule(std::unique_ptr<cuda::Module> loaded) : loaded_(std::move(loaded)) {}

  void launch(int number, const backend::LaunchValues& values, const backend::Queue& queue,
              const RunOptions&) const override {
    void* addresses[backend::kMostParameters];
    std::ranges::transform(values.parameter_slots, addresses, [&](int slot) { return values.slots + slot; });
    loaded_->launch(native(queue), number, values.items, values.size, addresses);
  }

 private:
  std::unique_ptr<cuda::Module> loaded_;
};

class CudaCompiler final : public backend::Compiler {
 public:
  explicit CudaCompiler(const backend::Hardware& hardware) {
    if (hardware.architecture) architecture_ = parse_architecture(*hardware.architecture);
  }

  lower::Variant schedule(const lower::Request& request) const override {
    return cuda::schedule(request, target(architecture_of(request.segment.device)));
  }

  /// The most blocks along a grid's first axis.
  std::int64_t most_items() const override { return std::numeric_limits<std::int32_t>::max(); }

  Loaded load(std::span<const lower::Launch> launches, const backend::Queue& queue) const override {
    const int architecture = architecture_of(queue.device), version = driver().version();
    const std::string text = source(launches, Style::plain);
    const Cached image = cached(cache_key(text, architecture, version),
                                [&] { return compile(text, architecture, version).serialize(); });
    auto loaded = driver().load(native(queue), Image::deserialize(*image.bytes), static_cast<int>(launches.size()));
    return {std::make_shared<CudaModule>(std::move(loaded)), image.hit};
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

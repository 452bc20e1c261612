// Matches, compiles and launches a kernel variant.
#include "exec/kernel.h"

#include <algorithm>

#include "backend/cpu/launch.h"
#include "backend/cuda/source.h"
#include "exec/memory.h"
#include "support/cache.h"
#include "support/error.h"

namespace norn::exec {
namespace {

// The segmenter's budget aims at the 4 KiB of parameters that CUDA 12.0 takes. Later releases take 32 KiB.
constexpr int kMostParameters = 2048;

}  // namespace

Kernel::Kernel(lower::Variant variant, int slot_count)
    : variant_(std::move(variant)),
      first_derived_(slot_count),
      guards_(slot_count),
      arguments_(slot_count + static_cast<int>(variant_.derived.size())) {
  for (const lower::Guard& guard : variant_.guards) guard_slots_.push_back(guards_.add(guard.expression));
  for (const lower::Derived& derived : variant_.derived) {
    auto& [tape, slot] = derived_.emplace_back(sym::Tape(slot_count + static_cast<int>(variant_.derived.size())), 0);
    slot = tape.add(derived.operand);
    end_ = std::max(end_, tape.end());
  }
  for (const lower::Launch& source : variant_.launches) {
    Launch& launch = launches_.emplace_back();
    ensure(source.function.parameters.size() <= kMostParameters, "a kernel has too many parameters");
    for (const kernel::Parameter& parameter : source.function.parameters)
      launch.parameters.push_back(arguments_.add(parameter.value));
    launch.items = arguments_.add(source.items);
    launch.size = arguments_.add(source.size);
    launch.needs_scratch =
        std::ranges::count(source.function.memories, kernel::Memory::Space::scratch, &kernel::Memory::space) > 0;
  }
  partial_bytes_ = arguments_.add(variant_.partial_bytes);
  end_ = std::max({end_, guards_.end(), arguments_.end()});
}

const lower::Guard* Kernel::mismatch(Frame& frame) const {
  if (frame.slots.size() < end_) frame.slots.resize(end_);
  if (!guards_.run(frame.slots.data())) return variant_.guards.data();
  for (int i = 0; i < guard_slots_.size(); ++i) {
    if (frame.slots[guard_slots_[i]] != variant_.guards[i].value) return &variant_.guards[i];
  }
  return nullptr;
}

std::int64_t Kernel::measure(Frame& frame, bool on_cuda) const {
  if (frame.slots.size() < end_) frame.slots.resize(end_);
  std::int64_t* const slots = frame.slots.data();
  bool fits = true;
  for (int i = 0; i < derived_.size(); ++i) {
    fits = derived_[i].first.run(slots) && fits;
    slots[first_derived_ + i] = compute(variant_.derived[i].kind, slots[derived_[i].second]);
  }
  fits = arguments_.run(slots) && fits;
  for (const Launch& launch : launches_)
    fits = fits && (!on_cuda || slots[launch.items] <= std::numeric_limits<std::int32_t>::max());
  if (!fits) fail(Error::Kind::argument, "the sizes are too large for one kernel");
  return slots[partial_bytes_];
}

const Kernel::Code* Kernel::find(const cuda::Queue& queue) const {
  return code_.find([&](const Code& code) { return code.context_id == queue.context_id; });
}

void Kernel::load(const cuda::Queue& queue, const cpu::Processor& processor, std::atomic<std::int64_t>& compiled,
                  std::atomic<std::int64_t>& hits) {
  const std::lock_guard lock(mutex_);
  if (is_loaded(queue)) return;
  const int count = static_cast<int>(launches_.size());
  Code code{queue.context_id};
  Cached entry;
  if (is_cuda(queue.device)) {
    const int architecture = cuda::driver().architecture(queue.device), version = cuda::driver().version();
    const std::string source = cuda::source(variant_.launches);
    entry = cached(cuda::cache_key(source, architecture, version),
                   [&] { return cuda::compile(source, architecture, version).serialize(); });
    code.cuda = cuda::driver().load(queue, cuda::Image::deserialize(*entry.bytes), count);
  } else {
    entry = cached(cpu::cache_key(variant_.launches, processor),
                   [&] { return cpu::compile(variant_.launches, processor, cpu::Output::object); });
    code.cpu = std::make_unique<cpu::Module>(*entry.bytes, count);
  }
  ++(entry.hit ? hits : compiled);
  code_.add(std::move(code));
}

void Kernel::launch(int number, Frame& frame, const cuda::Queue& queue, const RunOptions& options) const {
  const Launch& launch = launches_[number];
  const Code& code = *find(queue);
  std::int64_t* const slots = frame.slots.data();
  if (code.cuda) {
    void* addresses[kMostParameters];
    std::ranges::transform(launch.parameters, addresses, [&](int slot) { return slots + slot; });
    code.cuda->launch(queue, number, slots[launch.items], slots[launch.size], addresses);
  } else {
    std::int64_t values[kMostParameters];
    std::ranges::transform(launch.parameters, values, [&](int slot) { return slots[slot]; });
    cpu::launch(code.cpu->entry(number), values, slots[launch.items], slots[launch.size], launch.needs_scratch,
                options);
  }
}

}  // namespace norn::exec

// Checks a call's source of random numbers, and takes its positions.
#include "exec/call.h"
#include "support/error.h"

namespace norn::exec {
namespace {

constexpr Error::Kind kArgument = Error::Kind::argument;

}  // namespace

void Call::check_random_source() {
  const RandomState* state = options_.random_state;
  const bool on_device = options_.capture || (state && (state->device_seed || state->device_offset));
  const bool draws = program_.plan.graph.positions > 0;
  if (draws && !options_.generator && !state && !options_.capture)
    fail(kArgument, "the fusion has draws without a key, so the run needs a generator or a random state");
  if (state && state->offset % 4 != 0)
    fail(kArgument, "the random state's offset must be a multiple of 4, but is {}", state->offset);

  const Device device = program_.devices[0];
  if (options_.capture && options_.capture->state().device != device) {
    fail(kArgument, "the Capture is for {}, but the program is for {}", to_string(options_.capture->state().device),
         to_string(device));
  }
  if (on_device && backend::same_memory(device, Device::cpu()))
    fail(kArgument, "the random state is in device memory, but the program is for {}", to_string(device));
  for (int s = 0; on_device && s < program_.steps.size(); ++s) {
    if (!program_.steps[s].uses_generator || program_.steps[s].device == 0) continue;
    fail(kArgument, "the random state is on {}, but segment {} draws on {}", to_string(device), s,
         to_string(program_.segments[s].device));
  }
  if (!draws && !options_.capture && program_.devices.size() == 1) return;
  find_queues();
  const backend::Queue& queue = memory_.sites[0].queue;
  const bool capturing = queue.backend->is_capturing(queue);
  if (options_.capture && !capturing) fail(kArgument, "the run has a Capture, but its stream is not capturing");
  if (capturing && program_.devices.size() > 1) {
    fail(kArgument, "a run on both {} and {} cannot be captured in a CUDA graph", to_string(device),
         to_string(program_.devices[1]));
  }
  if (capturing && draws && !state && !options_.capture) {
    fail(kArgument,
         "the stream is capturing, so every replay would repeat the generator's draws; give each draw a key "
         "that is made from an input tensor, and change that tensor between replays. Or, in C or C++, pass a random "
         "state with device_seed and device_offset, or in C++ a Capture");
  }
}

RandomState Call::take_positions() {
  const std::uint64_t positions = program_.plan.graph.positions;
  if (options_.capture) {
    Capture::State& capture = options_.capture->state();
    const std::uint64_t* const words = capture.replay->words();
    const std::lock_guard lock(capture.mutex);
    capture.programs.push_back(program_.shared_from_this());
    return {0, 4 * capture.positions.fetch_add(positions), words, words + 1};
  }
  if (options_.random_state) return *options_.random_state;
  return positions ? RandomState{options_.generator->seed(), options_.generator->reserve(positions)} : RandomState{};
}

}  // namespace norn::exec

// Generators and captures.
#include "exec/state.h"
#include "support/error.h"

namespace norn {

void Generator::set_offset(std::uint64_t offset) {
  if (offset % 4 != 0) fail(Error::Kind::argument, "a generator's offset must be a multiple of 4, but got {}", offset);
  offset_ = offset;
}

Capture::Capture(Generator& generator, Device device) {
  state_.reset(new State{generator, device, backend::of(device).make_replay_state(device)});
}

void Capture::before_replay(Stream stream) {
  state_->replay->words();  // Refuses a dead context before the generator moves.
  const backend::Queue queue = backend::queue(state_->device, stream);
  if (queue.backend->is_capturing(queue))
    fail(Error::Kind::argument, "before_replay was called on a stream that is still capturing");
  state_->replay->write(queue, state_->generator.seed(), state_->generator.reserve(state_->positions));
}

}  // namespace norn

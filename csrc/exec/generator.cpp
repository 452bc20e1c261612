// Generators and captures.
#include "exec/memory.h"
#include "exec/state.h"
#include "support/error.h"

namespace norn {

void Generator::set_offset(std::uint64_t offset) {
  if (offset % 4 != 0) fail(Error::Kind::argument, "a generator's offset must be a multiple of 4, but got {}", offset);
  offset_ = offset;
}

Capture::Capture(Generator& generator, Device device) {
  if (!exec::is_cuda(device))
    fail(Error::Kind::argument, "a Capture is for a CUDA device, but got {}", to_string(device));
  cuda::Driver& driver = cuda::driver();
  const cuda::Queue owner = driver.queue(device, nullptr);
  state_.reset(new State{generator, device, owner, driver.allocate_now(owner, 2 * sizeof(std::uint64_t), false)});
}

void Capture::State::check_alive() const {
  if (cuda::driver().is_alive(owner)) return;
  fail(Error::Kind::device, "the Capture's context on {} has been reset or destroyed; make a new Capture",
       to_string(device));
}

void Capture::before_replay(Stream stream) {
  state_->check_alive();
  cuda::Driver& driver = cuda::driver();
  const cuda::Queue queue = driver.queue(state_->device, stream);
  if (driver.is_capturing(queue))
    fail(Error::Kind::argument, "before_replay was called on a stream that is still capturing");
  auto* const words = static_cast<std::uint64_t*>(state_->words.get());
  driver.write(queue, words, state_->generator.seed());
  driver.write(queue, words + 1, state_->generator.reserve(state_->positions));
}

}  // namespace norn

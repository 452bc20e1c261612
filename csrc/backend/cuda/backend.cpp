// Puts the driver's streams, memory, events and captures behind the interface.
#include "backend/cuda/backend.h"

#include <atomic>

#include "backend/cuda/queue.h"
#include "support/error.h"

namespace norn::cuda {
namespace {

// `driver()` throws in the child of a fork, where memory must still be let go without an exception.
std::atomic<Driver*> allocating_driver = nullptr;

class CudaEvent final : public backend::Event {
 public:
  explicit CudaEvent(const Queue& queue) : recorded_(driver().record(queue)) {}
  void wait() const override { driver().wait_on_host(recorded_); }

 private:
  cuda::Event recorded_;
};

class CudaReplayState final : public backend::ReplayState {
 public:
  explicit CudaReplayState(Device device)
      : owner_(driver().queue(device, nullptr)),
        words_(driver().allocate_now(owner_, 2 * sizeof(std::uint64_t), /*on_host=*/false)) {}

  const std::uint64_t* words() const override {
    if (driver().is_alive(owner_)) return static_cast<const std::uint64_t*>(words_.get());
    fail(Error::Kind::device, "the Capture's context on {} has been reset or destroyed; make a new Capture",
         to_string(owner_.device));
  }

  void write(const backend::Queue& queue, std::uint64_t seed, std::uint64_t offset) override {
    auto* const first = static_cast<std::uint64_t*>(words_.get());
    driver().write(native(queue), first, seed);
    driver().write(native(queue), first + 1, offset);
  }

 private:
  Queue owner_;
  Memory words_;
};

class CudaBackend final : public backend::Backend {
 public:
  std::string name(Device device) const override { return driver().name(device); }

  backend::Queue queue(Device device, Stream stream) const override {
    const Queue own = driver().queue(device, stream);
    return {this, own.device, own.stream, own.context, own.context_id};
  }
  bool is_alive(const backend::Queue& queue) const override { return driver().is_alive(native(queue)); }
  void synchronize(const backend::Queue& queue) const override { driver().wait_on_host(native(queue)); }

  double time(const backend::Queue& queue, const std::function<void()>& body) const override {
    const Event start = driver().record(native(queue), /*timed=*/true);
    body();
    const Event stop = driver().record(native(queue), /*timed=*/true);
    driver().wait_on_host(stop);
    return driver().milliseconds(start, stop);
  }

  void* allocate(const backend::Queue& queue, std::size_t bytes) const override {
    allocating_driver.store(&driver(), std::memory_order_relaxed);
    return driver().allocate(native(queue), bytes);
  }
  void release(const backend::Queue& queue, void* data) const noexcept override {
    allocating_driver.load(std::memory_order_relaxed)->release(native(queue), data);
  }
  std::shared_ptr<void> allocate_staging(const backend::Queue& queue, std::size_t bytes) const override {
    return driver().allocate_now(native(queue), bytes, /*on_host=*/true);
  }

  std::shared_ptr<const backend::Event> copy(const backend::Transfer& transfer) const override {
    const Queue to_queue = native(transfer.to_queue), from_queue = native(transfer.from_queue);
    if (transfer.from_queue.backend != this) {
      driver().upload(to_queue, transfer.to, transfer.from, transfer.bytes);
      return std::make_shared<CudaEvent>(to_queue);
    }
    if (transfer.to_queue.backend != this) {
      driver().download(from_queue, transfer.to, transfer.from, transfer.bytes);
      return std::make_shared<CudaEvent>(from_queue);
    }
    driver().copy(to_queue, transfer.to, from_queue, transfer.from, transfer.bytes);
    return nullptr;
  }

  const Callback& callback(const CustomOp& op) const override { return op.cuda; }
  void in_context(const backend::Queue& queue, const std::function<void()>& body) const override {
    driver().in_context(native(queue), body);
  }

  bool is_capturing(const backend::Queue& queue) const override { return driver().is_capturing(native(queue)); }
  std::unique_ptr<backend::ReplayState> make_replay_state(Device device) const override {
    return std::make_unique<CudaReplayState>(device);
  }
};

}  // namespace

const backend::Backend& instance() {
  static constexpr CudaBackend kInstance;
  return kInstance;
}

}  // namespace norn::cuda

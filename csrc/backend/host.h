// What the back ends that work in the host's memory share. Their queue is the calling thread, so nothing is pending.
#pragma once

#include <chrono>
#include <cstdlib>
#include <cstring>

#include "backend/backend.h"
#include "support/error.h"

namespace norn::backend {

class Host : public Backend {
 public:
  Queue queue(Device device, Stream) const override { return {this, device}; }
  bool is_alive(const Queue&) const override { return true; }
  void synchronize(const Queue&) const override {}

  double time(const Queue&, const std::function<void()>& body) const override {
    const auto start = std::chrono::steady_clock::now();
    body();
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  }

  void* allocate(const Queue&, std::size_t bytes) const override {
    void* data = nullptr;
    return posix_memalign(&data, kAlignment, bytes) == 0 ? data : nullptr;
  }
  void release(const Queue&, void* data) const noexcept override { std::free(data); }
  std::shared_ptr<void> allocate_staging(const Queue&, std::size_t bytes) const override {
    return std::make_shared<std::byte[]>(bytes);
  }
  std::shared_ptr<const Event> copy(const Transfer& transfer) const override {
    std::memcpy(transfer.to, transfer.from, transfer.bytes);
    return nullptr;
  }

  const Callback& callback(const CustomOp& op) const override { return op.cpu; }
  void in_context(const Queue&, const std::function<void()>& body) const override { body(); }

  bool is_capturing(const Queue&) const override { return false; }
  std::unique_ptr<ReplayState> make_replay_state(Device device) const override {
    fail(Error::Kind::argument, "a Capture is for a CUDA device, but got {}", to_string(device));
  }

 protected:
  ~Host() = default;
};

}  // namespace norn::backend

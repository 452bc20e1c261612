// Tensor memory on any device, from the host's allocator or Norn's own.
#pragma once

#include <norn/tensor.h>

#include "backend/cuda/toolkit.h"

namespace norn::exec {

/// Of the memory that Norn allocates, and of each temporary within a workspace: a cache line.
inline constexpr std::size_t kAlignment = 64;
/// Of a host's workspace and allocations: the widest access that a kernel makes without looking at the address.
inline constexpr std::size_t kRequiredAlignment = 16;

inline bool is_cuda(Device device) { return device.kind == Device::Kind::cuda; }
/// Whether memory on one is memory on the other.
inline bool same_memory(Device a, Device b) { return is_cuda(a) || is_cuda(b) ? a == b : true; }
/// On the host, only the device is set.
inline cuda::Queue queue_for(Device device, Stream stream) {
  return is_cuda(device) ? cuda::driver().queue(device, stream) : cuda::Queue{device};
}

/// Memory that is freed in the order of its queue.
class Allocation {
 public:
  Allocation() = default;
  /// No bytes take no memory.
  Allocation(std::size_t bytes, const cuda::Queue& queue, Allocator* allocator);
  Allocation(Allocation&& other) noexcept { *this = std::move(other); }
  Allocation& operator=(Allocation&& other) noexcept;
  ~Allocation();
  void* data() const { return data_; }

 private:
  void* data_ = nullptr;
  std::size_t bytes_ = 0;
  cuda::Queue queue_;
  Allocator* allocator_ = nullptr;
  cuda::Driver* driver_ = nullptr;
};

}  // namespace norn::exec

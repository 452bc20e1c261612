// Tensor memory on any device, from the host's allocator or Norn's own.
#pragma once

#include <norn/tensor.h>

#include "backend/backend.h"

namespace norn::exec {

/// Of a host's workspace and allocations: the widest access that a kernel makes without looking at the address.
inline constexpr std::size_t kRequiredAlignment = 16;

/// Memory that is freed in the order of its queue.
class Allocation {
 public:
  Allocation() = default;
  /// No bytes take no memory.
  Allocation(std::size_t bytes, const backend::Queue& queue, Allocator* allocator);
  Allocation(Allocation&& other) noexcept { *this = std::move(other); }
  Allocation& operator=(Allocation&& other) noexcept;
  ~Allocation();
  void* data() const { return data_; }

 private:
  void* data_ = nullptr;
  std::size_t bytes_ = 0;
  backend::Queue queue_;
  Allocator* allocator_ = nullptr;
};

}  // namespace norn::exec

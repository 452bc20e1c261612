// A GPU's memory, allocated and freed in the order of a stream.
#pragma once

#include <vector>

#include "backend/cuda/toolkit/context.h"

namespace norn::cuda {

bool is_capturing(const Api& api, const Queue& queue);

/// Uses a memory pool. On a GPU that has none, a release waits for the stream, and a capturing stream gets no memory.
class Heap {
 public:
  Heap(const Api& entries, bool has_pools) : api(entries), has_pools_(has_pools) {}

  void* allocate(const Queue& queue, std::size_t bytes);
  void release(const Queue& queue, void* data) noexcept;

 private:
  /// Memory that could not be freed when it was released: a pool's in a dead context, and any other in a capture.
  struct Leftover {
    const Context* context = nullptr;
    CUdeviceptr data = 0;
  };

  CUmemoryPool pool(Device device);
  void free_in_order(const Queue& queue, CUdeviceptr data) const;
  void leave_over(const Queue& queue, CUdeviceptr data);
  void free_leftovers(const Queue& queue);

  const Api& api;
  const bool has_pools_;
  /// It belongs to the GPU, so it and its memory outlast every context.
  std::atomic<CUmemoryPool> pool_ = nullptr;
  std::atomic<bool> has_leftovers_ = false;
  std::mutex mutex_;
  std::vector<Leftover> leftovers_;
};

}  // namespace norn::cuda

// Allocates in stream order, with a memory pool or without.
#include "backend/cuda/toolkit/heap.h"

#include <utility>

namespace norn::cuda {
namespace {

// Freed memory up to this much stays in Norn's pool, so that a run after a wait does not go to the system for it.
constexpr cuuint64_t kPoolKeeps = 256 << 20;

}  // namespace

bool is_capturing(const Api& api, const Queue& queue) {
  if (!queue.stream || queue.stream == CU_STREAM_LEGACY) return false;
  const Current current(api, queue.context->handle);
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  NORN_CALL(cuStreamIsCapturing, stream_of(queue), &status);
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

void* Heap::allocate(const Queue& queue, std::size_t bytes) {
  const Current current(api, queue.context->handle);
  const BesideCapture beside(api);
  if (has_leftovers_ && !is_capturing(api, queue)) free_leftovers(queue);
  CUdeviceptr data = 0;
  if (has_pools_) {
    NORN_CALL(cuMemAllocFromPoolAsync, &data, bytes, pool(queue.device), stream_of(queue));
  } else if (is_capturing(api, queue)) {
    fail(Error::Kind::device,
         "{} has no memory pools, so nothing can be allocated on a capturing stream; give the run its outputs and a "
         "workspace",
         to_string(queue.device));
  } else {
    NORN_CALL(cuMemAlloc, &data, bytes);
  }
  return reinterpret_cast<void*>(data);
}

void Heap::release(const Queue& queue, void* data) noexcept {
  const bool had_context = release_in(api, *queue.context, [&] {
    if (!has_pools_ && is_capturing(api, queue)) return leave_over(queue, pointer(data));
    free_in_order(queue, pointer(data));
    if (!has_pools_ && has_leftovers_) free_leftovers(queue);
  });
  // Freeing it now would take a new context, which a program that is ending has no use for.
  if (!had_context && has_pools_) leave_over(queue, pointer(data));
}

CUmemoryPool Heap::pool(Device device) {
  if (CUmemoryPool known = pool_) return known;
  const std::lock_guard lock(mutex_);
  if (CUmemoryPool known = pool_) return known;
  CUmemPoolProps properties{};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, device.ordinal};
  CUmemoryPool made = nullptr;
  NORN_CALL(cuMemPoolCreate, &made, &properties);
  cuuint64_t keep = kPoolKeeps;
  NORN_CALL(cuMemPoolSetAttribute, made, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep);
  return pool_ = made;
}

void Heap::free_in_order(const Queue& queue, CUdeviceptr data) const {
  if (has_pools_) {
    api.cuMemFreeAsync(data, stream_of(queue));
  } else {
    api.cuStreamSynchronize(stream_of(queue));
    api.cuMemFree(data);
  }
}

void Heap::leave_over(const Queue& queue, CUdeviceptr data) {
  const std::lock_guard lock(mutex_);
  leftovers_.push_back({queue.context, data});
  has_leftovers_ = true;
}

// A leftover's stream may have been destroyed since, so it is never used.
void Heap::free_leftovers(const Queue& queue) {
  const std::lock_guard lock(mutex_);
  for (const Leftover& each : std::exchange(leftovers_, {})) {
    if (has_pools_) {
      // Its context is dead, and has no work left.
      free_in_order(queue, each.data);
    } else {
      // This free waits for the context's work. A dead context took the memory with it.
      release_in(api, *each.context, [&] { api.cuMemFree(each.data); });
    }
  }
  has_leftovers_ = false;
}

}  // namespace norn::cuda

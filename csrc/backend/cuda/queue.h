// The interface's queue, as the driver takes it.
#pragma once

#include "backend/backend.h"
#include "backend/cuda/toolkit.h"

namespace norn::cuda {

inline Queue native(const backend::Queue& queue) {
  return {queue.device, queue.stream, static_cast<const Context*>(queue.context), queue.context_id};
}

}  // namespace norn::cuda

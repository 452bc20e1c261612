// Finds a stream's context, and keeps a witness in each.
#include "backend/cuda/toolkit/context.h"

#include <optional>

namespace norn::cuda {
namespace {

// None if no allocation holds the address.
std::optional<std::uint64_t> buffer_id(const Api& api, CUdeviceptr address) {
  unsigned memory_type = 0;
  unsigned long long id = 0;
  CUpointer_attribute attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_BUFFER_ID};
  void* answers[] = {&memory_type, &id};
  const CUresult result = api.cuPointerGetAttributes(std::size(attributes), attributes, answers, address);
  // The driver documents two answers for an address of no context: this error, and zeros.
  if (result == CUDA_ERROR_INVALID_CONTEXT) return std::nullopt;
  api.check(result, "cuPointerGetAttributes");
  return memory_type == 0 ? std::nullopt : std::optional<std::uint64_t>(id);
}

}  // namespace

bool is_alive(const Api& api, const Context& context) {
  return buffer_id(api, context.witness) == context.witness_buffer_id;
}

const Context& Contexts::of(Stream stream) {
  if (!stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD) {
    const Context* current = current_if_usable();
    return current ? *current : primary();
  }
  CUcontext handle = nullptr;
  unsigned long long id = 0;
  NORN_CALL(cuStreamGetCtx, static_cast<CUstream>(stream), &handle);
  NORN_CALL(cuCtxGetId, handle, &id);
  if (const Context* known = find(id)) return *known;
  const Current current(api, handle);
  if (const CUdevice found = current_device(); found != handle_) {
    fail(Error::Kind::argument, "the stream is on cuda:{}, but the work is on {}", found, to_string(device_));
  }
  return add_current(handle, id);
}

const Context* Contexts::current_if_usable() {
  CUcontext handle = nullptr;
  NORN_CALL(cuCtxGetCurrent, &handle);
  if (!handle) return nullptr;
  // A reset leaves the dead context current. Asked without its handle, the driver has a defined answer.
  unsigned long long id = 0;
  const CUresult result = api.cuCtxGetId(nullptr, &id);
  if (result == CUDA_ERROR_CONTEXT_IS_DESTROYED) {
    primary_ = nullptr;  // so that it is retained before the driver is asked anything else
    return nullptr;
  }
  api.check(result, "cuCtxGetId");
  if (const Context* known = find(id)) return known;
  return current_device() == handle_ ? &add_current(handle, id) : nullptr;
}

// Retaining it again after a reset is what starts its next life. Norn never releases it.
const Context& Contexts::primary() {
  if (const Context* known = primary_; known && is_alive(api, *known)) return *known;
  const BesideCapture beside(api);
  CUcontext handle = nullptr;
  unsigned long long id = 0;
  NORN_CALL(cuDevicePrimaryCtxRetain, &handle, handle_);
  NORN_CALL(cuCtxGetId, handle, &id);
  const Current current(api, handle);
  const Context& context = add_current(handle, id);
  primary_ = &context;
  return context;
}

const Context* Contexts::find(std::uint64_t id) {
  if (const Context* last = last_found_; last && last->id == id) return last;
  const std::lock_guard lock(mutex_);
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : last_found_ = &found->second;
}

const Context& Contexts::add_current(CUcontext handle, std::uint64_t id) {
  const std::lock_guard lock(mutex_);
  if (const auto found = by_id_.find(id); found != by_id_.end()) return found->second;
  const BesideCapture beside(api);
  CUdeviceptr witness = 0;
  NORN_CALL(cuMemAlloc, &witness, 1);
  const std::optional<std::uint64_t> witness_buffer_id = buffer_id(api, witness);
  if (!witness_buffer_id) fail(Error::Kind::device, "the CUDA driver gives no buffer id for its own memory");
  return by_id_[id] = {handle, id, witness, *witness_buffer_id};
}

CUdevice Contexts::current_device() const {
  CUdevice device = 0;
  NORN_CALL(cuCtxGetDevice, &device);
  return device;
}

}  // namespace norn::cuda

// Devices and contexts.
#include "driver/state.h"

namespace sim {
namespace {

Context& find_context(CUcontext handle) {
  return find(driver().contexts, handle, "context", CUDA_ERROR_INVALID_CONTEXT);
}

Id current_id() { return this_thread().depth ? this_thread().contexts[this_thread().depth - 1] : 0; }

void push(Id context) {
  ThreadState& thread = this_thread();
  require(thread.depth < ThreadState::kMaxContexts, CUDA_ERROR_INVALID_VALUE, "contexts are pushed and never popped");
  thread.contexts[thread.depth++] = context;
}

// Unlike a dead context's handle, a dead context that is still current is an ordinary error.
Context& current_even_if_faulted() {
  require(current_id(), CUDA_ERROR_INVALID_CONTEXT, "the thread has no current context");
  require(driver().contexts.contains(current_id()), CUDA_ERROR_CONTEXT_IS_DESTROYED, "the context has been destroyed");
  return driver().contexts[current_id()];
}

void open_context(Id id, int device) {
  driver().dead.erase(id);
  driver().contexts[id] = {.id = id, .device = device, .legacy_stream = create_stream(id, true)};
}

void close_context(Id id) {
  Driver& state = driver();
  if (!state.contexts.contains(id)) return;
  complete_context(id);
  const auto belongs = [&](const auto& entry) {
    if (entry.second.context == id) state.dead.insert(entry.first);
    return entry.second.context == id;
  };
  std::erase_if(state.streams, belongs);
  std::erase_if(state.events, belongs);
  std::erase_if(state.modules, belongs);
  std::erase_if(state.functions, belongs);
  for (const auto& [address, allocation] : state.allocated) {
    if (allocation->context != id) continue;
    state.dead.insert(address);
    if (allocation->kind == Allocation::kPlain) state.spare_addresses.push_back(address);
  }
  for (AddressMap* memory : {&state.allocated, &state.resident}) {
    std::erase_if(*memory, [&](const auto& entry) { return entry.second->context == id; });
  }
  state.contexts.erase(id);
  state.dead.insert(id);
}

// Those of an H100 SXM, but for the settings.
int attribute_value(CUdevice_attribute attribute) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return driver().architecture / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return driver().architecture % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return 132;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return kWarpSize;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return 2048;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR: return 32;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y: return 1024;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: return 64;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: return INT32_MAX;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: return 65535;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return kDefaultShared;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return kMaxDynamicShared;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR: return 228 << 10;
    case CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY:
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR: return 65536;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return 50 << 20;
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE: return 1980000;
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: return 2619000;
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: return 5120;
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING: return 1;
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: return driver().has_pools;
    default: throw Fault{CUDA_ERROR_INVALID_VALUE, "attribute " + std::to_string(attribute) + " is not modelled"};
  }
}

}  // namespace

void check_device(CUdevice device) {
  require(device >= 0 && device < kDevices, CUDA_ERROR_INVALID_DEVICE, "there is no such device");
}

void check_healthy(Id context) {
  const auto found = driver().contexts.find(context);
  require(found != driver().contexts.end(), CUDA_ERROR_CONTEXT_IS_DESTROYED, "the context has been destroyed");
  if (const auto& fault = found->second.fault) throw Fault(*fault);
}

Context& current_context() {
  Context& context = current_even_if_faulted();
  check_healthy(context.id);
  return context;
}

}  // namespace sim

using namespace sim;

CUresult cuInit(unsigned flags) {
  return enter(__func__, [&] {
    require(flags == 0, CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
    driver().initialised = true;
  });
}

CUresult cuDriverGetVersion(int* version) {
  return enter(__func__, [&] { output(version) = kRelease; });
}

// NVRTC asks any loaded driver for its private tables, without checking that this function exists.
CUresult cuGetExportTable(const void** table, const CUuuid*) {
  if (table) *table = nullptr;
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuDeviceGetCount(int* count) {
  return enter(__func__, [&] { output(count) = kDevices; });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return enter(__func__, [&] {
    check_device(ordinal);
    output(device) = ordinal;
  });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return enter(__func__, [&] {
    check_device(device);
    require(name && length > 0, CUDA_ERROR_INVALID_VALUE, "there is no room for the name");
    std::snprintf(name, length, "PTX stand-in %d", device);
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return enter(__func__, [&] {
    check_device(device);
    output(value) = attribute_value(attribute);
  });
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  return enter(__func__, [&] {
    check_device(device);
    output(bytes) = kDeviceBytes;
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return enter(__func__, [&] {
    check_device(device);
    auto& [id, references] = driver().primaries[device];
    if (id == 0) id = driver().next_id++;
    output(context) = reinterpret_cast<CUcontext>(id);
    ++references;
    if (!driver().contexts.contains(id)) open_context(id, device);
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return enter(__func__, [&] {
    check_device(device);
    auto& [id, references] = driver().primaries[device];
    require(references > 0, CUDA_ERROR_INVALID_CONTEXT, "the primary context is not retained");
    if (--references == 0) close_context(id);
  });
}

// The context stays retained, and current wherever it was, but is dead until it is retained again.
CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  return enter(__func__, [&] {
    check_device(device);
    close_context(driver().primaries[device].context);
  });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  return enter(__func__, [&] {
    check_device(device);
    output(flags) = 0;
    output(active) = driver().contexts.contains(driver().primaries[device].context);
  });
}

#if CUDA_VERSION >= 13000
CUresult cuCtxCreate(CUcontext* context, CUctxCreateParams*, unsigned, CUdevice device) {
#else
CUresult cuCtxCreate(CUcontext* context, unsigned, CUdevice device) {
#endif
  return enter(__func__, [&] {
    check_device(device);
    const Id id = driver().next_id++;
    output(context) = reinterpret_cast<CUcontext>(id);
    push(id);
    open_context(id, device);
  });
}

CUresult cuCtxDestroy(CUcontext context) {
  return enter(__func__, [&] {
    const Id id = find_context(context).id;
    require(driver().primaries[find_context(context).device].context != id, CUDA_ERROR_INVALID_CONTEXT,
            "a primary context is released, not destroyed");
    close_context(id);
    if (current_id() == id) --this_thread().depth;
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return enter(__func__, [&] { output(context) = reinterpret_cast<CUcontext>(current_id()); });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return enter(__func__, [&] {
    const Id id = context ? find_context(context).id : 0;
    if (this_thread().depth) --this_thread().depth;
    if (id) push(id);
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return enter(__func__, [&] { push(find_context(context).id); });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return enter(__func__, [&] {
    require(current_id(), CUDA_ERROR_INVALID_CONTEXT, "the thread has no current context");
    if (context) *context = reinterpret_cast<CUcontext>(current_id());
    --this_thread().depth;
  });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return enter(__func__, [&] { output(device) = current_even_if_faulted().device; });
}

// The legacy stream is made anew when a primary context is reopened under its old handle, and so is its id.
CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  return enter(__func__,
               [&] { output(id) = (context ? find_context(context) : current_even_if_faulted()).legacy_stream; });
}

CUresult cuCtxSynchronize() {
  return enter(__func__, [&] {
    const Id context = current_context().id;
    for (auto& [id, stream] : driver().streams) {
      if (stream.context != context || !stream.capture) continue;
      invalidate(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a stream of the context is capturing");
    }
    host_wait_for_context(context);
  });
}

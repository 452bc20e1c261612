// The entry points of the CUDA driver, and the scopes in which they are called.
#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

#include "backend/cuda/toolkit.h"
#include "backend/cuda/toolkit/library.h"

namespace norn::cuda {

/// Every driver from this release on has all of Api's entry points.
inline constexpr int kOldestDriver = 12000;

// Declares an entry point by its symbol's suffix and the release that brought it. Left to itself, cuda.h would choose
// the newest symbol, which an older driver lacks.
#define NORN_ENTRY(name, suffix, release)    \
  static_assert((release) <= kOldestDriver); \
  PFN_##name##_v##release name = library.find<PFN_##name##_v##release>(#name suffix)

struct Api {
  Library library;
  NORN_ENTRY(cuInit, "", 2000);
  NORN_ENTRY(cuDriverGetVersion, "", 2020);
  NORN_ENTRY(cuGetErrorName, "", 6000);
  NORN_ENTRY(cuGetErrorString, "", 6000);
  NORN_ENTRY(cuDeviceGet, "", 2000);
  NORN_ENTRY(cuDeviceGetCount, "", 2000);
  NORN_ENTRY(cuDeviceGetName, "", 2000);
  NORN_ENTRY(cuDeviceGetAttribute, "", 2000);
  NORN_ENTRY(cuDevicePrimaryCtxRetain, "", 7000);
  NORN_ENTRY(cuCtxGetCurrent, "", 4000);
  NORN_ENTRY(cuCtxPushCurrent, "_v2", 4000);
  NORN_ENTRY(cuCtxPopCurrent, "_v2", 4000);
  NORN_ENTRY(cuCtxGetDevice, "", 2000);
  NORN_ENTRY(cuCtxGetId, "", 12000);
  NORN_ENTRY(cuStreamGetCtx, "", 9020);
  NORN_ENTRY(cuStreamIsCapturing, "", 10000);
  NORN_ENTRY(cuStreamSynchronize, "", 2000);
  NORN_ENTRY(cuStreamWaitEvent, "", 3020);
  NORN_ENTRY(cuThreadExchangeStreamCaptureMode, "", 10010);
  NORN_ENTRY(cuEventCreate, "", 2000);
  NORN_ENTRY(cuEventRecord, "", 2000);
  NORN_ENTRY(cuEventSynchronize, "", 2000);
  NORN_ENTRY(cuEventElapsedTime, "", 2000);
  NORN_ENTRY(cuEventDestroy, "_v2", 4000);
  NORN_ENTRY(cuMemAlloc, "_v2", 3020);
  NORN_ENTRY(cuMemFree, "_v2", 3020);
  NORN_ENTRY(cuMemHostAlloc, "", 2020);
  NORN_ENTRY(cuMemFreeHost, "", 2000);
  NORN_ENTRY(cuMemPoolCreate, "", 11020);
  NORN_ENTRY(cuMemPoolSetAttribute, "", 11020);
  NORN_ENTRY(cuMemAllocFromPoolAsync, "", 11020);
  NORN_ENTRY(cuMemFreeAsync, "", 11020);
  NORN_ENTRY(cuPointerGetAttributes, "", 7000);
  NORN_ENTRY(cuMemcpyHtoDAsync, "_v2", 3020);
  NORN_ENTRY(cuMemcpyDtoHAsync, "_v2", 3020);
  NORN_ENTRY(cuMemcpyPeerAsync, "", 4000);
  NORN_ENTRY(cuMemsetD32Async, "", 3020);
  NORN_ENTRY(cuModuleLoadData, "", 2000);
  NORN_ENTRY(cuModuleUnload, "", 2000);
  NORN_ENTRY(cuModuleGetFunction, "", 2000);
  NORN_ENTRY(cuLaunchKernel, "", 4000);

  void check(CUresult result, const char* call) const {
    if (result == CUDA_SUCCESS) return;
    const char *name = "an unknown error", *text = "";
    cuGetErrorName(result, &name);
    cuGetErrorString(result, &text);
    fail(result == CUDA_ERROR_OUT_OF_MEMORY ? Error::Kind::memory : Error::Kind::device,
         "the CUDA driver's {} failed with {}: {}", call, name ? name : "an unknown error", text ? text : "");
  }
};

#undef NORN_ENTRY

/// Calls an entry point of the `api` in scope, and throws if it fails.
#define NORN_CALL(name, ...) api.check(api.name(__VA_ARGS__), #name)

inline CUdeviceptr pointer(const void* data) { return reinterpret_cast<CUdeviceptr>(data); }
inline CUstream stream_of(const Queue& queue) { return static_cast<CUstream>(queue.stream); }

/// Makes a context current for a scope.
class Current {
 public:
  Current(const Api& api, CUcontext context) : api_(api) {
    CUcontext current = nullptr;
    NORN_CALL(cuCtxGetCurrent, &current);
    if (current == context) return;
    NORN_CALL(cuCtxPushCurrent, context);
    pushed_ = true;
  }
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current() {
    CUcontext popped = nullptr;
    if (pushed_) api_.cuCtxPopCurrent(&popped);
  }

 private:
  const Api& api_;
  bool pushed_ = false;
};

/// Allows, for a scope, the calls that allocate, free or wait. A graph capture forbids them, by default in every thread
/// and on every stream, and is lost if one is made.
class BesideCapture {
 public:
  explicit BesideCapture(const Api& api) : api_(api) { NORN_CALL(cuThreadExchangeStreamCaptureMode, &mode_); }
  BesideCapture(const BesideCapture&) = delete;
  BesideCapture& operator=(const BesideCapture&) = delete;
  ~BesideCapture() { api_.cuThreadExchangeStreamCaptureMode(&mode_); }

 private:
  const Api& api_;
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace norn::cuda

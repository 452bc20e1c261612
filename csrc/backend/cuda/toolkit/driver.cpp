// The CUDA driver API.
#include <cuda.h>
#include <pthread.h>

#include <atomic>
#include <cstdlib>
#include <mutex>

#include "backend/cuda/toolkit.h"
#include "backend/cuda/toolkit/library.h"

namespace norn::cuda {
namespace {

// Freed memory up to this much stays in Norn's pool, so that a run after a wait does not go to the system for it.
constexpr cuuint64_t kPoolKeeps = 256 << 20;

std::atomic<bool> forked = false;

std::string library_name() {
  const char* name = std::getenv("NORN_CUDA_DRIVER");
  return name && *name ? name : "libcuda.so.1";
}

struct Api {
  Library library{"CUDA driver", {library_name()}};
  NORN_ENTRY(cuInit);
  NORN_ENTRY(cuGetErrorName);
  NORN_ENTRY(cuGetErrorString);
  NORN_ENTRY(cuDeviceGet);
  NORN_ENTRY(cuDeviceGetCount);
  NORN_ENTRY(cuDeviceGetName);
  NORN_ENTRY(cuDeviceGetAttribute);
  NORN_ENTRY(cuDevicePrimaryCtxRetain);
  NORN_ENTRY(cuCtxGetCurrent);
  NORN_ENTRY(cuCtxPushCurrent);
  NORN_ENTRY(cuCtxPopCurrent);
  NORN_ENTRY(cuCtxGetDevice);
  NORN_ENTRY(cuCtxGetId);
  NORN_ENTRY(cuStreamGetCtx);
  NORN_ENTRY(cuStreamIsCapturing);
  NORN_ENTRY(cuStreamSynchronize);
  NORN_ENTRY(cuStreamWaitEvent);
  NORN_ENTRY(cuThreadExchangeStreamCaptureMode);
  NORN_ENTRY(cuEventCreate);
  NORN_ENTRY(cuEventRecord);
  NORN_ENTRY(cuEventSynchronize);
  NORN_ENTRY(cuEventElapsedTime);
  NORN_ENTRY(cuEventDestroy);
  NORN_ENTRY(cuMemAlloc);
  NORN_ENTRY(cuMemFree);
  NORN_ENTRY(cuMemHostAlloc);
  NORN_ENTRY(cuMemFreeHost);
  NORN_ENTRY(cuMemPoolCreate);
  NORN_ENTRY(cuMemPoolSetAttribute);
  NORN_ENTRY(cuMemAllocFromPoolAsync);
  NORN_ENTRY(cuMemFreeAsync);
  NORN_ENTRY(cuMemcpyHtoDAsync);
  NORN_ENTRY(cuMemcpyDtoHAsync);
  NORN_ENTRY(cuMemcpyPeerAsync);
  NORN_ENTRY(cuMemsetD32Async);
  NORN_ENTRY(cuModuleLoadData);
  NORN_ENTRY(cuModuleUnload);
  NORN_ENTRY(cuModuleGetFunction);
  NORN_ENTRY(cuLaunchKernel);

  void check(CUresult result, const char* call) const {
    if (result == CUDA_SUCCESS) return;
    const char *name = "an unknown error", *text = "";
    cuGetErrorName(result, &name);
    cuGetErrorString(result, &text);
    fail(result == CUDA_ERROR_OUT_OF_MEMORY ? Error::Kind::memory : Error::Kind::device,
         "the CUDA driver's {} failed with {}: {}", call, name ? name : "an unknown error", text ? text : "");
  }
};

#define NORN_CALL(name, ...) api.check(api.name(__VA_ARGS__), #name)

CUdeviceptr pointer(const void* data) { return reinterpret_cast<CUdeviceptr>(data); }
CUstream stream_of(const Queue& queue) { return static_cast<CUstream>(queue.stream); }

// Makes a context current for a scope.
class Current {
 public:
  Current(const Api& api, void* context) : api_(api) {
    CUcontext current = nullptr;
    NORN_CALL(cuCtxGetCurrent, &current);
    if (current == context) return;
    NORN_CALL(cuCtxPushCurrent, static_cast<CUcontext>(context));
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

// Allows, for a scope, the calls that a graph capture forbids although they touch no captured stream.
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

// A release has nobody to tell of a failure, and fails only where the context, and so the object, is already gone.
template <class Body>
void release_in(const Api& api, void* context, Body body) noexcept {
  if (forked) return;
  try {
    const Current current(api, context);
    const BesideCapture beside(api);
    body();
  } catch (const Error&) {
  }
}

class LoadedModule : public Module {
 public:
  LoadedModule(const Api& entries, void* context, CUmodule module) : api(entries), context_(context), module_(module) {}
  ~LoadedModule() override {
    release_in(api, context_, [&] { api.cuModuleUnload(module_); });
  }

  void find(int count) {
    functions_.resize(count);
    for (int i = 0; i < count; ++i)
      NORN_CALL(cuModuleGetFunction, &functions_[i], module_, fmt::format("kernel_{}", i).c_str());
  }

  void launch(const Queue& queue, int function, std::int64_t blocks, std::int64_t threads,
              void** parameters) const override {
    const Current current(api, queue.context);
    NORN_CALL(cuLaunchKernel, functions_[function], blocks, 1, 1, threads, 1, 1, 0, stream_of(queue), parameters,
              nullptr);
  }

 private:
  const Api& api;
  void* context_;
  CUmodule module_;
  std::vector<CUfunction> functions_;
};

class LoadedDriver : public Driver {
 public:
  LoadedDriver() {
    int count = 0;
    NORN_CALL(cuInit, 0);
    NORN_CALL(cuDeviceGetCount, &count);
    gpus_ = std::vector<Gpu>(count);
    for (int ordinal = 0; ordinal < count; ++ordinal) NORN_CALL(cuDeviceGet, &gpus_[ordinal].handle, ordinal);
    pthread_atfork(nullptr, nullptr, [] { forked = true; });
  }

  std::string name(Device device) override {
    char text[256] = {};
    NORN_CALL(cuDeviceGetName, text, sizeof text - 1, gpu(device).handle);
    return text;
  }

  int architecture(Device device) override {
    int major = 0, minor = 0;
    NORN_CALL(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, gpu(device).handle);
    NORN_CALL(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, gpu(device).handle);
    return 10 * major + minor;
  }

  Queue queue(Device device, Stream stream) override {
    Gpu& own = gpu(device);
    const bool is_default = !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
    CUcontext context = nullptr;
    if (is_default) {
      NORN_CALL(cuCtxGetCurrent, &context);
    } else {
      NORN_CALL(cuStreamGetCtx, static_cast<CUstream>(stream), &context);
    }
    if (context && context != own.primary) {
      const Current current(api, context);
      CUdevice found = 0;
      NORN_CALL(cuCtxGetDevice, &found);
      if (found != own.handle && !is_default) {
        fail(Error::Kind::argument, "the stream is on cuda:{}, but the work is on {}", found, to_string(device));
      }
      if (found != own.handle) context = nullptr;
    }
    if (!context)
      context = once(own.primary, [&](CUcontext& made) { NORN_CALL(cuDevicePrimaryCtxRetain, &made, own.handle); });
    unsigned long long id = 0;
    NORN_CALL(cuCtxGetId, context, &id);
    return {device, stream, context, id};
  }

  bool is_capturing(const Queue& queue) override {
    if (!queue.stream || queue.stream == CU_STREAM_LEGACY) return false;
    const Current current(api, queue.context);
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    NORN_CALL(cuStreamIsCapturing, stream_of(queue), &status);
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
  }

  void in_context(const Queue& queue, const std::function<void()>& body) override {
    const Current current(api, queue.context);
    body();
  }

  std::unique_ptr<Module> load(const Queue& queue, const Image& image, int functions) override {
    const Current current(api, queue.context);
    const BesideCapture beside(api);
    CUmodule handle = nullptr;
    CUresult result =
        image.cubin.empty() ? CUDA_ERROR_NO_BINARY_FOR_GPU : api.cuModuleLoadData(&handle, image.cubin.data());
    if (result == CUDA_ERROR_NO_BINARY_FOR_GPU) result = api.cuModuleLoadData(&handle, image.ptx.c_str());
    api.check(result, "cuModuleLoadData");
    auto module = std::make_unique<LoadedModule>(api, queue.context, handle);
    module->find(functions);
    return module;
  }

  void* allocate(const Queue& queue, std::size_t bytes) override {
    const Current current(api, queue.context);
    CUmemoryPool pool = once(gpu(queue.device).pool, [&](CUmemoryPool& made) {
      const BesideCapture beside(api);
      CUmemPoolProps properties{};
      properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
      properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, queue.device.ordinal};
      NORN_CALL(cuMemPoolCreate, &made, &properties);
      cuuint64_t keep = kPoolKeeps;
      NORN_CALL(cuMemPoolSetAttribute, made, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep);
    });
    CUdeviceptr data = 0;
    NORN_CALL(cuMemAllocFromPoolAsync, &data, bytes, pool, stream_of(queue));
    return reinterpret_cast<void*>(data);
  }

  void release(const Queue& queue, void* data) noexcept override {
    release_in(api, queue.context, [&] { api.cuMemFreeAsync(pointer(data), stream_of(queue)); });
  }

  Memory allocate_now(const Queue& queue, std::size_t bytes, bool on_host) override {
    const Current current(api, queue.context);
    const BesideCapture beside(api);
    void* data = nullptr;
    if (on_host) {
      NORN_CALL(cuMemHostAlloc, &data, bytes, CU_MEMHOSTALLOC_PORTABLE);
    } else {
      CUdeviceptr address = 0;
      NORN_CALL(cuMemAlloc, &address, bytes);
      data = reinterpret_cast<void*>(address);
    }
    return {data, [this, context = queue.context, on_host](void* held) {
              release_in(api, context, [&] { on_host ? api.cuMemFreeHost(held) : api.cuMemFree(pointer(held)); });
            }};
  }

  void upload(const Queue& queue, void* to, const void* from, std::size_t bytes) override {
    const Current current(api, queue.context);
    NORN_CALL(cuMemcpyHtoDAsync, pointer(to), from, bytes, stream_of(queue));
  }

  void download(const Queue& queue, void* to, const void* from, std::size_t bytes) override {
    const Current current(api, queue.context);
    NORN_CALL(cuMemcpyDtoHAsync, to, pointer(from), bytes, stream_of(queue));
  }

  void copy(const Queue& to_queue, void* to, const Queue& from_queue, const void* from, std::size_t bytes) override {
    follow(to_queue, from_queue);
    const Current current(api, to_queue.context);
    NORN_CALL(cuMemcpyPeerAsync, pointer(to), static_cast<CUcontext>(to_queue.context), pointer(from),
              static_cast<CUcontext>(from_queue.context), bytes, stream_of(to_queue));
    follow(from_queue, to_queue);
  }

  // Unlike a copy, a fill needs no host memory to stay alive.
  void write(const Queue& queue, std::uint64_t* to, std::uint64_t value) override {
    const Current current(api, queue.context);
    NORN_CALL(cuMemsetD32Async, pointer(to), static_cast<unsigned>(value), 1, stream_of(queue));
    NORN_CALL(cuMemsetD32Async, pointer(to) + 4, static_cast<unsigned>(value >> 32), 1, stream_of(queue));
  }

  Event record(const Queue& queue, bool timed) override {
    const Current current(api, queue.context);
    CUevent handle = nullptr;
    NORN_CALL(cuEventCreate, &handle, timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING);
    Event event(handle, [this, context = queue.context](CUevent held) {
      release_in(api, context, [&] { api.cuEventDestroy(held); });
    });
    NORN_CALL(cuEventRecord, handle, stream_of(queue));
    return event;
  }

  void wait_on_host(const Event& event) override { NORN_CALL(cuEventSynchronize, static_cast<CUevent>(event.get())); }

  void wait_on_host(const Queue& queue) override {
    const Current current(api, queue.context);
    NORN_CALL(cuStreamSynchronize, stream_of(queue));
  }

  double milliseconds(const Event& start, const Event& stop) override {
    float elapsed = 0;
    NORN_CALL(cuEventElapsedTime, &elapsed, static_cast<CUevent>(start.get()), static_cast<CUevent>(stop.get()));
    return elapsed;
  }

 private:
  struct Gpu {
    CUdevice handle = 0;
    std::atomic<CUcontext> primary = nullptr;
    std::atomic<CUmemoryPool> pool = nullptr;
  };

  Gpu& gpu(Device device) {
    if (device.ordinal < 0 || device.ordinal >= gpus_.size()) {
      fail(Error::Kind::device, "there is no device {}: {}", to_string(device),
           gpus_.empty() ? "the driver finds no GPU" : fmt::format("the last one is cuda:{}", gpus_.size() - 1));
    }
    return gpus_[device.ordinal];
  }

  // Makes a handle at its first use, and tries again after a failure.
  template <class Handle, class Make>
  Handle once(std::atomic<Handle>& handle, Make make) {
    if (Handle known = handle) return known;
    const std::lock_guard lock(mutex_);
    Handle made = handle;
    if (!made) make(made);
    return handle = made;
  }

  void follow(const Queue& later, const Queue& earlier) {
    const Event event = record(earlier, false);
    const Current current(api, later.context);
    NORN_CALL(cuStreamWaitEvent, stream_of(later), static_cast<CUevent>(event.get()), 0);
  }

  const Api api;
  std::vector<Gpu> gpus_;
  std::mutex mutex_;
};

}  // namespace

Driver& driver() {
  // Never destroyed, since a static Tensor or Program may be released after it.
  static Driver* const instance = new LoadedDriver;
  if (forked) fail(Error::Kind::device, "CUDA cannot be used in the child of a fork, once the parent has used it");
  return *instance;
}

}  // namespace norn::cuda

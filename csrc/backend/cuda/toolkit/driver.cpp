// The CUDA driver behind the Driver interface: devices, modules, copies and events.
#include <pthread.h>

#include <cstdlib>
#include <deque>

#include "backend/cuda/toolkit/heap.h"

namespace norn::cuda {
namespace {

std::string library_name() {
  const char* name = std::getenv("NORN_CUDA_DRIVER");
  return name && *name ? name : "libcuda.so.1";
}

// What an Event points to.
struct RecordedEvent {
  const Context& context;
  CUevent handle = nullptr;
};

const RecordedEvent& recorded(const Event& event) { return *static_cast<const RecordedEvent*>(event.get()); }

class LoadedModule : public Module {
 public:
  LoadedModule(const Api& entries, const Context& context, CUmodule module)
      : api(entries), context_(context), module_(module) {}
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
    const Current current(api, queue.context->handle);
    NORN_CALL(cuLaunchKernel, functions_[function], blocks, 1, 1, threads, 1, 1, 0, stream_of(queue), parameters,
              nullptr);
  }

 private:
  const Api& api;
  const Context& context_;
  CUmodule module_;
  std::vector<CUfunction> functions_;
};

class LoadedDriver : public Driver {
 public:
  LoadedDriver() {
    int count = 0;
    NORN_CALL(cuInit, 0);
    NORN_CALL(cuDeviceGetCount, &count);
    NORN_CALL(cuDriverGetVersion, &version_);
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      CUdevice handle = 0;
      NORN_CALL(cuDeviceGet, &handle, ordinal);
      gpus_.emplace_back(api, Device::cuda(ordinal), handle,
                         attribute(handle, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) != 0);
    }
    pthread_atfork(nullptr, nullptr, [] { forked = true; });
  }

  int version() override { return version_; }

  std::string name(Device device) override {
    char text[256] = {};
    NORN_CALL(cuDeviceGetName, text, sizeof text - 1, gpu(device).handle);
    return text;
  }

  int architecture(Device device) override {
    const CUdevice handle = gpu(device).handle;
    return 10 * attribute(handle, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
           attribute(handle, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  }

  Queue queue(Device device, Stream stream) override {
    const Context& context = gpu(device).contexts.of(stream);
    return {device, stream, &context, context.id};
  }

  bool is_alive(const Queue& queue) override { return cuda::is_alive(api, *queue.context); }
  bool is_capturing(const Queue& queue) override { return cuda::is_capturing(api, queue); }

  void in_context(const Queue& queue, const std::function<void()>& body) override {
    const Current current(api, queue.context->handle);
    body();
  }

  std::unique_ptr<Module> load(const Queue& queue, const Image& image, int functions) override {
    const Current current(api, queue.context->handle);
    const BesideCapture beside(api);
    CUmodule handle = nullptr;
    CUresult result =
        image.cubin.empty() ? CUDA_ERROR_NO_BINARY_FOR_GPU : api.cuModuleLoadData(&handle, image.cubin.data());
    if (result == CUDA_ERROR_NO_BINARY_FOR_GPU) result = api.cuModuleLoadData(&handle, image.ptx.c_str());
    api.check(result, "cuModuleLoadData");
    auto module = std::make_unique<LoadedModule>(api, *queue.context, handle);
    module->find(functions);
    return module;
  }

  void* allocate(const Queue& queue, std::size_t bytes) override {
    return gpu(queue.device).heap.allocate(queue, bytes);
  }

  void release(const Queue& queue, void* data) noexcept override {
    gpus_[queue.device.ordinal].heap.release(queue, data);
  }

  Memory allocate_now(const Queue& queue, std::size_t bytes, bool on_host) override {
    const Current current(api, queue.context->handle);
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
              release_in(api, *context, [&] { on_host ? api.cuMemFreeHost(held) : api.cuMemFree(pointer(held)); });
            }};
  }

  // In either direction, a copy with pageable memory may wait.
  void upload(const Queue& queue, void* to, const void* from, std::size_t bytes) override {
    const Current current(api, queue.context->handle);
    const BesideCapture beside(api);
    NORN_CALL(cuMemcpyHtoDAsync, pointer(to), from, bytes, stream_of(queue));
  }

  void download(const Queue& queue, void* to, const void* from, std::size_t bytes) override {
    const Current current(api, queue.context->handle);
    const BesideCapture beside(api);
    NORN_CALL(cuMemcpyDtoHAsync, to, pointer(from), bytes, stream_of(queue));
  }

  void copy(const Queue& to_queue, void* to, const Queue& from_queue, const void* from, std::size_t bytes) override {
    follow(to_queue, from_queue);
    const Current current(api, to_queue.context->handle);
    NORN_CALL(cuMemcpyPeerAsync, pointer(to), to_queue.context->handle, pointer(from), from_queue.context->handle,
              bytes, stream_of(to_queue));
    follow(from_queue, to_queue);
  }

  // Unlike a copy, a fill needs no host memory to stay alive.
  void write(const Queue& queue, std::uint64_t* to, std::uint64_t value) override {
    const Current current(api, queue.context->handle);
    NORN_CALL(cuMemsetD32Async, pointer(to), static_cast<unsigned>(value), 1, stream_of(queue));
    NORN_CALL(cuMemsetD32Async, pointer(to) + 4, static_cast<unsigned>(value >> 32), 1, stream_of(queue));
  }

  Event record(const Queue& queue, bool timed) override {
    const Current current(api, queue.context->handle);
    CUevent handle = nullptr;
    NORN_CALL(cuEventCreate, &handle, timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING);
    Event event(new RecordedEvent{*queue.context, handle}, [this](const RecordedEvent* held) {
      release_in(api, held->context, [&] { api.cuEventDestroy(held->handle); });
      delete held;
    });
    NORN_CALL(cuEventRecord, handle, stream_of(queue));
    return event;
  }

  void wait_on_host(const Event& event) override {
    if (!cuda::is_alive(api, recorded(event).context)) return;
    const BesideCapture beside(api);
    NORN_CALL(cuEventSynchronize, recorded(event).handle);
  }

  void wait_on_host(const Queue& queue) override {
    const Current current(api, queue.context->handle);
    const BesideCapture beside(api);
    NORN_CALL(cuStreamSynchronize, stream_of(queue));
  }

  double milliseconds(const Event& start, const Event& stop) override {
    const BesideCapture beside(api);
    float elapsed = 0;
    NORN_CALL(cuEventElapsedTime, &elapsed, recorded(start).handle, recorded(stop).handle);
    return elapsed;
  }

 private:
  struct Gpu {
    Gpu(const Api& api, Device device, CUdevice its_handle, bool has_pools)
        : handle(its_handle), contexts(api, device, its_handle), heap(api, has_pools) {}

    CUdevice handle;
    Contexts contexts;
    Heap heap;
  };

  Gpu& gpu(Device device) {
    if (device.ordinal < 0 || device.ordinal >= gpus_.size()) {
      fail(Error::Kind::device, "there is no device {}: {}", to_string(device),
           gpus_.empty() ? "the driver finds no GPU" : fmt::format("the last one is cuda:{}", gpus_.size() - 1));
    }
    return gpus_[device.ordinal];
  }

  int attribute(CUdevice device, CUdevice_attribute which) const {
    int value = 0;
    NORN_CALL(cuDeviceGetAttribute, &value, which, device);
    return value;
  }

  void follow(const Queue& later, const Queue& earlier) {
    const Event event = record(earlier, false);
    const Current current(api, later.context->handle);
    NORN_CALL(cuStreamWaitEvent, stream_of(later), recorded(event).handle, 0);
  }

  const Api api{{"CUDA driver", library_name()}};
  int version_ = 0;
  std::deque<Gpu> gpus_;
};

}  // namespace

Driver& driver() {
  // Never destroyed, since a static Tensor or Program may be released after it.
  static Driver* const instance = new LoadedDriver;
  if (forked) fail(Error::Kind::device, "CUDA cannot be used in the child of a fork, once the parent has used it");
  return *instance;
}

}  // namespace norn::cuda

// Loads the driver as Norn does, so that the benchmarks build without a toolkit.
#include "gpu.h"

#include <dlfcn.h>

#include <cstdlib>

namespace norn::bench::gpu {
namespace {

using Handle = void*;

struct {
  Handle library, first_event, last_event, empty_kernel;
  /// Copying one half to the other keeps the device busy.
  std::uint64_t ballast;
  std::size_t ballast_half;
} driver;

constexpr const char* kEmptyKernel = R"(.version 6.3
.target sm_75
.address_size 64
.visible .entry nothing(.param .u64 unused)
{
  ret;
}
)";

/// An entry point of the driver. The arguments of a call must have the types that the driver declares.
class Entry {
 public:
  explicit Entry(const char* name) : name_(name), address_(dlsym(driver.library, name)) {
    if (address_ == nullptr) throw std::runtime_error(std::string("the CUDA driver has no ") + name);
  }

  template <class... Args>
  void operator()(Args... arguments) const {
    if (const int result = reinterpret_cast<int (*)(Args...)>(address_)(arguments...)) {
      throw std::runtime_error(name_ + (" failed with code " + std::to_string(result)));
    }
  }

 private:
  const char* name_;
  void* address_;
};

}  // namespace

Stream start() {
  const char* path = std::getenv("NORN_CUDA_DRIVER");
  driver.library = dlopen(path && *path ? path : "libcuda.so.1", RTLD_NOW);
  if (driver.library == nullptr) throw std::runtime_error(dlerror());
  constexpr unsigned kNonBlocking = 1;
  int device = 0;
  Handle context = nullptr, stream = nullptr, module = nullptr;
  Entry{"cuInit"}(0U);
  Entry{"cuDeviceGet"}(&device, settings.device.ordinal);
  Entry{"cuDevicePrimaryCtxRetain"}(&context, device);
  Entry{"cuCtxSetCurrent"}(context);
  Entry{"cuStreamCreate"}(&stream, kNonBlocking);
  Entry{"cuEventCreate"}(&driver.first_event, 0U);
  Entry{"cuEventCreate"}(&driver.last_event, 0U);
  Entry{"cuModuleLoadData"}(&module, kEmptyKernel);
  Entry{"cuModuleGetFunction"}(&driver.empty_kernel, module, "nothing");
  driver.ballast_half = (std::size_t{128} << 20) / settings.shrink;
  Entry{"cuMemAlloc_v2"}(&driver.ballast, 2 * driver.ballast_half);
  return stream;
}

double time_calls(int calls, const Action& call) {
  static const Entry record("cuEventRecord"), wait("cuEventSynchronize");
  static const Entry elapsed(dlsym(driver.library, "cuEventElapsedTime_v2") ? "cuEventElapsedTime_v2"
                                                                            : "cuEventElapsedTime");
  char* const ballast = reinterpret_cast<char*>(driver.ballast);
  for (int i = 0; i < 6; ++i) copy(ballast, ballast + driver.ballast_half, driver.ballast_half);
  call();  // Brings back what the ballast pushed out of the device's cache.
  record(driver.first_event, settings.stream);
  for (int i = 0; i < calls; ++i) call();
  record(driver.last_event, settings.stream);
  wait(driver.last_event);
  float milliseconds = 0;
  elapsed(&milliseconds, driver.first_event, driver.last_event);
  return milliseconds / 1e3;
}

void copy(void* to, const void* from, std::size_t bytes) {
  static const Entry enqueue("cuMemcpyDtoDAsync_v2");
  enqueue(to, from, bytes, settings.stream);
}

void launch_nothing() {
  static const Entry launch("cuLaunchKernel");
  void* parameters[] = {&driver.ballast};
  launch(driver.empty_kernel, 1U, 1U, 1U, 32U, 1U, 1U, 0U, settings.stream, +parameters, nullptr);
}

}  // namespace norn::bench::gpu

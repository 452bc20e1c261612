// The list of back ends: which one serves a device or a stage.
#include "backend/backend.h"
#include "backend/cpu/backend.h"
#include "backend/cuda/backend.h"
#include "backend/reference/backend.h"
#include "support/error.h"

namespace norn::backend {

const Backend& of(Device device) {
  switch (device.kind) {
    case Device::Kind::cpu: return cpu::instance();
    case Device::Kind::cuda: return cuda::instance();
    case Device::Kind::reference: return reference::instance();
  }
  fail(Error::Kind::argument, "there is no kind of device {}", static_cast<int>(device.kind));
}

const Queue& carrier(const Queue& to_queue, const Queue& from_queue) {
  return to_queue.device.kind == Device::Kind::cuda ? to_queue : from_queue;
}

Compilers::Compilers(const Hardware& hardware)
    : cpu_(cpu::make_compiler(hardware)), cuda_(cuda::make_compiler(hardware)) {}

// The interpreter runs no kernels, and its listings show the CPU's.
const Compiler& Compilers::of(Device device) const { return device.kind == Device::Kind::cuda ? *cuda_ : *cpu_; }

const Compiler& Compilers::of(Stage stage, Device device) const {
  if (stage == Stage::kernel) return of(device);
  return stage == Stage::llvm || stage == Stage::assembly ? *cpu_ : *cuda_;
}

}  // namespace norn::backend

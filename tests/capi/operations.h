// A registry for the tests of custom operations, whose callbacks are lambdas.
#pragma once

#include <functional>
#include <string>

#include "capi/host.h"

namespace host {

using Body = std::function<int32_t(const norn_call&)>;

class Operations {
 public:
  Operations() { EXPECT_EQ(norn_registry_create(&registry), NORN_OK); }
  Operations(const Operations&) = delete;
  ~Operations() { norn_registry_free(registry); }

  /// Makes `body` the operation's data, and its callback for the CPU or for CUDA.
  void add(norn_operation operation, Body body, DLDeviceType device = kDLCPU) const {
    operation.size = sizeof operation;
    (device == kDLCPU ? operation.on_cpu : operation.on_cuda) = [](void* user, const norn_call* call) {
      return (*static_cast<Body*>(user))(*call);
    };
    operation.user = new Body(std::move(body));
    operation.release = [](void* user) { delete static_cast<Body*>(user); };
    EXPECT_EQ(norn_registry_add(registry, &operation), NORN_OK) << norn_last_error();
  }

  Program program(const std::string& text, const char* device = "cpu") const {
    const norn_compile_options options{.size = sizeof options, .device = device, .registry = registry};
    return compile(text, &options);
  }

  norn_status try_compile(const std::string& text) const {
    const norn_compile_options options{.size = sizeof options, .registry = registry};
    norn_program* compiled = nullptr;
    const norn_status status = norn_compile(text.data(), text.size(), &options, &compiled);
    norn_program_free(compiled);
    return status;
  }

  norn_registry* registry = nullptr;
};

}  // namespace host

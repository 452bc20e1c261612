// Custom operations through the C API, on the stand-in CUDA driver.
#include <dlfcn.h>

#include <filesystem>

#include "capi/operations.h"

namespace host {
namespace {

class CApiCustomOnCuda : public testing::Test {
 protected:
  void SetUp() override {
    const auto stand_in = std::filesystem::read_symlink("/proc/self/exe").parent_path() / "../sim/libcuda.so.1";
    if (!exists(stand_in)) GTEST_SKIP() << "needs the stand-in driver, which a build without CUDA lacks";
    setenv("NORN_CUDA_DRIVER", stand_in.c_str(), 1);
    driver_ = dlopen(stand_in.c_str(), RTLD_NOW | RTLD_LOCAL);
    ASSERT_NE(driver_, nullptr) << dlerror();
    void* context = nullptr;
    call_driver("cuInit", 0U);
    call_driver("cuDevicePrimaryCtxRetain", &context, 0);
    call_driver("cuCtxPushCurrent_v2", context);
    call_driver("cuStreamCreate", &stream, /*non-blocking*/ 1U);
    call_driver("cuCtxPopCurrent_v2", &context);
  }

  template <class... Arguments>
  void call_driver(const char* name, Arguments... arguments) const {
    EXPECT_EQ(reinterpret_cast<int (*)(Arguments...)>(dlsym(driver_, name))(arguments...), 0) << name;
  }

  /// Runs on CUDA, with `value` copied to the CPU as the output.
  norn_status run(const std::string& value) {
    const Program program = operations.program("y = on_device(" + value + ", \"cpu\")\noutput y", "cuda");
    Sizes shape{3};
    const DLTensor output = tensor(y.data(), shape, {kDLInt, 32, 1});
    const norn_run_options options{.size = sizeof options, .stream = stream};
    const norn_status status = norn_run(program.get(), nullptr, 0, &output, 1, &options);
    call_driver("cuStreamSynchronize", stream);
    return status;
  }

  static constexpr const char* kSignature = "(x: i32[n]) -> (y: i32[n])";
  Operations operations;
  void* stream = nullptr;
  std::vector<int32_t> y{0, 0, 0};

 private:
  void* driver_ = nullptr;
};

TEST_F(CApiCustomOnCuda, QueuesItsWorkOnTheCallersStream) {
  const Program negate = operations.program("dim n\ninput x: i32[n]\ny = -x\noutput y", "cuda");
  const auto body = [&](const norn_call& call) {
    EXPECT_EQ(call.stream, stream);
    EXPECT_TRUE(call.device_type == kDLCUDA && call.device_id == 0 && call.inputs[0].device.device_type == kDLCUDA);
    const norn_argument x = argument(call.inputs[0]);
    const norn_run_options options{.size = sizeof options, .stream = call.stream};
    return norn_run(negate.get(), &x, 1, call.outputs, 1, &options);
  };
  operations.add({.name = "negate", .signature = kSignature}, body, kDLCUDA);
  ASSERT_EQ(run("negate(iota(3, i32)) + 1"), NORN_OK) << norn_last_error();
  EXPECT_EQ(y, (std::vector{1, 0, -1}));
}

TEST_F(CApiCustomOnCuda, FailsTheRunWithItsOwnMessage) {
  const auto body = [](const norn_call& call) { return std::snprintf(call.error, call.error_size, "out of handles"); };
  operations.add({.name = "fragile", .signature = kSignature}, body, kDLCUDA);
  EXPECT_REFUSED(run("fragile(iota(3, i32))"), NORN_ERROR_CALLBACK, "'fragile' failed: out of handles");
}

TEST_F(CApiCustomOnCuda, RunsOnTheCpuWithoutACudaCallback) {
  operations.add({.name = "sevens", .signature = kSignature}, [](const norn_call& call) {
    EXPECT_EQ(call.device_type, kDLCPU);
    for (int64_t i = 0; i < 3; ++i) static_cast<int32_t*>(call.outputs[0].data)[i * call.outputs[0].strides[0]] = 7;
    return 0;
  });
  ASSERT_EQ(run("sevens(on_device(iota(3, i32), \"cuda\"))"), NORN_OK) << norn_last_error();
  EXPECT_EQ(y, (std::vector{7, 7, 7}));
}

}  // namespace
}  // namespace host

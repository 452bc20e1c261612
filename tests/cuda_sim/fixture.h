// A fresh context for each test of the stand-in, and the shortest way to run a kernel in it.
#pragma once

#include <cuda.h>
#include <gtest/gtest.h>
#include <nvrtc.h>

#include <string>
#include <vector>

#include "control.h"

#define EXPECT_OK(call) EXPECT_EQ(call, CUDA_SUCCESS) << norn_sim_last_fault()

class StandIn : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(cuInit(0), CUDA_SUCCESS);
    EXPECT_OK(cuDevicePrimaryCtxRetain(&context, 0));
    EXPECT_OK(cuCtxSetCurrent(context));
    norn_sim_reset_counters();
  }

  void TearDown() override {
    norn_sim_clear_fault();
    EXPECT_OK(cuCtxSetCurrent(nullptr));
    EXPECT_OK(cuDevicePrimaryCtxRelease(0));
  }

  static std::string compile(const std::string& source, const char* architecture = "-arch=compute_90") {
    nvrtcProgram program;
    nvrtcCreateProgram(&program, source.c_str(), "test.cu", 0, nullptr, nullptr);
    const char* options[] = {architecture, "--fmad=false", "--device-int128", "-I" TOOLKIT_HEADERS,
                             "-I" TOOLKIT_HEADERS "/cccl"};
    const bool compiled = nvrtcCompileProgram(program, std::size(options), options) == NVRTC_SUCCESS;
    size_t size = 0;
    (compiled ? nvrtcGetPTXSize : nvrtcGetProgramLogSize)(program, &size);
    std::string text(size, '\0');
    (compiled ? nvrtcGetPTX : nvrtcGetProgramLog)(program, text.data());
    nvrtcDestroyProgram(&program);
    EXPECT_TRUE(compiled) << text;
    return text;
  }

  // A kernel `k` with its pointer in %out, its thread's index in %t, and the spare registers %p, %q, %h, %r and %d.
  static std::string ptx(const std::string& body) {
    return ".version 8.0\n.target sm_90\n.address_size 64\n.entry k(.param .u64 out) {\n"
           ".reg .pred %p, %q; .reg .b16 %h; .reg .b32 %r, %t; .reg .b64 %d, %out;\n"
           "ld.param.u64 %out, [out]; mov.u32 %t, %tid.x;\n" +
           body + "\nret;\n}\n";
  }

  static CUfunction load(const std::string& text, const char* name = "k") {
    CUmodule module = nullptr;
    CUfunction function = nullptr;
    EXPECT_OK(cuModuleLoadData(&module, text.c_str()));
    EXPECT_OK(cuModuleGetFunction(&function, module, name));
    return function;
  }

  static CUresult launch(CUfunction function, CUdeviceptr pointer, unsigned threads = 1, unsigned blocks = 1,
                         CUstream stream = nullptr, unsigned shared_bytes = 0) {
    void* parameters[] = {&pointer};
    return cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, shared_bytes, stream, parameters, nullptr);
  }

  template <class Value = uint32_t>
  static CUdeviceptr upload(const std::vector<Value>& values) {
    CUdeviceptr pointer = 0;
    EXPECT_OK(cuMemAlloc(&pointer, values.size() * sizeof(Value)));
    EXPECT_OK(cuMemcpyHtoD(pointer, values.data(), values.size() * sizeof(Value)));
    EXPECT_OK(cuCtxSynchronize());
    return pointer;
  }

  template <class Value = uint32_t>
  static std::vector<Value> download(CUdeviceptr pointer, size_t count = 1, CUstream stream = nullptr) {
    std::vector<Value> values(count);
    EXPECT_OK(cuMemcpyDtoHAsync(values.data(), pointer, count * sizeof(Value), stream));
    return values;
  }

  // Runs a kernel over `values` in place.
  template <class Value>
  static std::vector<Value> run(CUfunction function, const std::vector<Value>& values, unsigned threads = 1,
                                unsigned blocks = 1, unsigned shared_bytes = 0) {
    const CUdeviceptr pointer = upload(values);
    EXPECT_OK(launch(function, pointer, threads, blocks, nullptr, shared_bytes));
    return download<Value>(pointer, values.size());
  }

  static NornSimCounters counters() {
    NornSimCounters result;
    norn_sim_read_counters(&result);
    return result;
  }

  // Also clears the fault.
  static testing::AssertionResult fails(CUresult result, CUresult expected, const char* words) {
    const std::string message = norn_sim_last_fault();
    norn_sim_clear_fault();
    if (result == expected && message.find(words) != message.npos) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "got " << result << " (" << message << ")";
  }

  CUcontext context = nullptr;
};

// A planted fault of each kind that the stand-in promises to catch.
#include <algorithm>
#include <numeric>

#include "fixture.h"

namespace {

class Faults : public StandIn {
 protected:
  // Runs over 256 bytes, of which the first 128 are written.
  static CUresult outcome(const std::string& body, unsigned threads = 1, unsigned blocks = 1) {
    CUdeviceptr pointer = 0;
    EXPECT_OK(cuMemAlloc(&pointer, 256));
    EXPECT_OK(cuMemsetD8(pointer, 0, 128));
    EXPECT_OK(launch(load(ptx(".shared .align 4 .b32 s[2], next[2];" + body)), pointer, threads, blocks));
    return cuCtxSynchronize();
  }

  static CUresult try_load(const std::string& text) {
    CUmodule module;
    return cuModuleLoadData(&module, text.c_str());
  }
};

TEST_F(Faults, BadModules) {
  EXPECT_TRUE(
      fails(try_load(ptx("frob.b32 %r, %r;")), CUDA_ERROR_INVALID_PTX, "line 7: unknown instruction 'frob.b32'"));
  EXPECT_TRUE(fails(try_load(ptx("add.odd.f32 %r, %r, %r;")), CUDA_ERROR_INVALID_PTX, "'add.odd.f32'"));
  EXPECT_TRUE(fails(try_load(ptx("add.u32 %r, %r;")), CUDA_ERROR_INVALID_PTX, "number of operands"));
  EXPECT_TRUE(fails(try_load(ptx("mov.u32 %r, %nowhere;")), CUDA_ERROR_INVALID_PTX, "'%nowhere'"));
  EXPECT_TRUE(fails(try_load(ptx(".shared .b8 s[49153]; mov.u32 %r, s;")), CUDA_ERROR_INVALID_PTX, "48 KiB"));
  EXPECT_TRUE(fails(try_load(".version 8.0 .entry k(.param .b8 p[32765]) {}"), CUDA_ERROR_INVALID_PTX, "32764"));
  EXPECT_TRUE(fails(try_load("\177ELF\2\1"), CUDA_ERROR_NO_BINARY_FOR_GPU, "PTX"));
  const std::string whole = ptx("@!%p ld.global.v2.b32 {%r, %t}, [%out+8];");
  for (size_t size = whole.find(".entry") + 1; size + 1 < whole.size(); ++size) {
    EXPECT_EQ(try_load(whole.substr(0, size)), CUDA_ERROR_INVALID_PTX) << size;
  }
  EXPECT_EQ(counters().live_modules, 0);
}

TEST_F(Faults, BadAccesses) {
  EXPECT_OK(outcome("st.global.b32 [%out+252], 1; ld.global.b32 %r, [%out+124];"));
  EXPECT_TRUE(fails(outcome("st.global.b32 [%out+256], 1;"), CUDA_ERROR_ILLEGAL_ADDRESS, "offset 256 of"));
  EXPECT_TRUE(fails(outcome("ld.global.b32 %r, [%out+-4];"), CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds"));
  EXPECT_TRUE(fails(outcome("ld.global.v2.b32 {%r, %t}, [%out+4];"), CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned"));
  EXPECT_TRUE(fails(outcome("ld.global.b8 %r, [%out+128];"), CUDA_ERROR_ILLEGAL_ADDRESS, "uninitialised"));
  EXPECT_TRUE(fails(outcome("ld.shared.b32 %r, [s];"), CUDA_ERROR_ILLEGAL_ADDRESS, "uninitialised"));
  EXPECT_TRUE(fails(outcome("st.shared.b32 [s+8], 1; st.shared.b32 [next], 1;"), CUDA_ERROR_ILLEGAL_ADDRESS, "bounds"));
  EXPECT_TRUE(fails(outcome(".local .b32 l; st.local.b32 [l+4], 1;"), CUDA_ERROR_ILLEGAL_ADDRESS, "bounds"));
  EXPECT_TRUE(fails(outcome("st.local.b32 [%out], 1;"), CUDA_ERROR_INVALID_ADDRESS_SPACE, "state space"));
  EXPECT_TRUE(fails(outcome("setp.eq.u32 %p, %t, 37; @%p trap;", 64), CUDA_ERROR_LAUNCH_FAILED, "thread (37, 0, 0)"));
}

TEST_F(Faults, SharedMemoryRaces) {
  const std::string write = "setp.eq.u32 %p, %t, 0; @%p st.shared.b32 [s], 1;", read = "ld.shared.b32 %r, [s];";
  const std::string barrier = "bar.sync 0;", rewrite = "@%p st.shared.b32 [s], 2;";
  EXPECT_OK(outcome(write + barrier + read + barrier + rewrite, 64, 3));
  EXPECT_TRUE(fails(outcome(write + read, 2), CUDA_ERROR_LAUNCH_FAILED, "race"));
  EXPECT_TRUE(fails(outcome(write + barrier + read + rewrite, 64), CUDA_ERROR_LAUNCH_FAILED, "race"));
  EXPECT_TRUE(fails(outcome("st.shared.b32 [s], %t;", 2), CUDA_ERROR_LAUNCH_FAILED, "race"));
  EXPECT_TRUE(
      fails(outcome(write + barrier + rewrite + "bar.warp.sync -1;" + read, 64), CUDA_ERROR_LAUNCH_FAILED, "race"));
}

TEST_F(Faults, Divergence) {
  const std::string split = "setp.lt.u32 %p, %t, 5;", shuffle = "shfl.sync.bfly.b32 %r, %t, 1, 31, -1;";
  EXPECT_TRUE(fails(outcome(split + "@%p ret; bar.sync 0;", 64), CUDA_ERROR_LAUNCH_FAILED, "59 of 64"));
  EXPECT_TRUE(fails(outcome(split + "@%p bra other; bar.sync 0; ret; other: bar.sync 0;", 64), CUDA_ERROR_LAUNCH_FAILED,
                    "divergent barrier"));
  EXPECT_TRUE(fails(outcome(split + "@%p " + shuffle + "bar.sync 0;", 32), CUDA_ERROR_LAUNCH_FAILED, "never arrive"));
  EXPECT_TRUE(fails(outcome(split + "@%p ret;" + shuffle, 32), CUDA_ERROR_LAUNCH_FAILED, "does not take part"));
  EXPECT_OK(outcome(split + "@%p bra late; back:" + shuffle + "bar.sync 0; ret; late: bra back;", 64));
}

TEST_F(Faults, StickToTheContextUntilCleared) {
  ASSERT_EQ(outcome("trap;"), CUDA_ERROR_LAUNCH_FAILED);
  CUdeviceptr pointer;
  EXPECT_EQ(cuMemAlloc(&pointer, 4), CUDA_ERROR_LAUNCH_FAILED);
  const char* text = nullptr;
  EXPECT_OK(cuGetErrorString(CUDA_ERROR_LAUNCH_FAILED, &text));
  EXPECT_NE(std::string(text).find("trap; kernel k"), std::string::npos);
  norn_sim_clear_fault();
  EXPECT_OK(cuMemAlloc(&pointer, 4));
}

TEST_F(Faults, CopiesCarryUnwrittenBytesAlong) {
  CUdeviceptr unwritten;
  EXPECT_OK(cuMemAlloc(&unwritten, 4));
  const CUdeviceptr copy = upload(std::vector{7u});
  EXPECT_OK(cuMemcpyDtoD(copy, unwritten, 4));
  EXPECT_EQ(download(copy)[0], 0xcdcdcdcd);
  EXPECT_OK(launch(load(ptx("ld.global.b32 %r, [%out];")), copy));
  EXPECT_TRUE(fails(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS, "uninitialised"));
  EXPECT_TRUE(fails(cuMemcpyDtoD(copy, unwritten, 5), CUDA_ERROR_INVALID_VALUE, "out of bounds"));
}

TEST_F(Faults, HostAndDeviceAddressesAreApart) {
  const CUdeviceptr pointer = upload(std::vector{1u});
  EXPECT_DEATH(*reinterpret_cast<volatile int*>(pointer) = 1, "");
  int on_host = 0;
  const CUfunction store = load(ptx("st.global.b32 [%out], 1;"));
  EXPECT_OK(launch(store, reinterpret_cast<CUdeviceptr>(&on_host)));
  EXPECT_TRUE(fails(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS, "in no allocation"));
  EXPECT_OK(cuMemFree(pointer));
  EXPECT_OK(launch(store, pointer));
  EXPECT_TRUE(fails(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS, "in no allocation"));
  EXPECT_TRUE(fails(cuMemFree(pointer), CUDA_ERROR_INVALID_VALUE, "live allocation"));
}

TEST_F(Faults, MissingAndWrongContexts) {
  const std::string text = ptx("st.global.b32 [%out], 1;");
  const CUfunction store = load(text);
  const CUdeviceptr pointer = upload(std::vector{0u});
  CUstream stream;
  EXPECT_OK(cuStreamCreate(&stream, 0));
  EXPECT_OK(cuCtxPopCurrent(nullptr));
  EXPECT_TRUE(fails(launch(store, pointer), CUDA_ERROR_INVALID_CONTEXT, "no current context"));
  CUcontext other;
  EXPECT_OK(cuDevicePrimaryCtxRetain(&other, 1));
  EXPECT_OK(cuCtxPushCurrent(other));
  EXPECT_TRUE(fails(launch(store, pointer), CUDA_ERROR_INVALID_HANDLE, "another context"));
  EXPECT_TRUE(fails(launch(store, pointer, 1, 1, stream), CUDA_ERROR_INVALID_CONTEXT, "another context"));
  EXPECT_OK(launch(load(text), pointer));
  EXPECT_TRUE(fails(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS, "another device"));
  EXPECT_OK(cuDevicePrimaryCtxRelease(1));
  EXPECT_TRUE(fails(cuCtxSynchronize(), CUDA_ERROR_CONTEXT_IS_DESTROYED, "destroyed"));
}

TEST_F(Faults, LaunchesOverTheLimits) {
  const CUfunction kernel = load(ptx(""));
  CUdeviceptr arguments[2] = {};
  void* parameters[] = {arguments};
  EXPECT_TRUE(fails(launch(kernel, 0, 1025), CUDA_ERROR_INVALID_VALUE, "block"));
  EXPECT_TRUE(fails(launch(kernel, 0, 1, 0), CUDA_ERROR_INVALID_VALUE, "grid"));
  EXPECT_TRUE(fails(cuLaunchKernel(kernel, 1, 65536, 1, 1, 1, 1, 0, nullptr, parameters, nullptr),
                    CUDA_ERROR_INVALID_VALUE, "grid"));
  EXPECT_TRUE(fails(launch(kernel, 0, 1, 1, nullptr, 49153), CUDA_ERROR_INVALID_VALUE, "shared memory"));
  EXPECT_TRUE(
      fails(launch(load(".version 8.0 .entry k() .maxntid 64, 1, 1 {}"), 0, 65), CUDA_ERROR_INVALID_VALUE, "allows"));
  size_t size = 8;
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, arguments, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
  EXPECT_OK(cuLaunchKernel(kernel, 1, 1, 1, 1024, 1, 1, 49152, nullptr, nullptr, extra));
  size = 16;
  EXPECT_TRUE(fails(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, extra),
                    CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "takes 8 bytes"));
}

TEST_F(Faults, BlocksRunOnceEachAndOutOfOrder) {
  auto order = run(load(ptx("atom.global.add.u32 %t, [%out+120], 1; mad.wide.u32 %d, %t, 4, %out;"
                            "mov.u32 %r, %ctaid.x; st.global.u32 [%d], %r;")),
                   std::vector<int>(31), 1, 30);
  EXPECT_FALSE(std::ranges::is_sorted(order));
  std::ranges::sort(order);
  for (int i = 0; i <= 30; ++i) EXPECT_EQ(order[i], i);
}

TEST_F(Faults, OnRequest) {
  CUdeviceptr pointer;
  norn_sim_fail_call("cuMemAlloc", 2, CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_OK(cuMemAlloc(&pointer, 4));
  EXPECT_EQ(cuMemAlloc(&pointer, 4), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_OK(cuMemAlloc(&pointer, size_t{64} << 30));
  EXPECT_TRUE(fails(cuMemAlloc(&pointer, size_t{64} << 30), CUDA_ERROR_OUT_OF_MEMORY, "80 GiB"));
  EXPECT_EQ(counters().live_allocations, 2);
}

}  // namespace

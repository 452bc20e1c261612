// Managed and pinned memory through the C API, where DLPack's device_id is 0 whichever GPU made it.
#include <dlpack/dlpack.h>
#include <norn/c_api.h>

#include <numeric>

#include "backend/cuda/host.h"

namespace norn::test {
namespace {

constexpr std::int64_t kCount = 4;
constexpr std::size_t kManagedBytes = 4096;

class HostVisibleMemory : public Cuda {
 protected:
  void SetUp() override {
    if (driver().gpus < 2) GTEST_SKIP() << "needs two GPUs: " << driver().description;
    own_.emplace().inside([&] {
      CUdeviceptr address = 0;
      CU(cuMemAllocManaged, &address, kManagedBytes, CU_MEM_ATTACH_GLOBAL);
      managed = reinterpret_cast<int*>(address);
      CU(cuMemHostAlloc, reinterpret_cast<void**>(&pinned), kCount * sizeof(int), CU_MEMHOSTALLOC_PORTABLE);
    });
    std::iota(managed, managed + kCount, 1);
  }

  void TearDown() override {
    if (!own_) return;
    own_->inside([&] {
      CU(cuMemFree, reinterpret_cast<CUdeviceptr>(managed));
      CU(cuMemFreeHost, pinned);
    });
  }

  DLTensor tensor(int* data, DLDeviceType type) { return {data, {type, 0}, 1, {kDLInt, 32, 1}, &count_, nullptr, 0}; }

  /// Computes y = 2x, and gives the error, if any.
  static std::string twice(const DLTensor& x, const char* x_place, const DLTensor& y, const char* y_place) {
    const std::string text =
        fmt::format("input x: i32[{}] on \"{}\"\ny = on_device(x * 2, \"{}\")\noutput y", kCount, x_place, y_place);
    const norn_compile_options options{.size = sizeof(norn_compile_options), .device = x_place};
    const norn_argument argument{NORN_TENSOR, {&x}};
    norn_program* program = nullptr;
    const bool works = norn_compile(text.data(), text.size(), &options, &program) == NORN_OK &&
                       norn_run(program, &argument, 1, &y, 1, nullptr) == NORN_OK;
    std::string error = works ? "" : norn_last_error();
    for (const int gpu : {0, 1}) synchronize(Device::cuda(gpu));
    norn_program_free(program);
    return error;
  }

  static std::vector<int> values(const int* data) { return {data, data + kCount}; }

  int *managed = nullptr, *pinned = nullptr;

 private:
  std::optional<OwnStream> own_;
  std::int64_t count_ = kCount;
};

TEST_F(HostVisibleMemory, ManagedMemoryServesEveryGpu) {
  int* const y = managed + kCount;
  for (const char* gpu : {"cuda:0", "cuda:1"}) {
    std::fill_n(y, kCount, 0);
    EXPECT_EQ(twice(tensor(managed, kDLCUDAManaged), gpu, tensor(y, kDLCUDAManaged), gpu), "");
    EXPECT_EQ(values(y), (std::vector{2, 4, 6, 8}));
  }
}

TEST_F(HostVisibleMemory, ManagedMemoryOverlapsItselfAcrossGpus) {
  const DLTensor both = tensor(managed, kDLCUDAManaged);
  EXPECT_TRUE(mentions(twice(both, "cuda:0", both, "cuda:1"), {"overlaps"}));
}

TEST_F(HostVisibleMemory, AWorkspaceOverlapsManagedMemoryThatIsGivenForAnotherGpu) {
  const Program tested =
      build("input x: i32[4] on \"cuda:1\"\ny = segment_boundary(on_device(x, \"cuda:0\") * 2) + 1\noutput y",
            Device::cuda());
  const TensorView x(managed, i32, {kCount}, Device::cuda(1));
  EXPECT_TRUE(refuses(Error::Kind::argument, {"the workspace overlaps input 'x'"},
                      [&] { tested.run({x}, {.workspace = managed, .workspace_bytes = kManagedBytes}); }));
}

TEST_F(HostVisibleMemory, PinnedMemoryIsTheHostsAndManagedMemoryIsNot) {
  const DLTensor x = tensor(managed, kDLCUDAManaged), y = tensor(pinned, kDLCUDAHost);
  EXPECT_EQ(twice(x, "cuda:1", y, "cpu"), "");
  EXPECT_EQ(values(pinned), (std::vector{2, 4, 6, 8}));
  EXPECT_TRUE(mentions(twice(x, "cuda:1", y, "cuda:1"), {"must be on cuda:1", "is on cpu"}));
  EXPECT_TRUE(mentions(twice(x, "cpu", y, "cpu"), {"must be on cpu"}));
}

}  // namespace
}  // namespace norn::test

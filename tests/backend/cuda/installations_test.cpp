// Other GPUs, drivers and installations of NVRTC than the build's. Each case has a process of its own.
#include <dlfcn.h>
#include <sys/auxv.h>

#include <climits>

#include "backend/cuda/host.h"

namespace norn::test {
namespace {

std::filesystem::path self() { return std::filesystem::read_symlink("/proc/self/exe"); }

/// It lies beside the stand-in, wherever the tests are.
std::string old_installation() {
  std::array<char, PATH_MAX> folder{};
  dlinfo(driver().library, RTLD_DI_ORIGIN, folder.data());
  return std::string(folder.data()) + "/12.0";
}

std::string old_driver() { return "NORN_CUDA_DRIVER=" + old_installation() + "/libcuda.so.1"; }
std::string old_nvrtc() { return "LD_LIBRARY_PATH=" + old_installation(); }

/// Needs a toolkit that is newer than the stand-in's old installation.
class TwoReleases : public StandIn {
 protected:
  void SetUp() override {
    if (CUDA_VERSION < 13000) GTEST_SKIP() << "needs a build with CUDA 13";
    StandIn::SetUp();
  }
};

const bool kWithoutPools = register_checks("work without pools", [](const Strings&) {
  ASSERT_TRUE(driver().is_stand_in);
  OwnStream own;
  const Program tested = build(kTwoDraws, Device::cuda());
  const RandomState state{.seed = kSeed};
  RunOptions options{.stream = own.stream, .random_state = &state};
  const Tensor y = tested.run({}, options)[0], workspace(u8, {1 << 16}, Device::cuda(), own.stream);
  EXPECT_SAME(interpreted(kSeed, 0), Array::copy_of(y, own.stream));
  const std::uint64_t before = counters().live_allocations;

  const RandomState other_state{.seed = 7};
  options.random_state = &other_state;
  std::optional released_in_capture = Tensor(u8, {1}, Device::cuda(), own.stream);
  Graph graph(own, [&] {
    EXPECT_TRUE(
        refuses(Error::Kind::device, {"no memory pools", "workspace"}, [&] { tested.run_into({}, {y}, options); }));
    released_in_capture.reset();
    options.workspace = workspace.data();
    options.workspace_bytes = 1 << 16;
    tested.run_into({}, {y}, options);
  });
  graph.launch();
  EXPECT_SAME(interpreted(7, 0), Array::copy_of(y, own.stream));
  tested.run({}, options);
  EXPECT_EQ(counters().live_allocations, before);
});

TEST_F(StandIn, AGpuNeedsNoMemoryPools) {
  EXPECT_EQ(await(start_child("work without pools", {}, {"NORN_SIM_MEMORY_POOLS=0"})), 0);
}

const bool kFreesLater = register_checks("free after a capture", [](const Strings&) {
  ASSERT_TRUE(driver().is_stand_in);
  const auto allocate = [](Stream stream = nullptr) { return std::optional(Tensor(u8, {1}, Device::cuda(), stream)); };
  const auto release_in_capture = [&] {
    OwnStream own;
    std::optional tensor = allocate(own.stream);
    const Graph graph(own, [&] { tensor.reset(); });
  };
  std::optional other = allocate();
  const std::uint64_t with_one = counters().live_allocations;
  release_in_capture();
  EXPECT_EQ(counters().live_allocations, with_one + 1);
  other.reset();
  EXPECT_EQ(counters().live_allocations, with_one - 1);
  release_in_capture();
  other = allocate();
  EXPECT_EQ(counters().live_allocations, with_one);
});

TEST_F(StandIn, WithoutPoolsMemoryReleasedInACaptureIsFreedAfterItsStreamIsGone) {
  EXPECT_EQ(await(start_child("free after a capture", {}, {"NORN_SIM_MEMORY_POOLS=0"})), 0);
}

const bool kRuns = register_checks("run and time", [](const Strings& arguments) {
  ASSERT_TRUE(driver().is_stand_in);
  const Program tested = build("y = iota(4) * 3\noutput y", Device::cuda());
  std::vector<Timing> timings;
  EXPECT_EQ(run(tested, Call{}, {.timings = &timings})[0].numbers(), (Numbers{0, 3, 6, 9}));
  EXPECT_EQ(timings.size(), 1);
  EXPECT_EQ(tested.statistics().compiled, arguments[0] == "compiled" ? 1 : 0);
});

TEST_F(TwoReleases, AnOlderDriverGetsItsOwnNvrtcAndCacheEntries) {
  const TemporaryFolder folder;
  const std::string cache = "NORN_CACHE_DIR=" + folder.path().string();
  for (const std::string source : {"compiled", "cached"}) {
    EXPECT_EQ(await(start_child("run and time", {source}, {cache, old_nvrtc()})), 0);
    EXPECT_EQ(await(start_child("run and time", {source}, {cache, old_nvrtc(), old_driver()})), 0);
  }
}

TEST_F(TwoReleases, AnOlderGpuGetsAnNvrtcThatKnowsIt) {
  EXPECT_EQ(await(start_child("run and time", {"compiled"}, {old_nvrtc(), "NORN_SIM_ARCHITECTURE=70"})), 0);
}

const bool kIsRefused = register_checks("find no NVRTC", [](const Strings& words) {
  ASSERT_TRUE(driver().is_stand_in);
  EXPECT_TRUE(refuses(Error::Kind::device, words, [] { run(build(kTwoDraws, Device::cuda()), Call{}); }));
});

TEST_F(TwoReleases, TheErrorSaysWhyEachNvrtcDoesNotSuit) {
  const Strings words{"NVRTC 13.", "oldest architecture is sm_75", "NVRTC 12.0 cannot compile for sm_30", "Install"};
  EXPECT_EQ(await(start_child("find no NVRTC", words, {old_nvrtc(), "NORN_SIM_ARCHITECTURE=30"})), 0);
}

const bool kEmits = register_checks("emit PTX", [](const Strings& arguments) {
  EXPECT_TRUE(mentions(build(kTwoDraws, Device::cuda()).emit(Stage::ptx, {}, arguments[0]), {arguments[1]}));
});

TEST_F(TwoReleases, EmitChoosesByTheArchitectureAlone) {
  const Strings settings{old_nvrtc(), "NORN_CUDA_DRIVER=" + old_installation() + "/no-such-driver"};
  EXPECT_EQ(await(start_child("emit PTX", {"sm_70", ".version 8."}, settings)), 0);
  EXPECT_EQ(await(start_child("emit PTX", {"sm_90", ".version 9."}, settings)), 0);
}

TEST_F(Cuda, NvrtcWorksOffTheLoadersPath) {
  Dl_info loader{};
  ASSERT_NE(dladdr(reinterpret_cast<void*>(getauxval(AT_BASE)), &loader), 0);
  const std::string command = fmt::format("LD_LIBRARY_PATH= '{}' --inhibit-cache '{}' --child 'emit PTX' sm_90 .entry",
                                          loader.dli_fname, self().string());
  EXPECT_EQ(std::system(command.c_str()), 0);
}

}  // namespace
}  // namespace norn::test

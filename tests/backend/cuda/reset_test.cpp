// Contexts that the host resets or destroys while Norn's objects live. Each case has a process of its own.
#include <unistd.h>

#include "backend/cuda/host.h"

namespace norn::test {
namespace {

// One of everything that holds something of a context.
struct Holdings {
  explicit Holdings(Stream stream = nullptr) {
    tensor = draws.run({}, {.generator = &generator, .stream = stream})[0];
    expect_round_trip(round_trip);
  }

  Generator generator{kSeed};
  Program draws = build(kTwoDraws, Device::cuda()), round_trip = build(kRoundTrip, Device::cuda());
  Capture capture{generator, Device::cuda()};
  std::optional<Tensor> tensor;
};

void expect_nothing_undefined() {
  if (!driver().is_stand_in) return;
  EXPECT_EQ(counters().undefined_uses, 0) << NORN_DRIVER(norn_sim_last_fault)();
}

// As the CUDA runtime does.
void make_primary_current() {
  CUcontext primary = nullptr;
  CU(cuDevicePrimaryCtxRetain, &primary, 0);
  CU(cuCtxSetCurrent, primary);
}

const bool kEnds = register_checks("end with a reset", [](const Strings&) {
  ASSERT_GT(driver().gpus, 0);
  // Registered first, so it runs after the static destructor.
  std::atexit([] {
    expect_nothing_undefined();
    unsigned flags = 0;
    int active = 1;
    CU(cuDevicePrimaryCtxGetState, 0, &flags, &active);
    EXPECT_EQ(active, 0) << "a destructor started the context again";
    if (testing::UnitTest::GetInstance()->Failed()) _exit(1);
  });
  make_primary_current();
  static const Holdings lasting;
  const Holdings local;
  CU(cuDevicePrimaryCtxReset, 0);
});

TEST_F(Cuda, AProgramMayEndWithAReset) { EXPECT_EQ(await(start_child("end with a reset", {})), 0); }

const bool kGoesOn = register_checks("go on after a reset", [](const Strings& arguments) {
  ASSERT_GT(driver().gpus, 0);
  const std::string& host = arguments[0];
  if (host != "has no context") make_primary_current();
  std::optional<Holdings> old;
  for (int round = 0; round < 3; ++round) {
    old.emplace();
    CU(cuDevicePrimaryCtxReset, 0);
    if (host == "starts it again") make_primary_current();
    EXPECT_SAME(interpreted(kSeed, 0), run(old->draws, Call{})[0]);
    expect_round_trip(old->round_trip);
    EXPECT_TRUE(refuses(Error::Kind::device, {"Capture", "reset"}, [&] { old->capture.before_replay(nullptr); }));

    // New memory may have the addresses of the old, whose owners must leave it alone.
    Holdings fresh;
    old.reset();
    fresh.capture.before_replay(nullptr);
    expect_round_trip(fresh.round_trip);
    EXPECT_SAME(interpreted(kSeed, 0), Array::copy_of(*fresh.tensor));
  }
  expect_nothing_undefined();
});

TEST_F(Cuda, ProgramsRunAgainAfterAReset) {
  for (const std::string host : {"has no context", "leaves it dead", "starts it again"}) {
    EXPECT_EQ(await(start_child("go on after a reset", {host})), 0) << "the host " << host;
  }
}

TEST_F(StandIn, ProgramsRunAgainAfterAResetWithoutMemoryPools) {
  EXPECT_EQ(await(start_child("go on after a reset", {"leaves it dead"}, {"NORN_SIM_MEMORY_POOLS=0"})), 0);
}

const bool kDestroys = register_checks("destroy a context", [](const Strings&) {
  ASSERT_GT(driver().gpus, 0);
  const auto live_allocations = [] {
    const Tensor next(u8, {1}, Device::cuda());
    return driver().is_stand_in ? counters().live_allocations : 0;
  };
  const std::uint64_t before = live_allocations();
  {
    CUcontext context = push_new_context();
    CUstream stream = nullptr;
    CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    const Holdings holdings(stream);
    CU(cuStreamSynchronize, stream);
    CU(cuCtxDestroy, context);
    expect_round_trip(holdings.round_trip);
  }
  EXPECT_EQ(live_allocations(), before) << "a pool's memory outlasts the context, and is still Norn's to free";
  expect_nothing_undefined();
});

TEST_F(Cuda, ObjectsMayOutliveTheirContext) { EXPECT_EQ(await(start_child("destroy a context", {})), 0); }

}  // namespace
}  // namespace norn::test

// What a host program does with CUDA around Norn: its streams, contexts and graphs.
#pragma once

#include <cuda.h>

#include "backend/fixture.h"

namespace norn::test {

#define CU(name, ...) EXPECT_EQ(NORN_DRIVER(name)(__VA_ARGS__), CUDA_SUCCESS)

/// On the first GPU.
inline CUcontext push_new_context() {
  CUcontext context = nullptr;
#if CUDA_VERSION >= 13000
  CU(cuCtxCreate, &context, nullptr, 0, 0);
#else
  CU(cuCtxCreate, &context, 0, 0);
#endif
  return context;
}

/// A non-blocking stream of the first GPU's primary context, or of a new one. No context stays current.
class OwnStream {
 public:
  explicit OwnStream(bool new_context = false) : owns_context_(new_context) {
    if (!new_context) {
      CU(cuDevicePrimaryCtxRetain, &context, 0);
      CU(cuCtxPushCurrent, context);
    } else {
      context = push_new_context();
    }
    CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    CU(cuCtxPopCurrent, &context);
  }
  OwnStream(const OwnStream&) = delete;
  ~OwnStream() {
    inside([&] {
      CU(cuStreamSynchronize, stream);
      CU(cuStreamDestroy, stream);
    });
    if (owns_context_) {
      CU(cuCtxDestroy, context);
    }
  }

  void inside(const std::function<void()>& body) {
    CU(cuCtxPushCurrent, context);
    body();
    CU(cuCtxPopCurrent, &context);
  }

  CUcontext context = nullptr;
  CUstream stream = nullptr;

 private:
  bool owns_context_;
};

/// What `body` queues on a stream, ready to launch.
class Graph {
 public:
  Graph(OwnStream& own, const std::function<void()>& body) : own_(own) {
    own.inside([&] {
      CUgraph graph = nullptr;
      CU(cuStreamBeginCapture, own.stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
      EXPECT_NO_THROW(body());
      CU(cuStreamEndCapture, own.stream, &graph);
      CU(cuGraphInstantiateWithFlags, &ready_, graph, 0);
      CU(cuGraphDestroy, graph);
    });
  }
  Graph(const Graph&) = delete;
  ~Graph() {
    own_.inside([&] { CU(cuGraphExecDestroy, ready_); });
  }
  void launch() {
    own_.inside([&] { CU(cuGraphLaunch, ready_, own_.stream); });
  }

 private:
  OwnStream& own_;
  CUgraphExec ready_ = nullptr;
};

inline const std::string kTwoDraws = "y = segment_boundary(uniform([1000])) + normal([1000])\noutput y";

/// The result of kTwoDraws.
inline Array interpreted(std::uint64_t seed, std::uint64_t offset) {
  Generator generator(seed, offset);
  return execute(build(kTwoDraws, Device::reference()), {}, {.generator = &generator})[0];
}

/// Copies through staging memory, both ways.
inline const std::string kRoundTrip = R"(
input x: i32[100] on "cpu"
y = on_device(on_device(on_device(x + 1, "cpu") * 2, "cuda") + x, "cpu")
output y)";

inline void expect_round_trip(const Program& program, Stream stream = nullptr) {
  const Array threes(i32, {100}, {3});
  const Tensor y = program.run({threes.view()}, {.stream = stream})[0];
  EXPECT_SAME(Array(i32, {100}, {11}), Array::copy_of(y));
}

/// Lets `start_child` run `body`, whose expectations decide the exit status.
inline bool register_checks(const std::string& name, void (*body)(const Strings& arguments)) {
  return register_child(name, [body](const Strings& arguments) {
    const testing::UnitTest& results = *testing::UnitTest::GetInstance();
    EXPECT_NO_THROW(body(arguments));
    return results.Failed() ? 1 : 0;
  });
}

}  // namespace norn::test

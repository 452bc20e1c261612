// Calls that must be refused with nothing done, and the caller's memory: overlap, workspaces and allocators.
#include <mutex>

#include "backend/fixture.h"

namespace norn::test {
namespace {

using enum Error::Kind;

const std::string kTwoSegments = "dim N\ninput x: f32[N]\ny = segment_boundary(dropout(x, 0.5)) + 1\noutput y";

TEST_P(BackEnd, ARefusedCallNamesTheCauseAndDoesNothing) {
  const Program tested = program(R"(dim R, C
    require C % 4 == 0
    input x: f32[R, C]
    input weight: f32[C]
    input steps: i64[]
    scalar p: f64
    y = dropout(x * weight, p)
    update steps = steps + 1
    output y)");
  const Array stale(f32, {2, 8}, {-9});
  const Buffer x(Array(f32, {2, 8}, {1}), memory()), weight(Array(f32, {8}, {1}), memory()), y(stale, memory());
  const Buffer counter(Array(i64, {}), memory());
  const TensorView steps = counter.view();
  const auto as = [](const Buffer& buffer, DType dtype, Extents sizes) {
    return TensorView(buffer.view().data, dtype, sizes, memory());
  };
  Generator generator(kSeed, 12);
  const auto expect_refusal = [&](const Strings& words, List<Argument> arguments, List<TensorView> outputs,
                                  bool seeded = true) {
    EXPECT_TRUE(refuses(argument, words,
                        [&] { tested.run_into(arguments, outputs, {.generator = seeded ? &generator : nullptr}); }));
    EXPECT_EQ(generator.offset(), 12);
    EXPECT_SAME(stale, y.read());
    EXPECT_EQ(counter.read()[0], 0);
  };
  expect_refusal({"'x'", "f32", "i32"}, {as(x, i32, {2, 8}), weight.view(), steps, 0.5}, {y.view()});
  expect_refusal({"'x'", "rank 2", "rank 1"}, {as(x, f32, {16}), weight.view(), steps, 0.5}, {y.view()});
  expect_refusal({"'weight'", "4", "8"}, {x.view(), as(weight, f32, {4}), steps, 0.5}, {y.view()});
  expect_refusal({"axis 1", "'x'", "4", "6"}, {as(x, f32, {2, 6}), as(weight, f32, {6}), steps, 0.5},
                 {as(y, f32, {2, 6})});
  expect_refusal({"'x'", "negative"}, {as(x, f32, {-2, 8}), weight.view(), steps, 0.5}, {y.view()});
  expect_refusal({"'x'", "null"}, {TensorView(nullptr, f32, {2, 8}, memory()), weight.view(), steps, 0.5}, {y.view()});
  const Device elsewhere = on_cuda() ? Device::cpu() : Device::cuda();
  expect_refusal({"'x'", "cuda:0", "cpu"},
                 {TensorView(x.view().data, f32, {2, 8}, elsewhere), weight.view(), steps, 0.5}, {y.view()});
  expect_refusal({"4 arguments", "3"}, {x.view(), weight.view(), steps}, {y.view()});
  expect_refusal({"'weight'", "tensor"}, {x.view(), 1.0, steps, 0.5}, {y.view()});
  expect_refusal({"'p'", "number"}, {x.view(), weight.view(), steps, x.view()}, {y.view()});
  expect_refusal({"[0, 1]", "1.5"}, {x.view(), weight.view(), steps, 1.5}, {y.view()});
  expect_refusal({"1 output", "2"}, {x.view(), weight.view(), steps, 0.5}, {y.view(), y.view()});
  expect_refusal({"'y'", "axis 0", "2", "1"}, {x.view(), weight.view(), steps, 0.5}, {as(y, f32, {1, 8})});
  expect_refusal({"'y'", "f32", "f16"}, {x.view(), weight.view(), steps, 0.5}, {as(y, f16, {2, 8})});
  expect_refusal({"generator"}, {x.view(), weight.view(), steps, 0.5}, {y.view()}, false);

  tested.run_into({x.view(), weight.view(), steps, 0.0}, {y.view()}, {.generator = &generator});
  EXPECT_SAME(x.read(), y.read());
  EXPECT_EQ(counter.read()[0], 1);
  EXPECT_EQ(generator.offset(), 16);
}

TEST(Text, ASyntaxErrorGivesItsPlace) {
  EXPECT_TRUE(refuses(syntax, {"model.norn:2:", "y = x +* 2"},
                      [] { parse("input x: f32[4]\ny = x +* 2\n", {.file = "model.norn"}); }));
}

TEST(Passes, AFailureHalfwayLeavesTheFusionAsItWas) {
  const Fusion fusion = parse("input x: f32[4]\nunused = x + 1\nsame = x * 1\ny = same + (2 + 3)\noutput y");
  const std::string text = to_string(fusion), primitives = compile(fusion).emit(Stage::primitives, {});
  const auto fail_late = [](std::string_view, std::string_view line) {
    if (line.find("simplify") != std::string_view::npos) throw Error(Error::Kind::internal, "planted");
  };
  EXPECT_TRUE(refuses(Error::Kind::internal, {"planted"}, [&] { compile(fusion, {.log = fail_late}); }));
  EXPECT_EQ(to_string(fusion), text);
  EXPECT_TRUE(mentions(text, {"unused = ", "same = "}));
  EXPECT_EQ(compile(fusion).emit(Stage::primitives, {}), primitives);
}

TEST_P(BackEnd, OverlapIsRefusedButInterleavingIsNot) {
  const Program tested = program("input x: f32[4, 8]\ninput state: f32[4, 8]\ny = x + 1\nupdate state = x\noutput y");
  const Array before = Array::counting(f32, {12, 8});
  const Buffer buffer(before, memory());
  const auto at = [&](int first, Extents strides) {
    return TensorView(static_cast<float*>(buffer.view().data) + first, f32, {4, 8}, strides, memory());
  };
  const auto expect_refusal = [&](const Strings& words, const TensorView& x, const TensorView& state,
                                  const TensorView& y) {
    EXPECT_TRUE(refuses(argument, words, [&] { tested.run_into({x, state}, {y}); }));
    EXPECT_SAME(before, buffer.read());
  };
  const TensorView low = at(0, {8, 1}), middle = at(32, {8, 1}), high = at(64, {8, 1});
  expect_refusal({"'y'", "overlap", "'x'"}, low, middle, low);
  expect_refusal({"'y'", "overlap", "'state'"}, low, middle, at(63, {8, 1}));
  expect_refusal({"'y'", "overlap", "'state'"}, low, middle, at(94, {-8, -1}));
  expect_refusal({"'state'", "overlap", "'x'"}, low, at(31, {8, 1}), high);
  expect_refusal({"'y'", "overlap itself"}, low, middle, at(64, {0, 1}));
  expect_refusal({"'state'", "overlap itself"}, low, at(32, {7, 1}), high);

  tested.run_into({at(0, {24, 1}), at(8, {24, 1})}, {at(16, {24, 1})});
  const Array after = buffer.read();
  for (int i = 0; i < 96; ++i) EXPECT_EQ(after[i], i / 24 * 24 + i % 8 + (i % 24 >= 16)) << i;
}

TEST_P(Compiled, TemporariesShareTheWorkspace) {
  std::string text = "dim N\ninput v0: f32[N]\n";
  for (int i = 0; i < 12; ++i) text += fmt::format("v{} = segment_boundary(flip(v{}, 0) + 1)\n", i + 1, i);
  const Program tested = program(text + "output v12");
  const std::size_t bytes = tested.workspace_bytes(placeholders(tested, {{"N", 4096}}));
  EXPECT_EQ(bytes, 2 * 4096 * sizeof(float));
  const Array x = Array::counting(f32, {4096});
  const Array y = execute(tested, {{x}}, {}, true)[0];
  for (int i = 0; i < 4096; ++i) ASSERT_EQ(y[i], i + 12);

  const Buffer small(Array(u8, {static_cast<std::int64_t>(bytes) - 1}), memory());
  EXPECT_TRUE(refuses(argument, {"workspace", std::to_string(bytes)},
                      [&] { execute(tested, {{x}}, {.workspace = small.view().data, .workspace_bytes = bytes - 1}); }));
}

TEST_P(Compiled, AHostsMemoryIsAlignedToSixteenBytes) {
  const Program tested = program("dim N\ninput x: f32[N]\ny = segment_boundary(x + 1) * 2\noutput y");
  const Call call{{Array(f32, {4096}, {3})}};
  const std::size_t bytes = tested.workspace_bytes(placeholders(tested, {{"N", 4096}}));
  const Tensor block(u8, {static_cast<std::int64_t>(bytes) + 16}, memory());
  struct Fixed : Allocator {
    void* allocate(std::size_t, Device, Stream) override { return address; }
    void deallocate(void*, std::size_t, Device, Stream) noexcept override {}
    void* address = nullptr;
  } allocator;
  const auto with_workspace = [&] {
    return execute(tested, call, {.workspace = allocator.address, .workspace_bytes = bytes});
  };
  const auto with_allocator = [&] { return execute(tested, call, {.allocator = &allocator}); };

  allocator.address = block.data<char>() + 16;
  EXPECT_SAME(Array(f32, {4096}, {8}), with_workspace()[0]);
  EXPECT_SAME(Array(f32, {4096}, {8}), with_allocator()[0]);
  allocator.address = block.data<char>() + 8;
  EXPECT_TRUE(refuses(argument, {"workspace", "aligned to 16 bytes"}, with_workspace));
  EXPECT_TRUE(refuses(Error::Kind::memory, {"allocator", "aligned to 16 bytes"}, with_allocator));
}

TEST_P(Compiled, ARunCanRefuseToCompile) {
  const Program tested = program(kTwoSegments);
  const Call call{{Array(f32, {64}, {1})}};
  Generator generator;
  EXPECT_TRUE(
      refuses(argument, {"prepare"}, [&] { execute(tested, call, {.generator = &generator, .compile = false}); }));
  EXPECT_EQ(generator.offset(), 0);
  tested.prepare(placeholders(tested, {{"N", 128}}));
  EXPECT_SAME(run(build(kTwoSegments, Device::reference()), call)[0], run(tested, call, {.compile = false})[0]);
}

/// Takes its memory from tensors of its own, and can fail.
class CountingAllocator : public Allocator {
 public:
  void* allocate(std::size_t bytes, Device device, Stream stream) override {
    const std::lock_guard lock(mutex_);
    if (++calls == failing_call) return nullptr;
    Tensor memory(u8, {static_cast<std::int64_t>(bytes)}, device, stream);
    return live.emplace(memory.data(), memory).first->first;
  }
  void deallocate(void* data, std::size_t bytes, Device device, Stream) noexcept override {
    const std::lock_guard lock(mutex_);
    const auto found = live.find(data);
    ASSERT_NE(found, live.end());
    EXPECT_EQ(found->second.view().sizes[0], bytes);
    EXPECT_EQ(found->second.view().device, device);
    live.erase(found);
  }

  int calls = 0, failing_call = 0;
  std::map<void*, Tensor> live;

 private:
  std::mutex mutex_;
};

TEST_P(BackEnd, TensorMemoryComesFromTheAllocatorAndGoesBack) {
  const Program tested =
      program("dim N\ninput x: f32[N]\ny = segment_boundary(x - 1) + 2\nz = dropout(x, 0.5)\noutput y, z");
  const Buffer x(Array(f32, {100}, {3}), memory());
  CountingAllocator allocator;
  Generator generator;
  const auto run_at = [&](int size) {
    const std::vector<Tensor> results = tested.run({TensorView(x.view().data, f32, {size}, memory())},
                                                   {.generator = &generator, .allocator = &allocator});
    EXPECT_EQ(allocator.live.size(), 2);
    for (const Tensor& result : results) EXPECT_TRUE(allocator.live.contains(result.data()));
    EXPECT_SAME(Array(f32, {size}, {4}), Array::copy_of(results[0]));
  };
  for (int size = 1; size <= 100; ++size) run_at(size);
  EXPECT_EQ(allocator.live.size(), 0);
  // Two outputs, and a workspace where there are segments.
  const int allocations = on_reference() ? 2 : 3;
  EXPECT_EQ(allocator.calls, 100 * allocations);

  for (int failing = 1; failing <= allocations; ++failing) {
    allocator.failing_call = allocator.calls + failing;
    const std::uint64_t offset = generator.offset();
    EXPECT_TRUE(refuses(Error::Kind::memory, {"allocate"}, [&] { run_at(50); }));
    EXPECT_EQ(allocator.live.size(), 0);
    EXPECT_EQ(generator.offset(), offset);
    run_at(50);
  }
}

TEST_P(Compiled, AWorkspaceLeavesNothingToAllocate) {
  CountingAllocator allocator;
  Generator generator;
  execute(program(kTwoSegments), {{Array(f32, {64})}}, {.generator = &generator, .allocator = &allocator}, true);
  execute(program(workload("dropout")), {{Array(f32, {8, 64})}}, {.generator = &generator, .allocator = &allocator});
  EXPECT_EQ(allocator.calls, 0);
}

}  // namespace
}  // namespace norn::test

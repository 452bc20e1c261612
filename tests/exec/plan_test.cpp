// Running plans: the order of segments, the generator's positions, and the workspace.
#include <fmt/format.h>
#include <gtest/gtest.h>
#include <norn/ops.h>

#include <algorithm>
#include <numeric>

#include "exec/state.h"

namespace norn::exec {
namespace {

using Bytes = std::vector<std::string>;
const CompileOptions kReference{.device = Device::reference()};

Bytes run(const Program& program, List<Argument> arguments, RunOptions options = {}) {
  Generator generator(42, 8);
  options.generator = &generator;
  Bytes outputs;
  for (const Tensor& tensor : program.run(arguments, options)) {
    outputs.emplace_back(tensor.data<char>(), tensor.view().element_count() * size_of(tensor.view().dtype));
  }
  EXPECT_EQ(generator.offset(), 8 + 4 * program.signature().positions);
  return outputs;
}

Tensor ramp(Extents sizes) {
  Tensor tensor(f32, sizes);
  for (int i = 0; i < tensor.view().element_count(); ++i) tensor.data<float>()[i] = static_cast<float>(i % 23) / 7 - 1;
  return tensor;
}

TEST(Draws, FourIndependentOnesHaveTheSameBitsUnderEverySegmentation) {
  const std::string draws =
      "dim n\nscalar center: f64\nscalar spread: f64\n"
      "a = normal([n], f32, mean=center, std=spread)\nb = normal([n], f64, mean=center, std=spread)\n"
      "c = normal([n], f32)\nd = normal([n], f64)\noutput a, b, c, d\n";
  const Fusion fusion = parse(draws);
  const std::vector<Argument> arguments{0.25, 3.0, 1001};
  const Bytes expected = run(compile(fusion, kReference), arguments);
  EXPECT_EQ(run(compile(fusion), arguments), expected);
  EXPECT_EQ(run(compile(fusion, {.fuse = false}), arguments), expected);

  // A common reader draws all four into one kernel.
  const Fusion joined = parse(draws + "e = a + b + c + d\noutput e");
  ASSERT_EQ(plan_fusion(joined, {}).plan.segments.size(), 1);
  Bytes fused = run(compile(joined), arguments);
  fused.pop_back();
  EXPECT_EQ(fused, expected);

  const Planned planned = plan_fusion(fusion, {.rng_order = RngOrder::relaxed});
  ASSERT_EQ(planned.plan.segments.size(), 4);
  std::array order{0, 1, 2, 3};
  do {
    Planned shuffled = planned;
    for (int s = 0; s < order.size(); ++s) shuffled.plan.segments[s] = planned.plan.segments[order[s]];
    const Program program(std::make_shared<Program::State>(std::move(shuffled), CompileOptions{}));
    EXPECT_EQ(run(program, arguments), expected) << fmt::format("{}", fmt::join(order, " "));
  } while (std::ranges::next_permutation(order).found);
}

TEST(Draws, RelaxingTheOrderKeepsTheValues) {
  const Fusion fusion = parse(
      "dim n\ninput t0: f32[n]\nt1 = normal([n])\nt2 = normal([n])\n"
      "t4 = segment_boundary(t0 + t2)\nt5 = t1 * t4\noutput t5");
  const Program ordered = compile(fusion), relaxed = compile(fusion, {.rng_order = RngOrder::relaxed});
  EXPECT_NE(ordered.explain().find("order edge"), std::string::npos) << ordered.explain();
  EXPECT_EQ(relaxed.explain().find("order edge"), std::string::npos) << relaxed.explain();
  const Tensor t0 = ramp({77});
  const Bytes expected = run(compile(fusion, kReference), {t0});
  EXPECT_EQ(run(ordered, {t0}), expected);
  EXPECT_EQ(run(relaxed, {t0}), expected);
}

TEST(Draws, RemovingAnUnusedOneChangesNoOther) {
  const std::string draws = "a = uniform([50])\nb = uniform([50])\nc = uniform([50])\n";
  const Bytes all = run(compile(parse(draws + "output a, b, c")), {});
  EXPECT_TRUE(all[0] != all[1] && all[1] != all[2] && all[0] != all[2]);
  EXPECT_EQ(run(compile(parse(draws + "output a, c")), {}), (Bytes{all[0], all[2]}));
}

TEST(Compile, AProgramKeepsItsGraphWhenTheFusionGrows) {
  Fusion fusion;
  const Value x = iota(fusion, 3) + 1;
  fusion.output("a", x);
  const Program before = compile(fusion, kReference);
  const Bytes expected = run(before, {});
  fusion.output("b", x * 2);
  EXPECT_EQ(run(before, {}), expected);
  EXPECT_EQ(run(compile(fusion, kReference), {}).size(), 2);
}

TEST(Emit, TheSameTextGivesTheSameSource) {
  const std::string text =
      "dim m, n\ninput x: f32[m, n]\ninput w: f32[n]\ng = dropout(x, 0.1)\n"
      "dx, dw, db = layer_norm_backward(g, x, w)\ny = transpose(dx, 0, 1) * sum(dw)\noutput y, db";
  const Tensor x = ramp({200, 96}), w = ramp({96});
  const Program first = compile(parse(text));
  // The second program has other addresses, and has seen another call.
  const Program second = compile(parse(text));
  EXPECT_NE(second.emit(Stage::kernel, {ramp({1, 3}), ramp({3})}), "");
  EXPECT_EQ(first.explain(Format::json), second.explain(Format::json));
  for (const Stage stage : {Stage::kernel, Stage::llvm, Stage::cuda}) {
    EXPECT_EQ(first.emit(stage, {x, w}), second.emit(stage, {x, w}));
  }
}

TEST(Recomputing, ValuesUnderAGatherOrSeveralViewsEqualTheInterpreter) {
  const Fusion fusion = parse(
      "dim m, k\ninput x: f32[m, 2 * k]\nt = randint([m, 1], -3 * k, 3 * k)\n"
      "loss = take_along_axis(log_softmax(x), t, 1)\nq = rms_norm(x)\n"
      "y = q + concat([-slice(q, 1, k, 2 * k), slice(q, 1, 0, k)], 1)\n"
      "z = where(isnan(loss), 0, loss)\noutput y, z");
  ASSERT_EQ(plan_fusion(fusion, {}).plan.segments.size(), 1);
  const Program program = compile(fusion), reference = compile(fusion, kReference);
  for (const Tensor& x : {ramp({19, 150}), ramp({2, 40000})}) EXPECT_EQ(run(program, {x}), run(reference, {x}));
}

// Ten steps with a boundary after each. The last also adds the values in `kept`.
Fusion steps(const std::string& kept) {
  std::string text = "dim n\ninput v0: f32[n]\n";
  for (int i = 1; i <= 10; ++i) text += fmt::format("v{} = segment_boundary(flip(v{}, 0) * 1.5)\n", i, i - 1);
  return parse(text + "y = v10 + " + kept + "\noutput y");
}

TEST(Workspace, TemporariesShareMemoryWhenTheirLifetimesDoNotMeet) {
  constexpr std::size_t kBytes = 4096;
  const Tensor x = ramp({kBytes / sizeof(float)});
  const std::pair<const char*, std::size_t> cases[] = {{"v0", 2}, {"v1", 3}, {"v1 + v4 + v7", 5}};
  for (const auto& [kept, buffers] : cases) {
    const Program program = compile(steps(kept));
    ASSERT_EQ(program.workspace_bytes({x}), buffers * kBytes) << kept;
    const Tensor workspace(u8, {static_cast<std::int64_t>((buffers + 1) * kBytes)});
    const std::span<char> memory(workspace.data<char>(), (buffers + 1) * kBytes);
    std::ranges::fill(memory, '?');
    EXPECT_EQ(run(program, {x}, {.workspace = memory.data(), .workspace_bytes = buffers * kBytes}),
              run(compile(steps(kept), kReference), {x}));
    EXPECT_EQ(std::ranges::count(memory.last(kBytes), '?'), kBytes);
  }
}

}  // namespace
}  // namespace norn::exec

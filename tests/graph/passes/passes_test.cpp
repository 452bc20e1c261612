// The graph passes: what each removes, and that none changes a bit.
#include "graph/passes/passes.h"

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <norn/custom.h>

#include <algorithm>
#include <cstring>
#include <random>

#include "backend/reference/interpreter.h"
#include "frontend/ops/builder.h"
#include "graph/evaluate.h"

namespace norn::passes {
namespace {

using graph::Op;

const std::string kInputs =
    "dim N, M\ninput x: f32[N, M]\ninput h: f16[N, M]\ninput i: i32[N, M]\ninput c: bool[N, M]\n";

graph::Graph graph_of(const std::string& text, const Registry* registry = nullptr) {
  return ops::graph_of(parse(text, {.registry = registry}));
}

int count(const graph::Graph& graph, Op op) {
  return static_cast<int>(std::ranges::count(graph.nodes, op, &graph::Node::op));
}

/// The operations that remain of `y = expression`, without the leaves.
std::string remains(const std::string& expression) {
  std::string names;
  for (const graph::Node& node : optimize(graph_of(kInputs + "y = " + expression + "\noutput y")).nodes) {
    if (!graph::is(node.op, graph::OpClass::leaf))
      names += (names.empty() ? "" : " ") + std::string(graph::info(node.op).name);
  }
  return names;
}

TEST(Passes, RemoveWhatChangesNothing) {
  for (const char* expression : {"x * 1",
                                 "1 * x / 1",
                                 "x - 0",
                                 "x + -0.0",
                                 "i + 0",
                                 "-(-x)",
                                 "~(~c)",
                                 "(c & true) | false",
                                 "c & c",
                                 "i << 0",
                                 "where(true, x, 2)",
                                 "where(c, x, x)",
                                 "where(c, true, false)",
                                 "cast(cast(h, f32), f16)",
                                 "cast(cast(i, f64), i32)",
                                 "cast(cast(c, bf16), bool)",
                                 "h * 1",
                                 "transpose(transpose(x, 0, 1), 0, 1)",
                                 "reshape(reshape(x, [N * M]), [N, M])",
                                 "flip(flip(x, 1), 1)",
                                 "pad(x, 0, 0, 0)",
                                 "x * full([N, M], 1)"}) {
    EXPECT_EQ(remains(expression), "") << expression;
  }
}

TEST(Passes, KeepWhatChangesABit) {
  EXPECT_EQ(remains("x + 0"), "add");
  EXPECT_EQ(remains("x * 0"), "mul");
  EXPECT_EQ(remains("x - x"), "sub");
  EXPECT_EQ(remains("x / 3"), "div");
  EXPECT_EQ(remains("cast(cast(x, f16), f32)"), "cast cast");
  EXPECT_EQ(remains("cast(cast(i, f32), i32)"), "cast cast");
  EXPECT_EQ(remains("cast(cast(h, bf16), f16)"), "cast cast");
  EXPECT_EQ(remains("bitcast(bitcast(i, f32), i32)"), "bitcast bitcast");
  EXPECT_EQ(remains("sum(reshape(x, [N * M, 1]), 0)"), "reshape sum");
}

TEST(Passes, FoldAndMerge) {
  EXPECT_EQ(remains("x * (exp(full([N, M], 2)) + full([M], 1))"), "mul");
  EXPECT_EQ(remains("x / 4"), "mul");
  EXPECT_EQ(remains("exp(x) + exp(x * 1)"), "exp add");
  EXPECT_EQ(remains("uniform([N]) - uniform([N])"), "draw draw sub");
  EXPECT_EQ(remains("uniform([N], key=philox_key(7)) - uniform([N], key=philox_key(7))"), "draw sub");
}

TEST(Passes, GiveEqualSizesOneForm) {
  const graph::Graph graph = optimize(graph_of(R"(dim A, B, H, K
input x: f32[A, H]
input y: f32[B, H]
input z: f32[K, H]
s = reshape(x + y, [A, H / 8, 8])
t = reshape(s, [B, 8 * (H // 8)]) * broadcast_to(sum(z, 0), [A, H])
u = z * 2
require K == 1
output t, u)"));
  const graph::Shape shape = graph[graph.parameters[0].node].shape;
  EXPECT_EQ(graph[graph.parameters[1].node].shape, shape);
  EXPECT_EQ(graph[graph.outputs[0].node].shape, shape);
  EXPECT_EQ(graph[graph.outputs[1].node].shape, (graph::Shape{1, shape[1]}));
  EXPECT_EQ(count(graph, Op::reshape), 0);
}

TEST(Passes, JoinSizesThatAreEqualOnlyByProof) {
  graph::Graph graph;
  const sym::Expr n = sym::Expr::symbol(graph.dims.declare("N"));
  const graph::NodeId first = graph.add({.op = Op::iota, .dtype = i64, .shape = {n - sym::floor_div(n, 2)}});
  const graph::NodeId second = graph.add({.op = Op::iota, .dtype = i64, .shape = {sym::ceil_div(n, 2)}});
  graph.outputs.push_back(
      {"y", graph.add({.op = Op::add, .dtype = i64, .shape = graph[first].shape, .operands = {first, second}})});
  const graph::Graph result = optimize(graph);
  EXPECT_EQ(count(result, Op::iota), 1);
  EXPECT_TRUE(result.dims.requirements().empty());
}

TEST(Passes, KeepParametersChecksLabelsAndSideEffects) {
  Registry registry;
  CustomOp op{
      .shape_rule = [](std::span<const Value> in) { return std::vector<CustomOp::Result>{{f32, in[0].shape()}}; },
      .cpu = [](const CustomCall&) {}};
  registry.add("pure", op);
  op.nondeterministic = true;
  registry.add("noisy", op);
  const graph::Graph before = graph_of(kInputs + R"(scalar p: f64
unused = dropout(x, p)
a = noisy(x)
b = noisy(x)
dead = pure(exp(x))
y = pure(x) + pure(x)
output y)",
                                       &registry);
  std::vector<std::string> stages;
  const graph::Graph graph =
      optimize(before, [&](std::string_view pass, const graph::Graph&) { stages.emplace_back(pass); });
  EXPECT_EQ(stages.back(), "remove_dead_code");
  EXPECT_EQ(count(graph, Op::custom), 3);
  EXPECT_EQ(count(graph, Op::draw) + count(graph, Op::exp), 0);
  EXPECT_EQ(count(graph, Op::input), 4);
  EXPECT_EQ(graph.checks.size(), 1);
  EXPECT_EQ(graph.positions, 1);
  EXPECT_EQ(graph.labels[graph.outputs[0].node].name, "y");
}

TEST(Passes, TakeVeryLongChains) {
  graph::Graph graph = graph_of(kInputs);
  graph::NodeId last = 0;
  for (int i = 0; i < 100000; ++i)
    last = graph.add({.op = i < 50000 ? Op::neg : Op::sin, .shape = graph[0].shape, .operands = {last}});
  graph.outputs.push_back({"y", last});
  EXPECT_EQ(optimize(graph).size(), 4 + 50000);
}

/// Every output element on inputs full of special values, with all NaNs made alike.
std::vector<Bits> results(const graph::Graph& graph) {
  constexpr double kValues[] = {0.0, -0.0, 1, -1, 0.1, 1e-45, 3e38, -65504, 16777217, -129, INFINITY, NAN};
  const std::int64_t symbols[] = {3, 4};
  std::vector<std::vector<Bits>> memory;
  const auto view = [&](const graph::Node& node) {
    TensorView matrix;
    matrix.data = memory.emplace_back(12).data();
    matrix.dtype = node.dtype;
    matrix.rank = 2;
    matrix.sizes = {3, 4};
    matrix.strides = {4, 1};
    return matrix;
  };
  std::vector<reference::Argument> arguments;
  for (const graph::Parameter& parameter : graph.parameters) {
    const TensorView input = view(graph[parameter.node]);
    for (int i = 0; i < 12; ++i) {
      const Bits bits = graph::from_double(kValues[(i + 5 * arguments.size()) % 12], input.dtype);
      std::memcpy(static_cast<char*>(input.data) + i * byte_width(input.dtype), &bits, byte_width(input.dtype));
    }
    arguments.emplace_back(input);
  }
  std::vector<TensorView> outputs;
  for (const graph::Output& output : graph.outputs) outputs.push_back(view(graph[output.node]));
  reference::run(graph, {.symbols = symbols, .arguments = arguments, .outputs = outputs});
  std::vector<Bits> elements;
  for (const TensorView& output : outputs) {
    for (int i = 0; i < 12; ++i) {
      Bits bits = 0;
      std::memcpy(&bits, static_cast<const char*>(output.data) + i * byte_width(output.dtype),
                  byte_width(output.dtype));
      const double value = graph::to_double(bits, output.dtype);
      elements.push_back(value == value ? bits : ~Bits{0});
    }
  }
  return elements;
}

TEST(Passes, ChangeNoBitOfRandomFusions) {
  // {0} and {1} are values, {2} is a literal and {3} a dtype. Every value has the shape [N, M].
  const std::vector<const char*> forms = {"{0} + {2}",
                                          "{0} - {2}",
                                          "{2} - {0}",
                                          "{0} * {2}",
                                          "{0} / {2}",
                                          "{0} + {1}",
                                          "{0} * {1}",
                                          "-{0}",
                                          "-(-{0})",
                                          "abs(abs({0}))",
                                          "~{0}",
                                          "{0} & {1}",
                                          "{0} | {2}",
                                          "{0} & {2}",
                                          "{0} ^ {2}",
                                          "{0} >> {2}",
                                          "{0} == {2}",
                                          "{0} != {2}",
                                          "maximum({0}, {1})",
                                          "trunc_div({0}, {2})",
                                          "cast({0}, {3})",
                                          "cast({0}, {3})",
                                          "cast(cast({0}, {3}), f32)",
                                          "cast(cast({0}, {3}), f16)",
                                          "cast(cast({0}, {3}), i32)",
                                          "cast(cast({0}, {3}), bool)",
                                          "bitcast({0}, {3})",
                                          "where(~c, {0}, {1})",
                                          "where({0} > {1}, {0}, {2})",
                                          "full([N, M], {2}, {3})",
                                          "flip({0}, 0)",
                                          "flip(flip({0}, 1), 0)",
                                          "flip(flip({0}, 1), 1)",
                                          "reshape(transpose({0}, 0, 1), [N, M])",
                                          "reshape(permute(permute(unsqueeze({0}, 0), [2, 0, 1]), [0, 2, 1]), [N, M])",
                                          "slice(slice(pad({0}, 1, 3, 1, {2}), 1, 1, M + 4), 1, 1, M + 1)",
                                          "broadcast_to(broadcast_to(sum({0}, 0), [1, M]), [N, M])"};
  const std::vector<const char*> literals = {"0",    "1",    "-1",   "0.0",   "-0.0", "1.0",
                                             "0.25", "-8.0", "true", "false", "255"};
  const std::vector<const char*> dtypes = {"bool", "i8",  "u8",  "i16",  "i32", "u32",
                                           "i64",  "u64", "f16", "bf16", "f32", "f64"};
  std::mt19937 random(1);
  const auto any = [&](const auto& list) { return list[random() % list.size()]; };
  int removed = 0;
  for (int trial = 0; trial < 150; ++trial) {
    std::string text = kInputs;
    std::vector<std::string> values = {"x", "h", "i", "c"};
    while (values.size() < 14) {
      const std::string name = fmt::format("v{}", values.size()), first = any(values), second = any(values);
      const char *literal = any(literals), *dtype = any(dtypes);
      const std::string line = name + " = " + fmt::format(fmt::runtime(any(forms)), first, second, literal, dtype) +
                               "\noutput " + name + "\n";
      try {
        parse(text + line);
      } catch (const Error& error) {
        ASSERT_NE(error.kind(), Error::Kind::internal) << error.what();
        continue;  // The operation does not take these dtypes.
      }
      text += line;
      values.push_back(name);
    }
    const graph::Graph before = graph_of(text), after = optimize(before);
    ASSERT_EQ(results(after), results(before)) << text;
    removed += before.size() - after.size();
  }
  EXPECT_GT(removed, 500);
}

}  // namespace
}  // namespace norn::passes

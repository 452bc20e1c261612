// The C++ builder: names, handles, requirements, rollback, custom operations and limits.
#include <cfenv>

#include "evaluate.h"
#include "frontend/ops/builder.h"

namespace norn::testing {
namespace {

#define EXPECT_REFUSED(action, words) EXPECT_TRUE(contains(error_of([&] { action; }), words))

std::string state_of(const Fusion& fusion) {
  const graph::Graph& graph = ops::graph_of(fusion);
  return to_string(fusion) + to_string(graph) + std::to_string(graph.positions) + " " +
         std::to_string(graph.dims.requirements().size());
}

TEST(Fusion, PrintsTheCallsThatBuiltIt) {
  Fusion f;
  const Dim rows = f.dim("rows"), width = f.dim("width", 1, 4096);
  f.require(width % 8 == 0);
  const Value x = f.input("x", bf16, {rows, width}), count = f.input("t1", i64, {}, "cpu"), p = f.scalar("p", f64);
  const Value y = rms_norm(x + dropout(x, p), {}, 1e-6);
  f.output("y", y);
  f.output("again", y);
  f.output("width", width);
  f.update(count, count + 2 * rows);
  EXPECT_EQ(to_string(f), R"(norn 1
dim rows
dim width in [1, 4096]
require width % 8 == 0
input x: bf16[rows, width]
input t1: i64[] on "cpu"
scalar p: f64
t2 = dropout(x, p)
t3 = x + t2
y = rms_norm(t3, eps=1e-06)
output y
again = y
output again, width
t4 = t1 + (2 * rows)
update t1 = t4
)");
  EXPECT_EQ(to_string(parse(to_string(f))), to_string(f));
  EXPECT_EQ(y.dtype(), bf16);
  EXPECT_EQ(to_string(y.shape()[1]), "width");
}

TEST(Fusion, RefusesBadAndRepeatedNames) {
  Fusion f;
  const Value x = f.input("x", f32, {f.dim("n")});
  EXPECT_REFUSED(f.dim("x"), "dim: the name 'x' is already taken");
  EXPECT_REFUSED(f.scalar("n", f32), "already taken");
  EXPECT_REFUSED(f.output("x", x + 1), "already taken");
  for (const char* name : {"", "1a", "a b", "a\"", "../x"}) EXPECT_REFUSED(f.output(name, x), "is no identifier");
  EXPECT_REFUSED(f.input("f32", f32, {}), "reserved word");
  EXPECT_REFUSED(f.dim(std::string(256, 'a')), "the limit is 255");
  f.output("x", x);
  EXPECT_REFUSED(f.output("x", x), "already an output");
}

TEST(Fusion, RefusesForeignEmptyAndStaleHandles) {
  Fusion f, other;
  const Dim n = f.dim("n"), m = other.dim("m");
  const Value x = f.input("x", f32, {n}), y = other.input("y", f32, {m});
  EXPECT_REFUSED(x + y, "add: its arguments belong to different fusions");
  EXPECT_REFUSED(n + m, "different fusions");
  EXPECT_REFUSED(f.input("z", f32, {m}), "different fusions");
  EXPECT_REFUSED(f.output("z", y), "different fusions");
  EXPECT_REFUSED(dropout(x, 0.5, {.key = next_key(other)}), "different fusions");
  EXPECT_REFUSED(x + Value(), "add: an operand is an empty Value");
  EXPECT_REFUSED(f.output("z", {}), "empty Value");
  EXPECT_REFUSED(fold_in(Key(), x), "the key is empty");
  EXPECT_REFUSED(reshape(1.0, {1}), "no operand belongs to a fusion");
  EXPECT_REFUSED(cast(x, static_cast<DType>(99)), "no dtype");
  other = Fusion();
  EXPECT_REFUSED(y + 1, "after the end of its Fusion");
  const Fusion moved = std::move(f);
  EXPECT_EQ((x + 1).rank(), 1);
}

TEST(Fusion, ARefusedCallChangesNothing) {
  Fusion f;
  const Dim a = f.dim("a"), b = f.dim("b");
  const Value x = f.input("x", f16, {a}), w = f.input("w", f32, {b}), p = f.scalar("p", f64);
  const Value matrix = f.input("matrix", f32, {2, 2});
  const std::string before = state_of(f);
  // Each fails after it has added nodes, and a requirement, a position or a check.
  EXPECT_REFUSED(layer_norm(x, w, matrix), "must have rank 1");
  EXPECT_REFUSED(dropout(x, p, {.key = {}, .whole = {b}, .origin = {-1}}), "must not be negative");
  EXPECT_REFUSED(normal(f, {a}, f32, p, -1), "std must be at least 0");
  EXPECT_REFUSED(f.input("z", f32, {a - 5, -1}), "must not be negative");
  EXPECT_REFUSED(f.require(a + b < 0), "require");
  EXPECT_EQ(state_of(f), before);
  f.input("z", f32, {});
}

TEST(Fusion, TurnsWhatItCannotProveIntoRequirements) {
  Fusion f;
  const Dim a = f.dim("a"), b = f.dim("b");
  const Value x = f.input("x", f32, {a}), w = f.input("w", f32, {b});
  max(x + w);
  reshape(x, {a / 4, 4});
  std::string origins;
  for (const auto& requirement : ops::graph_of(f).dims.requirements()) origins += requirement.origin + "\n";
  EXPECT_TRUE(contains(origins, "add: axis 0 of 'x' and axis 0 of 'w'"));
  EXPECT_TRUE(contains(origins, "max: axis 0 of the operand must not be empty"));
  EXPECT_TRUE(contains(origins, "reshape: a size must be an integer"));
  EXPECT_REFUSED(f.require(b == a + 1), "add: axis 0 of 'x' and axis 0 of 'w'");
  EXPECT_REFUSED(a / 0, "divided by 0");
  EXPECT_REFUSED(f.dim("c", 5, 4), "is empty");
}

TEST(Fusion, UpdatesAnInputOnceWithItsOwnType) {
  Fusion f;
  const Value x = f.input("x", f16, {2}), y = f.input("y", f32, {2}), n = f.input("n", i32, {2});
  EXPECT_REFUSED(f.update(x, y), "update: 'x' has type f16, but 'y' has type f32");
  EXPECT_REFUSED(f.update(n, 0.5), "use `cast`");
  EXPECT_REFUSED(f.update(x + 1, x), "is no input tensor");
  EXPECT_REFUSED(f.update(y, full(f, {3}, 0)), "has 3 elements");
  f.update(x, 0);
  EXPECT_REFUSED(f.update(x, x), "already updated");
  graph::verify(ops::graph_of(f), "the builder");
}

TEST(Fusion, FoldsLiteralsInTheDefaultRoundingMode) {
  Fusion f;
  std::fesetround(FE_DOWNWARD);
  const Value tenth = full(f, {}, 0.1);
  const int mode = std::fegetround();
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(mode, FE_DOWNWARD);
  EXPECT_EQ(ops::graph_of(f)[ops::Builder::node(tenth)].value, 0x3DCCCCCD);
}

TEST(Fusion, BuildsAndPrintsALongChain) {
  Fusion f;
  Value x = f.input("x", f32, {f.dim("n")});
  for (int i = 0; i < 100'000; ++i) x = -x;
  f.output("y", x);
  const Fusion again = parse(to_string(f));
  graph::verify(ops::graph_of(again), "the builder");
  EXPECT_EQ(ops::graph_of(again).size(), 100'001);
}

TEST(Fusion, RefusesWhatExceedsALimit) {
  Fusion f;
  EXPECT_REFUSED(f.input("x", f32, Dims(17, 1)), "the limit is 16");
  EXPECT_REFUSED(unsqueeze(full(f, Dims(16, 1), 0), 0), "the limit is 16");
  EXPECT_REFUSED(full(f, {1LL << 40, 1LL << 40}, 0), "2 ** 59 elements");
  EXPECT_REFUSED(concat(std::vector<Value>(20'000, iota(f, 1)), 0), "the limit is 16384");
  Dim size = f.dim("a") + f.dim("b") + f.dim("c");
  EXPECT_REFUSED(for (int i = 0; i < 10; ++i) size = size * size, "limit of 512 terms and factors");
  EXPECT_REFUSED(Dim(INT64_MAX) + 1, "overflow");
}

TEST(Verifier, NamesTheStageAndTheBrokenRule) {
  const Fusion fusion = parse("input x: f32[2, 3]\ny = sum(x * x, 1)\noutput y");
  const auto error_after = [&](void (*damage)(graph::Graph&)) {
    graph::Graph graph = ops::graph_of(fusion);
    damage(graph);
    return error_of([&] { graph::verify(graph, "a pass"); });
  };
  EXPECT_EQ(error_after([](graph::Graph&) {}), "no error");
  EXPECT_TRUE(contains(error_after([](graph::Graph& g) { g.nodes[1].operands[0] = 2; }), "after a pass: node 1 (mul)"));
  EXPECT_TRUE(contains(error_after([](graph::Graph& g) { g.nodes[1].dtype = f64; }), "its operands' dtype"));
  EXPECT_TRUE(contains(error_after([](graph::Graph& g) { g.nodes[0].dtype = f16; }), "a dtype that it takes"));
  EXPECT_TRUE(contains(error_after([](graph::Graph& g) { g.nodes[2].axes = {0}; }), "sizes that are not reduced"));
  EXPECT_TRUE(contains(error_after([](graph::Graph& g) { g.outputs[0].node = 9; }), "earlier nodes"));
}

TEST(Place, JoinsUnlessAFieldConflicts) {
  const auto joined = [](const char* a, const char* b) {
    const auto place = join(graph::Place::parse(a), graph::Place::parse(b));
    return place ? to_string(*place) : "none";
  };
  EXPECT_EQ(joined("cuda", "cuda:1"), "cuda:1");
  EXPECT_EQ(joined("cuda", "cuda"), "cuda");
  EXPECT_EQ(joined("cpu/pinned", "cpu"), "cpu/pinned");
  EXPECT_EQ(joined("cuda:0", "cuda:1"), "none");
  EXPECT_EQ(joined("cpu", "cuda"), "none");
  for (const char* text : {"", "cuda:", "cuda:-1", "cuda:1x", "reference"})
    EXPECT_REFUSED(graph::Place::parse(text), "is no device");
}

TEST(Custom, IsCalledByNameFromCppAndText) {
  const auto product = [](std::span<const Value> operands) {
    if (operands.size() != 2) throw std::invalid_argument("expected two matrices");
    return std::vector<CustomOp::Result>{{operands[0].dtype(), {operands[0].shape()[0], operands[1].shape()[1]}}};
  };
  const auto nothing = [](const CustomCall&) {};
  Registry registry;
  registry.add("matmul", {.shape_rule = product, .cpu = nothing});
  registry.add("trace", {.shape_rule = [](auto) { return std::vector<CustomOp::Result>(); }, .cpu = nothing});
  EXPECT_REFUSED(registry.add("matmul", {.shape_rule = product, .cpu = nothing}), "already registered");
  EXPECT_REFUSED(registry.add("output", {.shape_rule = product, .cpu = nothing}), "begins a statement");
  EXPECT_REFUSED(registry.add("a.b", {.shape_rule = product, .cpu = nothing}), "no identifier");
  EXPECT_REFUSED(registry.add("other", {.cpu = nothing}), "no shape rule");

  Fusion f;
  const Value a = f.input("a", f32, {f.dim("n"), 3}), b = f.input("b", f32, {3, 5});
  const std::string before = state_of(f);
  EXPECT_REFUSED(call(f, registry, "matmul", {a}), "matmul: expected two matrices");
  EXPECT_REFUSED(call(f, registry, "missing", {a}), "missing: the registry has no such operation");
  EXPECT_EQ(state_of(f), before);
  f.output("y", call(f, registry, "matmul", {a, b})[0]);
  call(f, registry, "trace", {a});
  EXPECT_TRUE(contains(to_string(f), "y = matmul(a, b)\noutput y\ntrace(a)\n"));
  EXPECT_TRUE(contains(state_of(f), "f32[n, 5] = result 0"));
  graph::verify(ops::graph_of(f), "the builder");
  EXPECT_EQ(state_of(parse(to_string(f), {.registry = &registry})), state_of(f));
  EXPECT_REFUSED(parse("y = matmull(1, 2)", {.registry = &registry}), "did you mean 'matmul'?");
}

}  // namespace
}  // namespace norn::testing

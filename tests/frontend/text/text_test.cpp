// The parser and the printer.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <random>
#include <set>

#include "frontend/ops/builder.h"
#include "frontend/ops/table.h"
#include "graph/elementary.h"

namespace norn {
namespace {

#define NORN_OPERANDS_1 "(x)"
#define NORN_OPERANDS_2 "(x, w)"
#define NORN_STATEMENT(name, arity, cost, call) #name "_of_x = " #name NORN_OPERANDS_##arity "\n"

/// Calls every operation.
const std::string kEverything = R"(# A comment may hold any text: é.
norn 1
dim B, k
dim H in [1, 16384], W in [2, inf]
require H % 8 == 0, 1 <= B <= 64
require W in [2, 99]
input x: bf16[B, H] on "cuda:1"
input w: bf16[H]
input i: i32[B, 2 * k + 1]
input count: i64[] on "cpu"
input ragged: f32[ceil(W / 7) * 7, min(B, W), H // 3, W % B, (W - B) // (k - 3)]
scalar p: f64
a = fma(x + w - x * w / x // w % x, trunc_div(x, 2), rem(x, -2.5)) ** maximum(x, minimum(w, x))
b = rsqrt(sqrt(reciprocal(x)))
c = trunc(round(ceil(floor(sign(abs(-x)))))) + (-2) ** x + x ** -0.0 + x * (H / 3) + add(H, 1) + (B / 1) * x
d = logical_or(logical_and(isnan(x), isinf(x)), logical_not(isfinite(x))) & (x == w) | (x != inf) ^ ~(x < -nan)
e = where((x <= w) & (x > w) | (x >= w) | (H > B), clamp(x, high=1), bitcast(cast(x, u16) << 1 >> 2, bf16))
v = flip(slice(pad(concat([x, full([B, 2], p, bf16)], 1), 1, 1, k, value=-inf), -1, 1, -W, step=2), 0)
t = squeeze(broadcast_to(unsqueeze(permute(transpose(reshape(x, [-1, 8]), 0, 1), [1, 0]), 0), [1, B * H / 8, 8]), 0)
g = sum(take(x, i, 1)) + prod(take_along_axis(x, i, 1), [0, 1]) + max(x, 0) + min(x, -1, true) + mean(iota(H, f32))
r = any(x) + all(x, []) + logsumexp(x) + var(x, 0, correction=1) + argmax(x) + argmin(x, 0)
n = rms_norm(layer_norm(log_softmax(softmax(gelu(silu(relu(x)), true), 0)), bias=w), w, eps=p)
dx, dw, db = layer_norm_backward(gelu_backward(x, x), softmax_backward(x, log_softmax_backward(x, x)), w)
ex, ew = rms_norm_backward(x, x)
m = linear(x, x, sum(x, 1)) @ matmul(x, w, dtype=f32) * 2
att = attention(x, x, x) + attention(x, x, x, mask=x @ w > 0, causal=true, scale=p, dropout=0.5, key=next_key())
cv = conv(windows(x, 1, 3, step=2, dilation=2), full([2 * B, 1, 2, 2], 1), stride=[2, 1], padding=k, groups=B)
k1, k2, k3 = split(wrap_key(key_data(fold_in(threefry_key(0xFFFFFFFFFFFFFFFF), count))), 3)
only, = split(next_key(), 1)
u = uniform([B], f16, -1, p, key=torch_cuda_key(1, 8, 1024), whole=[64], origin=[64 - B]) + normal([B], std=p)
s = truncated_normal([], -2, 2, key=k1) + exponential([]) + gumbel([], f64) + bernoulli([], 1 - p, key=philox_key(3))
q = random_bits([B], u8) + randint([B], -2 ** 63, W, key=only) + categorical(dropout(x, p))
gs = gamma([], p) + beta([], 1, p, f64) + chi_square([], 3) + student_t([], p) + dirichlet(x) + laplace([]) + cauchy([])
cs = poisson([], p) + binomial([], count, 0.5, f32) + geometric([], p) + permutation(B) + choice(w, B, replace=false)
rounded = stochastic_cast(x, f8e4m3) * logistic([], f8e5m2)
z = roll(stack([x, -x], axis=-1), [1, k], [0, 1]) + roll(softplus(x), count)[::-1, :, None] * [pi, p]
o = one_hot(i, W)[0, 1:, [0, -1]] + std(x[..., B - 2], axis=0, correction=1) + tensor([[1, B], [2, 3]], f16)[count]
sc = cumsum(x, 0) + cumprod(x, -1) + cummax(x, 1) + cummin(x, axis=0) + sort(x, descending=true) + argsort(x, 0)
best, places = top_k(x, W // 2)
found = searchsorted(w, x, right=true) + quantile(x, [0.25, p])[0] + quantile(x, p, axis=0)
put = scatter(x, count, p, 0) + scatter_along_axis(x, i, 1, 1, combine="add")
mean = device_copy(on_device(segment_boundary(x), "cpu"), "cpu/pinned")
fn twice(value) { return value * 2 }
fn inner(t, value) { return twice(value) + normal([H], bf16) }
fn outer(t, value, total) {
  next = loop(k, inner, [value])
  return next, total + t, sum(next)
}
end, steps, sums = loop(W, outer, [w, count])
by_w, by_p = grad(sum(sums) * stop_gradient(p) + p, [w, p])
alias = x
half = 1 / 2
update count = count + 1
output a, alias, half, mean, H
)" NORN_PUBLIC_FUNCTIONS(NORN_STATEMENT);

std::string error_of(const std::string& text) {
  try {
    parse(text, {.file = "f.norn"});
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

void expect_round_trip(const std::string& text) {
  const Fusion first = parse(text), second = parse(to_string(first));
  const graph::Graph &before = ops::graph_of(first), &after = ops::graph_of(second);
  graph::verify(before, "the builder");
  EXPECT_EQ(to_string(second), to_string(first));
  EXPECT_TRUE(before.nodes == after.nodes) << to_string(first);
  EXPECT_EQ(before.positions, after.positions);
  EXPECT_EQ(before.checks.size(), after.checks.size());
  EXPECT_TRUE(std::ranges::equal(before.dims.requirements(), after.dims.requirements(), {},
                                 &sym::Requirement::condition, &sym::Requirement::condition))
      << to_string(first);
}

/// What `expression` is printed as.
std::string printed(const std::string& expression) {
  const std::string text = to_string(parse("dim N\ninput a: i32[N]\ny = " + expression + "\noutput y"));
  const std::size_t start = text.find("]\n") + 2;
  return text.substr(start, text.rfind("\noutput") - start);
}

TEST(Text, EveryOperationPrintsToTheSameFusion) {
  expect_round_trip(kEverything);
  const Fusion fusion = parse(kEverything);
  const auto& statements = ops::builder_of(fusion).script.statements;
  for (const ops::Operation& operation : ops::operations()) {
    EXPECT_GT(std::ranges::count(statements, operation.name, &ops::Statement::text), 0) << operation.name;
  }
}

TEST(Text, EveryWorkloadPrintsToTheSameFusion) {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(NORN_SOURCE_DIR "/benchmarks/workloads")) {
    std::ifstream file(entry.path());
    expect_round_trip({std::istreambuf_iterator<char>(file), {}});
    ++count;
  }
  EXPECT_GE(count, 15);
}

TEST(Text, TheManualsExamplePrintsToTheSameFusion) {
  std::ifstream file(NORN_SOURCE_DIR "/docs/language.md");
  const std::string manual{std::istreambuf_iterator<char>(file), {}};
  const std::size_t example = manual.find("```norn\n") + 8;
  expect_round_trip(manual.substr(example, manual.find("```", example) - example));
}

TEST(Text, OperatorsHavePythonsPrecedenceAndMeaning) {
  const std::pair<const char*, const char*> cases[] = {{"1 + 2 * 3 ** 2", "y = 19"},
                                                       {"-2 ** 2", "y = -4"},
                                                       {"2 ** 3 ** 2", "y = 512"},
                                                       {"2 ** -1", "y = 0.5"},
                                                       {"10 - 3 - 2", "y = 5"},
                                                       {"-7 // 2", "y = -4"},
                                                       {"-7 % 3", "y = 2"},
                                                       {"7 // 0", "y = 0"},
                                                       {"1 / 0", "y = inf"},
                                                       {"1 | 6 ^ 3 & 2 << 1 + 1", "y = 7"},
                                                       {"~5", "y = -6"},
                                                       {"+-+3", "y = -3"},
                                                       {"1 < 2 < 2", "y = false"},
                                                       {"1 | 2 == 3", "y = true"},
                                                       {"2 ** 64 - 1", "y = 18446744073709551615"},
                                                       {"-9223372036854775808", "y = -9223372036854775808"},
                                                       {"0xfF + 0b11 + 0o7 + 1_000", "y = 1265"},
                                                       {".5 + 1. + 1E+1", "y = 11.5"},
                                                       {"0.1 + 0.2", "y = 0.30000000000000004"},
                                                       {"5e-324", "y = 5e-324"},
                                                       {"-0.0", "y = -0.0"},
                                                       {"sqrt(4)", "y = 2.0"},
                                                       {"ceil(10 / 7) * 7", "y = 14"},
                                                       {"max(1, 5, 3)", "y = 5"},
                                                       {"(N + 1) ** 2 - N * N - (N << 1)", "y = 1"},
                                                       {"shape(a)[-1]", "y = N"},
                                                       {"-a ** 2", "t1 = a ** 2\ny = -t1"},
                                                       {"0 < a <= N", "t1 = 0 < a\nt2 = a <= N\ny = t1 & t2"},
                                                       {"sum(keepdims=false, x=a, axes=[0],)", "y = sum(a, axes=0)"}};
  for (const auto& [expression, expected] : cases) EXPECT_EQ(printed(expression), expected) << expression;
}

TEST(Text, OnlyACallLooksUpAnOperationAndOnlyAStatementAKeyword) {
  expect_round_trip(
      "dim dim\ninput input: f32[dim]\nmean = mean(input)\noutput = mean + 1\nshape = output\noutput output, shape");
}

TEST(Text, AcceptsTheFormsThatEditorsWrite) {
  const std::string expected = to_string(parse("dim N\ninput x: f32[N]\ny = sum(x, 0)\noutput y\n"));
  for (const char* text :
       {"dim N\r\ninput x: f32[N]\r\ny = sum(x, 0)\r\noutput y\r\n", "dim N\rinput x: f32[N]\ry = sum(x, 0)\routput y",
        "\xEF\xBB\xBFnorn 1\ndim N\ninput x: f32[N]\ny = sum(x, 0)\noutput y",
        "\n\n\tdim\tN \n  input x:f32[ N ]\n\n \ny\xC2\xA0=sum(x,0)\t\noutput y # done",
        "dim N,\ninput x: f32[N,]\ny = sum(  # why\n  x,\n\n  0,\n)\noutput y,\n\n"}) {
    EXPECT_EQ(to_string(parse(text)), expected) << text;
  }
}

TEST(Text, AnErrorShowsItsPlace) {
  EXPECT_EQ(error_of("dim N\r\ninput weight: f32[N]\r\ny =\t1 + wieght # note\r\n"),
            "f.norn:3:9: unknown name 'wieght'; did you mean 'weight'?\n  y =\t1 + wieght # note\n     \t    ^");
  EXPECT_EQ(error_of("input a: f32[2]\ny = (a +\n  iota(3))"),
            "f.norn:2:8: add: axis 0 of 'a' has 2 elements, but axis 0 of operand 2 has 3\n  y = (a +\n         ^");
}

TEST(Text, AnErrorNamesItsCause) {
  const std::pair<std::string, const char*> cases[] = {
      {"y = sofmax(x)", "3:5: unknown operation 'sofmax'; did you mean 'softmax'?"},
      {"y = sum(x, keepdim=true)", "3:12: sum(x, axes, keepdims) has no parameter 'keepdim'; did you mean 'keepdims'?"},
      {"y = sum(x, axes=0, axis=0)", "'axes' is given twice"},
      {"y = sum(x, 0, True)", "did you mean 'true'?"},
      {"ouput x", "did you mean 'output'?"},
      {"input z: float32[N]", "3:10: unknown type 'float32'; did you mean 'f32'?"},
      {"y = exp(x, x)", "3:12: too many arguments for exp(x)"},
      {"y = add(x)", "add: the argument 'b' is missing"},
      {"y = exp(x, x=x)", "'x' is given twice"},
      {"y = sum(axes=0, x)", "positional argument follows"},
      {"y = sum(x, 0.5)", "sum: axes must be a constant integer, but is 0.5"},
      {"y = sum(x, 0, 1)", "keepdims must be true or false"},
      {"y = full([x], 0)", "must be an integer expression of dims, but is a tensor"},
      {"y = cast(x, 3)", "dtype must be a type"},
      {"x = x + 1", "3:1: 'x' is already defined on line 2"},
      {"nan = x", "reserved word"},
      {"a, a = split(next_key())", "already defined"},
      {"a, b = layer_norm_backward(x, x)", "2 names are given, but the value is a list of 3"},
      {"x[0] = 1", "3:2: a part of a value cannot be assigned"},
      {"y = x.sum()", "no methods or modules"},
      {"y = shape(x)[1]", "index 1 is outside a list of 1"},
      {"y = full((2, 3), 0)", "square brackets"},
      {"y = exp(x\n\noutput y", "expected ',' or ')'"},
      {"y = exp(x", "3:8: '(' is never closed"},
      {"y = x)", "3:6: expected the end of the line"},
      {"y = x +\n1", "3:8: expected a value, but found the end of the line"},
      {"y = x and x", "use '&' and '|'"},
      {"y = 1.2.3", "'1.2.3' is no number"},
      {"y = 0x", "is no number"},
      {"y = 1e999", "outside the range of f64"},
      {"y = 18446744073709551616", "outside the range of u64"},
      {"y = x + 2 ** 64", "within the range of i64 or u64"},
      {"y = 2 ** 1000000000", "far outside"},
      {"y = x; z = x", "a line holds one statement"},
      {"y = x \xE2\x88\x92 1", "the text is ASCII"},
      {std::string("y = \0", 5), "unexpected byte 0x00"},
      {"input z: f32[] on \"cpu", "no closing quote"},
      {"input z: f32[] on \"tpu\"", "3:19: \"tpu\" is no device"},
      {"input z: f32", "or [] for rank 0"},
      {"norn 1", "must be the first statement"},
      {"require x > 0", "a requirement must be a comparison of dims"},
      {"dim M in [1]", "a range has two bounds"},
      {"dim M in [-1, 4]", "never negative"},
      {"output x + 1", "an output is a name"},
      {"require N < 4\nrequire N > 9", "N < 4"},
      {"update N = 1", "is no input tensor"}};
  for (const auto& [line, expected] : cases) {
    const std::string message = error_of("dim N\ninput x: f32[N]\n" + line);
    EXPECT_NE(message.substr(0, message.find('\n')).find(expected), std::string::npos) << message;
  }
  EXPECT_NE(error_of("norn 2").find("format version '2'"), std::string::npos);
  EXPECT_NE(error_of(std::string("\xFF\xFE"
                                 "d\0i\0",
                                 6))
                .find("UTF-16"),
            std::string::npos);
}

TEST(Text, RefusesWhatExceedsALimit) {
  std::string powers = "y = 1", list = "y = [", doubled = "a0 = [1, 1]", nested = "a0 = []";
  for (int i = 0; i < 40; ++i) doubled += fmt::format("\na{0} = [a{1}, a{1}]", i + 1, i);
  for (int i = 0; i < 40; ++i) nested += fmt::format("\na{} = [a{}]", i + 1, i);
  for (int i = 0; i < 20'000; ++i) powers += " ** 1", list += "1, ";
  for (const std::string& text :
       {"y = " + std::string(100'000, '('), "y = " + std::string(100'000, '-') + "1", powers, list + "]", doubled,
        nested, std::string((64 << 20) + 1, ' '), std::string("dim a, b, c\ny = (a + b + c) ** 60")}) {
    const std::string message = error_of(text);
    EXPECT_NE(message.find("limit"), std::string::npos) << message;
    EXPECT_LT(message.size(), 600);
  }
}

TEST(Text, LabelsDrawsForMessages) {
  const Fusion fusion = parse("a = uniform([2])\nb = 2 * normal([2])");
  std::vector<std::string> labels;
  for (const graph::Label& label : ops::graph_of(fusion).labels) labels.push_back(to_string(label));
  EXPECT_EQ(std::ranges::count(labels, "a"), 1);
  EXPECT_EQ(std::ranges::count(labels, "normal in b at 2:9"), 1);
}

TEST(Text, LabelsEachNodeWithItsOperationAndLine) {
  const Fusion fusion = parse("input x: f32[4]\n\ny = (softmax(x) +\n     exp(x))");
  const std::vector<graph::Label>& labels = ops::graph_of(fusion).labels;
  std::set<std::tuple<std::string, std::string, int>> found;
  for (const graph::Label& label : labels) found.emplace(label.name, label.operation, label.line);
  EXPECT_EQ(found, (decltype(found){{"x", "input", 1}, {"", "softmax", 3}, {"", "exp", 4}, {"y", "add", 3}}));
  EXPECT_EQ(std::ranges::count(labels, "y", &graph::Label::name), 1);
}

TEST(Text, DamagedTextIsRefusedOrMakesASoundFusion) {
  const std::string& text = kEverything;
  std::mt19937 random(1);
  int accepted = 0;
  for (int trial = 0; trial < 300; ++trial) {
    std::string damaged = text;
    const std::size_t at = random() % text.size(), from = random() % text.size(), removed = random() % 3;
    damaged.replace(at, removed, text.substr(from, random() % 3));
    try {
      parse(damaged);
    } catch (const Error& error) {
      EXPECT_NE(error.kind(), Error::Kind::internal) << error.what();
      continue;
    }
    expect_round_trip(damaged);
    ++accepted;
  }
  EXPECT_GT(accepted, 20);
}

}  // namespace
}  // namespace norn

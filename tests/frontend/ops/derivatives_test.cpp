// The first and second derivatives of every operation, against finite differences.
#include <fmt/format.h>

#include <cmath>
#include <regex>
#include <set>
#include <sstream>

#include "evaluate.h"
#include "frontend/ops/table.h"

namespace norn::testing {
namespace {

/// No two elements are equal, and none is near a kink.
const Operands kOperands = {"a: f64[2, 4] = 0.31 -0.72 0.55 0.13 -0.27 0.86 -0.44 0.68",
                            "b: f64[2, 4] = 1.43 0.21 2.35 0.62 1.77 0.39 1.18 2.81", "i: i64[3] = 3 0 3",
                            "j: i64[2, 3] = 1 1 3 2 0 9"};

/// In each, x is within (-1, 1) and y is positive. They may read the indices i and j, and a key.
const std::vector<std::string> kExpressions = {
    // Arithmetic, with and without a broadcast.
    "add(x, y)", "sub(x, y[0])", "mul(x[:, 0, None], y)", "div(x, y)", "div(y[0, 0], x)", "mod(x, y)", "rem(y, x)",
    "pow(y, x)", "pow(x, 2) + pow(x, 3) + pow(x, 5) + pow(2, x) + pow(y, -0.5)", "maximum(x, y - 1)",
    "minimum(x, y - 1)", "fma(x, y, x[0])", "neg(x) + abs(x) * reciprocal(y)", "sqrt(y) + rsqrt(y)", "atan2(x, y - 1)",
    "where(x > 0, x * y, y)", "clamp(x, y - 2, y / 3)", "cast(x, f64) * y",
    // What is flat between its steps.
    "x * (sign(x) + floor(y) + ceil(y) + round(y) + trunc(y) + floor_div(y, x) + trunc_div(y, x))",
    // Elementary functions.
    "exp(x)", "exp2(x)", "expm1(x)", "log(y)", "log2(y)", "log1p(x)", "sin(x)", "cos(x)", "tan(x)", "asin(x)",
    "acos(x)", "atan(x)", "sinh(x)", "cosh(x)", "tanh(x)", "asinh(x)", "acosh(y + 1)", "atanh(x)", "sigmoid(x)",
    "erf(x)", "erfc(x)", "erfinv(x)", "lgamma(y) + lgamma(x)", "digamma(y) + digamma(x)",
    // Factories, views and indexing.
    "full([3], x[0, 1], f64)", "reshape(x, [4, 2])", "transpose(x, 0, 1)", "permute(reshape(x, [2, 2, 2]), [1, 2, 0])",
    "broadcast_to(x[0, None], [3, 5, 4])", "squeeze(unsqueeze(x, 1), 1)", "slice(x, 1, 1, 4, 2)", "x[:, 3:0:-2]",
    "flip(x, 1)", "pad(x, 1, 2, 1, y[0, 0])", "concat([x, y, x[:, :1]], 1)", "stack([x, y], 1)",
    "roll(x, 1, 1) + roll(y, i[0])", "windows(x, 1, 2)", "windows(x, 1, 2, 2)", "windows(x, 1, 2, 1, 2)",
    "take(x, i, 1)", "take(x, j % 2, 0)", "take_along_axis(x, j % 4, 1)", "take_along_axis(x[0, None], j % 4, 1)",
    // Reductions.
    "sum(x, 1)", "prod(x, 1)", "prod(y)", "max(x, 0)", "min(x)", "mean(x, 0, true)", "logsumexp(x, 1)",
    "var(x, 1, correction=1)", "std(x)",
    // Scans, sorts and scatters.
    "cumsum(x, 1)", "cumprod(x, 1)", "cummax(x, 1)", "cummin(x, 1)", "sort(x)", "sort(x, 0, true)", "top_k(x, 2)[0]",
    "quantile(x, 0.4, 1)", "quantile(x, y[0, 1])", "scatter(x, i, y[:, :3], 1)", R"(scatter(x, i, y[:, :3], 1, "add"))",
    R"(scatter(x, i, y[:, :3] - 1, 1, "max"))", R"(scatter(x, i, y[:, :3] - 1, 1, "min"))",
    "scatter_along_axis(x, j, y[:, :3], 1)", R"(scatter_along_axis(x, j, y[0, 0], 1, "add"))",
    // Layers.
    "relu(x)", "silu(x)", "softplus(x)", "gelu(x)", "gelu(x, true)", "softmax(x)", "softmax(x, 0)", "log_softmax(x)",
    "layer_norm(x)", "layer_norm(x, y[0], y[1], y[0, 0])", "rms_norm(x, y[0], y[1, 1])",
    "gelu_backward(y, x) + gelu_backward(x, y, true)", "softmax_backward(x, y)", "log_softmax_backward(y, x)",
    "layer_norm_backward(y, x, y[0])[0]", "layer_norm_backward(y, x, y[0])[1]", "rms_norm_backward(y, x, y[0])[0]",
    // Products.
    "matmul(x, transpose(y, 0, 1))", "x @ y[0]", "x[0] @ y[1]", "reshape(x, [2, 2, 2]) @ y", "linear(x, y, y[0, :2])",
    "attention(x, y, x * y)", "attention(x, y, y, causal=true, scale=y[0, 0])", "attention(x, y, y, mask=x[:, :2])",
    "attention(x, y, y, mask=[[true, false], [false, false]])", "attention(x, y, y, dropout=0.3, key=key)",
    "attention(reshape(x, [2, 2, 2]), reshape(y, [1, 4, 2]), reshape(y * x, [1, 4, 2]))",
    // More queries than one block of the backward pass has.
    "attention(x[0] * normal([131, 4], f64, key=key), y, x, mask=x[:, 1], dropout=0.2, key=key)",
    "conv(x[None], reshape(y, [2, 2, 2]), 2, 1)", "conv(x[None], reshape(y[0], [2, 1, 2]), 1, 0, 2, 2)",
    "conv(x[None, None], reshape(y, [2, 1, 2, 2]), 1, 1)",
    // Draws.
    "uniform([2, 4], f64, x, x + y, key=key)", "normal([3, 2, 4], f64, x, y, key=key)", "dropout(x, 0.4, key=key)",
    // Loops, with these functions.
    "loop(3, decay, [x, y])[0]", "loop(3, decay, [x, y])[2]", "loop(0, decay, [x, y])[1]", "loop(2, nested, [x, y])[0]",
    "loop(3, mix, [x, y])[0]",
    // The rest.
    "grad(sum(sin(x * y)), x)", "segment_boundary(x) * y", R"(on_device(x * y, "cpu") + device_copy(x, "cpu"))"};

constexpr char kFunctions[] = R"(key = philox_key(3)
fn decay(t, u, v) { return u * cos(v) + 0.1 * normal([2, 4], f64, key=fold_in(key, t)), v + u / (t + 1), sum(u * v) }
fn nested(t, u, v) { return loop(2, decay, [u, v * 0.5])[0], v - u }
fn mix(t, u, v) { return tanh(u @ transpose(v, 0, 1) @ v), scatter(v, t[None], u[:, :1], 1) }
)";

/// They give no float, or take none. `stop_gradient`, `stochastic_cast`, `tensor` of scalars and the draws that refuse
/// have tests of their own.
constexpr char kWithoutDerivative[] =
    "all any argmax argmin argsort bernoulli bitcast bitwise_and bitwise_not bitwise_or bitwise_xor categorical eq "
    "exponential fold_in ge gt gumbel iota isfinite isinf isnan key_data le logical_and logical_not logical_or lt ne "
    "next_key one_hot philox_key randint random_bits searchsorted shift_left shift_right split stop_gradient "
    "tensor threefry_key torch_cuda_key truncated_normal wrap_key "
    "beta binomial cauchy chi_square choice dirichlet gamma geometric laplace logistic permutation poisson student_t "
    "stochastic_cast";

/// Compares the slopes of `function` along random directions of x and of y, where any wrong element shows.
void expect_slopes(const std::string& expression, const std::string& function) {
  const std::vector<double> slopes = numbers(fmt::format(R"({0}
fn noise(like, n) {{ return normal(shape(like), f64, key=fold_in(key, n)) }}
fn value(x, y) {{
  z = {1}
  return sum(sin(z + 1) * noise(z, 100))
}}
fn slope(x, y) {{
  by_x, by_y = grad(value(x, y), [x, y])
  return sum(by_x * noise(x, 101) + by_y * noise(y, 102))
}}
by_a, by_b = grad({2}(a, b), [a, b])
u = noise(a, 103)
v = noise(b, 104)
h = 1e-6
along_a = ({2}(a + h * u, b) - {2}(a - h * u, b)) / (2 * h)
along_b = ({2}(a, b + h * v) - {2}(a, b - h * v)) / (2 * h)
stack([sum(by_a * u), along_a, sum(by_b * v), along_b]))",
                                                         kFunctions, expression, function),
                                             kOperands);
  EXPECT_NEAR(slopes[0], slopes[1], 1e-6 * (1 + std::abs(slopes[1])));
  EXPECT_NEAR(slopes[2], slopes[3], 1e-6 * (1 + std::abs(slopes[3])));
  EXPECT_NE(std::abs(slopes[1]) + std::abs(slopes[3]), 0);
}

void expect_slopes_of_all(const std::string& function) {
  for (const std::string& expression : kExpressions) {
    SCOPED_TRACE(expression);
    EXPECT_NO_THROW(expect_slopes(expression, function));
  }
}

TEST(Derivatives, AgreeWithFiniteDifferences) { expect_slopes_of_all("value"); }
TEST(Derivatives, OfDerivativesAgreeWithFiniteDifferences) { expect_slopes_of_all("slope"); }

TEST(Derivatives, AreCheckedForEveryOperationThatIsNotMarkedAsWithout) {
  std::set<std::string> unchecked;
  for (const ops::Operation& operation : ops::operations()) unchecked.emplace(operation.name);
  std::istringstream marked(kWithoutDerivative);
  for (std::string name; marked >> name;) EXPECT_EQ(unchecked.erase(name), 1) << name;
  const std::regex call(R"((\w+)\()");
  for (const std::string& expression : kExpressions) {
    for (std::sregex_iterator at(expression.begin(), expression.end(), call), end; at != end; ++at)
      unchecked.erase((*at)[1]);
  }
  EXPECT_EQ(unchecked, std::set<std::string>{}) << "Add each to kExpressions, or else to kWithoutDerivative.";
}

}  // namespace
}  // namespace norn::testing

// `grad` where finite differences say nothing: at kinks and ties, in types, and in what it refuses.
#include "evaluate.h"

namespace norn::testing {
namespace {

const Operands kOperands = {"x: f32[4] = 0 2 2 -1", "h: bf16[4] = 1 2 3 4", "i: i64[4] = 1 1 0 7", "p: f64 = 0.5"};

// The expected values are those of PyTorch 2.16's autograd.
TEST(Gradients, FollowPyTorchAtKinksAndTies) {
  expect_results(kOperands, {{"grad(sum(abs(x)), x)", "f32[4] 0 1 1 -1"},
                             {"grad(sum(relu(x)), x)", "f32[4] 0 1 1 0"},
                             {"grad(sum(maximum(x, 0)), x)", "f32[4] 0.5 1 1 0"},
                             {"grad(sum(minimum(x, 2)), x)", "f32[4] 1 0.5 0.5 1"},
                             {"grad(sum(clamp(x, 0, 3)), x)", "f32[4] 0 1 1 0"},
                             {"grad(sum(clamp(x, high=p * 4)), x)", "f32[4] 1 0 0 1"},
                             {"grad(sum(clamp(x, [0, 0, 0, 0])), x)", "f32[4] 0.5 1 1 0"},
                             {"grad(max(x), x)", "f32[4] 0 0.5 0.5 0"},
                             {"grad(prod(x), x)", "f32[4] -4 -0 -0 0"},
                             {"grad(sum(cumprod(x, 0)), x)", "f32[4] 3 0 0 0"},
                             {"grad(sum(cummax(x, 0)), x)", "f32[4] 1 1 2 0"},
                             {"grad(sum(x ** 0), x)", "f32[4] 0 0 0 0"},
                             {"grad(sum(sqrt(x * x * 4)[1:3]), x)", "f32[4] nan 2 2 -0"},
                             {"grad(std(x[1:3]), x)", "f32[4] 0 0 0 0"}});
}

TEST(Gradients, HaveTheTypeAndShapeOfTheirValues) {
  expect_results(kOperands, {{"grad(sum(h * x), h)", "bf16[4] 0 2 2 -1"},
                             {"grad(sum(x * p), p)", "f64[] 3"},
                             {"grad(sum(x * tensor([p, 1, p * p, 2])), p)", "f64[] 2"},
                             {"grad(x * x, x, cotangent=h)", "f32[4] 0 8 12 -8"},
                             {"grad(x * p, x, 2)", "f32[4] 1 1 1 1"},
                             {"y = x + 1\ngrad(sum(y * y), y)", "f32[4] 2 6 6 0"},
                             {"y = x + 1\ngrad(sum(y * y), [y, x])[1]", "f32[4] 2 6 6 0"}});
}

TEST(Gradients, OfHalvesAreSummedInF32) {
  EXPECT_EQ(evaluate("grad(sum(broadcast_to(h, [1001, 4])) - sum(h) * 1000, h)", kOperands), "bf16[4] 1 1 1 1");
}

TEST(Gradients, AreZeroWhereNoPathLeads) {
  expect_results(kOperands, {{"grad(sum(h), x)", "f32[4] 0 0 0 0"},
                             {"grad(sum(x * stop_gradient(x)), x)", "f32[4] 0 2 2 -1"},
                             {"grad(sum(cast(cast(x, i32), f32)), x)", "f32[4] 0 0 0 0"},
                             {"grad(sum(take(x, i, 0)), x)", "f32[4] 1 2 0 0"},
                             {"grad(where(x > 0, x, 0), x, [inf, 1, 1, nan])", "f32[4] 0 1 1 0"}});
}

TEST(Gradients, OfLayersAreStableAtLargeInputs) {
  expect_results(kOperands, {{"grad(log_softmax(x * 1e4)[3], x) / 1e4", "f32[4] 0 -0.5 -0.5 1"},
                             {"round(grad(logsumexp(x * 1e4), x) / 100)", "f32[4] 0 50 50 0"},
                             {"grad(sum(softplus(x * 1e4)), x) / 1e4", "f32[4] 0.5 1 1 0"},
                             {"grad(sum(silu(x * 1e4)), x) / 1e4 + 0", "f32[4] 0.5 1 1 0"}});
}

TEST(Gradients, WithinALoopTakeItsCarriedValuesForConstants) {
  EXPECT_EQ(evaluate("fn step(t, a) { return grad(sum(a * x), x) }\nloop(1, step, [x * x])", kOperands),
            "f32[4] 0 4 4 1");
}

TEST(Gradients, DrawTheForwardMaskAgain) {
  EXPECT_EQ(evaluate("y = dropout(h, 0.5)\nall(grad(sum(y), h) * h == y)", kOperands), "bool[] true");
}

TEST(Gradients, PassThroughAStochasticCast) {
  EXPECT_EQ(evaluate("all(grad(sum(stochastic_cast(x / 3, bf16) * 6), x) == 2)", kOperands), "bool[] true");
}

TEST(Gradients, RefuseByNameWhatHasNone) {
  expect_errors(kOperands,
                {{"grad(sum(dropout(x, p)), p)", "dropout on line 5 has no derivative by 'p'"},
                 {"grad(sum(x * bernoulli([4], sigmoid(x))), x)", "bernoulli on line 5 has no derivative by 'p'"},
                 {"grad(take(x, categorical(x), 0), x)", "categorical on line 5 has no derivative by 'logits'"},
                 {"grad(sum(truncated_normal([4], x, 9)), x)", "truncated_normal on line 5 has no derivative by 'low'"},
                 {"grad(sum(gamma([4], x)), x)", "gamma on line 5 has no derivative by 'concentration'"},
                 {"grad(sum(beta([4], 2, x)), x)", "beta on line 5 has no derivative by 'b'"},
                 {"grad(sum(student_t([4], p)), p)", "student_t on line 5 has no derivative by 'df'"},
                 {"grad(dirichlet(x)[0], x)", "dirichlet on line 5 has no derivative by 'concentration'"},
                 {"grad(sum(x * poisson([4], x)), x)", "poisson on line 5 has no derivative by 'rate'"},
                 {"grad(sum(binomial([4], 3, x, f32)), x)", "binomial on line 5 has no derivative by 'p'"},
                 {"grad(sum(take(x, choice(x, 2), 0)), x)", "choice on line 5 has no derivative by 'weights'"},
                 {"grad(sum(bitcast(bitcast(x, i32) + 1, f32)), x)", "bitcast on line 5 has no derivative"},
                 {"grad(x, x)", "has shape [4]; reduce it to rank 0, or give a cotangent"},
                 {"grad(sum(i), x)", "must be a float, but has type i64"},
                 {"grad(sum(x), i)", "'i' must be a float, but has type i64"},
                 {"c = 2.0\ngrad(sum(x * c), c)", "is a constant"},
                 {"grad(x, x, [1, 2, 3])", "the cotangent"},
                 {"grad(sum(x), [])", "is empty"}});
}

}  // namespace
}  // namespace norn::testing

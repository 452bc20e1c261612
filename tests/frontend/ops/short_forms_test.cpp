// The short forms of the C++ API, against the text that they stand for.
#include "evaluate.h"

namespace norn::testing {
namespace {

void expect_text(const Fusion& fusion, const std::string& text) {
  EXPECT_EQ(to_string(fusion), to_string(parse(text)));
}

TEST(ShortForms, CompoundAssignmentRebindsOneHandle) {
  Fusion f;
  const Value x = f.input("x", i32, {2});
  Value y = x;
  ((y += 1) -= x) *= 2;
  ((y %= 3) <<= 4) >>= 5;
  ((y &= 6) |= 7) ^= 8;
  y /= x;
  f.output("y", y);
  expect_text(f, "input x: i32[2]\ny = (((x + 1 - x) * 2 % 3 << 4 >> 5 & 6 | 7) ^ 8) / x\noutput y");

  Dim size = 7;
  ((((size += 5) -= 2) *= 3) /= 2) %= 4;
  EXPECT_EQ(size.constant(), 3);
}

TEST(ShortForms, AKeyMayFollowTheRequiredArgumentsOfADraw) {
  Fusion f;
  const Key key = philox_key(f, 1);
  const Value noise = normal(f, {4}, key);
  const Value wide = uniform(f, {4}, key, f64, -1, 2);
  const Value kept = dropout(noise, 0.5, key);
  normal(f, {}, key, f16, 1, 2);
  random_bits(f, {}, key);
  truncated_normal(f, {}, -1, 2, key);
  exponential(f, {}, key);
  gumbel(f, {}, key, f64);
  bernoulli(f, {4}, wide, key);
  randint(f, {}, 1, 5, key, u8);
  categorical(kept, key);
  laplace(f, {}, key);
  logistic(f, {}, key, f64);
  cauchy(f, {}, key);
  gamma(f, {}, 2, key, f16);
  beta(f, {}, 2, 3, key);
  chi_square(f, {}, 2, key);
  student_t(f, {}, 2, key);
  poisson(f, {}, 2, key, f32);
  binomial(f, {}, 2, 0.5, key);
  geometric(f, {}, 0.5, key);
  dirichlet(wide, key, f64);
  permutation(f, 3, key);
  choice(wide, 2, key, false);
  stochastic_cast(wide, bf16, key);
  expect_text(f, R"(t1 = philox_key(1)
t2 = normal([4], key=t1)
t3 = uniform([4], dtype=f64, low=-1, high=2, key=t1)
t4 = dropout(t2, 0.5, key=t1)
t5 = normal([], dtype=f16, mean=1, std=2, key=t1)
t6 = random_bits([], key=t1)
t7 = truncated_normal([], low=-1, high=2, key=t1)
t8 = exponential([], key=t1)
t9 = gumbel([], dtype=f64, key=t1)
t10 = bernoulli([4], t3, key=t1)
t11 = randint([], low=1, high=5, dtype=u8, key=t1)
t12 = categorical(t4, key=t1)
t13 = laplace([], key=t1)
t14 = logistic([], dtype=f64, key=t1)
t15 = cauchy([], key=t1)
t16 = gamma([], 2, dtype=f16, key=t1)
t17 = beta([], 2, 3, key=t1)
t18 = chi_square([], 2, key=t1)
t19 = student_t([], 2, key=t1)
t20 = poisson([], 2, dtype=f32, key=t1)
t21 = binomial([], 2, 0.5, key=t1)
t22 = geometric([], 0.5, key=t1)
t23 = dirichlet(t3, dtype=f64, key=t1)
t24 = permutation(3, key=t1)
t25 = choice(t3, 2, replace=false, key=t1)
t26 = stochastic_cast(t3, bf16, key=t1))");
}

TEST(ShortForms, BracesAndVectorsAreLists) {
  Fusion f;
  const Value table = tensor(f, {{1, 2.5}, {3, 4}});
  tensor(f, {{1}, {2}}, u8);
  tensor(f, {5});
  tensor(f, std::vector<std::vector<float>>{{0.5, 1}});
  roll(table, {1, -1}, {0, 1});
  stddev(roll(table, 1, 0));
  expect_text(f, R"(t1 = tensor([[1, 2.5], [3, 4]])
t2 = tensor([[1], [2]], u8)
t3 = tensor([5])
t4 = tensor([[0.5, 1.0]])
t5 = roll(t1, [1, -1], [0, 1])
t7 = std(roll(t1, 1, 0)))");
}

}  // namespace
}  // namespace norn::testing

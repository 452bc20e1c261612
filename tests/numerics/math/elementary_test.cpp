// The elementary functions against the C library in a wider type.
#include <gtest/gtest.h>

#include <fstream>

#include "graph/elementary.h"
#include "numerics/math/oracle.h"

namespace norn {
namespace {

using math::Scalar;

template <class T>
class Elementary : public testing::Test {};
using Floats = testing::Types<float, double>;
TYPED_TEST_SUITE(Elementary, Floats);

template <class T>
std::vector<T> edge_values() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values = {0,
                           Limits::denorm_min(),
                           Limits::min(),
                           Limits::epsilon(),
                           0.5,
                           1,
                           2,
                           3,
                           0x1p16,
                           0x1p40,
                           10,
                           1 / Limits::epsilon(),
                           Limits::max(),
                           Limits::infinity(),
                           Limits::quiet_NaN()};
  for (const T limit : {Limits::denorm_min(), Limits::min(), Limits::max()}) {
    values.insert(values.end(), {std::log(limit), std::log2(limit)});
  }
  for (const T x : std::vector(values)) {
    values.insert(values.end(), {std::nextafter(x, T{0}), std::nextafter(x, Limits::infinity())});
  }
  for (const T x : std::vector(values)) values.push_back(-x);
  return values;
}

template <class T>
testing::AssertionResult is_accurate(const oracle::Function<T>& f, T x, T y) {
  const double error = oracle::ulps(f.ours(x, y), f.exact(x, y));
  if (error <= (f.name == std::string_view("fmod") ? 0 : 4)) return testing::AssertionSuccess();
  return testing::AssertionFailure() << f.name << "(" << x << ", " << y << ") = " << f.ours(x, y) << " is " << error
                                     << " ulp from " << f.exact(x, y);
}

TEST(Elementary, HasAnOracleAndAStatedErrorForEveryFunction) {
  std::ifstream file(NORN_SOURCE_DIR "/docs/accuracy.md");
  const std::string manual{std::istreambuf_iterator<char>(file), {}};
#define NORN_NAME(name, ...) #name,
  for (const std::string name : {NORN_PUBLIC_FUNCTIONS(NORN_NAME)}) {
    EXPECT_EQ(std::ranges::count(oracle::functions<float>(), name, &oracle::Function<float>::name), 1)
        << "oracle.h lacks " << name;
    EXPECT_NE(manual.find("| `" + name + "` |"), std::string::npos) << "docs/accuracy.md lacks " << name;
  }
#undef NORN_NAME
}

TYPED_TEST(Elementary, GivesCsSpecialValues) {
  const auto values = edge_values<TypeParam>();
  for (const auto& f : oracle::functions<TypeParam>()) {
    for (const TypeParam y : f.arity == 2 ? values : std::vector<TypeParam>{0}) {
      for (const TypeParam x : values) ASSERT_TRUE(is_accurate(f, x, y));
    }
  }
}

TYPED_TEST(Elementary, IsWithinFourUlp) {
  oracle::Sampler<TypeParam> sampler(7);
  for (const auto& f : oracle::functions<TypeParam>()) {
    for (int i = 0; i < 40000; ++i) {
      const auto [x, y] = sampler.two();
      ASSERT_TRUE(is_accurate(f, x, y));
    }
  }
}

TYPED_TEST(Elementary, IsExactAtFamiliarPoints) {
  using T = TypeParam;
  const Scalar<T> zero = 0, far = 50;
  for (const Scalar<T> one : {math::exp(zero), math::exp2(zero), math::cos(zero), math::erfc(zero), math::tanh(far),
                              math::erf(far), math::sigmoid(far), math::gaussian_cdf(far)}) {
    EXPECT_EQ(one.value, 1);
  }
  EXPECT_EQ(math::sigmoid(zero).value, 0.5);
  EXPECT_EQ(math::gaussian_cdf(zero).value, 0.5);
  using Limits = std::numeric_limits<T>;
  for (int n = Limits::min_exponent - Limits::digits; n < Limits::max_exponent; ++n) {
    const T power = std::ldexp(T{1}, n);
    ASSERT_EQ(math::exp2(Scalar<T>(n)).value, power);
    ASSERT_EQ(math::log2(Scalar<T>(power)).value, n);
    ASSERT_EQ(math::pow(Scalar<T>(2), Scalar<T>(n)).value, power);
  }
  T power = 1;
  for (int n = 0; n <= 10; ++n, power *= 10) EXPECT_EQ(math::pow(Scalar<T>(10), Scalar<T>(n)).value, power);
}

TYPED_TEST(Elementary, RaisesToZeroOneAndTwoExactly) {
  using T = TypeParam;
  oracle::Sampler<T> sampler(8);
  for (int i = 0; i < 10000; ++i) {
    const T x = sampler.one();
    const T expected[] = {1, x, x * x};
    for (int n = 0; n < 3; ++n) ASSERT_EQ(oracle::ulps(math::pow(Scalar<T>(x), Scalar<T>(n)).value, expected[n]), 0);
  }
}

TYPED_TEST(Elementary, KeepsTheGaussianCdfCloseAndWithinZeroAndOne) {
  using T = TypeParam;
  constexpr bool kIsFloat = std::is_same_v<T, float>;
  oracle::Sampler<T> sampler(9);
  std::vector<T> values = edge_values<T>();
  while (values.size() < 40000) values.push_back(sampler.one());
  for (const T x : values) {
    const T got = math::gaussian_cdf(Scalar<T>(x)).value;
    ASSERT_EQ(std::isnan(got), std::isnan(x));
    if (std::isnan(x)) continue;
    const auto exact = oracle::gaussian_cdf<long double>(x);
    ASSERT_TRUE(got >= 0 && got <= 1 && (x > -40 || got == 0)) << x;
    ASSERT_LE(std::fabs(got - exact), kIsFloat ? 3e-7 : 2e-16) << x;
    ASSERT_TRUE(x < -7 || std::fabs(got / exact - 1) < (kIsFloat ? 2e-3 : 2e-14)) << x;
  }
}

TEST(Elementary, ReducesTheAnglesClosestToAMultipleOfHalfPi) {
  const double hard = std::ldexp(6381956970095103.0, 797);
  EXPECT_LE(oracle::ulps(math::cos(Scalar(hard)).value, std::cos(static_cast<long double>(hard))), 2);
  const float hard_float = std::ldexp(16367173.0f, 72);
  EXPECT_LE(oracle::ulps(math::cos(Scalar(hard_float)).value, std::cos(static_cast<double>(hard_float))), 2);
}

template <class T>
void check_integer_pow() {
  const auto pow = [](T base, T exponent) { return math::integer_pow<Scalar, T>(base, exponent).value; };
  for (const int base : {-7, -2, -1, 0, 1, 2, 3, 1000003}) {
    std::make_unsigned_t<T> product = 1;
    for (T exponent = 0; exponent < 300; ++exponent, product *= static_cast<T>(base)) {
      ASSERT_EQ(pow(base, exponent), static_cast<T>(product));
    }
  }
  // The odd numbers form a group whose exponent divides 2^(width - 2).
  EXPECT_EQ(pow(3, (T{1} << (8 * sizeof(T) - 2)) + 2), 9);
  EXPECT_EQ(pow(2, T{1} << (std::numeric_limits<T>::digits - 1)), 0);
  if constexpr (std::is_signed_v<T>) {
    for (const T exponent : {T{-1}, T{-2}, std::numeric_limits<T>::min()}) {
      EXPECT_EQ(pow(1, exponent), 1);
      EXPECT_EQ(pow(-1, exponent), exponent % 2 ? -1 : 1);
      for (const T base : {-2, 0, 5}) EXPECT_EQ(pow(base, exponent), 0);
    }
  }
}

TEST(IntegerPow, WrapsLikeRepeatedMultiplication) {
  check_integer_pow<std::int32_t>();
  check_integer_pow<std::uint32_t>();
  check_integer_pow<std::int64_t>();
  check_integer_pow<std::uint64_t>();
}

}  // namespace
}  // namespace norn

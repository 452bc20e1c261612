// What the samplers of counts rest on, against the C library in long double.
#include "numerics/random/counts.h"

#include <gtest/gtest.h>

namespace norn::random {
namespace {

using math::Scalar;

long double log_poisson(long double k, long double mean) { return k * std::log(mean) - mean - std::lgamma(k + 1); }

TEST(Counts, HaveTheMassesOfTheirLaw) {
  for (const double mean : {16.0, 17.5, 100.0, 1234.5, 1e7}) {
    for (int quarters = -32; quarters <= 32; ++quarters) {
      const double k = std::max(0.0, std::floor(mean + quarters * std::sqrt(mean) / 4));
      const Mass<Scalar> mass = poisson_mass<Scalar>(k, mean, k - mean);
      const double logarithm = mass.exponent.value - std::log(2 * std::numbers::pi * mass.spread.value) / 2;
      EXPECT_NEAR(logarithm, log_poisson(k, mean), 1e-9) << k << " of " << mean;
    }
  }
}

/// The greatest ratio of the law to the hat. The hat is lowest at the end of each count's cell that is far from the
/// mean.
template <class LogMass>
double greatest_ratio(double mean, double p, LogMass log_mass) {
  const Hat<Scalar> hat(mean, p);
  const double a = hat.a.value, b = hat.b.value, deviation = std::sqrt(mean);
  double greatest = 0;
  for (int k = std::max(0, static_cast<int>(mean - 9 * deviation)); k < mean + 9 * deviation; ++k) {
    const double distance = std::abs(k - mean) + 0.5, middle = 2 * a + b / 2 + distance;
    const double gap = 0.5 - distance / (middle + std::sqrt(middle * middle - 2 * b * distance));
    greatest =
        std::max(greatest, std::exp(static_cast<double>(log_mass(k))) * (a / (gap * gap) + b) / hat.height.value);
  }
  return greatest;
}

TEST(Counts, LieUnderTheirHat) {
  for (int step = 0; step < 400; ++step) {
    const double mean = kLeastMeanOfAttempts * std::exp(step * step * 5e-5);
    EXPECT_LT(greatest_ratio(mean, 0, [&](double k) { return log_poisson(k, mean); }), 1) << mean;
    for (const double p : {0.01, 0.2, 0.45, 0.5}) {
      const double n = std::ceil(mean / p);
      const auto log_mass = [&](double k) {
        return k > n ? -HUGE_VALL : log_poisson(k, n * p) + log_poisson(n - k, n - n * p) - log_poisson(n, n);
      };
      EXPECT_LT(greatest_ratio(n * p, p, log_mass), 1) << n << " and " << p;
    }
  }
}

}  // namespace
}  // namespace norn::random

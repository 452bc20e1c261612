// What the statistical tests expect of counts.
#pragma once

#include <numeric>

#include "backend/fixture.h"

namespace norn::test {

/// Within five standard deviations of a binomial count. One that is expected to be near 0 has a longer tail than that.
inline void expect_share(double hits, double trials, double chance) {
  const double variance = trials * chance * (1 - chance);
  EXPECT_NEAR(hits, trials * chance, 5 * std::sqrt(variance) + (variance > 0 ? 2 : 0)) << "at a chance of " << chance;
}

/// Pearson's statistic, within five standard deviations of its mean.
inline void expect_even(const std::vector<int>& counts) {
  const double freedom = counts.size() - 1., each = std::accumulate(counts.begin(), counts.end(), 0.) / counts.size();
  double statistic = 0;
  for (const int count : counts) statistic += (count - each) * (count - each) / each;
  EXPECT_NEAR(statistic, freedom, 5 * std::sqrt(2 * freedom));
}

}  // namespace norn::test

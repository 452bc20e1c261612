// The solver and the binder with more constraints than one proof looks at.
#include <gtest/gtest.h>
#include <norn/types.h>

#include <numeric>

#include "symbolic/binder.h"
#include "symbolic/formula.h"

namespace norn::sym::test {
namespace {

using enum Relation;

struct ManyDims : Solver {
  explicit ManyDims(int count, Range range = {}) {
    for (int i = 0; i < count; ++i) d.push_back(Expr::symbol(declare("d" + std::to_string(i), range)));
  }
  void need(const Expr& left, Relation relation, const Expr& right) { require({left, relation, right}, "require"); }

  Shape d;
};

TEST(ManyConstraints, ChainsGetSmallDefaultSizesInAnyOrder) {
  constexpr int kCount = 200;
  Random random(21);
  std::vector<int> rising(kCount);
  std::iota(rising.begin(), rising.end(), 0);
  std::vector<int> shuffled = rising;
  for (int i = 1; i < kCount; ++i) std::swap(shuffled[i], shuffled[random.between(0, i)]);
  const std::vector<int> falling(rising.rbegin(), rising.rend());
  for (const std::vector<int>& chain : {rising, falling, shuffled}) {
    for (const std::vector<int>& links : {rising, falling, shuffled}) {
      ManyDims dims(kCount);
      for (const int i : links) {
        if (i > 0) dims.need(dims.d[chain[i - 1]], lt, dims.d[chain[i]]);
      }
      const Values values = dims.typical();
      for (int i = 1; i < kCount; ++i) ASSERT_LT(values[chain[i - 1]], values[chain[i]]);
      EXPECT_LT(values[chain.back()], 2 * kCount);
    }
  }
}

TEST(ManyConstraints, ProveWhatFollowsFromTheNearOnes) {
  ManyDims dims(200);
  const Shape& d = dims.d;
  for (int i = 1; i < 200; ++i) dims.need(d[i], le, d[0]);
  for (int i = 2; i < 200; ++i) dims.need(d[i - 1] * d[i], le, 1000 + i);
  EXPECT_EQ(dims.canonical(min(d[0], d[5]) + max(d[0], d[150])), d[5] + d[0]);
  EXPECT_EQ(dims.decide({d[6] * d[7], le, 1007}), Truth::yes);
  EXPECT_EQ(dims.decide({d[6] * d[7], le, 1006}), Truth::unknown);
  EXPECT_THROW(dims.need(d[0], lt, d[3]), Error);
  EXPECT_EQ(dims.simplest_requirements().size(), 199 + 198);
}

TEST(ManyConstraints, CopiesOfASolverAreIndependent) {
  ManyDims dims(100);
  for (int i = 1; i < 100; ++i) dims.need(dims.d[i - 1], le, dims.d[i]);
  const ManyDims before = dims;
  const auto lines = before.simplest_requirements();
  dims.need(dims.d[50], le, dims.d[49]);
  EXPECT_TRUE(dims.equal(dims.d[49], dims.d[50]));
  EXPECT_FALSE(before.equal(dims.d[49], dims.d[50]));
  EXPECT_EQ(before.requirements().size(), 99);
  EXPECT_EQ(before.simplest_requirements(), lines);
}

TEST(ManyConstraints, NeverRuleOutAPointThatMeetsThem) {
  constexpr int kCount = 60;
  Random random(22);
  for (int trial = 0; trial < 3; ++trial) {
    ManyDims dims(kCount);
    Values point;
    for (int i = 0; i < kCount; ++i) point.push_back(random.between(0, 30));
    const auto random_size = [&] {
      const Expr formula = random_formula(random, random.between(1, 2), 3, 3).expr;
      const int first = random.between(0, kCount - 3);
      return substitute(formula, [&](Symbol symbol) { return dims.d[first + symbol]; });
    };
    for (int i = 0; i < 120; ++i) {
      const Expr left = random_size(), right = random_size();
      const std::int64_t gap = *evaluate(right - left, point);
      if (i % 20 == 0) dims.need(left + gap, eq, right);
      if (i % 20 == 1) dims.need(left + gap + 1, ne, right);
      if (i % 20 > 1) dims.need(left + gap - random.between(0, 20), le, right);
    }
    const Binder binder(dims, {{"x", dims.d}});
    Values slots(binder.slot_count());
    binder.bind(point, {}, slots.data());
    for (int query = 0; query < 60; ++query) {
      const Expr size = random_size();
      const std::int64_t value = *evaluate(size, point);
      const Range range = dims.range(size);
      ASSERT_EQ(evaluate(dims.canonical(size), slots), value);
      ASSERT_TRUE(range.min.value_or(value) <= value && value <= range.max.value_or(value));
      ASSERT_NE(dims.decide({size, eq, value}), Truth::no);
      ASSERT_NE(dims.decide({size, lt, value}), Truth::yes);
    }
  }
}

TEST(ManyConstraints, StopAtTheLimitOfRequirements) {
  ManyDims dims(100);
  const auto need_product = [&](int i) { dims.need(dims.d[i % 50] * dims.d[50 + i / 50 % 50], le, 100000 - i); };
  for (int i = 0; i < 4096; ++i) need_product(i);
  EXPECT_THROW(need_product(4096), Error);
  EXPECT_EQ(dims.requirements().size(), 4096);
  const Requirement known[] = {{{dims.d[0], eq, 7}, "the size of d0"}};
  EXPECT_EQ(dims.typical(known)[0], 7);
}

}  // namespace
}  // namespace norn::sym::test

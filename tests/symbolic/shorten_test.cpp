// Shorter forms of sizes: that they keep the value, and that they are found.
#include "symbolic/shorten.h"

#include <gtest/gtest.h>

#include "symbolic/formula.h"

namespace norn::sym::test {
namespace {

const Expr a = Expr::symbol(0), b = Expr::symbol(1), c = Expr::symbol(2);

int parts(const Expr& e) { return count_parts(e, INT32_MAX); }

TEST(Shorten, FindsTheSizesOfPadsRollsAndTails) {
  EXPECT_EQ(shorten(a + mod(a, 2)), 2 * ceil_div(a, 2));
  EXPECT_EQ(shorten(floor_div(a, 2) + ceil_div(a, 2)), a);
  EXPECT_EQ(shorten(max(a - 3, 0) + min(a, 3)), a);
  EXPECT_EQ(shorten(max(a - b, 0) + min(a, b)), a);
  EXPECT_EQ(shorten(min(a, 3) + max(min(a, 7) - 3, 0) + max(a - 7, 0)), a);
  EXPECT_EQ(shorten(a - max(a - 3, 0)), min(a, 3));
  EXPECT_EQ(shorten(max(max(a - b, 0) - c, 0)), max(a - b - c, 0));
}

TEST(Shorten, KeepsTheValueOfRandomFormulas) {
  Random random(11);
  const auto box = points({0, 0}, {13, 5});
  int shortened = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    const Formula formula = random_formula(random, 2 + trial % 3, 2, 2);
    const Expr form = shorten(formula.expr);
    if (form == formula.expr) continue;
    ++shortened;
    ASSERT_LT(parts(form), parts(formula.expr));
    for (const Values& point : box)
      ASSERT_EQ(evaluate(form, point), formula.value(point)) << show(formula.expr) << " became " << show(form);
  }
  EXPECT_GT(shortened, 50);
}

/// One operation on a size, written once for integers and for expressions.
template <class T>
T next_size(int operation, const T& n, const T& other, std::int64_t k, T (*divided)(const T&, const T&)) {
  using std::max, std::min;
  const T zero = 0, constant = k;
  switch (operation) {
    case 0: return max(n - k, zero);
    case 1: return min(n, 9 * constant);
    case 2: return n - max(n - 9 * k, zero);
    case 3: return n - divided(n, 2);
    case 4: return divided(n + k - 1, constant);
    case 5: return max(n - k, zero) + min(n, constant);
    case 6: return max(n - other, zero);
    case 7: return max(n - other, zero) + min(n, other);
    default: return n + k;
  }
}

TEST(Shorten, KeepsTheValueAlongRandomChains) {
  Random random(12);
  const auto box = points({0, 0}, {70, 2});
  const auto rounded_down = [](const std::int64_t& x, const std::int64_t& y) { return round_down(x, y); };
  for (int trial = 0; trial < 300; ++trial) {
    Expr size = a;
    Values expected;
    for (const Values& point : box) expected.push_back(point[0]);
    for (int step = 0; step < 6; ++step) {
      const int operation = random.between(0, 8), k = random.between(1, 4);
      size = shorten(next_size<Expr>(operation, size, b, k, floor_div));
      for (std::size_t i = 0; i < box.size(); ++i) {
        expected[i] = next_size<std::int64_t>(operation, expected[i], box[i][1], k, rounded_down);
        ASSERT_EQ(evaluate(size, box[i]), expected[i]) << show(size);
      }
    }
  }
}

TEST(Shorten, HalvesMoreOftenThanAnIntegerHasBits) {
  Expr size = a;
  for (int level = 1; level <= 200; ++level) {
    size = shorten(size - floor_div(size, 2));
    ASSERT_LT(parts(size), 32);
    for (const std::int64_t n : Values{0, 1, 1000, std::int64_t{1} << 59})
      ASSERT_EQ(evaluate(size, Values{n}), ((n - 1) >> std::min(level, 62)) + 1);
  }
}

}  // namespace
}  // namespace norn::sym::test

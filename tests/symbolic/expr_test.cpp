// Expressions, ratios, tapes and index arithmetic.
#include <gtest/gtest.h>
#include <norn/types.h>

#include "symbolic/formula.h"
#include "symbolic/index.h"
#include "symbolic/ratio.h"
#include "symbolic/tape.h"

namespace norn::sym::test {
namespace {

const Expr a = Expr::symbol(0), b = Expr::symbol(1), c = Expr::symbol(2), d = Expr::symbol(3);
constexpr Symbol kI = 8, kJ = 9, kK = 10;
const Expr i = Expr::symbol(kI), j = Expr::symbol(kJ), k = Expr::symbol(kK);

Bounds loops(const Shape& extents) {
  Bounds bounds;
  for (std::size_t axis = 0; axis < extents.size(); ++axis) bounds.add(kI + static_cast<Symbol>(axis), extents[axis]);
  return bounds;
}

/// Kinds of extent: a dim, a constant, a sum, a difference and a rounded size.
const std::vector<Shape> kExtents = {{a, b, c},
                                     {3, 4, 5},
                                     {a, 8, c},
                                     {a + d, b + 1, c + d},
                                     {a - 2, b - 2, c - 1},
                                     {a, 7 * ceil_div(b, 7), 7 * ceil_div(c, 7)},
                                     {min(a, 9), max(b - 3, 0), floor_div(c, 2)}};

TEST(Expr, EqualValuesShareAForm) {
  EXPECT_EQ((a + b) * (a - b), a * a - b * b);
  EXPECT_EQ(floor_div(6 * a + 4, 2), 3 * a + 2);
  EXPECT_EQ(floor_div(floor_div(a, 3), 4), floor_div(a, 12));
  EXPECT_EQ(ceil_div(ceil_div(a, 2), 2), ceil_div(a, 4));
  EXPECT_EQ(floor_div(2 * a + 1, 4), floor_div(a, 2));
  EXPECT_EQ(floor_div(a * b, b * c), floor_div(a, c));
  EXPECT_EQ(floor_div(a * a - b * b, a + b), a - b);
  EXPECT_EQ(mod(a * b + c, b), mod(c, b));
  EXPECT_EQ(min(min(a, 5), 3), min(3, a));
  EXPECT_EQ(max(a + 1, a), a + 1);
  EXPECT_EQ(max(max(a - 1, 0) - 1, 0), max(a - 2, 0));
}

TEST(Expr, RefusesOverflowAndDivisionByZero) {
  EXPECT_THROW(a * INT64_MAX * 2, Error);
  EXPECT_THROW(Expr(INT64_MAX) + 1, Error);
  EXPECT_THROW(floor_div(a, 0), Error);
  EXPECT_THROW(Ratio(a) / Ratio(0), Error);
  EXPECT_EQ(evaluate(a * a, Values{INT64_MAX}), std::nullopt);
}

TEST(Expr, PrintsAsTheTextFormatReads) {
  EXPECT_EQ(show(2 * a + 1), "2 * a + 1");
  EXPECT_EQ(show(20 - 3 * b), "20 - 3 * b");
  EXPECT_EQ(show(7 * ceil_div(a, 7)), "7 * ceil(a / 7)");
  EXPECT_EQ(show(mod(a * b, 4)), "a * b % 4");
  EXPECT_EQ(show(mod(floor_div(a, 2), 3)), "a // 2 % 3");
  EXPECT_EQ(show(c * floor_div(a + b, c * d)), "c * ((a + b) // (c * d))");
  EXPECT_EQ(show(-floor_div(a, 2)), "-(a // 2)");
  EXPECT_EQ(show(max(0, a - 3)), "max(a - 3, 0)");
}

TEST(Expr, RandomFormulasKeepTheirValues) {
  Random random(1);
  const auto box = points({0, 0, -5}, {4, 3, 5});
  for (int trial = 0; trial < 1500; ++trial) {
    const Formula formula = random_formula(random, 4, 3, 2);
    Tape tape(3);
    const int slot = tape.add(formula.expr);
    for (const Values& point : box) {
      Values slots = point;
      slots.resize(tape.end());
      ASSERT_TRUE(tape.run(slots.data()));
      ASSERT_EQ(slots[slot], formula.value(point)) << show(formula.expr);
    }
    const Expr fixed = substitute(formula.expr, [](Symbol symbol) { return Expr(2 - 2 * symbol); });
    ASSERT_EQ(fixed, formula.value({2, 0, -2})) << show(formula.expr);
  }
}

TEST(Ratio, IsExact) {
  EXPECT_EQ(Ratio(a) / 7 * 7, Ratio(a));
  EXPECT_EQ(Ratio(a) / 2 + Ratio(a) / 3, Ratio(5 * a) / 6);
  EXPECT_EQ((Ratio(136) / 7).integer(), std::nullopt);
  EXPECT_EQ(ceil(Ratio(136) / 7), 20);
  EXPECT_EQ(floor(min(Ratio(1) / 2, Ratio(1) / 3) * 6), 2);
}

TEST(Ratio, RoundsAsPythonDoesForDivisorsOfEitherSign) {
  const Ratio quotient = Ratio(a - 7) / Ratio(b - c);
  for (const Values& v : points({0, 0, 0}, {14, 4, 4})) {
    if (v[1] == v[2]) continue;
    ASSERT_EQ(evaluate(floor(quotient), v), round_down(v[0] - 7, v[1] - v[2]));
    ASSERT_EQ(evaluate(ceil(quotient), v), -round_down(7 - v[0], v[1] - v[2]));
  }
}

TEST(Tape, SharesStepsAndReportsOverflow) {
  Tape tape(2);
  const int slot = tape.add(floor_div(a * a, b)), end = tape.end();
  tape.add(a * a);
  EXPECT_EQ(tape.end(), end);
  Values slots(end);
  slots[0] = 5;
  EXPECT_TRUE(tape.run(slots.data()));
  EXPECT_EQ(slots[slot], 0);
  slots[0] = std::int64_t{1} << 32;
  EXPECT_FALSE(tape.run(slots.data()));
}

TEST(Bounds, RemovesTheDivisionsThatLoopsDecide) {
  for (const Shape& extents : kExtents) {
    const Expr &rows = extents[0], &height = extents[1], &width = extents[2], columns = height * width;
    SCOPED_TRACE(show(columns));
    const Bounds bounds = loops({rows, columns});
    EXPECT_EQ(bounds.simplify(floor_div(j, columns)), 0);
    EXPECT_EQ(bounds.simplify(floor_div(i * columns + j, columns)), i);
    EXPECT_EQ(bounds.simplify(floor_div(i * columns + columns - 1 - j, columns)), i);
    EXPECT_EQ(bounds.simplify(floor_div(i * columns + j, width)), i * height + floor_div(j, width));
    EXPECT_EQ(bounds.simplify(floor_div(i * columns + j, 2 * columns)), floor_div(i, 2));
    EXPECT_EQ(bounds.simplify(min(floor_div(j, width), height - 1)), floor_div(j, width));
  }
}

TEST(Bounds, KnowsTheRangeOfARemainder) {
  for (const Shape& extents : kExtents) {
    Bounds bounds = loops({product(extents)});
    bounds.add_unbounded(kJ);
    const Expr &height = extents[1], &width = extents[2];
    SCOPED_TRACE(show(height * width));
    EXPECT_TRUE(bounds.is_nonnegative(mod(j, width)));
    EXPECT_TRUE(bounds.is_nonnegative(width - 1 - mod(j, width)));
    EXPECT_FALSE(bounds.is_nonnegative(floor_div(j, width)));
    const Index index = reshape_index({i}, {product(extents)}, extents, bounds);
    for (int axis = 0; axis < 3; ++axis) {
      EXPECT_TRUE(bounds.is_nonnegative(index[axis])) << show(index[axis]);
      EXPECT_TRUE(bounds.is_nonnegative(extents[axis] - 1 - index[axis])) << show(index[axis]);
    }
    const Expr transposed = index[2] * height + index[1];
    EXPECT_TRUE(bounds.is_nonnegative(height * width - 1 - transposed));
    EXPECT_EQ(reshape_index({transposed}, {width * height}, {width, height}, bounds), (Index{index[2], index[1]}));
  }
}

TEST(Reshape, ContiguousViewsLeaveNoDivision) {
  for (const Shape& extents : kExtents) {
    const Expr &x = extents[0], &y = extents[1], &z = extents[2];
    SCOPED_TRACE(show(y * z));
    const std::vector<Shape> shapes = {{x * y * z}, {x, y * z}, {x * y, 1, z}, {x, y, z}, {z, x * y}, {y, x, z, 1}};
    for (const Shape& from : shapes) {
      const Bounds bounds = loops({x * y * z});
      const Index index = reshape_index({i}, {x * y * z}, from, bounds);
      for (const Shape& to : shapes) EXPECT_EQ(linearize(reshape_index(index, from, to, bounds), to), i);
    }
    EXPECT_EQ(reshape_index({i}, {x * y}, {x, y}, loops({x * y}))[0], floor_div(i, y));
    const Bounds nest = loops(extents);
    EXPECT_EQ(reshape_index({i, j, k}, extents, {x, 1, y * z}, nest), (Index{i, 0, j * z + k}));
    EXPECT_EQ(reshape_index({linearize({i, j, k}, extents)}, {x * y * z}, extents, nest), (Index{i, j, k}));
  }
}

TEST(Bounds, IsSoundOnRandomFormulas) {
  // a and b are dims, c < a + 1 and d < b * c + 2 are loop variables, and e is unbounded.
  Bounds bounds;
  bounds.add(2, a + 1);
  bounds.add(3, b * c + 2);
  bounds.add_unbounded(4);
  auto box = points({0, 0, 0, 0, -3}, {3, 2, 3, 7, 2});
  std::erase_if(box, [](const Values& v) { return v[2] > v[0] || v[3] >= v[1] * v[2] + 2; });
  Random random(2);
  int proven = 0, simplified = 0;
  for (int trial = 0; trial < 1500; ++trial) {
    const Formula formula = random_formula(random, 3, 5, 2);
    const Expr simple = bounds.simplify(formula.expr);
    std::int64_t least = INT64_MAX;
    for (const Values& point : box) {
      least = std::min(least, formula.value(point));
      ASSERT_EQ(evaluate(simple, point), formula.value(point)) << show(formula.expr) << " became " << show(simple);
    }
    ASSERT_FALSE(bounds.is_nonnegative(formula.expr - least - 1)) << show(formula.expr);
    proven += bounds.is_nonnegative(formula.expr - least);
    simplified += simple != formula.expr;
  }
  EXPECT_GT(proven, 500);
  EXPECT_GT(simplified, 150);
}

}  // namespace
}  // namespace norn::sym::test

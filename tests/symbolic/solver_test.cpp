// The solver and the binder, against worked examples and brute force.
#include <gtest/gtest.h>
#include <norn/types.h>

#include "symbolic/binder.h"
#include "symbolic/formula.h"

namespace norn::sym::test {
namespace {

using enum Relation;
using Lines = std::vector<std::string>;

struct Dims : Solver {
  Expr dim(const char* name, Range range = {}) { return Expr::symbol(declare(name, range)); }
  void need(const Expr& left, Relation relation, const Expr& right, const char* origin = "require") {
    require({left, relation, right}, origin);
  }
};

std::string refusal(Error::Kind kind, const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), kind);
    return error.what();
  }
  return "accepted";
}

Values bound(const Binder& binder, int count, const Values& sizes, const Values& free_values = {}) {
  Values slots(binder.slot_count(), -77);
  binder.bind(sizes, free_values, slots.data());
  slots.resize(count);
  return slots;
}

std::string bind_error(const Binder& binder, const Values& sizes, const Values& free_values = {}) {
  return refusal(Error::Kind::argument, [&] { bound(binder, 0, sizes, free_values); });
}

TEST(Solver, PropagatesRangesBothWaysAndRoundsInwards) {
  for (const Range given : {Range{4, 10}, Range{3, 11}}) {
    Dims dims;
    const Expr s0 = dims.dim("s0", given), s1 = dims.dim("s1");
    dims.need(s0, eq, 2 * s1);
    EXPECT_EQ(dims.range(s1), (Range{2, 5}));
    EXPECT_EQ(dims.range(s0), (Range{4, 10}));
    EXPECT_EQ(dims.simplest_requirements(), (Lines{"s0 == 2 * s1", "s1 in [2, 5]"}));
  }
  Dims dims;
  const Expr s0 = dims.dim("s0", {3, 11}), s1 = dims.dim("s1");
  dims.need(s0, eq, 20 - 3 * s1);
  EXPECT_EQ(dims.range(s1), (Range{3, 5}));
}

TEST(Solver, AFactorThatMayBeZeroGivesNoBound) {
  Dims dims;
  const Expr x = dims.dim("x"), y = dims.dim("y", {0, 5});
  dims.need(x * y, le, 10);
  EXPECT_EQ(dims.range(x), (Range{0, std::nullopt}));
  dims.need(2, le, y);
  EXPECT_EQ(dims.range(x), (Range{0, 5}));
}

TEST(Solver, JoinsDivisibility) {
  Dims dims;
  const Expr h = dims.dim("H", {1, 100});
  dims.need(mod(h, 4), eq, 0);
  dims.need(mod(h, 6), eq, 0);
  EXPECT_EQ(dims.simplest_requirements(), (Lines{"H % 12 == 0", "H in [12, 96]"}));
  EXPECT_EQ(dims.range(h), (Range{12, 96}));
  EXPECT_EQ(dims.decide({mod(h, 3), eq, 0}), Truth::yes);
  EXPECT_EQ(dims.decide({mod(h, 8), eq, 0}), Truth::unknown);
  EXPECT_EQ(dims.decide({h, eq, 50}), Truth::no);
  EXPECT_EQ(dims.to_string(dims.canonical(floor_div(h, 4) + 1)), "H // 4 + 1");
}

TEST(Solver, SeesDivisibilityInRoundedSizes) {
  Dims dims;
  const Expr n = dims.dim("N"), m = dims.dim("M");
  // The even and the odd elements of one tensor.
  dims.need(ceil_div(n, 2), eq, ceil_div(max(n - 1, 0), 2));
  dims.need(mod(m, 2), ne, 0);
  EXPECT_EQ(dims.simplest_requirements(), (Lines{"N % 2 == 0", "M % 2 == 1"}));
}

TEST(Solver, GivesEqualSizesOneForm) {
  Dims dims;
  const Expr h = dims.dim("H"), w = dims.dim("W", {4}), n = dims.dim("N"), c = dims.dim("C"), p = dims.dim("P"),
             q = dims.dim("Q");
  const auto same = [&](const Expr& x, const Expr& y) { return dims.canonical(x) == dims.canonical(y); };
  EXPECT_EQ(dims.to_size(Ratio(h) / 8, "split"), floor_div(h, 8));
  EXPECT_TRUE(same(8 * floor_div(h, 8), h));
  EXPECT_TRUE(same(max(w - 4, 0) + min(w, 3), w - 1));
  EXPECT_TRUE(same(dims.missing_size(n, c, "reshape") * c, n));
  EXPECT_TRUE(same(dims.missing_size(p * q, 4, "reshape") * 4, p * q));
  dims.need(w - floor_div(w, 2), eq, ceil_div(w, 2));
  EXPECT_TRUE(same(w - floor_div(w, 2), ceil_div(w, 2)));
  EXPECT_EQ(dims.simplest_requirements(), (Lines{"H % 8 == 0", "N % C == 0", "W >= 4", "C >= 1", "P * Q % 4 == 0"}));
}

TEST(Solver, AFactorThatCancelsMayBeZero) {
  Dims dims;
  const Expr b = dims.dim("B"), s = dims.dim("S");
  EXPECT_EQ(dims.missing_size(b * (s + 1), b, "reshape"), s + 1);
  EXPECT_TRUE(dims.requirements().empty());
}

TEST(Solver, ChainsInequalities) {
  Dims dims;
  const Expr x = dims.dim("x"), y = dims.dim("y"), z = dims.dim("z");
  dims.need(x, le, y);
  dims.need(y, le, z);
  EXPECT_EQ(dims.canonical(min(x, z)), x);
  EXPECT_EQ(dims.decide({z, lt, x}), Truth::no);
  dims.need(z, le, x);
  EXPECT_EQ(dims.simplest_requirements(), (Lines{"y == x", "z == x"}));
}

TEST(Solver, NamesConflictingRequirementsAndChangesNothing) {
  Dims dims;
  const Expr h = dims.dim("H", {1, 100}), w = dims.dim("W");
  dims.need(w, le, h, "slice");
  dims.need(mod(h, 4), eq, 0, "line 3");
  const Lines before = dims.simplest_requirements();
  const auto refused = [&](const std::function<void()>& action) { return refusal(Error::Kind::fusion, action); };
  EXPECT_EQ(refused([&] { dims.need(mod(h, 2), eq, 1, "line 4"); }),
            "line 4: needs H % 2 == 1, which contradicts H % 4 == 0 (from line 3)");
  EXPECT_EQ(refused([&] { dims.need(100, lt, w, "pad"); }),
            "pad: needs W > 100, which contradicts H <= 100 (from the declaration of H) and W <= H (from slice)");
  EXPECT_EQ(refused([&] { dims.need(3, eq, 4, "add"); }), "add: needs 3 == 4, which never holds");
  EXPECT_EQ(refused([&] { dims.to_size(Ratio(136) / 7, "full"); }), "full: 136 / 7 is not an integer");
  EXPECT_NE(refused([&] { dims.to_size(Ratio(w - 200) / 3, "full"); }), "accepted");
  EXPECT_EQ(refused([&] { dims.dim("K", {5, 4}); }), "dim K: the range [5, 4] holds no size");
  EXPECT_EQ(dims.simplest_requirements(), before);
  EXPECT_EQ(dims.dims().size(), 2);
}

TEST(Solver, FindsTypicalSizes) {
  Dims dims;
  const Expr b = dims.dim("B"), h = dims.dim("H"), n = dims.dim("N");
  dims.need(mod(h, 7), eq, 3);
  dims.need(n, eq, b * h);
  const Values values = dims.typical();
  EXPECT_EQ(values[0], 1024);
  EXPECT_EQ(values[1], 1025);
  EXPECT_EQ(values[2], 1024 * 1025);
  const Requirement known[] = {{{n, eq, 77 * 10}, "axis 0 of 'x'"}};
  const Values given = dims.typical(known);
  EXPECT_EQ(given[0] * given[1], 770);
  EXPECT_EQ(given[1] % 7, 3);
  const Requirement impossible[] = {{{h, eq, 7}, "axis 0 of 'x'"}};
  EXPECT_NE(refusal(Error::Kind::argument, [&] { dims.typical(impossible); }), "accepted");
}

TEST(Solver, IsTightForLinearEquationsInTwoDims) {
  Random random(3);
  for (int trial = 0; trial < 1500; ++trial) {
    const Values low = {random.between(0, 6), random.between(0, 6)},
                 high = {random.between(6, 24), random.between(6, 24)};
    const int p = random.between(-7, 7), q = random.between(-7, 7), r = random.between(-40, 40);
    Range expected[2];
    for (const Values& v : points(low, high)) {
      if (p * v[0] + q * v[1] != r) continue;
      for (int i = 0; i < 2; ++i)
        expected[i] = {std::min(expected[i].min.value_or(v[i]), v[i]), std::max(expected[i].max.value_or(v[i]), v[i])};
    }
    Dims dims;
    const Expr x = dims.dim("x", {low[0], high[0]}), y = dims.dim("y", {low[1], high[1]});
    SCOPED_TRACE(show(p * x + q * y - r));
    const bool accepted = refusal(Error::Kind::fusion, [&] { dims.need(p * x + q * y, eq, r); }) == "accepted";
    ASSERT_EQ(accepted, expected[0].min.has_value());
    if (!accepted) continue;
    ASSERT_EQ(dims.range(x), expected[0]);
    ASSERT_EQ(dims.range(y), expected[1]);
  }
}

TEST(Solver, IsSoundOnRandomRequirements) {
  Random random(4);
  const auto box = points({0, 0, 0}, {9, 6, 4});
  int decided = 0;
  for (int trial = 0; trial < 400; ++trial) {
    SCOPED_TRACE(trial);
    Dims dims;
    const Shape shape = {dims.dim("a", {0, 9}), dims.dim("b", {0, 6}), dims.dim("c", {0, 4})};
    std::vector<Values> solutions = box;
    for (int count = random.between(1, 3); count > 0 && !solutions.empty(); --count) {
      const Formula left = random_formula(random, 2, 3, 3), right = random_formula(random, random.between(0, 2), 3, 3);
      const auto relation = static_cast<Relation>(std::max(random.between(-2, 3), 0));
      std::vector<Values> remaining = solutions;
      std::erase_if(remaining, [&](const Values& v) { return !holds(left.value(v), relation, right.value(v)); });
      const std::string outcome = refusal(Error::Kind::fusion, [&] { dims.need(left.expr, relation, right.expr); });
      ASSERT_TRUE(outcome == "accepted" || remaining.empty()) << outcome;
      if (outcome == "accepted") solutions = remaining;
    }
    if (solutions.empty()) continue;

    // The binder accepts exactly the solutions, and gives the hidden symbols their values.
    const Binder binder(dims, {{"x", shape}});
    for (int probe = 0; probe < 8; ++probe) {
      const Values& point = box[random.between(0, static_cast<int>(box.size()) - 1)];
      ASSERT_EQ(bind_error(binder, point) == "accepted", std::ranges::find(solutions, point) != solutions.end());
    }
    for (Values& point : solutions) point = bound(binder, dims.symbol_count(), point);
    ASSERT_NE(std::ranges::find(solutions, dims.typical()), solutions.end());
    ASSERT_FALSE(dims.simplest_requirements().empty());

    for (int query = 0; query < 6; ++query) {
      const Formula formula = random_formula(random, query / 2, 3, 3);
      const Expr form = dims.canonical(formula.expr), readable = dims.without_hidden(form);
      const Range range = dims.range(formula.expr);
      const auto relation = static_cast<Relation>(random.between(0, 3));
      const std::int64_t limit = formula.value(solutions[0]) + random.between(-1, 1);
      const Truth truth = dims.decide({formula.expr, relation, limit});
      decided += truth != Truth::unknown;
      for (const Values& point : solutions) {
        const std::int64_t value = formula.value(point);
        ASSERT_EQ(evaluate(form, point), value) << show(formula.expr) << " became " << show(form);
        ASSERT_EQ(evaluate(readable, point), value) << show(form) << " became " << show(readable);
        ASSERT_TRUE(range.min.value_or(value) <= value && value <= range.max.value_or(value)) << show(formula.expr);
        ASSERT_NE(truth, holds(value, relation, limit) ? Truth::no : Truth::yes) << show(formula.expr);
      }
    }
  }
  EXPECT_GT(decided, 800);
}

TEST(Binder, SolvesSizes) {
  Dims dims;
  const Expr k = dims.dim("k"), b = dims.dim("B"), s = dims.dim("S"), p = dims.dim("P"), q = dims.dim("Q"),
             h = dims.dim("H");
  dims.need(mod(h, 8), eq, 0);
  const Binder binder(dims, {{"x", {2 * k + 1, b * s}}, {"y", {b, p + q, p - q}}, {"z", {floor_div(h, 8)}}});
  EXPECT_TRUE(binder.free_dims().empty());
  EXPECT_EQ(bound(binder, 7, {7, 12, 4, 9, 5, 2}), (Values{3, 4, 3, 7, 2, 16, 2}));
  EXPECT_EQ(bind_error(binder, {8, 12, 4, 9, 5, 2}), "axis 0 of 'x' has size 8, but it must be 2 * k + 1");
  EXPECT_NE(bind_error(binder, {7, 13, 4, 9, 5, 2}).find("must be B * S"), std::string::npos);
  EXPECT_NE(bind_error(binder, {7, 0, 0, 9, 5, 2}).find("S cannot be found"), std::string::npos);
  EXPECT_NE(bind_error(binder, {7, 12, 4, 5, 9, 2}).find("Q would be negative"), std::string::npos);
  EXPECT_NE(bind_error(binder, {7, 12, 4, 9, 5, INT64_MAX}).find("overflows"), std::string::npos);
}

TEST(Binder, AsksForTheDimsThatNoInputFixes) {
  Dims dims;
  const Expr n = dims.dim("N"), h = dims.dim("H"), half = dims.dim("half"), m = dims.dim("M", {0, 50});
  dims.need(h, eq, 2 * half);
  const Binder binder(dims, {{"x", {h, floor_div(m, 3)}}});
  EXPECT_EQ(binder.free_dims(), (std::vector{*n.as_symbol(), *m.as_symbol()}));
  EXPECT_EQ(bound(binder, 4, {6, 3}, {5, 10}), (Values{5, 6, 3, 10}));
  EXPECT_EQ(bind_error(binder, {6, 3}, {-5, 10}), "dim 'N' is -5, but a dim cannot be negative");
  EXPECT_EQ(bind_error(binder, {6, 20}, {5, 60}), "dim 'M' is 60, but M <= 50 is required (from the declaration of M)");
}

TEST(Binder, NamesTheArgumentTheAxisAndTheRequirement) {
  Dims dims;
  const Expr b = dims.dim("B"), h = dims.dim("H"), w = dims.dim("W");
  dims.need(mod(h, 8), eq, 0, "line 2");
  dims.need(h, eq, w, "add");
  const Binder binder(dims, {{"x", {b, h}}, {"w", {w, 3}}});
  EXPECT_EQ(bind_error(binder, {2, 12, 12, 3}),
            "axis 1 of 'x' (H) has size 12, but H % 8 == 0 is required (from line 2)");
  EXPECT_EQ(bind_error(binder, {2, 8, 16, 3}),
            "axis 1 of 'x' (H) has size 8 and axis 0 of 'w' (W) has size 16, but H == W is required (from add)");
  EXPECT_EQ(bind_error(binder, {2, 8, 8, 4}), "axis 1 of 'w' has size 4, but it must be 3");
  const Binder canonical(dims, {{"x", {b, dims.canonical(h)}}, {"w", {dims.canonical(w), 3}}});
  EXPECT_EQ(bound(canonical, 4, {2, 16, 16, 3}), (Values{2, 16, 16, 2}));
  EXPECT_EQ(bind_error(canonical, {2, 12, 12, 3}), bind_error(binder, {2, 12, 12, 3}));
}

}  // namespace
}  // namespace norn::sym::test

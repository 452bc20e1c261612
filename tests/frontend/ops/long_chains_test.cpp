// Sizes after many slices, pads and concatenations: they stay short, and right.
#include <functional>

#include "evaluate.h"
#include "frontend/ops/builder.h"
#include "symbolic/shorten.h"

namespace norn::testing {
namespace {

using Step = std::function<Value(const Value&)>;

Dim length(const Value& x) { return x.shape()[0]; }
Value from(const Value& x, const Dim& start, std::int64_t step = 1) { return slice(x, 0, start, INT64_MAX, step); }
Value until(const Value& x, const Dim& stop, std::int64_t step = 1) { return slice(x, 0, 0, stop, step); }

/// With constant sizes nothing is simplified, so those give the right length.
void expect_short_and_right(const Step& step, int count = 70) {
  Fusion fusion;
  Value x = fusion.input("x", f32, {fusion.dim("n")});
  std::vector<sym::Expr> sizes;
  for (int i = 0; i < count; ++i) {
    x = step(x);
    sizes.push_back(ops::ratio_of(length(x)).numerator());
    ASSERT_LE(sym::count_parts(sizes.back(), 512), 48) << to_string(length(x));
  }
  EXPECT_EQ(ops::graph_of(fusion).dims.simplest_requirements(), std::vector<std::string>{});
  for (const std::int64_t n : {0LL, 1LL, 2LL, 3LL, 4LL, 5LL, 8LL, 77LL, 1000LL, 1LL << 40}) {
    Value fixed = full(fusion, {n}, 0);
    for (const sym::Expr& size : sizes) {
      fixed = step(fixed);
      ASSERT_EQ(sym::evaluate(size, std::vector{n}), length(fixed).constant()) << "n = " << n;
    }
  }
}

TEST(LongChains, PoolPairsAfterPaddingToAnEvenLength) {
  expect_short_and_right([](const Value& x) { return max(reshape(pad(x, 0, 0, length(x) % 2), {-1, 2}), 1); });
}

TEST(LongChains, PoolTriplesAfterPaddingOrCutting) {
  expect_short_and_right([](const Value& x) { return sum(reshape(pad(x, 0, 0, -length(x) % 3), {-1, 3}), 1); });
  expect_short_and_right([](const Value& x) { return sum(reshape(until(x, length(x) - length(x) % 3), {-1, 3}), 1); });
}

TEST(LongChains, Roll) {
  for (const int by : {1, 3, -1, -3})
    expect_short_and_right([&](const Value& x) { return concat({from(x, by), until(x, by)}, 0); });
  expect_short_and_right([](const Value& x) { return concat({from(x, length(x) - 1), until(x, length(x) - 1)}, 0); });
  expect_short_and_right([](const Value& x) { return from(concat({from(x, 3), until(x, 3)}, 0), 1); });
}

TEST(LongChains, CutAndJoinAgain) {
  expect_short_and_right([](const Value& x) { return concat({from(x, 7), slice(x, 0, 3, 7), until(x, 3)}, 0); });
  expect_short_and_right([](const Value& x) { return concat({from(x, 0, 2), from(x, 1, 2)}, 0); });
  expect_short_and_right([](const Value& x) {
    const Dim half = floor_div(length(x), 2);
    return concat({from(x, half), until(x, half)}, 0);
  });
}

TEST(LongChains, ConvolveWithAStride) {
  const Step taps = [](const Value& x) { return until(x, -2, 2) + slice(x, 0, 1, -1, 2) + from(x, 2, 2); };
  expect_short_and_right(taps);
  expect_short_and_right([&](const Value& x) { return taps(pad(x, 0, 1, 1)); });
}

TEST(LongChains, Slice) {
  expect_short_and_right([](const Value& x) { return slice(x, 0, 1, -1); });
  expect_short_and_right([](const Value& x) { return until(x, length(x) - 1) + from(x, 1); });
  expect_short_and_right([](const Value& x) { return until(x, length(x) - 2); });
  expect_short_and_right([](const Value& x) { return slice(x, 0, length(x) - 1, 0, -1); });
  expect_short_and_right([](const Value& x) { return slice(x, 0, 1, 500); });
  expect_short_and_right([](const Value& x) { return pad(from(x, -100), 0, 0, 1); });
  expect_short_and_right([](const Value& x) { return from(x, 1, 2); });
}

TEST(LongChains, ConcatenatePiecesThatEachHaveADim) {
  Fusion fusion;
  std::vector<Value> pieces;
  std::vector<std::int64_t> sizes;
  for (int i = 0; i < 1024; ++i) {
    pieces.push_back(fusion.input("x" + std::to_string(i), f32, {fusion.dim("n" + std::to_string(i))}));
    sizes.push_back(i);
  }
  const Dim total = length(from(concat(pieces, 0), 1));
  EXPECT_EQ(sym::evaluate(ops::ratio_of(total).numerator(), sizes), 1023 * 1024 / 2 - 1);
}

}  // namespace
}  // namespace norn::testing

// The test for overlap, against a list of every byte.
#include "exec/overlap.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <random>
#include <set>
#include <vector>

namespace norn::exec {
namespace {

alignas(8) char memory[1 << 13];
char* const kMiddle = memory + sizeof(memory) / 2;

TensorView random_view(std::mt19937& random) {
  const auto between = [&](int low, int high) { return low + static_cast<std::int64_t>(random() % (high - low + 1)); };
  TensorView view;
  view.dtype = std::array{u8, f16, f32, f64}[random() % 4];
  view.data = kMiddle + between(-12, 12) * static_cast<std::int64_t>(size_of(view.dtype)) +
              (random() % 4 == 0 ? between(1, 7) : 0);
  view.rank = static_cast<int>(between(0, 4));
  for (int axis = 0; axis < view.rank; ++axis) {
    view.sizes[axis] = between(1, 4);
    view.strides[axis] = between(-20, 20);
  }
  return view;
}

std::multiset<std::uintptr_t> bytes_of(const TensorView& view) {
  std::multiset<std::uintptr_t> bytes;
  for (std::int64_t i = 0; i < view.element_count(); ++i) {
    std::int64_t offset = 0, rest = i;
    for (int axis = 0; axis < view.rank; rest /= view.sizes[axis++])
      offset += rest % view.sizes[axis] * view.strides[axis];
    for (std::size_t byte = 0; byte < size_of(view.dtype); ++byte) {
      bytes.insert(reinterpret_cast<std::uintptr_t>(view.data) + offset * size_of(view.dtype) + byte);
    }
  }
  return bytes;
}

TEST(Overlap, EqualsBruteForce) {
  std::mt19937 random(1);
  int shared = 0, interleaved = 0, repeating = 0;
  for (int i = 0; i < 5000; ++i) {
    const TensorView a = random_view(random), b = random_view(random);
    const auto in_a = bytes_of(a), in_b = bytes_of(b);
    const bool meets = std::ranges::any_of(in_a, [&](std::uintptr_t byte) { return in_b.contains(byte); });
    const bool repeats = std::ranges::adjacent_find(in_a) != in_a.end();
    ASSERT_EQ(overlap(a, b), meets) << i;
    ASSERT_EQ(overlaps_itself(a), repeats) << i;
    ASSERT_EQ(footprint(a, "a").begin, *in_a.begin()) << i;
    ASSERT_EQ(footprint(a, "a").end, *in_a.rbegin() + 1) << i;
    shared += meets;
    interleaved += !meets && footprint(a, "a").meets(footprint(b, "b"));
    repeating += repeats;
  }
  EXPECT_GT(std::min({shared, interleaved, repeating}), 300);
}

TEST(Overlap, LargeInterleavedTensorsAreDecidedExactly) {
  constexpr std::int64_t kRows = 1 << 24, kWidth = 100;
  const auto third = [&](std::int64_t first) {
    return TensorView(kMiddle + 4 * first, f32, {8, kRows, kWidth}, {3 * kWidth * kRows, 3 * kWidth, 1}, {});
  };
  EXPECT_FALSE(overlap(third(0), third(kWidth)));
  EXPECT_FALSE(overlap(third(2 * kWidth), third(0)));
  EXPECT_TRUE(overlap(third(0), third(kWidth - 1)));
  EXPECT_TRUE(overlap(third(0), third(2 * kWidth + 1)));
  EXPECT_FALSE(overlaps_itself(third(0)));
  const auto alternate = [&](std::int64_t first) { return TensorView(kMiddle + 4 * first, f32, {kRows}, {2}, {}); };
  EXPECT_FALSE(overlap(alternate(0), alternate(1)));
  EXPECT_TRUE(overlap(alternate(0), alternate(2)));
}

/// A call's tensors, named by their places.
struct Tensors {
  void add(const TensorView& view, bool written) {
    const std::string& name = names.emplace_back("t" + std::to_string(list.size()));
    list.push_back({&views.emplace_back(view), &name, footprint(view, name), written});
  }

  /// The refusal up to its advice, or nothing.
  std::string checked() const {
    try {
      OverlapCheck()(list);
      return "";
    } catch (const Error& error) {
      const std::string message = error.what();
      return message.substr(0, message.find(';'));
    }
  }

  std::string checked_pair_by_pair() const {
    for (const CallTensor& a : list) {
      if (!a.written) continue;
      if (overlaps_itself(*a.view)) return *a.name + " is written, but its strides make it overlap itself";
      for (const CallTensor& b : list) {
        if (&a != &b && overlap(*a.view, *b.view)) return *a.name + " is written, but overlaps " + *b.name;
      }
    }
    return "";
  }

  std::deque<TensorView> views;
  std::deque<std::string> names;
  std::vector<CallTensor> list;
};

/// Cuts a view into `count` pieces, or as many as it has elements, by halving and by taking every other element.
void cut(const TensorView& view, int count, std::mt19937& random, std::vector<TensorView>& pieces) {
  if (count == 1 || view.element_count() == 1) return pieces.push_back(view);
  int axis = 0;
  do axis = static_cast<int>(random() % view.rank);
  while (view.sizes[axis] == 1);
  TensorView a = view, b = view;
  b.sizes[axis] /= 2;
  a.sizes[axis] -= b.sizes[axis];
  const bool alternate = random() % 2 == 0;
  b.data = static_cast<float*>(view.data) + view.strides[axis] * (alternate ? 1 : a.sizes[axis]);
  if (alternate) a.strides[axis] = b.strides[axis] *= 2;
  if (random() % 4 == 0) {
    b.data = static_cast<float*>(b.data) + b.strides[axis] * (b.sizes[axis] - 1);
    b.strides[axis] *= -1;
  }
  cut(a, count / 2, random, pieces);
  cut(b, count - count / 2, random, pieces);
}

TEST(OverlapCheck, NamesWhatComparingEveryPairNames) {
  std::mt19937 random(2);
  int refused = 0;
  constexpr int kTrials = 400;
  for (int trial = 0; trial < kTrials; ++trial) {
    std::vector<TensorView> pieces;
    cut(TensorView(memory + 1024, f32, {8, 11, 16}), 20 + trial % 80, random, pieces);
    std::ranges::shuffle(pieces, random);
    for (int i = 0; i < trial % 3; ++i) {
      TensorView& moved = pieces[random() % pieces.size()];
      moved.data = static_cast<float*>(moved.data) + random() % 20;
    }
    if (trial % 7 == 0) pieces[random() % pieces.size()] = random_view(random);
    Tensors tensors;
    for (const TensorView& piece : pieces) {
      const bool written = random() % 4 <= trial % 4;
      for (int aliases = written ? 1 : 2; aliases > 0; --aliases) tensors.add(piece, written);
    }
    const std::string expected = tensors.checked_pair_by_pair();
    ASSERT_EQ(tensors.checked(), expected) << trial;
    refused += !expected.empty();
  }
  EXPECT_GT(std::min(refused, kTrials - refused), kTrials / 4);
}

TEST(OverlapCheck, FindsTheOneOverlapAmongManyColumnsAndAliases) {
  constexpr std::int64_t kColumns = 20'000;
  std::vector<float> matrix(3 * (kColumns + 1));
  const auto column = [&](std::int64_t i) { return TensorView(&matrix[i], f32, {3}, {kColumns + 1}, {}); };
  Tensors tensors;
  for (std::int64_t i = 0; i < kColumns; ++i) tensors.add(column(i), true);
  for (std::int64_t i = 0; i < kColumns; ++i) tensors.add(column(kColumns), false);
  EXPECT_EQ(tensors.checked(), "");
  tensors.add(TensorView(&matrix[2 * kColumns - 1], f32, {2}), false);
  EXPECT_EQ(tensors.checked(), "t19998 is written, but overlaps t40000");
}

TEST(Overlap, AnEmptyTensorMeetsNothingAndAnImpossibleOneIsRefused) {
  TensorView view(kMiddle, f32, {4, 4});
  const Footprint whole = footprint(view, "x");
  view.sizes[1] = 0;
  EXPECT_FALSE(footprint(view, "x").meets(whole));
  view.sizes[1] = -1;
  EXPECT_THROW(footprint(view, "x"), Error);
  view.sizes[1] = 4;
  view.strides[0] = std::numeric_limits<std::int64_t>::min();
  EXPECT_THROW(footprint(view, "x"), Error);
}

}  // namespace
}  // namespace norn::exec

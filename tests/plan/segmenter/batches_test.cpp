// Which segments run together.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include "plan/segmenter/planning.h"

namespace norn::segmenter {
namespace {

using Sizes = std::vector<int>;

Sizes batch_sizes(const std::string& text, const Options& options = {}) {
  Sizes sizes;
  for (const Batch& batch : plan_of(text, options).batches) sizes.push_back(batch.size());
  return sizes;
}

/// `statements` for each of `count` inputs x0, x1, ... of different sizes. {0} stands for the number, and {1} the size.
std::string for_each_input(int count, int least_size, const char* statements) {
  std::string text;
  for (int i = 0; i < count; ++i) {
    text += fmt::format("input x{}: f32[{}]\n", i, least_size + i);
    text += fmt::format(fmt::runtime(statements), i, least_size + i) + "\n";
  }
  return text;
}

constexpr const char* kTwoSteps = "y{0} = exp(segment_boundary(x{0} * 2))\noutput y{0}";

TEST(Batches, TakeTheSameStepOfEveryIndependentChain) {
  EXPECT_EQ(batch_sizes(for_each_input(5, 10, kTwoSteps)), (Sizes{5, 5}));
}

TEST(Batches, AreSingleSegmentsWithoutFusion) {
  EXPECT_EQ(batch_sizes(for_each_input(3, 10, "y{0} = exp(x{0})\noutput y{0}"), {.fuse = false}), (Sizes{1, 1, 1}));
}

TEST(Batches, LeaveOutOtherWorkAndWhatDependsOnThem) {
  EXPECT_EQ(batch_sizes("input a: f32[3]\ninput b: f32[4]\nc = exp(a)\nd = log(b)\noutput c, d"), (Sizes{1, 1}));
  EXPECT_EQ(batch_sizes("input a: f32[3]\nb = exp(segment_boundary(exp(a)))\noutput b"), (Sizes{1, 1}));
}

TEST(Batches, MeetOrderEdgesWithinThemselves) {
  const Plan plan = plan_of(for_each_input(4, 10, "update x{0} = x{0} + normal([{1}])"));
  ASSERT_EQ(plan.batches.size(), 1);
  for (std::uint64_t s = 0; s < 4; ++s) EXPECT_EQ(plan.segments[s].draws, std::vector{s});
}

TEST(Batches, DoNotPassANondeterministicOperation) {
  const std::string before = "input a: f32[3]\ninput b: f32[4]\ninput c: f32[5]\nupdate a = a + normal([3])\n";
  const std::string after = "update b = b + normal([4])\noutput e";
  EXPECT_EQ(batch_sizes(before + "e = effect(c)\n" + after), (Sizes{1, 1, 1}));
  EXPECT_EQ(batch_sizes(before + "e = pure(c)\n" + after).size(), 2);
}

TEST(Batches, HoldFewMebibytesOfTemporaries) {
  // Each temporary has a little over 1 MiB.
  EXPECT_EQ(batch_sizes(for_each_input(5, 1 << 18, kTwoSteps)), (Sizes{3, 3, 2, 2}));
  const std::string two_chains =
      "input x: f32[m]\ninput y: f32[n]\n"
      "u = exp(segment_boundary(x * 2))\nv = exp(segment_boundary(y * 2))\noutput u, v";
  EXPECT_EQ(batch_sizes("dim m, n\n" + two_chains), (Sizes{1, 1, 1, 1}));
  EXPECT_EQ(batch_sizes("dim m, n\nrequire m <= 100\nrequire n <= 100\n" + two_chains), (Sizes{2, 2}));
}

}  // namespace
}  // namespace norn::segmenter

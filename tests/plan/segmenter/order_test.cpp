// The order edges between draws and nondeterministic operations.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "plan/segmenter/planning.h"

namespace norn::segmenter {
namespace {

using Draws = std::vector<std::vector<std::uint64_t>>;
const Options kRelaxed{.order_draws = false};

Draws draws_of(const Plan& plan) {
  Draws draws;
  for (const Segment& segment : plan.segments) draws.push_back(segment.draws);
  return draws;
}

int order_edges(const Plan& plan) {
  std::ptrdiff_t count = 0;
  for (const Segment& s : plan.segments)
    count += std::ranges::count(s.after, Dependency::Kind::order, &Dependency::kind);
  return static_cast<int>(count);
}

TEST(Order, ADrawThatOnlyALateSegmentReadsStillComesFirst) {
  const std::string text =
      "dim n\ninput t0: f32[n]\nt1 = normal([n])\nt2 = normal([n])\n"
      "t4 = segment_boundary(t0 + t2)\nt5 = t1 * t4\noutput t5";
  const Plan ordered = plan_of(text), relaxed = plan_of(text, kRelaxed);
  const Draws draws = draws_of(ordered);
  EXPECT_TRUE(draws == (Draws{{0, 1}, {}}) || draws == (Draws{{0}, {1}, {}})) << summary(ordered);
  EXPECT_EQ(draws_of(relaxed), (Draws{{1}, {0}}));
  EXPECT_EQ(order_edges(relaxed), 0);
}

TEST(Order, IndependentDrawsAreChainedUnlessRelaxed) {
  const std::string text = "dim m, n\na = normal([m])\nb = normal([n])\nc = normal([m, n])\noutput c, b, a";
  const Plan plan = plan_of(text);
  ASSERT_EQ(draws_of(plan), (Draws{{0}, {1}, {2}}));
  EXPECT_TRUE(follows(plan, 1, 0) && follows(plan, 2, 1));
  EXPECT_EQ(order_edges(plan), 2);
  EXPECT_EQ(order_edges(plan_of(text, kRelaxed)), 0);
}

TEST(Order, AMergeThatWouldCloseACycleThroughTheDrawsIsRefused) {
  const std::string text =
      "dim m, n\ninput x: f32[m]\na = x + normal([m])\nb = normal([n])\nc = x * normal([m])\noutput a, b, c";
  EXPECT_EQ(draws_of(plan_of(text)), (Draws{{0}, {1}, {2}}));
  EXPECT_EQ(draws_of(plan_of(text, kRelaxed)), (Draws{{0, 2}, {1}}));
}

TEST(Order, DrawsWithKeysTakeNoEdges) {
  const Plan plan =
      plan_of("dim m, n\na = normal([m], key=philox_key(1))\nb = normal([n], key=philox_key(2))\noutput a, b");
  EXPECT_EQ(draws_of(plan), (Draws{{}, {}}));
  EXPECT_EQ(order_edges(plan), 0);
}

TEST(Order, KeylessDrawsStayApartAndDrawsOfOneKeyMerge) {
  const auto draw_nodes = [](const std::string& draw) {
    const Plan plan = plan_of(fmt::format("dim n\ny = {0} - {0}\noutput y", draw));
    return std::ranges::count(plan.graph.nodes, graph::Op::draw, &graph::Node::op);
  };
  EXPECT_EQ(draw_nodes("uniform([n])"), 2);
  EXPECT_EQ(draw_nodes("uniform([n], key=philox_key(7))"), 1);
}

TEST(Order, NondeterministicOperationsKeepTheirOrderWhenRelaxed) {
  const Plan plan = plan_of("input x: f32[4]\ninput y: f32[4]\na = effect(exp(x))\nb = effect(y)\noutput b", kRelaxed);
  ASSERT_EQ(plan.segments.size(), 3);
  EXPECT_EQ(plan.segments[1].reads[0], plan.segments[0].members[0].node);
  EXPECT_TRUE(follows(plan, 2, 1));
}

struct RandomFusion {
  std::string text = "dim n\ninput v0: f32[n, n]\ninput v1: f32[n, n]\ninput v2: f32[n, n]\n";
  /// In definition order: true for a draw, and false for a nondeterministic operation.
  std::vector<bool> events;
};

RandomFusion random_fusion(unsigned seed) {
  static const char* const kForms[] = {
      "normal([n, n])",
      "{0} * uniform([n])",
      "dropout({0}, 0.5)",
      "effect({0})",
      "pure({0})",
      "segment_boundary({0})",
      "{0} + {1}",
      "tanh({0}) * {1}",
      "transpose({0}, 0, 1) - {1}",
      "softmax({0})",
      "{0} - sum({1}, 0)",
      "{0} + sum({1})",
      "on_device({0} * {1}, \"cuda:0\")",
  };
  std::mt19937 random(seed);
  RandomFusion fusion;
  int values = 3;
  const auto value = [&] { return fmt::format("v{}", random() % values); };
  for (const int end = 6 + static_cast<int>(random() % 24); values < end; ++values) {
    const std::size_t form = random() % (std::size(kForms) - (seed % 4 != 0));
    if (form <= 3) fusion.events.push_back(form < 3);
    const std::string a = value(), b = value();
    fusion.text += fmt::format("v{} = {}\n", values, fmt::format(fmt::runtime(kForms[form]), a, b));
  }
  for (int i = 0; i < 3; ++i) {
    if (random() % 3 == 0) fusion.text += fmt::format("update v{} = {}\n", i, value());
  }
  for (int i = 3; i < values; ++i) {
    if (random() % 4 == 0 || i + 1 == values) fusion.text += fmt::format("output v{}\n", i);
  }
  return fusion;
}

// For each event that is computed at all, the segments that compute it.
std::vector<std::vector<int>> segments_of_events(const Plan& plan, const std::vector<bool>& events, bool with_draws) {
  std::vector<std::vector<int>> result;
  std::uint64_t position = 0;
  graph::NodeId effect = -1;
  const auto is_effect = [&](const graph::Node& node) {
    return node.op == graph::Op::custom && plan.graph.customs[node.value].op->nondeterministic;
  };
  for (const bool is_draw : events) {
    while (!is_draw && !is_effect(plan.graph.nodes.at(++effect))) continue;
    std::vector<int> segments;
    for (int s = 0; s < plan.segments.size(); ++s) {
      const Segment& segment = plan.segments[s];
      if (is_draw ? with_draws && std::ranges::count(segment.draws, position) : segment.members[0].node == effect) {
        segments.push_back(s);
      }
    }
    position += is_draw;
    EXPECT_TRUE(is_draw || segments.size() == 1);
    if (!segments.empty()) result.push_back(segments);
  }
  return result;
}

// plan_of checks that every edge points backwards, so that there is no cycle.
TEST(Order, EveryOrderThatMeetsTheEdgesOfARandomGraphIsDefinitionOrder) {
  int edges = 0;
  for (unsigned seed = 0; seed < 400 && !HasFailure(); ++seed) {
    const RandomFusion fusion = random_fusion(seed);
    SCOPED_TRACE(fusion.text);
    for (const Options& options : {Options{}, Options{.fuse = false}, kRelaxed}) {
      const Plan plan = plan_of(fusion.text, options);
      edges += order_edges(plan);
      const auto events = segments_of_events(plan, fusion.events, options.order_draws);
      for (int e = 1; e < events.size(); ++e) {
        for (int later : events[e]) {
          EXPECT_TRUE(std::ranges::any_of(events[e - 1], [&](int earlier) { return follows(plan, later, earlier); }))
              << "event " << e << " in segment " << later << "\n"
              << summary(plan);
        }
      }
    }
  }
  EXPECT_GT(edges, 1000);
}

TEST(Order, TheSameTextGivesTheSamePlan) {
  std::vector<Plan> kept;
  for (unsigned seed = 0; seed < 40; ++seed) {
    // Keeping the first plan moves the second to other addresses.
    kept.push_back(plan_of(random_fusion(seed).text));
    EXPECT_EQ(summary(plan_of(random_fusion(seed).text)), summary(kept.back()));
  }
}

}  // namespace
}  // namespace norn::segmenter

// A segment's axes, and the set of them that each member varies along.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include "plan/segmenter/planning.h"

namespace norn::segmenter {
namespace {

/// The space of the only segment, and then each member's shape within it.
std::string axes_of(const std::string& body) {
  const Plan plan = plan_of("dim a, b, c\ninput x: f32[a, b, c]\n" + body);
  EXPECT_EQ(plan.segments.size(), 1) << body;
  const Segment& segment = plan.segments[0];
  std::vector<std::string> shapes;
  for (const Member& member : segment.members)
    shapes.push_back(plan.graph.dims.to_string(segment.space.shape(member.varies)));
  return fmt::format("{}: {}", plan.graph.dims.to_string(segment.space.extents), fmt::join(shapes, " "));
}

TEST(Space, JoinsNeighbouringAxesThatAreTreatedAlike) {
  EXPECT_EQ(axes_of("y = exp(x)\noutput y"), "[a * b * c]: [a * b * c]");
  EXPECT_EQ(axes_of("y = sum(x, 2)\noutput y"), "[a * b, c]: [a * b]");
  EXPECT_EQ(axes_of("y = sum(x, [0, 1])\noutput y"), "[a * b, c]: [c]");
  EXPECT_EQ(axes_of("y = sum(x, 1)\noutput y"), "[a, b, c]: [a, c]");
  EXPECT_EQ(axes_of("y = sum(x, [0, 2])\noutput y"), "[a, b, c]: [b]");
}

TEST(Space, AReductionKeepsAnAxisAndReducesAnother) {
  EXPECT_EQ(axes_of("y = sum(x)\noutput y"), "[1, a * b * c]: [1]");
  // The last axis is not reduced here, so the order is that of columns.
  EXPECT_EQ(axes_of("y = sum(reshape(x, [-1, 1]), 0)\noutput y"), "[a * b * c, 1]: [1]");
}

TEST(Space, WhatReducesNothingLiesAlongTheAxesThatItReads) {
  EXPECT_EQ(axes_of("y = x / sum(x, 2, true)\noutput y"), "[a * b, c]: [a * b] [a * b, c]");
  EXPECT_EQ(axes_of("y = sqrt(sum(x, 1))\nz = sqrt(max(x, [0, 2]))\noutput y, z"), "[a, b, c]: [a, c] [a, c] [b] [b]");
}

}  // namespace
}  // namespace norn::segmenter

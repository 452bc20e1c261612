// What shares a kernel, and why each boundary stands.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "plan/segmenter/anchors.h"
#include "plan/segmenter/planning.h"

namespace norn::segmenter {
namespace {

using Lines = std::vector<std::string>;

Plan planned(const std::string& body, const Options& options = {}) {
  return plan_of(
      "dim m, n\ninput x: f32[m, n]\ninput g: f32[m, n]\ninput w: f32[n]\ninput s: f32[n, n]\ninput t: i64[m]\n" + body,
      options);
}

Lines schedules(const Plan& plan) {
  Lines names;
  for (const Segment& segment : plan.segments) names.emplace_back(kind_of_work(plan.graph, segment));
  return names;
}

Lines reasons(const Plan& plan) {
  Lines all;
  for (const Segment& segment : plan.segments) {
    for (const Dependency& dependency : segment.after) all.emplace_back(dependency.reason);
  }
  return all;
}

// The ranks of the values that are stored and are no results.
std::vector<std::size_t> temporaries(const Plan& plan) {
  std::vector<std::size_t> ranks;
  for (const Segment& segment : plan.segments) {
    for (const Member& member : segment.members) {
      if (member.stored && std::ranges::count(plan.graph.outputs, member.node, &graph::Output::node) == 0) {
        ranks.push_back(plan.graph[member.node].shape.size());
      }
    }
  }
  return ranks;
}

// v0 is x, and `step` makes the next value of the last, {0}, and the step's number, {1}.
std::string chain(const std::string& step, int length) {
  std::string text = "v0 = x\n";
  for (int i = 1; i <= length; ++i) {
    text += fmt::format("v{} = {}\n", i, fmt::format(fmt::runtime(step), fmt::format("v{}", i - 1), i));
  }
  return text + fmt::format("output v{}\n", length);
}

TEST(Merging, CommonLayersAreOneKernel) {
  const std::pair<const char*, const char*> cases[] = {
      {"y = gelu(x + w) * g", "pointwise"},
      {"y = layer_norm(g + dropout(x, 0.1), w)", "row"},
      {"y = softmax_backward(g, softmax(x))", "row"},
      {"y = sum(x * g, 0) * w", "column"},
      {"y, dw, db = layer_norm_backward(g, x, w)\noutput dw, db", "row+column"},
      {"y = layer_norm(take(s, t, 0) + x, w)", "row"},
      {"y = -take_along_axis(log_softmax(x), unsqueeze(t, 1), 1)", "row"},
      {"dim k\ninput i: f32[m, 8 * k, n]\ny = reshape(layer_norm(reshape(i, [m, 8, k * n])), shape(i)) * w", "row"},
      {"input i: f32[m, 8, n]\ninput r: f32[8, 1]\nc = mean(i, [0, 2], keepdims=true)\n"
       "y = (i - c) * rsqrt(var(i, [0, 2], keepdims=true))\nupdate r = 0.9 * r + 0.1 * squeeze(c, 0)",
       "row"},
      {"dim k\ninput i: bf16[m, 2 * k]\ninput c: bf16[2 * k]\nq = rms_norm(i, c)\n"
       "y = q + concat([-slice(q, 1, k, 2 * k), slice(q, 1, 0, k)], 1) * c",
       "row"},
  };
  for (const auto& [body, schedule] : cases) {
    const Plan plan = planned(fmt::format("{}\noutput y", body));
    EXPECT_EQ(schedules(plan), Lines{schedule}) << body;
    EXPECT_TRUE(temporaries(plan).empty()) << body;
  }
}

TEST(Merging, AMeanLossStoresNothingOfTheLogitsSize) {
  const Plan plan = planned("y = -mean(take_along_axis(log_softmax(x), unsqueeze(t, 1), 1))\noutput y");
  EXPECT_EQ(plan.segments.size(), 2);
  for (const Segment& segment : plan.segments) {
    for (const Member& member : segment.members) {
      EXPECT_FALSE(member.stored && plan.graph[member.node].shape == plan.graph[plan.graph.parameters[0].node].shape);
    }
  }
}

TEST(Merging, ReadersOfOneTensorShareAKernel) {
  EXPECT_EQ(schedules(planned("a = exp(x)\nb = x + g\nc = -g\noutput a, b, c")), Lines{"pointwise"});
  EXPECT_EQ(schedules(planned("a = sum(x, 1)\nb = max(x, 1)\nc = x * 2\noutput a, b, c")), Lines{"row"});
  EXPECT_EQ(schedules(planned("a = sum(x, 1)\nb = sum(x, 0)\noutput a, b")), Lines{"row+column"});
  EXPECT_EQ(planned("a = exp(x)\nb = exp(g)\noutput a, b").segments.size(), 2);
}

TEST(Merging, EachBoundaryHasItsReason) {
  const std::pair<const char*, const char*> cases[] = {
      {"y = segment_boundary(exp(x)) + g", "segment_boundary"},
      {"y = pure(x) + g", "a custom operation"},
      {"a, b = pair(x)\ny = b + g", "a custom operation"},
      {"input d: f32[m, n] on \"cpu\"\ny = exp(device_copy(d, \"cuda:0\"))", "a copy between devices"},
      {"a = uniform([n])\ny = on_device(uniform([n]), \"cuda:0\")\noutput a", "they run on different devices"},
      {"y = sum(sum(x, 1))", "they reduce different axes"},
      {"a = exp(w)\ny = x + a\noutput a", "they iterate over different shapes"},
      {"y = x - sum(x, 0)", "an element needs values from outside its own row"},
      {"y = s - sum(s, 1)", "an element needs values from outside its own row"},
      {"a = exp(x)\ny = flip(a, 1)\noutput a", "an element needs values from outside its own row"},
      {"a = softmax(x)\ny = take_along_axis(a, unsqueeze(t, 1), 1)\noutput a",
       "an element needs values from outside its own row"},
      {"y = take(sum(x, 1), t, 0)", "an element needs values from outside its own row"},
      {"a = exp(x)\ny = a + pure(a)", "another segment must run between them"},
      {"a = uniform([n])\ny = uniform([n])\noutput a", "merging would save no bytes"},
  };
  for (const auto& [body, reason] : cases) {
    const Plan plan = planned(fmt::format("{}\noutput y", body));
    EXPECT_GT(std::ranges::count(reasons(plan), reason), 0) << body << "\n" << summary(plan);
  }
}

TEST(Merging, WithoutFusionEachOperationButAViewHasAKernel) {
  const Plan plan = planned("y = sum(transpose(exp(x) + g, 0, 1), 1)\noutput y", {.fuse = false});
  EXPECT_EQ(schedules(plan), (Lines{"pointwise", "pointwise", "row"}));
  EXPECT_EQ(reasons(plan), Lines(2, "fusion is turned off"));
}

TEST(Merging, ACheapValueIsRecomputedAndADearOneIsStored) {
  const auto stored = [](const std::string& value) {
    return temporaries(planned("a = " + value + "\nb = segment_boundary(a * x)\ny = a + b\noutput y")).size();
  };
  EXPECT_EQ(stored("uniform([m, n], key=philox_key(1))"), 1);
  EXPECT_EQ(stored("flip(g, 0)"), 1);
  EXPECT_EQ(stored("erf(g)"), 2);
}

TEST(Recomputing, EachStepOfAChainOfGathersIsStored) {
  std::string text = "v0 = t\n";
  for (int i = 0; i < 8; ++i) text += fmt::format("v{0} = take(v{1}, v{1}, 0)\n", i + 1, i);
  EXPECT_EQ(planned(text + "output v8").segments.size(), 8);
}

TEST(Recomputing, PositionsThatManyGathersShareAreNotStored) {
  std::string text = "v0 = x\nnext = (iota(n) + 1) % n\n";
  for (int i = 0; i < 40; ++i) text += fmt::format("v{0} = exp(v{1} + take(v{1}, next, 1))\n", i + 1, i);
  const Plan plan = planned(text + "output v40");
  EXPECT_EQ(plan.segments.size(), 40);
  for (const Segment& segment : plan.segments) {
    for (const Member& member : segment.members) EXPECT_EQ(plan.graph[member.node].dtype, f32) << summary(plan);
  }
}

TEST(Recomputing, DearWorkThatAReaderWouldRepeatIsStored) {
  for (const char* body :
       {"y = x + normal([n])", "y = x * cos(cast(iota(n), f32))", "y = x * take(w, randint([n], 0, n), 0)",
        "y = sum(unsqueeze(uniform([m]), 1) > w, 1)", "y = take(normal([n]), t, 0)",
        "input c: f32[32]\ny = sum(unsqueeze(exp(cast(t, f32)), 1) * c, 1)", "z = normal([n])\ny = z + flip(z, 0)"}) {
    const Plan plan = planned(fmt::format("{}\noutput y", body));
    EXPECT_EQ(temporaries(plan).size(), 1) << body << "\n" << summary(plan);
  }
}

TEST(Recomputing, WorkThatIsLiftedOutOfLongOrFewRowsIsNot) {
  for (const char* body :
       {"input i: f32[m, 4096]\ny = i * uniform([m, 1])", "input i: f32[8, n]\ny = i * uniform([8, 1])",
        "y = x * normal([])", "y = x + normal([m, n], key=fold_in(philox_key(1), iota(m)))",
        "y = where(unsqueeze(iota(m), 1) < iota(n), x, 0.0)"}) {
    EXPECT_EQ(planned(fmt::format("{}\noutput y", body)).segments.size(), 1) << body;
  }
}

TEST(Pieces, EachSharesAKernelWithItsProducer) {
  const Plan plan = planned("y = concat([softmax(x), sum(g * g, 1, keepdims=true), uniform([m, 2])], 1)\noutput y");
  EXPECT_EQ(plan.pieces.size(), 3);
  EXPECT_EQ(schedules(plan), (Lines{"row", "row", "pointwise"}));
  for (const Segment& segment : plan.segments) EXPECT_EQ(std::ranges::count(segment.members, true, &Member::stored), 1);
}

TEST(Pieces, AFewInsideOtherWorkStayMasks) {
  for (const char* body : {"y = concat([x, g], 1) * 2", "y = sum(concat([x, g], 1), 1)",
                           "input i: f32[8]\ny = concat([i, i + 1, -i], 0)"}) {
    EXPECT_EQ(planned(fmt::format("{}\noutput y", body)).segments.size(), 1) << body;
  }
}

TEST(Pieces, TheStatesOfALongRecurrenceAreStoredByTheirSteps) {
  constexpr int kSteps = 300;
  Lines states;
  for (int i = 1; i <= kSteps; ++i) states.push_back(fmt::format("v{}", i));
  const Plan plan = planned(chain("segment_boundary({0}) + {1}", kSteps) +
                            fmt::format("y = concat([{}], 0)\noutput y", fmt::join(states, ", ")));
  EXPECT_EQ(plan.segments.size(), kSteps);
}

TEST(Pieces, ManyReadersOfManyPiecesHaveFewEdges) {
  constexpr int kCount = 200;
  Lines pieces;
  std::string readers;
  for (int i = 0; i < kCount; ++i) {
    pieces.push_back(fmt::format("full([{}], {})", i + 2, i));
    readers += fmt::format("z{0} = slice(y, 0, {0}, {1})\noutput z{0}\n", i, 2 * i + 1);
  }
  EXPECT_LE(reasons(planned(fmt::format("y = concat([{}], 0)\n{}", fmt::join(pieces, ", "), readers))).size(),
            10 * kCount);
}

TEST(Updates, AClippedOptimizerHasOneKernelForTheFactorAndTwoForEachTensor) {
  constexpr int kTensors = 150;
  std::string inputs, updates;
  Lines norms;
  for (int i = 0; i < kTensors; ++i) {
    inputs += fmt::format("input p{0}: f32[{1}]\ninput g{0}: f32[{1}]\ninput v{0}: f32[{1}]\n", i, 8 + i % 20);
    norms.push_back(fmt::format("sum(g{0} * g{0})", i));
    updates += fmt::format(
        "w{0} = 0.9 * v{0} + g{0} * clip\nupdate v{0} = w{0}\nupdate p{0} = p{0} - w{0} + normal(shape(p{0}))\n", i);
  }
  const Plan plan =
      planned(fmt::format("{}clip = minimum(1.0, rsqrt({}))\n{}", inputs, fmt::join(norms, " + "), updates));
  EXPECT_EQ(plan.segments.size(), 2 * kTensors + 1);
}

TEST(Updates, ElementwiseOnesAreInPlace) {
  for (const char* body : {"update x = x + g", "update x = softmax(x)", "update x = g\nupdate g = x",
                           "v = 0.9 * g + x\nupdate g = v\nupdate x = x - v / sqrt(v * v + 1)",
                           "update w = w + sum(x, 0)", "y = x * 2\nupdate x = x + 1\noutput y"}) {
    const Plan plan = planned(body);
    EXPECT_EQ(plan.segments.size(), 1) << body;
    EXPECT_TRUE(temporaries(plan).empty()) << body;
  }
}

TEST(Updates, AllOthersGoThroughATemporary) {
  for (const char* body : {"update x = flip(x, 1)", "update s = s + transpose(s, 0, 1)", "update t = take(t, t, 0)",
                           "update w = sum(x * w, 0)", "update x = x + slice(pad(x, 0, 1, 0), 0, 0, m)"}) {
    const Plan plan = planned(body);
    EXPECT_EQ(plan.segments.size(), 2) << body;
    EXPECT_EQ(temporaries(plan).size(), 1) << body;
    EXPECT_GT(std::ranges::count(reasons(plan), "the old value is read at other positions than the update writes"), 0)
        << body;
  }
}

TEST(Updates, AnotherReaderOfTheOldValueComesFirst) {
  const Plan plan = planned("update w = w + 1\ny = x * w\noutput y");
  const Segment& last = plan.segments.back();
  EXPECT_EQ(last.members.back().node, plan.graph.outputs[0].node);
  EXPECT_GT(std::ranges::count(last.after, Dependency::Kind::overwrite, &Dependency::kind), 0);
}

TEST(SizeCut, ALongChainIsCutIntoKernelsNearTheBudget) {
  constexpr int kLength = 600;
  const Plan plan = planned(chain("tanh({0})", kLength));
  const int least = kLength * info(graph::Op::tanh).cost / kBudget;
  EXPECT_GE(plan.segments.size(), least);
  EXPECT_LE(plan.segments.size(), least + 2);
  EXPECT_EQ(reasons(plan), Lines(plan.segments.size() - 1, "one kernel would be too large"));
}

TEST(SizeCut, AKernelHasFewReductions) {
  std::string text;
  for (int i = 0; i < 200; ++i) text += fmt::format("y{0} = argmax(x + {0}.5, 0)\noutput y{0}\n", i);
  const Plan plan = planned(text);
  EXPECT_LE(plan.segments.size(), 10);
  for (const Segment& segment : plan.segments) EXPECT_LE(segment.members.size(), 32);
}

TEST(SizeCut, AKernelHasFewTensors) {
  std::string text;
  for (int i = 1; i <= 400; ++i) text += fmt::format("input term{}: f32[m, n]\n", i);
  for (const Segment& segment : planned(text + chain("{0} + term{1}", 400)).segments) {
    EXPECT_LE(3 * segment.reads.size(), 512) << "each may take a pointer and two strides";
  }
}

TEST(SizeCut, ViewsThatWouldGrowExponentiallyAreStoredOnTheWay) {
  const std::string scramble = "reshape(transpose(flip({0}, 1), 0, 1), [m, n])";
  EXPECT_EQ(planned(chain(scramble, 4)).segments.size(), 1);
  EXPECT_EQ(planned(chain(scramble, 40)).segments.size(), 10);
  EXPECT_GE(planned(chain("{0} + flip({0}, 0) * flip({0}, 1)", 30)).segments.size(), 10);
  EXPECT_GE(planned(chain("concat([{0}, {0}], 0)", 20)).segments.size(), 5);
}

}  // namespace
}  // namespace norn::segmenter

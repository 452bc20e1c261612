// The pipeline up to the segmenter, and an account of each plan that is independent of the segmenter's own.
#include "plan/segmenter/planning.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "frontend/ops/builder.h"
#include "graph/passes/passes.h"
#include "plan/planner/planner.h"

namespace norn::segmenter {
namespace {

using graph::NodeId;
using graph::Op;

Registry make_registry() {
  const auto op = [](int results, bool nondeterministic) {
    return CustomOp{[=](std::span<const Value> operands) {
                      return std::vector<CustomOp::Result>(results, {operands[0].dtype(), operands[0].shape()});
                    },
                    [](const CustomCall&) {}, [](const CustomCall&) {}, nondeterministic};
  };
  Registry registry;
  registry.add("pure", op(1, false));
  registry.add("pair", op(2, false));
  registry.add("effect", op(1, true));
  return registry;
}

struct Needs {
  std::set<NodeId> reads;
  std::set<std::uint64_t> draws;
};

Needs needs_of(const Plan& plan, const Segment& segment) {
  Needs needs;
  std::set<NodeId> seen;
  for (const Member& member : segment.members) seen.insert(member.node);
  std::vector<NodeId> pending(seen.begin(), seen.end());
  while (!pending.empty()) {
    const graph::Node& node = plan.graph[pending.back()];
    pending.pop_back();
    if (node.op == Op::generator_offset) needs.draws.insert(node.value);
    for (NodeId operand : node.operands) {
      if (!seen.insert(operand).second) continue;
      if (plan.in_memory[operand]) {
        needs.reads.insert(operand);
      } else {
        pending.push_back(operand);
      }
    }
  }
  return needs;
}

void check_batches(const Plan& plan) {
  int next = 0;
  for (const Batch& batch : plan.batches) {
    ASSERT_EQ(std::exchange(next, batch.end), batch.first);
    for (int s = batch.first; s < batch.end; ++s) {
      for (const Dependency& edge : plan.segments[s].after)
        EXPECT_TRUE(edge.segment < batch.first || edge.kind == Dependency::Kind::order) << "an edge within a batch";
    }
  }
  EXPECT_EQ(next, plan.segments.size());
}

void check(const Plan& plan) {
  const graph::Graph& graph = plan.graph;
  check_batches(plan);
  graph::verify(graph, "segment");
  std::vector<int> stored_by(graph.size(), -1), memberships(graph.size());
  std::map<NodeId, std::vector<NodeId>> pieces_of;
  for (const Piece& piece : plan.pieces) pieces_of[piece.whole].push_back(piece.node);
  const auto parts = [&](NodeId id) { return pieces_of.contains(id) ? pieces_of[id] : std::vector{id}; };
  for (int s = 0; s < plan.segments.size(); ++s) {
    const Segment& segment = plan.segments[s];
    for (const Dependency& dependency : segment.after) {
      ASSERT_LT(dependency.segment, s) << "an edge against the run order";
      EXPECT_NE(dependency.reason, "");
    }
    const Needs needs = needs_of(plan, segment);
    EXPECT_TRUE(std::ranges::equal(segment.reads, needs.reads));
    EXPECT_TRUE(std::ranges::equal(segment.draws, needs.draws));
    for (NodeId id : needs.reads) {
      if (graph[id].op == Op::input) continue;
      for (NodeId part : parts(id)) {
        ASSERT_GE(stored_by[part], 0) << "a read of what no earlier segment stores";
        EXPECT_TRUE(follows(plan, s, stored_by[part]));
      }
    }
    for (const Member& member : segment.members) {
      ++memberships[member.node];
      if (member.stored) stored_by[member.node] = s;
    }
  }
  for (NodeId id = 0; id < graph.size(); ++id) {
    EXPECT_EQ(memberships[id], plan.in_memory[id] && graph[id].op != Op::input && !pieces_of.contains(id));
  }
  for (const graph::Output& output : graph.outputs) {
    for (NodeId part : parts(output.node)) {
      ASSERT_GE(stored_by[part], 0) << output.name;
      for (int s = 0; output.updates && s < plan.segments.size(); ++s) {
        if (std::ranges::count(plan.segments[s].reads, graph.parameters[*output.updates].node) == 0) continue;
        EXPECT_TRUE(follows(plan, stored_by[part], s)) << output.name << " may be read after its update";
      }
    }
  }
}

}  // namespace

Plan plan_of(const std::string& text, const Options& options) {
  static const Registry registry = make_registry();
  const graph::Graph graph = passes::optimize(ops::graph_of(parse(text, {.registry = &registry})));
  Plan plan = segment(planner::plan(graph, options.device).graph, options);
  check(plan);
  return plan;
}

bool follows(const Plan& plan, int later, int earlier) {
  std::vector<bool> awaited(plan.segments.size());
  awaited[later] = true;
  for (int s = later; s > earlier; --s) {
    if (!awaited[s]) continue;
    for (const Dependency& dependency : plan.segments[s].after) awaited[dependency.segment] = true;
  }
  return awaited[earlier];
}

std::string summary(const Plan& plan) {
  std::string text = to_string(plan.graph);
  for (const Segment& segment : plan.segments) {
    text += fmt::format("{}, draws [{}]:", kind_of_work(plan.graph, segment), fmt::join(segment.draws, " "));
    for (const Member& member : segment.members) text += fmt::format(" {}{}", member.node, member.stored ? "!" : "");
    for (const Dependency& edge : segment.after) text += fmt::format("; after {}: {}", edge.segment, edge.reason);
    text += '\n';
  }
  return text;
}

}  // namespace norn::segmenter

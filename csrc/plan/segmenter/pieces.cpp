// Chooses the concatenations that are stored piece by piece, and finds where each piece lies.
#include "plan/segmenter/pieces.h"

#include <algorithm>

namespace norn::segmenter {
namespace {

using graph::NodeId;
using graph::Op;

// A kernel tests every piece's mask at every element. Past this many, a trip through memory is cheaper.
constexpr int kMostMaskedPieces = 3;
// A launch for each piece costs more than the masks of a concatenation with this few elements, unless its pieces are
// so many that the kernel is slow to compile.
constexpr std::int64_t kTinyElements = 256;
constexpr int kMostTinyPieces = 16;
// Rows up to this long take a vector or two with masks, where a kernel for each piece would fill only part of one.
// A pair of columns is the exception: masks leave most lanes idle, and each piece can put its rows in the lanes.
constexpr std::int64_t kLongestMaskedRow = 16, kPair = 2;

bool is_tiny(const graph::Node& node) {
  const std::optional<std::int64_t> count = sym::product(node.shape).constant();
  return count && *count <= kTinyElements;
}

bool has_short_rows(const graph::Node& concat) {
  const std::optional<std::int64_t> row = sym::product(std::span(concat.shape).subspan(concat.axes[0])).constant();
  return row && *row > kPair && *row <= kLongestMaskedRow;
}

}  // namespace

std::vector<NodeId> wide_concatenations(const graph::Graph& graph) {
  // The graph joins two values at a time. One that only the next concatenation reads is a branch of the same tree.
  std::vector<int> uses(graph.size());
  std::vector<bool> is_joined(graph.size());
  for (const graph::Output& output : graph.outputs) ++uses[output.node];
  for (const graph::Node& node : graph.nodes) {
    for (const NodeId operand : node.operands) {
      ++uses[operand];
      if (node.op == Op::concat) is_joined[operand] = true;
    }
  }

  std::vector<NodeId> wholes;
  std::vector<int> pieces(graph.size(), 1);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const graph::Node& node = graph[id];
    if (node.op != Op::concat) continue;
    const int count = pieces[node.operands[0]] + pieces[node.operands[1]];
    const bool is_branch = is_joined[id] && uses[id] == 1;
    if (!is_branch && count > (is_tiny(node) ? kMostTinyPieces : kMostMaskedPieces)) {
      wholes.push_back(id);
    } else {
      pieces[id] = std::min(count, kMostTinyPieces + 1);
    }
  }
  return wholes;
}

std::vector<NodeId> lone_concatenations(const Plan& plan) {
  const graph::Graph& graph = plan.graph;
  std::vector<NodeId> wholes;
  for (const Segment& segment : plan.segments) {
    if (segment.members.size() != 1) continue;
    NodeId id = segment.members[0].node;
    // The temporary of an update.
    if (graph[id].op == Op::copy && !plan.in_memory[graph[id].operands[0]]) id = graph[id].operands[0];
    if (graph[id].op == Op::concat && !is_tiny(graph[id]) && !has_short_rows(graph[id])) wholes.push_back(id);
  }
  std::ranges::sort(wholes);
  wholes.erase(std::ranges::unique(wholes).begin(), wholes.end());
  return wholes;
}

void add_pieces(const std::vector<NodeId>& wholes, Plan& plan) {
  graph::Graph& graph = plan.graph;
  plan.in_memory.resize(graph.size());
  for (const NodeId whole : wholes) plan.in_memory[whole] = true;

  for (const NodeId whole : wholes) {
    std::vector<std::pair<NodeId, sym::Index>> pending{{whole, sym::Index(graph[whole].shape.size())}};
    while (!pending.empty()) {
      auto [id, origin] = std::move(pending.back());
      pending.pop_back();
      const graph::Node& node = graph[id];
      if (node.op == Op::concat && (id == whole || !plan.in_memory[id])) {
        const int axis = node.axes[0];
        sym::Index second = origin;
        second[axis] = origin[axis] + graph[node.operands[0]].shape[axis];
        pending.emplace_back(node.operands[1], std::move(second));
        pending.emplace_back(node.operands[0], std::move(origin));
        continue;
      }
      graph::Node copy{
          .op = Op::copy, .dtype = node.dtype, .shape = node.shape, .operands = {id}, .place = graph[whole].place};
      plan.pieces.push_back({graph.add(std::move(copy), graph.labels[id]), whole, std::move(origin)});
    }
  }
}

}  // namespace norn::segmenter

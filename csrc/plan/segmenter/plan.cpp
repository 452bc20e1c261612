// Facts about splits and segments.
#include "plan/segmenter/plan.h"

#include <algorithm>

namespace norn::segmenter {

Level result_level(const graph::Graph& graph, graph::NodeId reduction) {
  const graph::Node& node = graph[reduction];
  return node.axes.back() + 1 == graph[node.operands[0]].shape.size() ? Level::row : Level::column;
}

Split Split::of_reduction(const graph::Graph& graph, graph::NodeId reduction) {
  const graph::Node& node = graph[reduction];
  const sym::Shape& shape = graph[node.operands[0]].shape;
  const bool reduces_columns = result_level(graph, reduction) == Level::row;
  Split split;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    const bool column = std::ranges::binary_search(node.axes, axis) == reduces_columns;
    if (split.extents.empty() || split.is_column.back() != column) {
      split.extents.emplace_back(1);
      split.is_column.push_back(column);
    }
    split.extents.back() = split.extents.back() * shape[axis];
  }
  return split;
}

sym::Shape Split::side(bool columns) const {
  sym::Shape shape;
  for (int run = 0; run < extents.size(); ++run) {
    if (is_column[run] == columns) shape.push_back(extents[run]);
  }
  return shape;
}

const char* schedule_name(const graph::Graph& graph, const Segment& segment) {
  if (segment.kind != Segment::Kind::kernel) return segment.kind == Segment::Kind::custom ? "custom" : "copy";
  const auto reduces_to = [&](Level level) {
    return std::ranges::any_of(segment.members, [&](const Member& member) {
      return member.level == level && is(graph[member.node].op, graph::OpClass::reduction);
    });
  };
  if (reduces_to(Level::row)) return reduces_to(Level::column) ? "row+column" : "row";
  return reduces_to(Level::column) ? "column" : "pointwise";
}

}  // namespace norn::segmenter

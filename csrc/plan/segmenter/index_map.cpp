// Asks a primitive's record where its operands are read.
#include "plan/segmenter/index_map.h"

#include "graph/primitives/record.h"
#include "support/error.h"

namespace norn::segmenter {

sym::Index operand_index(const graph::Graph& graph, const graph::Node& node, int operand, const sym::Index& index,
                         const sym::Bounds& bounds) {
  if (graph[node.operands[operand]].shape.empty()) return {};
  const auto index_map = info(node.op).index_map;
  ensure(index_map, "a kernel reads through a primitive that has no index map");
  return index_map({graph, node, operand, index, bounds});
}

const sym::Shape& loop_shape(const graph::Graph& graph, graph::NodeId node) {
  return graph[is(graph[node].op, graph::OpClass::reduction) ? graph[node].operands[0] : node].shape;
}

}  // namespace norn::segmenter

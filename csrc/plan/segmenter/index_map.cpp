// Views as maps from a result's index to an operand's.
#include "plan/segmenter/index_map.h"

namespace norn::segmenter {

using graph::Op;

sym::Index operand_index(const graph::Graph& graph, const graph::Node& node, int operand, const sym::Index& index,
                         const sym::Bounds& bounds) {
  const sym::Shape& shape = graph[node.operands[operand]].shape;
  if (shape.empty()) return {};
  if (node.op == Op::reshape) return sym::reshape_index(index, node.shape, shape, bounds);

  sym::Index result(index.end() - std::ssize(shape), index.end());
  const int axis = node.axes.empty() ? 0 : node.axes[0];
  switch (node.op) {
    case Op::permute:
      for (int i = 0; i < index.size(); ++i) result[node.axes[i]] = index[i];
      break;
    case Op::broadcast:
    case Op::gather:
      for (int i = 0; i < shape.size(); ++i) {
        if (shape[i] == 1) result[i] = 0;
      }
      break;
    case Op::slice: result[axis] = node.sizes[0] + index[axis] * node.sizes[1]; break;
    case Op::pad: result[axis] = index[axis] - node.sizes[0]; break;
    case Op::concat:
      if (operand == 1) result[axis] = index[axis] - graph[node.operands[0]].shape[axis];
      break;
    default: break;
  }
  return result;
}

const sym::Shape& loop_shape(const graph::Graph& graph, graph::NodeId node) {
  return graph[is(graph[node].op, graph::OpClass::reduction) ? graph[node].operands[0] : node].shape;
}

}  // namespace norn::segmenter

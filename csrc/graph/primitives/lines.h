// The primitives that work along `axes[0]`. A *line* is the elements that differ only in their position on that axis.
// All operands have the node's sizes on the other axes, and no line of the result depends on another.
//
//   cumsum, cumprod, cummax, cummin (x)
//       The running result, in the order of numerics/orders.h.
//   argsort(x)
//       The first positions of the stable sort, as many as the node's axis has. NaN is the greatest, and -0 equals +0.
//   sorted(order)
//       The elements that the argsort `order` picks. Only the segmenter adds it, in place of a gather.
//   search(x, values)
//       For each value, a count c that starts at 0. For each power of two p, from the largest down, c grows by p if
//       x[c + p - 1] exists and comes before the value. In a sorted x, that counts all that come before it.
//   scatter(x, indices, values)
//       x, after `x[indices[j]] = combine(x[indices[j]], values[j])` for each j in turn. A negative index counts from
//       the end, and one out of range changes nothing. Halves combine with f32 values in f32, and round once.
#pragma once

#include "graph/graph.h"

namespace norn::graph {

/// Of an argsort.
inline bool is_descending(const Node& node) { return node.value != 0; }
/// Of a search: whether an equal element comes before a value.
inline bool counts_equal(const Node& node) { return node.value != 0; }
inline bool is_scan(Op op) { return op >= Op::cumsum && op <= Op::cummin; }

/// The elementwise operation that a scan or a scatter combines with. Op::copy takes the second operand.
inline Op combiner_of(const Node& node) {
  switch (node.op) {
    case Op::cumsum: return Op::add;
    case Op::cumprod: return Op::mul;
    case Op::cummax: return Op::maximum;
    case Op::cummin: return Op::minimum;
    default: return static_cast<Op>(node.value);
  }
}

/// The type in which a scatter into `dtype` takes its values, and combines them.
inline DType scattered_type(DType dtype, Op combiner) {
  return is_narrow_float(dtype) && combiner != Op::copy ? f32 : dtype;
}

}  // namespace norn::graph

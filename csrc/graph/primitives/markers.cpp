// The primitives whose value is their operand's, and which only steer the planner and the segmenter.
#include "graph/primitives/record.h"

namespace norn::graph {
namespace {

void check_marker(const Subject& x) {
  x.expect(x.node.dtype == x.operand(0).dtype && x.same(x.node.shape, x.operand(0).shape), "its operand's type");
}

constexpr OpInfo marker(Op op, const char* name) {
  return {.op = op,
          .name = name,
          .op_class = OpClass::marker,
          .arity = 1,
          .dtypes = kAny,
          .cost = 0,
          .typing = check_marker,
          .index_map = same_index};
}

constexpr OpInfo kRecords[] = {
    marker(Op::boundary, "boundary"),        // the operand is computed in an earlier segment than any reader of this
    marker(Op::on_device, "on_device"),      // place: where the operand is computed
    marker(Op::device_copy, "device_copy"),  // place: the destination
    marker(Op::copy, "copy"),                // stored apart from its operand
};

}  // namespace

Records marker_records() { return kRecords; }

}  // namespace norn::graph

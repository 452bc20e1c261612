// The primitives that reduce their operand over the sorted `axes`, and drop those from its shape. numerics/orders.h has
// the order in which they combine the elements.
#include "graph/primitives/record.h"

namespace norn::graph {
namespace {

void expect_reduced_shape(const Subject& x) {
  const std::vector<int>& axes = x.node.axes;
  Shape kept = x.operand(0).shape;
  int limit = static_cast<int>(kept.size());
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    x.expect(*axis >= 0 && *axis < limit, "sorted axes within its operand's rank");
    kept.erase(kept.begin() + *axis);
    limit = *axis;
  }
  x.expect(x.same(kept, x.node.shape), "the sizes that are not reduced");
}

/// For one that gives a value, over one axis or more.
void check_fold(const Subject& x) {
  x.expect(x.node.dtype == x.operand(0).dtype, "its result's dtype");
  x.expect(!x.node.axes.empty(), "its number of axes");
  expect_reduced_shape(x);
}

/// For one that gives a position along one axis.
void check_search(const Subject& x) {
  x.expect(x.node.dtype == i64, "its result's dtype");
  x.expect(x.node.axes.size() == 1, "its number of axes");
  expect_reduced_shape(x);
}

constexpr OpInfo reduction(Op op, const char* name, DTypeSet dtypes, int cost, decltype(OpInfo::typing) typing) {
  return {.op = op,
          .name = name,
          .op_class = OpClass::reduction,
          .arity = 1,
          .dtypes = dtypes,
          .cost = cost,
          .typing = typing,
          .index_map = same_index};
}

constexpr DTypeSet kAccumulators = only(i64) | only(u64) | kFloats;

constexpr OpInfo kRecords[] = {
    reduction(Op::sum, "sum", kAccumulators, 1, check_fold),
    reduction(Op::prod, "prod", kAccumulators, 1, check_fold),
    // Over no elements, these two give any value and no error: the builder lets no such value reach a result.
    reduction(Op::max, "max", kOrdered, 3, check_fold),
    reduction(Op::min, "min", kOrdered, 3, check_fold),
    reduction(Op::argmax, "argmax", kOrdered, 5, check_search),
    reduction(Op::argmin, "argmin", kOrdered, 5, check_search),
};

}  // namespace

Records reduction_records() { return kRecords; }

}  // namespace norn::graph

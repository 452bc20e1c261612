// The checks that typing rules share.
#include "graph/primitives/record.h"

#include <algorithm>

#include "support/error.h"

namespace norn::graph {

bool Subject::same(const sym::Expr& a, const sym::Expr& b) const {
  return a == b || graph.dims.decide({a, sym::Relation::eq, b}) != sym::Truth::no;
}

bool Subject::same(const Shape& a, const Shape& b) const {
  return std::ranges::equal(a, b, [&](const sym::Expr& x, const sym::Expr& y) { return same(x, y); });
}

void Subject::expect_aligned_operands(DType dtype, int first) const {
  for (int i = 0; i < node.operands.size(); ++i) {
    expect(i < first || operand(i).dtype == dtype, "operands of one dtype");
    expect(operand(i).shape.empty() || same(operand(i).shape, node.shape), "operands of its shape or of rank 0");
  }
}

void Subject::refuse(const char* rule) const {
  fail(Error::Kind::internal, "internal error after {}: node {} ({}) should have {}", stage, id, info(node.op).name,
       rule);
}

}  // namespace norn::graph

// What each elementwise primitive computes, on the host. Constant folding, host scalars and the interpreter share it.
#pragma once

#include "graph/op.h"
#include "support/dtype.h"

namespace norn::graph {

/// Computes one element. Operands past the operation's arity are ignored. Needs the default floating-point mode.
using Evaluator = Bits (*)(Bits a, Bits b, Bits c);

/// The function for an elementwise `op` whose last operand has type `operand` and whose result has type `result`.
Evaluator evaluator(Op op, DType operand, DType result);

/// `value` converted as `cast` does.
Bits from_double(double value, DType dtype);
double to_double(Bits bits, DType dtype);
/// The shortest text that reads back as this element.
std::string format_element(Bits bits, DType dtype);

}  // namespace norn::graph

// CUDA C++ expressions that compute exactly what an instruction of kernel IR does, with no more brackets than help.
#pragma once

#include <span>
#include <string>

#include "graph/op.h"
#include "support/dtype.h"

namespace norn::cuda {

struct Expression {
  /// What its outermost operator is. The earlier ones bind more tightly.
  enum class Form : std::uint8_t { primary, prefix, product, sum, comparison, other };

  std::string text;
  /// Its type in C++, which may be wider than the instruction's, or unsigned. The low bits are right.
  DType type = i32;
  Form form = Form::primary;

  /// The text, in brackets if it binds less tightly than `loosest`.
  std::string within(Form loosest) const { return form <= loosest ? text : "(" + text + ")"; }
  /// Converted, if it has another type.
  Expression as(DType wanted) const;
};

Expression literal(Bits bits, DType dtype);

/// Code::arithmetic. `source` is the type of the last operand.
Expression arithmetic(graph::Op op, DType source, DType result, std::span<const Expression> operands);

/// The same for `function(operands...)`.
Expression call(std::string_view function, DType result, std::span<const Expression> operands);

}  // namespace norn::cuda

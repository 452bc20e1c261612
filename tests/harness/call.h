// One call of a program, stated apart from any device, so that every back end can make it.
#pragma once

#include <norn/norn.h>

#include <map>
#include <optional>

#include "harness/buffer.h"

namespace norn::test {

/// A tensor with its layout, or a number.
struct Operand {
  Operand(Array contents, Layout arrangement = {}) : array(std::move(contents)), layout(std::move(arrangement)) {}
  Operand(std::convertible_to<double> auto value) : number(Argument(value)) {}

  Array array;
  Layout layout;
  std::optional<Argument> number;
};

struct Call {
  std::vector<Operand> operands;
  /// Row-major for those that it leaves out.
  std::vector<Layout> output_layouts;
};

using DimValues = std::map<std::string, std::int64_t>;
/// The outputs, and then the updated inputs.
using Results = std::vector<Array>;

/// Arguments with null pointers, for the questions that read no memory.
std::vector<Argument> placeholders(const Program& program, const DimValues& dims);

struct Variety {
  /// Else all tensors are row-major and aligned.
  bool layouts = false;
  /// Else all are Fill::ordinary.
  bool values = false;
};

/// Each operand follows from the seed and its own name. One whose name starts with "index" holds small integers, and a
/// scalar whose name starts with "chance" is in [0, 1].
Call random_call(const Program& program, const DimValues& dims, std::uint64_t seed, Variety variety = {});

/// Runs on guarded buffers where the signature wants them, and waits. Throws if memory changed that should not have.
/// `own_workspace` passes exactly the bytes that the program asks for.
Results execute(const Program& program, const Call& call, RunOptions options = {}, bool own_workspace = false);

/// Empty when equal; else it names the first result that is not.
std::string difference(const Signature& signature, const Results& expected, const Results& actual);

}  // namespace norn::test

// The source-level calls that built a fusion, from which it is printed.
#pragma once

#include <unordered_set>

#include "frontend/ops/argument.h"
#include "graph/graph.h"

namespace norn::ops {

struct Statement {
  enum class Form : std::uint8_t {
    line,    // text: all of it
    call,    // text: the built-in operation
    custom,  // text: the custom operation
    alias,   // text: a further name for the argument
    output,  // text: the name
    update,  // text: the input
  };
  Form form = Form::line;
  std::string text;
  std::vector<Arg> arguments;
  /// A call's results have consecutive ids.
  int first_result = 0;
  int result_count = 0;
  /// Whether the call gives a list, even of one.
  bool list = false;
};

struct Script {
  struct Result {
    /// Empty until the user gives one.
    std::string name;
    /// The nodes that its call added.
    graph::NodeId begin = 0, end = 0;
  };
  std::vector<Statement> statements;
  /// By id.
  std::vector<Result> results;
  /// The names of dims and results, and aliases.
  std::unordered_set<std::string> names;
  /// The names of outputs and of updated inputs.
  std::unordered_set<std::string> written;
  std::unordered_set<std::string> requirements;
};

}  // namespace norn::ops

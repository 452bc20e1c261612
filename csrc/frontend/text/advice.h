// What an error adds for a name that is misspelt, or that is NumPy's or PyTorch's.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace norn::text {

using Names = std::span<const std::string_view>;

/// Names from other libraries, with spaces between, and what does their work here: an operation's name, or an
/// expression.
struct Translation {
  std::string_view foreign, ours;
};

std::span<const Translation> translated_operations();

// Each gives the end of a message, such as "; did you mean 'x'?", or nothing where it could only guess.

/// For a slip in typing one of `known`.
std::string suggestion(std::string_view name, Names known);
/// For an unknown type.
std::string type_advice(std::string_view name);
/// For an unknown operation.
std::string operation_advice(std::string_view name, Names known);
/// For an unknown keyword in a call of an operation with these parameters.
std::string keyword_advice(std::string_view name, Names parameters);

}  // namespace norn::text

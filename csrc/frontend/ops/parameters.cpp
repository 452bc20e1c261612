// Reads as much of C++ as the parameter lists of the public operations use.
#include "frontend/ops/parameters.h"

#include <algorithm>
#include <charconv>

#include "support/error.h"

namespace norn::ops {
namespace {

constexpr std::string_view kDrawOptionsFields = "Key key = {}, Dims whole = {}, Dims origin = {}";

/// Removes the text up to the first `separator`, and that too, and returns the text. Without one, it is all of it.
std::string_view take_until(std::string_view& text, std::string_view separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(taken.size() + separator.size(), text.size()));
  return taken;
}

/// The type that "const Dims& shape" has, without its `const` and `&`.
std::string_view plain_type(std::string_view variable) {
  std::string_view type = variable.substr(0, variable.rfind(' '));
  if (type.starts_with("const ")) take_until(type, " ");
  if (type.ends_with('&')) type.remove_suffix(1);
  return type;
}

template <class Number>
std::optional<Number> read_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

Arg read_default(std::string_view type, std::string_view text) {
  if (text == "{}") return type == "Dims" || type.starts_with("std::vector<") ? Arg(Arg::List()) : Arg();
  if (text.size() >= 2 && text.front() == '"' && text.back() == '"') return text.substr(1, text.size() - 2);
  if (const auto word = built_in_word(text)) return *word;
  if (const auto integer = read_number<std::int64_t>(text)) return *integer;
  if (const auto real = read_number<double>(text)) return *real;
  fail(Error::Kind::internal, "internal error: the text format cannot take the default argument `{}`", text);
}

void append_parameters(std::string_view declared, std::vector<Operation::Parameter>& parameters) {
  while (!declared.empty()) {
    std::string_view rest = take_until(declared, ", ");
    const std::string_view variable = take_until(rest, " = ");
    const std::string_view type = plain_type(variable);
    const std::string_view name = variable.substr(variable.rfind(' ') + 1);
    if (type == "DrawOptions") {
      append_parameters(kDrawOptionsFields, parameters);
    } else if (type != "Fusion") {
      parameters.push_back({name});
      if (!rest.empty()) parameters.back().fallback = read_default(type, rest);
    }
  }
}

}  // namespace

std::vector<Operation::Parameter> read_parameters(std::string_view declared) {
  std::vector<Operation::Parameter> parameters;
  append_parameters(declared, parameters);
  return parameters;
}

}  // namespace norn::ops

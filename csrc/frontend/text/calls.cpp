// Calls: which callee a name means, and the arguments of an operation.
#include <algorithm>

#include "frontend/text/advice.h"
#include "frontend/text/parser.h"

namespace norn::text {

using enum Token::Kind;

bool Parser::is_custom(const Token& callee) const { return registry_ && registry_->find(callee.text); }

Arg Parser::call(Token callee) {
  if (const Function* function = function_named(callee)) return call_function(callee, *function);
  if (is_custom(callee)) {
    const std::vector<Value> operands = positional_operands(callee);
    const std::vector<Value> results =
        at(callee, [&] { return norn::call(fusion_, *registry_, callee.text, operands); });
    return results.size() == 1 ? Arg(results[0]) : Arg(results);
  }
  if (callee.text.starts_with(kBuiltInPrefix)) {
    callee.text.remove_prefix(kBuiltInPrefix.size());
    callee.column += static_cast<int>(kBuiltInPrefix.size());
  }
  if (callee.is("loop")) return call_loop(callee);
  if (!callee.is("shape")) return call_built_in(callee);
  const std::vector<Value> operands = positional_operands(callee);
  return at(callee, [&] {
    if (operands.size() != 1) ops::refuse("shape takes 1 argument, but {} are given", operands.size());
    return operands[0].shape();
  });
}

std::vector<CallArgument> Parser::call_arguments(const Function** body) {
  std::vector<CallArgument> arguments;
  tokens_.each_until(")", [&] {
    CallArgument argument{current(), current().kind == name && tokens_.peek().is("=")};
    if (argument.named) tokens_.advance(), tokens_.advance();
    if (!argument.named && !arguments.empty() && arguments.back().named)
      tokens_.fail_at(current(), "a positional argument follows a keyword argument");
    const bool is_body = body && (argument.named ? argument.token.is("body") : arguments.size() == 1);
    if (is_body && current().kind == name && !tokens_.peek().is("(") && (*body = function_named(current()))) {
      argument.value = tokens_.advance().text;
    } else if (is_body && current().kind == name && (tokens_.peek().is(",") || tokens_.peek().is(")"))) {
      tokens_.fail_at(current(), fmt::format("loop: no `fn` before this line defines {}", current().description()));
    } else {
      argument.value = expression();
    }
    arguments.push_back(std::move(argument));
  });
  return arguments;
}

std::vector<Value> Parser::positional_operands(const Token& callee) {
  const std::string role = fmt::format("an operand of {}", callee.text);
  std::vector<Value> operands;
  for (const CallArgument& argument : call_arguments()) {
    if (argument.named) tokens_.fail_at(argument.token, fmt::format("{} takes no keyword arguments", callee.text));
    operands.push_back(at(callee, [&] { return ops::to_value(argument.value, fusion_, role); }));
  }
  return operands;
}

void Parser::refuse_foreign_forms(const Token& callee, std::span<const CallArgument> arguments) const {
  if ((callee.is("min") || callee.is("max")) && arguments.size() > 1 && !arguments[1].named) {
    const Arg& second = arguments[1].value;
    const bool is_axis = second.dim() && second.dim()->constant();
    if (second.as<Value>() && !is_axis) {
      tokens_.fail_at(arguments[1].token,
                      fmt::format("{0} reduces, so its second argument must be axes, but is {1}; for the {2} of two "
                                  "values, use {0}imum(a, b)",
                                  callee.text, second.description(), callee.is("min") ? "smaller" : "larger"));
    }
  }
  const bool has_axis_second = arguments.size() == 4 && arguments[1].value.integer() && !arguments[3].value.dim();
  if (callee.is("scatter") && has_axis_second && !arguments[3].named)
    tokens_.fail_at(callee,
                    "scatter: the axis comes last; PyTorch's is `scatter_along_axis(x, indices, values, axis)`");
  const bool has_shape_third = arguments.size() >= 3 && arguments[0].value.integer() && arguments[1].value.dim() &&
                               arguments[2].value.as<Arg::List>() && !arguments[2].named;
  if (callee.is("randint") && has_shape_third)
    tokens_.fail_at(callee, "randint: the shape comes first; write `randint([n], low, high)`");
  if (callee.is("split") && !arguments.empty() && !arguments[0].named && arguments[0].value.as<Value>())
    tokens_.fail_at(callee, "split: key must be a key; for the parts of a tensor, write x[:n] and x[n:]");
}

Arg Parser::call_built_in(const Token& callee) {
  const ops::Operation* operation = ops::find_operation(callee.text);
  if (!operation) unknown_operation(callee);
  std::vector<CallArgument> arguments = call_arguments();
  const auto is_size = [](const CallArgument& argument) { return !argument.named && argument.value.dim(); };
  if ((callee.is("min") || callee.is("max")) && arguments.size() > 1 && std::ranges::all_of(arguments, is_size)) {
    return at(callee, [&] {
      Dim result = *arguments[0].value.dim();
      for (const CallArgument& each : std::span(arguments).subspan(1)) {
        result = callee.is("min") ? min(result, *each.value.dim()) : max(result, *each.value.dim());
      }
      return result;
    });
  }
  refuse_foreign_forms(callee, arguments);
  const std::vector<Arg> bound = bind_arguments(tokens_.lexer(), callee, *operation, std::move(arguments));
  const auto may_draw = [](const auto& parameter) { return parameter.name == "key" && parameter.fallback; };
  if (std::ranges::any_of(operation->parameters, may_draw)) {
    builder_.site =
        fmt::format("in {} at {}:{}{}", target_.empty() ? "a call" : target_, callee.line, callee.column, callers_);
  }
  return at(callee, [&] { return operation->invoke(fusion_, *operation, bound); });
}

void Parser::unknown_operation(const Token& callee) const {
  const std::vector<std::string> customs = registry_ ? registry_->names() : std::vector<std::string>();
  std::vector<std::string_view> known(customs.begin(), customs.end());
  known.insert(known.end(), {"shape", "loop"});
  for (const std::string_view own : scope_->visible()) {
    if (scope_->find_function(own)) known.push_back(own);
  }
  if (file_.find_function(callee.text))
    tokens_.fail_at(
        callee, fmt::format("{} is defined after the function that calls it; a function sees only what comes before it",
                            callee.description()));
  for (const ops::Operation& operation : ops::operations()) known.push_back(operation.name);
  tokens_.fail_at(callee,
                  fmt::format("unknown operation {}{}", callee.description(), operation_advice(callee.text, known)));
}

}  // namespace norn::text

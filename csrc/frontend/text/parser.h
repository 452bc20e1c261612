// The parser, which calls the builder as it reads, from left to right.
#pragma once

#include <norn/custom.h>

#include "frontend/ops/builder.h"
#include "frontend/text/binding.h"
#include "frontend/text/definitions.h"
#include "frontend/text/operators.h"
#include "frontend/text/subscripts.h"
#include "frontend/text/tokens.h"

namespace norn::text {

using ops::Arg;

/// The items in a list, with those in its inner lists.
std::size_t item_count(const Arg& argument);

class Parser {
 public:
  Parser(std::string_view text, const ParseOptions& options)
      : tokens_(text, options.file), registry_(options.registry) {}

  Fusion run();

 private:
  friend class SignatureReader;
  friend class DerivativeReader;

  /// For a text that is read in the middle of a call on `fusion`. What it builds keeps the line of that call.
  Parser(std::string_view text, const ParseOptions& options, Fusion fusion)
      : tokens_(text, options.file), registry_(options.registry), fusion_(std::move(fusion)), is_nested_(true) {}

  /// Runs such a parser. Its error loses the excerpt of its text, since the outer parser quotes one line of a message.
  template <class Read>
  static auto nested(const Read& read) {
    try {
      return read();
    } catch (const Error& error) {
      const std::string_view message = error.what();
      fail(error.kind(), "{}", message.substr(0, message.find('\n')));
    }
  }

  const Token& current() const { return tokens_.current(); }

  /// Runs a step of the builder, and points its nodes and its error at `token`.
  template <class Step>
  auto at(const Token& token, const Step& step) {
    if (!is_nested_) builder_.line = token.line;
    try {
      return step();
    } catch (const Error& error) {
      tokens_.lexer().fail_at(token, error.what(), error.kind());
    }
  }

  // Names and statements, in parser.cpp.

  Token new_name();
  void check_undefined(const Token& token) const;
  void define(const Token& token, Arg value);
  Arg look_up(const Token& token) const;
  std::string name_advice(std::string_view unknown) const;
  void statement(bool first);
  void refuse_assigned_part() const;
  void version(const Token& keyword, bool first);
  /// `[low, high]`, where high is absent for `inf`.
  std::pair<Arg, Arg> range();
  void dim();
  /// `origin` is what the error of a call that breaks it names.
  void require(std::string_view origin);
  DType dtype();
  void input();
  void scalar();
  void update();
  void output();
  void assignment();

  // Expressions, in expressions.cpp.

  /// The operator that the current token is, as a prefix or between operands.
  const Operator* find_operator(bool prefix) const;
  Arg infix(const Token& token, const Operator& op, const Arg& left, const Arg& right);
  /// As in Python, `a < b < c` is `a < b` and `b < c`.
  Arg expression();
  /// Everything that binds at least as tightly as `least`.
  Arg binary(Level least);
  Arg unary();
  Arg subscripts(Arg value);
  Subscript subscript();
  Arg primary();
  /// Refuses a list past the limits, whose last item has just been added. `count` is its `item_count`.
  void check_list(const Token& place, const Arg::List& items, std::size_t count) const;

  // Calls of operations, in calls.cpp.

  bool is_custom(const Token& callee) const;
  /// A function or a custom operation hides the built-in one of its name, which `norn.NAME` still reaches.
  Arg call(Token callee);
  /// The rest of a call, after its opening bracket. With `body`, the second argument or the one of that keyword may
  /// name a function, which goes there.
  std::vector<CallArgument> call_arguments(const Function** body = nullptr);
  std::vector<Value> positional_operands(const Token& callee);
  /// Refuses arguments that follow NumPy's or PyTorch's function of this name, where Norn's differs.
  void refuse_foreign_forms(const Token& callee, std::span<const CallArgument> arguments) const;
  Arg call_built_in(const Token& callee);
  [[noreturn]] void unknown_operation(const Token& callee) const;

  // Functions and loops, in functions.cpp. Calls are read from after their opening bracket.

  void define_function();
  /// Null unless it names one.
  const Function* function_named(const Token& name) const;
  Arg call_function(const Token& callee, const Function& function);
  Arg call_loop(const Token& callee);
  /// Reads the function's body again, with these values for its parameters, and gives what it returns.
  Arg expand(const Token& callee, const Function& function, std::vector<Arg> arguments);
  Arg read_body();

  Tokens tokens_;
  const Registry* registry_;
  Fusion fusion_;
  ops::Builder& builder_ = ops::builder_of(fusion_);
  Definitions file_;
  Definitions* scope_ = &file_;
  /// What the statement being read assigns to, and the lines of the calls that it is within.
  std::string_view target_;
  std::string callers_;
  /// The word that begins the statement being read, unless that is an assignment.
  std::string_view statement_word_;
  std::size_t items_held_ = 0, expanded_tokens_ = 0;
  int depth_ = 0;
  bool is_nested_ = false;
};

}  // namespace norn::text

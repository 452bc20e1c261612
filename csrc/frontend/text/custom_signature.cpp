// A custom operation's signature is kept as text, and read again at each call, with its names bound to the operands.
#include <map>
#include <set>

#include "frontend/text/custom_rules.h"
#include "frontend/text/parser.h"

namespace norn::text {

using enum Token::Kind;

class SignatureReader {
 public:
  /// Without `operands`, it only checks the text, and each name stands for a new dim of `fusion`.
  SignatureReader(std::string_view operation, std::string_view text, Fusion fusion,
                  std::optional<std::span<const Value>> operands)
      : operation_(operation),
        options_{.file = fmt::format("<signature of {}>", operation)},
        parser_(text, options_, std::move(fusion)),
        operands_(operands) {}

  std::vector<CustomOp::Result> apply() {
    return Parser::nested([&] { return read(); });
  }

  std::vector<CustomOp::Result> read() {
    skip_line_ends();
    tokens_.expect("(");
    tokens_.each_until(")", [&] { operand(); });
    if (!tokens_.accept("-") || !tokens_.accept(">")) tokens_.unexpected("'->' and the results");
    tokens_.expect("(");
    std::vector<CustomOp::Result> results;
    tokens_.each_until(")", [&] { results.push_back(result()); });
    while (end_line()) {
      tokens_.expect("require");
      tokens_.each_on_line([&] { parser_.require("the signature of " + operation_); });
    }
    return results;
  }

  std::size_t operand_count() const { return operand_count_; }

 private:
  const Token& current() const { return tokens_.current(); }

  void skip_line_ends() {
    while (current().kind == newline) tokens_.advance();
  }

  /// Gives whether another line follows.
  bool end_line() {
    if (!tokens_.at_end_of_statement()) tokens_.unexpected("the end of the line");
    skip_line_ends();
    return current().kind != end;
  }

  Token tensor_name() {
    const Token token = tokens_.expect_name();
    if (!tensor_names_.insert(token.text).second)
      tokens_.fail_at(token, fmt::format("{} names two tensors", token.description()));
    return token;
  }

  /// Reads `: T`, if that is next. Only a capital letter is a variable, so that a misspelt type is an error.
  std::optional<Token> type_variable() {
    if (!current().is(":")) return {};
    const std::string_view word = tokens_.peek().text;
    if (word.size() != 1 || word[0] < 'A' || word[0] > 'Z') return {};
    tokens_.advance();
    return tokens_.advance();
  }

  Dim size_expression() {
    const Token start = current();
    const Arg size = parser_.expression();
    return parser_.at(start, [&] { return ops::to_dim(size, "a size"); });
  }

  void operand() {
    const Token owner = tensor_name();
    const Value* given = operands_ ? &(*operands_)[operand_count_] : nullptr;
    ++operand_count_;
    const DType actual = given ? given->dtype() : f32;
    const std::optional<Token> variable = type_variable();
    const DType expected = variable ? types_.emplace(variable->text, actual).first->second : parser_.dtype();
    if (given && actual != expected) {
      tokens_.fail_at(owner, fmt::format("operand {} must have dtype {}, but has {}", owner.description(),
                                         to_string(expected), to_string(actual)));
    }
    tokens_.expect("[");
    if (given) return match_shape(owner, given->shape());
    if (accept_batch()) batch_.emplace();
    tokens_.each_until("]", [&] {
      if (!at_new_name()) return void(size_expression());
      const Token token = parser_.new_name();
      parser_.file_.define(token, parser_.at(token, [&] { return parser_.fusion_.dim(token.text); }));
    });
  }

  void match_shape(const Token& owner, const Dims& shape) {
    const bool has_batch = accept_batch();
    const std::size_t listed = count_sizes();
    if (has_batch && !batch_ && shape.size() >= listed) batch_.emplace(shape.begin(), shape.end() - listed);
    const std::size_t batch_rank = has_batch && batch_ ? batch_->size() : 0;
    if (shape.size() != batch_rank + listed) {
      tokens_.fail_at(owner, fmt::format("operand {} must have rank {}{}, but has rank {}", owner.description(),
                                         batch_rank + listed, has_batch && !batch_ ? " or more" : "", shape.size()));
    }
    std::size_t axis = 0;
    for (; axis < batch_rank; ++axis) match_size(owner, axis, shape[axis], (*batch_)[axis]);
    tokens_.each_until("]", [&] {
      if (at_new_name()) {
        parser_.file_.define(tokens_.advance(), shape[axis]);
      } else {
        match_size(owner, axis, shape[axis], size_expression());
      }
      ++axis;
    });
  }

  void match_size(const Token& owner, std::size_t axis, const Dim& actual, const Dim& expected) {
    ops::Builder& b = parser_.builder_;
    const auto owners = [&] {
      return std::pair(fmt::format("axis {} of operand {}", axis, owner.description()),
                       std::string("its size in the signature"));
    };
    parser_.at(owner, [&] { b.unify(b.integer(actual, "a size"), b.integer(expected, "a size"), owners); });
  }

  /// Reads `...` and its comma, if they are next.
  bool accept_batch() {
    if (!tokens_.accept("...")) return false;
    if (!current().is("]")) tokens_.expect(",");
    return true;
  }

  /// Whether the next size is only a name, and its first mention.
  bool at_new_name() {
    return current().kind == name && !parser_.file_.find(current().text) &&
           (tokens_.peek().is(",") || tokens_.peek().is("]"));
  }

  /// Those before the closing bracket, in a text that has been checked.
  std::size_t count_sizes() const {
    Tokens ahead = tokens_;
    std::size_t count = 0;
    ahead.each_until("]", [&] {
      ++count;
      for (int depth = 0; depth > 0 || !(ahead.current().is(",") || ahead.current().is("]"));) {
        const Token token = ahead.advance();
        if (token.is("(") || token.is("[")) ++depth;
        if (token.is(")") || token.is("]")) --depth;
      }
    });
    return count;
  }

  CustomOp::Result result() {
    tensor_name();
    const std::optional<Token> variable = type_variable();
    if (variable && !types_.contains(variable->text))
      tokens_.fail_at(*variable, fmt::format("no operand has the type {}", variable->description()));
    CustomOp::Result type{variable ? types_.at(variable->text) : parser_.dtype()};
    tokens_.expect("[");
    if (current().is("...") && !batch_) tokens_.fail_at(current(), "no operand has '...' in its shape");
    if (accept_batch()) type.shape = *batch_;
    tokens_.each_until("]", [&] { type.shape.push_back(size_expression()); });
    return type;
  }

  std::string operation_;
  ParseOptions options_;
  Parser parser_;
  Tokens& tokens_ = parser_.tokens_;
  std::optional<std::span<const Value>> operands_;
  std::size_t operand_count_ = 0;
  std::set<std::string_view> tensor_names_;
  /// What each type variable stands for, and what `...` does.
  std::map<std::string_view, DType> types_;
  std::optional<Dims> batch_;
};

CustomSignature parse_signature(std::string_view operation, std::string text) {
  const DefaultFloatMode float_mode;
  SignatureReader checker(operation, text, Fusion(), std::nullopt);
  const std::size_t result_count = checker.read().size(), operand_count = checker.operand_count();

  const auto shape_rule = [operation = std::string(operation), text = std::move(text),
                           operand_count](std::span<const Value> operands) {
    if (operands.size() != operand_count)
      ops::refuse("it takes {} operand{}, but got {}", operand_count, operand_count == 1 ? "" : "s", operands.size());
    // Without operands every size is a constant, which belongs to no fusion.
    Fusion fusion =
        operands.empty() ? Fusion() : ops::Access::fusion_of(ops::owner_of(ops::Access::fusion(operands[0])));
    return SignatureReader(operation, text, std::move(fusion), operands).apply();
  };
  return {shape_rule, operand_count, result_count};
}

}  // namespace norn::text

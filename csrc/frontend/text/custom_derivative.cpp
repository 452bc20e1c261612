// A custom operation's derivative is kept as text, and read again into each fusion whose `grad` reaches it.
#include "frontend/text/custom_rules.h"
#include "frontend/text/parser.h"

namespace norn::text {

using enum Token::Kind;

class DerivativeReader {
 public:
  DerivativeReader(std::string_view text, const ParseOptions& options, Fusion fusion)
      : parser_(text, options, std::move(fusion)), text_(text) {}
  DerivativeReader(const DerivativeReader&) = delete;
  ~DerivativeReader() {
    parser_.builder_.site = std::move(site_);
    innermost_ = outer_;
  }

  void check(const CustomSignature& signature) {
    const Function& function = define_functions();
    const std::size_t expected = signature.operand_count + 2 * signature.result_count;
    if (function.parameters.size() == expected) return;
    parser_.tokens_.fail_at(
        function.name,
        fmt::format("{} must have {} parameters, for the operands, the results and the gradient by each result, but "
                    "has {}",
                    function.name.description(), expected, function.parameters.size()));
  }

  std::vector<Value> apply(const CustomBackward& step) {
    for (const DerivativeReader* outer = outer_; outer; outer = outer->outer_) {
      if (outer->text_.data() == text_.data()) ops::refuse("it needs itself, for a `grad` within it");
    }
    std::vector<Arg> arguments;
    for (const std::span<const Value> group : {step.operands, step.results, step.cotangents})
      arguments.insert(arguments.end(), group.begin(), group.end());
    const Function& function = define_functions();
    const Arg returned = Parser::nested([&] { return parser_.expand(function.name, function, std::move(arguments)); });
    if (returned.absent()) return {};

    std::vector<Value> gradients;
    for (const Arg& item : returned.as<Arg::List>() ? *returned.as<Arg::List>() : Arg::List{returned})
      gradients.push_back(item.integer() == 0 ? Value() : ops::to_value(item, step.fusion, "a gradient"));
    return gradients;
  }

 private:
  /// Gives the last.
  const Function& define_functions() {
    Tokens& tokens = parser_.tokens_;
    while (tokens.current().kind == newline) tokens.advance();
    std::string_view last;
    do {
      tokens.expect("fn");
      last = tokens.current().text;
      parser_.define_function();
      if (!tokens.at_end_of_statement()) tokens.unexpected("the end of the line");
      while (tokens.current().kind == newline) tokens.advance();
    } while (tokens.current().kind != end);
    return *parser_.file_.find_function(last);
  }

  /// A derivative may take a `grad` in turn. Those in progress form a chain, in which a repeat would never end.
  static inline thread_local const DerivativeReader* innermost_ = nullptr;

  Parser parser_;
  std::string_view text_;
  std::string site_ = parser_.builder_.site;
  const DerivativeReader* outer_ = std::exchange(innermost_, this);
};

CustomDerivative parse_derivative(std::string_view operation, std::string text, const CustomSignature& signature,
                                  const Registry& registry) {
  const ParseOptions options{.file = fmt::format("<derivative of {}>", operation), .registry = &registry};
  DerivativeReader(text, options, Fusion()).check(signature);
  return [text = std::move(text), options](const CustomBackward& step) {
    return DerivativeReader(text, options, ops::Access::fusion_of(ops::Access::builder(step.fusion))).apply(step);
  };
}

}  // namespace norn::text

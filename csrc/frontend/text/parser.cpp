// Names and statements.
#include "frontend/text/parser.h"

#include <algorithm>
#include <limits>

#include "frontend/text/advice.h"

namespace norn::text {

using enum Token::Kind;

Fusion Parser::run() {
  for (bool first = true; current().kind != end; tokens_.advance()) {
    if (current().kind != newline) statement(std::exchange(first, false));
    if (!tokens_.at_end_of_statement()) tokens_.unexpected("the end of the line");
  }
  builder_.line = 0;
  builder_.site.clear();
  return std::move(fusion_);
}

Token Parser::new_name() {
  const Token token = tokens_.expect_name();
  at(token, [&] { ops::check_name(token.text); });
  check_undefined(token);
  return token;
}

void Parser::check_undefined(const Token& token) const {
  const Definition* found = scope_->find_own(token.text);
  if (!found) return;
  tokens_.fail_at(token, fmt::format("{} is already defined on line {}; each name is given once", token.description(),
                                     found->line));
}

void Parser::define(const Token& token, Arg value) {
  check_undefined(token);
  items_held_ += item_count(value);
  if (++items_held_ > ops::kMaxPrimitives) {
    tokens_.fail_at(token, fmt::format("names stand for more than the limit of {} items", ops::kMaxPrimitives));
  }
  scope_->function() ? builder_.name_locally(value, token.text) : void(builder_.name(value, token.text));
  scope_->define(token, std::move(value));
}

Arg Parser::look_up(const Token& token) const {
  if (const Definition* found = scope_->find(token.text)) {
    if (!found->function) return found->value;
    tokens_.fail_at(token, fmt::format("{} is a function, which can only be called or be the body of a `loop`",
                                       token.description()));
  }
  if (file_.find(token.text) && !ops::built_in_word(token.text))
    tokens_.fail_at(token, fmt::format("{} is defined after the function that reads it; pass it as an argument",
                                       token.description()));
  if (auto word = ops::built_in_word(token.text)) return std::move(*word);
  if (token.is("None"))
    tokens_.fail_at(token,
                    "'None' stands only among subscripts; leave the argument out, or for all axes of a scan or sort, "
                    "reshape to [-1]");
  tokens_.fail_at(token, fmt::format("unknown name {}{}", token.description(), name_advice(token.text)));
}

std::string Parser::name_advice(std::string_view unknown) const {
  std::vector<std::string_view> known{"true", "false", "inf", "nan", "pi"};
  std::ranges::copy(scope_->visible(), std::back_inserter(known));
  if (std::string advice = suggestion(unknown, known); !advice.empty()) return advice;
  if (statement_word_ == "input" || statement_word_ == "require")
    return fmt::format("; declare it with `dim {}`", unknown);
  const auto begins_it = [&](std::string_view stem) { return unknown.starts_with(stem); };
  return std::ranges::any_of(std::array{"float", "bfloat", "int", "uint"}, begins_it) ? type_advice(unknown) : "";
}

void Parser::statement(bool first) {
  target_ = statement_word_ = {};
  if (current().kind != name) tokens_.unexpected("a statement");
  if (tokens_.peek().is("=") || tokens_.peek().is(",")) return assignment();
  if (tokens_.peek().is("(") && is_custom(current())) return void(expression());
  const Token keyword = tokens_.advance();
  statement_word_ = keyword.text;
  if (current().is("(") && scope_->find_function(keyword.text) && !keyword.is("require"))
    return tokens_.advance(), void(call(keyword));
  if (keyword.is("fn")) return define_function();
  if (keyword.is("return")) tokens_.fail_at(keyword, "`return` stands only at the end of a function");
  if (keyword.is("def") || keyword.is("for"))
    tokens_.fail_at(keyword, "write a function as `fn f(x) { return x }`, and repeat one with `loop`");
  if (scope_->function() && (keyword.is("dim") || keyword.is("input") || keyword.is("scalar") || keyword.is("output")))
    tokens_.fail_at(keyword, fmt::format("{} cannot stand in a function", keyword.description()));
  if (keyword.is("norn")) return version(keyword, first);
  if (keyword.is("dim")) return tokens_.each_on_line([&] { dim(); });
  if (keyword.is("require")) return tokens_.each_on_line([&] { require("require"); });
  if (keyword.is("input")) return input();
  if (keyword.is("scalar")) return scalar();
  if (keyword.is("update")) return update();
  if (keyword.is("output")) return tokens_.each_on_line([&] { output(); });
  refuse_assigned_part();
  tokens_.fail_at(
      keyword,
      fmt::format("{} begins no statement: expected NAME = VALUE, dim, require, input, scalar, fn, update or output{}",
                  keyword.description(), suggestion(keyword.text, ops::kStatementWords)));
}

void Parser::refuse_assigned_part() const {
  if (current().is("["))
    tokens_.fail_at(current(), "a part of a value cannot be assigned; make a new one with `scatter` or `where`");
}

void Parser::version(const Token& keyword, bool first) {
  if (!first) tokens_.fail_at(keyword, "the format version must be the first statement");
  if (current().kind != number) tokens_.unexpected("the format version");
  if (!current().is("1"))
    tokens_.fail_at(current(), fmt::format("the text has format version {}, but this Norn reads version 1",
                                           current().description()));
  tokens_.advance();
}

std::pair<Arg, Arg> Parser::range() {
  const Token open = current();
  if (!current().is("[")) tokens_.unexpected("a range such as [1, 1024]");
  const Arg bounds = primary();
  const Arg::List& list = *bounds.as<Arg::List>();
  if (list.size() != 2) tokens_.fail_at(open, "a range has two bounds, as in [1, 1024] or [1, inf]");
  const Value* high = list[1].as<Value>();
  return {list[0], high && ops::number_of(*high) == std::numeric_limits<double>::infinity() ? Arg() : list[1]};
}

void Parser::dim() {
  const Token token = new_name();
  const std::pair<Arg, Arg> bounds = tokens_.accept("in") ? range() : std::pair<Arg, Arg>(0, {});
  define(token, at(token, [&] {
           const std::int64_t low = ops::to_integer(bounds.first, "a bound");
           if (bounds.second.absent()) return fusion_.dim(token.text, low);
           return fusion_.dim(token.text, low, ops::to_integer(bounds.second, "a bound"));
         }));
}

void Parser::require(std::string_view origin) {
  const Token start = current();
  const Arg subject = expression();
  const auto bounds = tokens_.accept("in") ? std::optional(range()) : std::nullopt;
  at(start, [&] {
    if (bounds) {
      const Dim size = ops::to_dim(subject, "what is required to be in a range");
      ops::require(size >= ops::to_dim(bounds->first, "a bound"), origin, &fusion_);
      if (!bounds->second.absent()) ops::require(size <= ops::to_dim(bounds->second, "a bound"), origin, &fusion_);
      return;
    }
    if (!subject.as<Arg::Conditions>()) ops::refuse_argument(subject, "a requirement", "a comparison of dims");
    for (const Condition& condition : *subject.as<Arg::Conditions>()) ops::require(condition, origin, &fusion_);
  });
}

DType Parser::dtype() {
  tokens_.expect(":");
  if (current().kind != name) tokens_.unexpected("a type such as f32");
  const Token token = tokens_.advance();
  if (const auto word = ops::built_in_word(token.text); word && word->as<DType>()) return *word->as<DType>();
  tokens_.fail_at(token, fmt::format("unknown type {}{}", token.description(), type_advice(token.text)));
}

void Parser::input() {
  const Token token = new_name();
  const DType type = dtype();
  if (!current().is("[")) tokens_.unexpected("a shape such as [N, 4], or [] for rank 0");
  const Token open = current();
  const Arg sizes = primary();
  const Dims shape = at(open, [&] { return ops::to_dims(sizes, "a shape"); });
  std::string_view device;
  if (tokens_.accept("on")) {
    if (current().kind != string) tokens_.unexpected("a device in quotes, such as \"cuda:0\"");
    device = current().text.substr(1, current().text.size() - 2);
    at(current(), [&] { graph::Place::parse(device); });
    tokens_.advance();
  }
  define(token, at(token, [&] { return fusion_.input(token.text, type, shape, device); }));
}

void Parser::scalar() {
  const Token token = new_name();
  const DType type = dtype();
  define(token, at(token, [&] { return fusion_.scalar(token.text, type); }));
}

void Parser::update() {
  const Token token = tokens_.expect_name();
  const Arg target = look_up(token);
  refuse_assigned_part();
  tokens_.expect("=");
  target_ = token.text;
  const Arg value = expression();
  at(token, [&] {
    fusion_.update(ops::to_value(target, fusion_, "the target"), ops::to_value(value, fusion_, "the new value"));
  });
}

void Parser::output() {
  const Token token = tokens_.expect_name();
  if (current().kind == symbol && !current().is(","))
    tokens_.fail_at(current(), "an output is a name; assign the value on a line of its own");
  const Arg value = look_up(token);
  at(token, [&] {
    if (value.as<Key>()) ops::refuse("a key cannot be an output; give its `key_data`");
    if (value.as<Arg::List>() && !value.holds_only_numbers())
      ops::refuse("an output must be one value, but is {}; name its items, as in `a, b = ...`", value.description());
    fusion_.output(token.text, ops::to_value(value, fusion_, "an output"));
  });
}

void Parser::assignment() {
  std::vector<Token> targets{new_name()};
  const bool unpacks = current().is(",");
  while (tokens_.accept(",") && !current().is("=")) targets.push_back(new_name());
  const Token equals = current();
  tokens_.expect("=");
  target_ = targets[0].text;
  const bool sorts = current().is("sort");
  Arg value = expression();
  const Arg::List* results = value.as<Arg::List>();
  if (!unpacks || (!results && targets.size() == 1)) return define(targets[0], std::move(value));
  if (!results || results->size() != targets.size()) {
    tokens_.fail_at(equals, fmt::format("{} names are given, but the value is {}{}", targets.size(),
                                        value.description(), sorts ? "; `argsort` gives the indices" : ""));
  }
  for (std::size_t i = 0; i < targets.size(); ++i) define(targets[i], (*results)[i]);
}

}  // namespace norn::text

norn::Fusion norn::parse(std::string_view text, const ParseOptions& options) {
  const DefaultFloatMode float_mode;
  return text::Parser(text, options).run();
}

// Places a draw in its key's stream, and emits the primitives.
#include "frontend/ops/source.h"

#include <algorithm>

namespace norn::ops {

using random::Algorithm;
using random::Distribution;

namespace {

void add_numbers(const Arg& item, std::vector<Value>& numbers) {
  if (const auto* number = item.as<Value>()) return numbers.push_back(*number);
  for (const Arg& inner : *item.as<Arg::List>()) add_numbers(inner, numbers);
}

}  // namespace

Source::Source(Builder& b, const DrawOptions& options, Shape shape, bool of_operand)
    : b_(b), key_(options.key.empty() ? next_words(b) : words_of(b, options.key)), shape_(std::move(shape)) {
  if (!of_operand) shape_.insert(shape_.begin(), key_.batch.begin(), key_.batch.end());
  if (key_.batch.size() > shape_.size()) {
    refuse("the batch of keys has rank {}, but the operand has rank {}", key_.batch.size(), shape_.size());
  }
  for (std::size_t i = 0; i < key_.batch.size(); ++i) {
    b.unify(key_.batch[i], shape_[i], [&] {
      return std::pair(fmt::format("axis {} of the batch of keys", i), fmt::format("axis {} of the operand", i));
    });
  }
  if (key_.algorithm == Algorithm::torch_cuda && b.operation() != "uniform" && b.operation() != "normal")
    refuse("a torch_cuda key gives only uniform and normal");
  place_box(options);
}

void Source::place_box(const DrawOptions& options) {
  const Shape own(shape_.end() - std::ssize(shape_) + std::ssize(key_.batch), shape_.end());
  if (options.whole.empty() && !options.origin.empty()) refuse("origin needs whole, the shape of the whole draw");
  box_ = options.whole.empty() ? own : b_.sizes(options.whole, "a size in whole");
  const Shape origin = options.origin.empty() ? Shape(own.size()) : b_.sizes(options.origin, "a position in origin");
  if (box_.size() != own.size() || origin.size() != own.size()) {
    refuse("the draw has rank {}, but whole has {} entries and origin has {}", own.size(), box_.size(),
           options.origin.size());
  }
  std::int64_t count = 1;
  for (std::size_t i = 0; i < own.size() && !options.whole.empty(); ++i) {
    if (__builtin_mul_overflow(count, box_[i].constant().value_or(1), &count))
      refuse("whole has 2 ** 63 elements or more");
    b_.require({origin[i] + own[i], Relation::le, box_[i]},
               fmt::format("axis {} of the draw must end within whole", i));
  }
  box_.insert(box_.end(), origin.begin(), origin.end());
}

graph::NodeId Source::spread(const Value& word) const {
  if (b_.rank(word) == 0) return Builder::node(word);
  Shape aligned = key_.batch;
  aligned.resize(shape_.size(), 1);
  return Builder::node(b_.expand(b_.view(word, aligned), shape_));
}

void Source::require_rows(const Value& operand, std::string_view role) const {
  check_has_categories(b_, operand, role, key_.batch.size());
  b_.require({last_of_whole(), Relation::eq, shape_.back()},
             fmt::format("whole must have the last axis of {}", b_.titled(operand, role)));
}

Source Source::with_key(KeyWords key) const {
  Source result = *this;
  result.key_ = std::move(key);
  return result;
}

Source Source::in_layer(int layer) const {
  Source result = *this;
  result.layer_ = static_cast<std::uint8_t>(layer);
  return result;
}

Source Source::from_start(const Expr& count) const {
  Source result = *this;
  result.shape_.back() = count;
  result.box_ = {count, 0};
  return result;
}

Value Source::parameter(const Value& value, std::string_view role, DType dtype) const {
  check_fit(value, role);
  return b_.convert(value, dtype);
}

Value Source::draw(Distribution distribution, DType dtype) const { return emit(Op::draw, distribution, dtype, {}); }

Value Source::sample(Distribution distribution, const std::vector<Value>& parameters) const {
  const Value elements = b_.dim(sym::product(std::span(box_).first(own_rank())));
  b_.check(b_.convert(elements, i64) <= random::kMostLayeredElements,
           "the whole draw must have at most 2 ** 55 elements", {elements});
  return in_layer(layer_ + 1).emit(Op::sample, distribution, b_.dtype(parameters[0]), parameters);
}

Value Source::emit(Op op, Distribution distribution, DType dtype, const std::vector<Value>& parameters) const {
  graph::Node node{.op = op,
                   .dtype = dtype,
                   .shape = shape_,
                   .operands = {spread(key_.first), spread(key_.second)},
                   .value = random::Draw{key_.algorithm, distribution, layer_}.pack(),
                   .sizes = box_};
  for (const Value& each : parameters)
    node.operands.push_back(Builder::node(b_.rank(each) == 0 ? each : b_.expand(each, shape_)));
  if (key_.algorithm == Algorithm::torch_cuda) node.sizes.push_back(key_.threads);
  Value result = b_.emit(std::move(node));
  b_.graph().labels.back().site = b_.draw_site();
  return result;
}

Value build_draw(std::string_view name, std::vector<Arg> arguments, const DrawOptions& options,
                 const std::function<Value(Builder&)>& body, const Fusion* fusion) {
  arguments.insert(arguments.end(), {options.key, options.whole, options.origin});
  return build(name, std::move(arguments), body, fusion);
}

Value shaped_draw(std::string_view name, Fusion& fusion, const Dims& shape, std::vector<Arg> arguments, DType dtype,
                  Category wanted, const DrawOptions& options,
                  const std::function<Value(Builder&, const Source&)>& body) {
  arguments.insert(arguments.begin(), shape);
  const auto whole_body = [&](Builder& b) {
    check_dtype(dtype, wanted);
    return b.convert(body(b, Source(b, options, b.sizes(shape, "a size"))), dtype);
  };
  return build_draw(name, std::move(arguments), options, whole_body, &fusion);
}

Value below(Builder& b, const Value& x) {
  const DType dtype = b.dtype(x), integer = signed_type(byte_width(dtype));
  const Value bits = bitcast(x, integer);
  const Value smaller = bits - 1;
  // Either zero steps to the least negative number.
  const Value more_negative = (bits | std::uint64_t{1} << (bit_width(dtype) - 1)) + 1;
  return bitcast(where(bits > 0, smaller, more_negative), dtype);
}

void check_dtype(DType dtype, Category wanted) {
  if (category(dtype) == wanted) return;
  refuse("dtype must be {} type, but is {}", wanted == Category::real ? "a float" : "an integer", to_string(dtype));
}

void check_has_categories(Builder& b, const Value& operand, std::string_view role, std::size_t batch_rank) {
  const std::string name = b.titled(operand, role);
  if (b.shape(operand).size() <= batch_rank)
    refuse("{} has no axis of categories{}", name, batch_rank > 0 ? " after the batch of keys" : "");
  b.require({1, Relation::le, b.shape(operand).back()}, fmt::format("the last axis of {} must not be empty", name));
}

std::vector<Value> known_numbers(Builder& b, const Value& parameter) {
  if (b.on_host(parameter)) return {parameter};
  std::vector<Value> numbers;
  if (b.graph().labels[Builder::node(parameter)].operation != "tensor") return numbers;
  const auto call = std::find_if(b.script.statements.rbegin(), b.script.statements.rend(), [&](const Statement& each) {
    return each.form == Statement::Form::call && each.text == "tensor" && each.first_result == Access::id(parameter);
  });
  if (call != b.script.statements.rend()) add_numbers(call->arguments[0], numbers);
  return numbers;
}

std::vector<std::pair<Value, Value>> known_pairs(Builder& b, const Value& first, const Value& second) {
  const std::vector<Value> firsts = known_numbers(b, first), seconds = known_numbers(b, second);
  std::vector<std::pair<Value, Value>> pairs;
  if (firsts.empty() || seconds.empty()) return pairs;
  if (firsts.size() > 1 && seconds.size() > 1 && b.shape(first) != b.shape(second)) return pairs;
  for (std::size_t i = 0; i < std::max(firsts.size(), seconds.size()); ++i)
    pairs.emplace_back(firsts[i % firsts.size()], seconds[i % seconds.size()]);
  return pairs;
}

void check_parameter(Builder& b, const Value& given, DType dtype, std::string_view rule,
                     const std::function<Value(const Value&)>& is_valid) {
  for (const Value& number : known_numbers(b, given)) b.check(is_valid(b.convert(number, dtype)), rule, {number});
}

}  // namespace norn::ops

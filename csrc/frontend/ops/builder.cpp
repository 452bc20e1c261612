// Emitting nodes: conversions, broadcasting, folding of constants, and requirements.
#include "frontend/ops/builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "frontend/ops/limits.h"
#include "graph/evaluate.h"

namespace norn::ops {

namespace {

const graph::Node& node_of(const graph::Graph& graph, const Value& value) {
  if (Builder::node(value) >= graph.size()) refuse("a value from a call that failed is used");
  return graph[Builder::node(value)];
}

}  // namespace

void check_shape(const Shape& shape) {
  if (shape.size() > kMaxRank) refuse("a tensor would have rank {}; the limit is {}", shape.size(), kMaxRank);
  std::int64_t elements = 1, terms = 1;
  for (const Expr& size : shape) {
    if (const auto constant = size.constant()) {
      if (*constant > kMaxElements / elements) refuse("a tensor would have more than the limit of 2 ** 59 elements");
      elements *= std::max<std::int64_t>(*constant, 1);
      continue;
    }
    check_complexity(size);
    terms *= std::ssize(size.terms());
    if (terms > kMaxShapeTerms) refuse("a shape's product has more than the limit of {} terms", kMaxShapeTerms);
  }
}

DType Builder::dtype(const Value& value) const {
  if (has_node(value)) return node_of(graph(), value).dtype;
  return Access::kind(value) == Kind::real || is_quotient(Access::dim(value)) ? f64 : value.dtype();
}

Shape Builder::shape(const Value& value) const { return has_node(value) ? node_of(graph(), value).shape : Shape{}; }

int Builder::rank(const Value& value) const {
  return has_node(value) ? static_cast<int>(graph()[node(value)].shape.size()) : 0;
}

std::optional<Bits> Builder::constant_bits(const Value& value) const {
  // Text has one NaN, so a literal's sign and payload must not reach the graph.
  if (std::isnan(number_of(value).value_or(0))) return std::bit_cast<Bits>(std::numeric_limits<double>::quiet_NaN());
  if (is_literal(value)) return Access::bits(value);
  if (const auto number = number_of(value)) return std::bit_cast<Bits>(*number);
  if (has_node(value) && graph()[node(value)].op == Op::constant) return graph()[node(value)].value;
  return std::nullopt;
}

std::string Builder::describe(const Value& value, std::string_view role) const {
  const int id = Access::id(value);
  if (id < 0) return std::string(role);
  const Script::Result& result = script.results[id];
  const std::string& name = result.name.empty() ? result.local_name : result.name;
  return name.empty() ? std::string(role) : "'" + name + "'";
}

std::string Builder::titled(const Value& value, std::string_view role) const {
  const std::string quoted = describe(value, "");
  return quoted.empty() ? std::string(role) : fmt::format("{} {}", role, quoted);
}

Value Builder::emit(graph::Node added) {
  if (graph().nodes.size() >= kMaxPrimitives)
    refuse("the fusion has reached the limit of {} primitives", kMaxPrimitives);
  if (added.operands.empty() || added.shape != graph()[added.operands[0]].shape) check_shape(added.shape);
  const graph::NodeId loop = find_loop(added);
  if (loop != kNoNode && (added.op == Op::on_device || added.op == Op::device_copy))
    refuse("a loop runs on one device; place what it takes or what it gives");
  loops_.push_back(loop);
  host_.push_back(graph::is_host_scalar(added, host_));
  return value(graph().add(std::move(added), {.operation = operation_, .line = line}));
}

Value Builder::value(graph::NodeId id) {
  Value result = Access::with_kind({}, Kind::tensor);
  Access::bits(result) = id;
  Access::fusion(result) = weak_from_this();
  return result;
}

// An inner loop's step is a later node than an outer one's.
graph::NodeId Builder::find_loop(const graph::Node& node) const {
  if (node.op == Op::step) return graph().size();
  if (node.op == Op::repeat || is_nondeterministic(graph(), node))
    return open_loops.empty() ? kNoNode : open_loops.back();
  if (node.op == Op::stacked) return loops_[node.operands[0]];
  graph::NodeId loop = kNoNode;
  for (const graph::NodeId operand : node.operands) loop = std::max(loop, loops_[operand]);
  return loop;
}

graph::NodeId Builder::emit_copy(graph::NodeId original, graph::NodeId loop,
                                 const std::function<graph::NodeId(graph::NodeId)>& copy_of,
                                 const std::optional<Shape>& new_shape) {
  graph::Node added = graph()[original];
  if (new_shape) added.shape = *new_shape;
  for (graph::NodeId& operand : added.operands) operand = copy_of(operand);
  const graph::NodeId id = node(emit(std::move(added)));
  if (graph()[id].op != Op::step) loops_[id] = loop;
  graph().labels[id] = graph().labels[original];
  if (const auto own = derivatives.find(original); own != derivatives.end()) {
    for (graph::NodeId& input : (derivatives[id] = own->second).inputs)
      input = input == kNoNode ? input : copy_of(input);
  }
  for (auto at = barriers.lower_bound(original); at != barriers.end() && at->first == original; ++at)
    barriers.emplace(id, Barrier{copy_of(at->second.parameter), at->second.name});
  return id;
}

Value Builder::with_derivative(const Value& result, const std::vector<Value>& inputs, Rule rule) {
  Derivative derivative{.rule = std::move(rule)};
  for (const Value& input : inputs) derivative.inputs.push_back(has_node(input) ? node(input) : kNoNode);
  // An operation may give a literal, or an input as it is.
  const bool is_new = has_node(result) && std::ranges::max(derivative.inputs) < node(result);
  if (is_new) derivatives[node(result)] = std::move(derivative);
  return result;
}

Value Builder::with_barrier(const Value& result, const Value& parameter, const char* name) {
  if (has_node(parameter) && node(parameter) < node(result))
    barriers.emplace(node(result), Barrier{node(parameter), name});
  return result;
}

Value Builder::constant(Bits bits, DType type) { return emit({.op = Op::constant, .dtype = type, .value = bits}); }

Value Builder::convert(const Value& value, DType type) {
  const DType from = dtype(value);
  Value result;
  if (has_node(value) && from == type) {
    result = Access::with_kind(value, Kind::tensor);
  } else if (const auto bits = constant_bits(value)) {
    result = constant(from == type ? *bits : graph::evaluator(Op::cast, from, type)(*bits, 0, 0), type);
  } else if (has_node(value)) {
    result = emit({.op = Op::cast, .dtype = type, .shape = shape(value), .operands = {node(value)}});
  } else if (const sym::Ratio ratio = ratio_of(Access::dim(value)); ratio.integer()) {
    result = convert(convert(emit({.op = Op::dim, .dtype = i64, .sizes = {ratio.numerator()}}), from), type);
  } else {
    result =
        convert(apply(Op::div, {convert(dim(ratio.numerator()), f64), convert(dim(ratio.denominator()), f64)}), type);
  }
  // Messages about the converted operand still give its name.
  Access::id(result) = Access::id(value);
  return result;
}

Value Builder::apply(Op op, std::vector<Value> operands, std::optional<DType> result) {
  const DType operand_type = dtype(operands.back());
  const DType type = result.value_or(operand_type);
  if (std::ranges::all_of(operands, [&](const Value& operand) { return constant_bits(operand).has_value(); })) {
    Bits bits[3] = {};
    for (std::size_t i = 0; i < operands.size(); ++i) bits[i] = *constant_bits(operands[i]);
    return constant(graph::evaluator(op, operand_type, type)(bits[0], bits[1], bits[2]), type);
  }
  graph::Node added{.op = op, .dtype = type, .shape = broadcast(operands)};
  for (const Value& operand : operands) added.operands.push_back(node(operand));
  return emit(std::move(added));
}

Shape Builder::broadcast(std::vector<Value>& operands) {
  int count = 0;
  for (const Value& operand : operands) count = std::max(count, rank(operand));
  Shape result(count, 1);
  for (int back = 1; back <= count; ++back) {
    Expr& common = result[count - back];
    const Value* first = nullptr;
    const auto owner = [&](const Value& operand) {
      const std::string role = fmt::format("operand {}", &operand - operands.data() + 1);
      return fmt::format("axis {} of {}", rank(operand) - back, describe(operand, role));
    };
    for (const Value& operand : operands) {
      if (rank(operand) < back) continue;
      const Expr& own = graph()[node(operand)].shape[rank(operand) - back];
      if (own.constant() == 1) continue;
      common = first ? unify(common, own, [&] { return std::pair(owner(*first), owner(operand)); }) : own;
      if (!first) first = &operand;
    }
  }
  for (Value& operand : operands) {
    if (rank(operand) > 0) operand = expand(operand, result);
  }
  return result;
}

void Builder::fit(const Value& value, const Shape& target, std::string_view role) {
  const Shape from = shape(value);
  if (from.size() > target.size()) {
    refuse("{} has shape {}, which does not broadcast to {}", titled(value, role), graph().dims.to_string(from),
           graph().dims.to_string(target));
  }
  const std::size_t added = target.size() - from.size();
  for (std::size_t i = 0; i < from.size(); ++i) {
    if (from[i].constant() == 1) continue;
    unify(from[i], target[added + i], [&] {
      return std::pair(fmt::format("axis {} of {}", i, titled(value, role)),
                       fmt::format("axis {} of the shape {}", added + i, graph().dims.to_string(target)));
    });
  }
}

Value Builder::expand(const Value& value, const Shape& target) {
  const auto kept = [](const Expr& from, const Expr& to) { return from.constant() != 1 || to.constant() == 1; };
  if (std::ranges::equal(graph()[node(value)].shape, target, kept)) return value;
  return emit({.op = Op::broadcast, .dtype = dtype(value), .shape = target, .operands = {node(value)}});
}

Value Builder::view(const Value& value, const Shape& target) {
  if (graph()[node(value)].shape == target) return value;
  return emit({.op = Op::reshape, .dtype = dtype(value), .shape = target, .operands = {node(value)}});
}

std::string Builder::origin(std::string_view reason) const { return fmt::format("{}: {}", operation_, reason); }

Expr Builder::integer(const Dim& dim, std::string_view role) {
  const sym::Ratio ratio = ratio_of(dim);
  if (const auto whole = ratio.integer()) return *whole;
  if (!is_symbolic(dim)) refuse("{} must be an integer, but is {}", role, to_string(dim));
  return graph().dims.to_integer(ratio, origin(fmt::format("{} must be an integer", role)));
}

Expr Builder::size(const Dim& dim, std::string_view role) {
  Expr result = integer(dim, role);
  if (!result.as_symbol() && !proves(0, Relation::le, result)) {
    require({0, Relation::le, result}, fmt::format("{} must not be negative", role));
  }
  return result;
}

Shape Builder::sizes(const Dims& dims, std::string_view role) {
  if (dims.size() > kMaxRank) refuse("a shape has rank {}; the limit is {}", dims.size(), kMaxRank);
  Shape result;
  for (const Dim& each : dims) result.push_back(size(each, role));
  return result;
}

int Builder::axis(int given, int count) {
  if (count == 0) refuse("axis {} is out of range: a value of rank 0 has no axes", given);
  if (given < -count || given >= count) refuse("axis {} is out of range; expected {} to {}", given, -count, count - 1);
  return given < 0 ? given + count : given;
}

std::vector<int> Builder::axes(const std::vector<int>& given, int count) {
  std::vector<int> result;
  for (const int each : given) {
    const int at = axis(each, count);
    if (std::ranges::count(result, at) > 0) refuse("axis {} is given twice", at);
    result.push_back(at);
  }
  return result;
}

bool Builder::proves(const Expr& a, Relation relation, const Expr& b) const {
  return graph().dims.proves({a, relation, b});
}

void Builder::require(const sym::Condition& condition, std::string_view reason) {
  if (condition.left.constant() && condition.right.constant() && !graph().dims.proves(condition)) {
    refuse("{}, but {} is false", reason, graph().dims.to_string(condition));
  }
  graph().dims.require(condition, origin(reason));
}

Expr Builder::unify(const Expr& a, const Expr& b, const std::function<std::pair<std::string, std::string>()>& owners) {
  if (a != b && !graph().dims.equal(a, b)) {
    const auto [first, second] = owners();
    if (a.constant() && b.constant()) {
      refuse("{} has {} elements, but {} has {}", first, *a.constant(), second, *b.constant());
    }
    graph().dims.require({a, Relation::eq, b}, origin(fmt::format("{} and {}", first, second)));
  }
  // A dim that must be 1 stays a dim, so that it does not start to broadcast.
  return b.constant().value_or(1) != 1 ? b : a;
}

void Builder::check(const Value& condition, std::string_view rule, const std::vector<Value>& shown) {
  if (!on_host(condition) || constant_bits(condition) == 1) return;
  if (constant_bits(condition)) {
    std::vector<std::string> values;
    for (const Value& value : shown) {
      if (const auto bits = constant_bits(value)) values.push_back(graph::format_element(*bits, dtype(value)));
    }
    refuse("{}; got {}", rule, fmt::join(values, " and "));
  }
  graph::Check added{node(condition), origin(rule)};
  for (const Value& value : shown) {
    if (on_host(value)) added.shown.push_back(node(convert(value, dtype(value))));
  }
  graph().checks.push_back(std::move(added));
}

std::string Builder::draw_site() const {
  return site.empty() ? fmt::format("(statement {})", script.statements.size() + 1) : site;
}

Value Builder::as(const char* role, Value value) {
  if (has_node(value)) graph().labels[node(value)].role = role;
  return value;
}

void Builder::check_free(std::string_view name) const {
  check_name(name);
  if (script.names.contains(std::string(name))) refuse("the name '{}' is already taken", name);
}

void Builder::name_locally(const Arg& result, std::string_view name) {
  const Value* value = result.as<Value>();
  if (!value || Access::id(*value) < 0) return;
  Script::Result& entry = script.results[Access::id(*value)];
  if (!entry.name.empty() || !entry.local_name.empty()) return;
  entry.local_name = name;
  if (node(*value) >= entry.begin) graph().labels[node(*value)].name = name;
}

bool Builder::name(const Arg& result, std::string_view name) {
  const Value* value = result.as<Value>();
  const int id = value ? Access::id(*value) : result.as<Key>() ? Access::id(*result.as<Key>()) : -1;
  if (id < 0 || !script.results[id].name.empty()) return false;
  Script::Result& entry = script.results[id];
  entry.name = name;
  script.names.insert(entry.name);
  for (graph::NodeId i = entry.begin; value && i < entry.end; ++i) {
    graph::Label& label = graph().labels[i];
    if (i == node(*value)) label.name = name;
    // A text's sites have the name already.
    if (is_drawn(graph()[i].op) && label.line == 0) label.site = fmt::format("in {}", name);
  }
  return true;
}

}  // namespace norn::ops

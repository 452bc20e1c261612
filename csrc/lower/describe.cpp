// Puts a variant's expressions into the user's words, and its decisions into numbers.
#include "lower/describe.h"

#include <fmt/format.h>

#include <algorithm>

#include "graph/evaluate.h"
#include "lower/context.h"

namespace norn::lower {
namespace {

using graph::NodeId;
using graph::Op;
using sym::Expr;

class Describer {
 public:
  Describer(const Request& request, const Form& form, const Variant& variant)
      : request_(request), graph_(request.plan.graph), slots_(request.slots), form_(form), derived_(variant.derived) {
    for (NodeId id : request.segment.reads) name_tensor(id);
    for (const segmenter::Member& member : request.segment.members) {
      if (member.stored) name_tensor(member.node);
    }
    for (const NodeId id : work_of(request.plan, request.segment)) name_scalars_of(graph_[id]);
    names_[slots_.seed] = {"seed", "the generator's seed"};
    names_[slots_.seed_address] = {"seed_at", "the address of a word to add to the seed, or 0"};
    names_[slots_.offset_address] = {"generator_offset_at", "the address of a word to add to the offset, or 0"};
    names_[slots_.partials] = {"partials", "the address of partial results"};
  }

  Description describe(const Decisions& decisions) const {
    Description description{decisions.schedule};
    for (const Decision& decision : decisions.list) {
      const std::optional<std::int64_t> number = evaluate(decision.number);
      const std::string value = !decision.words.empty() ? decision.words
                                : number                ? std::to_string(*number)
                                                        : "too many";
      description.decisions.emplace_back(decision.name, value);
    }
    return description;
  }

  void name_parameters(Function& function) const {
    for (int number = 0; number < function.parameters.size(); ++number) {
      function.notes.parameters[number] = note_for(function.parameters[number].value);
    }
  }

  /// Such as "R = 4096, C = 1024".
  std::string sizes() const {
    std::vector<std::string> sizes;
    for (const sym::Symbol dim : graph_.dims.dims())
      sizes.push_back(fmt::format("{} = {}", graph_.dims.name(dim), request_.frame[dim]));
    return fmt::format("{}", fmt::join(sizes, ", "));
  }

 private:
  std::string tensor_name(NodeId id) const {
    if (graph_[id].op == Op::input) return graph_.parameters[graph_[id].value].name;
    const auto output = std::ranges::find(graph_.outputs, id, &graph::Output::node);
    return output == graph_.outputs.end() ? name_of(graph_, id) : output->name;
  }

  void name_tensor(NodeId id) {
    const Slots::Tensor& tensor = slots_.tensors.at(id);
    const graph::Node& node = graph_[id];
    const std::string name = tensor_name(id);
    names_[tensor.address] = {name + "_at", fmt::format("the address of {}: {}{}", name, to_string(node.dtype),
                                                        graph_.dims.to_string(node.shape))};
    if (tensor.layout) names_[tensor.reach()] = {name + "_reach"};
    for (int axis = 0; tensor.layout && axis < node.shape.size(); ++axis) {
      names_[tensor.stride(axis)] = {fmt::format("{}_stride{}", name, axis)};
    }
  }

  void name_scalars_of(const graph::Node& reader) {
    constexpr int kLevelsShown = 4;
    for (const NodeId id : reader.operands) {
      const graph::Node& node = graph_[id];
      if (node.op == Op::generator_offset) {
        names_[slots_.scalars.at(id)] = {"generator_offset",
                                         fmt::format("the generator's offset at position {}", node.value)};
      } else if (request_.plan.host_scalar[id] && node.op != Op::constant) {
        names_[slots_.scalars.at(id)] = note_of_formula(formula(id, kLevelsShown));
      }
    }
  }

  /// How the host computes a scalar, to a few levels.
  std::string formula(NodeId id, int levels) const {
    const graph::Node& node = graph_[id];
    if (node.op == Op::scalar) return graph_.parameters[node.value].name;
    if (node.op == Op::dim) return graph_.dims.to_string(node.sizes[0]);
    if (node.op == Op::constant) return graph::format_element(node.value, node.dtype);
    if (!graph_.labels[id].name.empty()) return graph_.labels[id].name;
    if (levels == 0) return "...";
    std::vector<std::string> operands;
    for (NodeId operand : node.operands) operands.push_back(formula(operand, levels - 1));
    const std::string function = node.op == Op::cast ? to_string(node.dtype) : info(node.op).name;
    return fmt::format("{}({})", function, fmt::join(operands, ", "));
  }

  /// For an argument of the form that is a number.
  Notes::Note note_of_literal(sym::Symbol symbol, Bits value) const {
    const auto scalar = std::ranges::find(form_.slots.scalars, symbol, [](const auto& entry) { return entry.second; });
    if (scalar == form_.slots.scalars.end()) return {"size", fmt::format("here {}", value)};
    return {"literal", "here " + graph::format_element(value, form_.plan.graph[scalar->first].dtype)};
  }

  // From here on, symbols are the form's.

  Notes::Note note_for(sym::Symbol symbol) const {
    constexpr const char* kDerived[] = {"log2_ceil", "power_of_two", "reciprocal"};
    if (symbol >= form_.slots.count) {
      const Derived& derived = derived_[symbol - form_.slots.count];
      return note_of_formula(fmt::format("{}({})", kDerived[static_cast<int>(derived.kind)], to_text(derived.operand)));
    }
    if (const Bits* bits = std::get_if<Bits>(&form_.arguments[symbol])) return note_of_literal(symbol, *bits);
    const Expr& argument = std::get<Expr>(form_.arguments[symbol]);
    if (const auto value = argument.constant()) return note_of_literal(symbol, *value);
    const std::optional<sym::Symbol> slot = argument.as_symbol();
    if (slot && names_.contains(*slot)) return names_.at(*slot);
    const std::string size = graph_.dims.to_string(argument);
    return slot && !graph_.dims.is_hidden(*slot) ? Notes::Note{size} : note_of_formula("(" + size + ")");
  }

  Notes::Note note_for(const Expr& e) const {
    if (const auto symbol = e.as_symbol()) return note_for(*symbol);
    const bool is_partials = sym::mentions(e, [&](sym::Symbol symbol) { return symbol == form_.slots.partials; });
    return is_partials ? note_for(form_.slots.partials) : note_of_formula(to_text(e));
  }

  /// A formula is its own name; a printer makes an identifier such as R_minus_1 of it.
  static Notes::Note note_of_formula(const std::string& text) { return {text, text}; }

  std::string to_text(const Expr& e) const {
    return sym::to_string(e, [&](sym::Symbol symbol) { return note_for(symbol).name; });
  }

  std::int64_t value_of(const Form::Argument& argument) const {
    if (const Bits* bits = std::get_if<Bits>(&argument)) return static_cast<std::int64_t>(*bits);
    return sym::evaluate(std::get<Expr>(argument), request_.frame).value_or(0);
  }

  std::optional<std::int64_t> evaluate(const Expr& e) const {
    return sym::evaluate(e, [&](sym::Symbol symbol) {
      if (symbol < form_.slots.count) return value_of(form_.arguments[symbol]);
      const Derived& derived = derived_[symbol - form_.slots.count];
      return compute(derived.kind, evaluate(derived.operand).value_or(0));
    });
  }

  const Request& request_;
  const graph::Graph& graph_;
  const Slots& slots_;
  const Form& form_;
  const std::vector<Derived>& derived_;
  std::map<sym::Symbol, Notes::Note> names_;
};

}  // namespace

std::string to_string(const Description& description) {
  std::vector<std::string> choices;
  for (const auto& [name, value] : description.decisions) choices.push_back(name + " " + value);
  return fmt::format("{}{}{}", description.schedule, choices.empty() ? "" : ": ", fmt::join(choices, "; "));
}

std::vector<Description> describe(const Request& request, const Form& form, Variant& variant) {
  const Describer describer(request, form, variant);
  const std::string sizes = describer.sizes();
  std::vector<Description> descriptions;
  for (Launch& launch : variant.launches) {
    const Description& description = descriptions.emplace_back(describer.describe(launch.decisions));
    describer.name_parameters(launch.function);
    std::vector<std::string>& heading = launch.function.notes.heading;
    heading = {fmt::format("The schedule is {}{}{}.", description.schedule, sizes.empty() ? "" : ", here for ", sizes)};
    for (const auto& [name, value] : description.decisions) heading.push_back(fmt::format("  {}: {}", name, value));
  }
  return descriptions;
}

}  // namespace norn::lower

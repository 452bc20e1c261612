// Facts about the segment that is being lowered.
#include "lower/context.h"

#include <fmt/core.h>

#include <algorithm>

namespace norn::lower {

using Kind = Element::Kind;

std::int64_t Context::layout(graph::NodeId id) {
  const Slots::Tensor& tensor = slots.tensors.at(id);
  if (!tensor.layout || plan.graph[id].shape.empty()) return kRowMajor;
  return probe.value(sym::Expr::symbol(*tensor.layout), "the layout of " + tensor.name);
}

int Context::cost() const {
  int total = static_cast<int>(elements.stores.size());
  for (int id = 0; id < elements.size(); ++id) {
    if (elements[id].varies != 0) total += elements[id].kind == Kind::load ? 1 : info(node(id).op).cost;
  }
  return total;
}

bool Context::has_draws() const { return std::ranges::count(elements.list, Kind::draw, &Element::kind) > 0; }

std::string Context::name(int element) const {
  const std::string own = name_of(plan.graph, elements[element].node);
  return elements[element].is_symbol() ? own + "_index" : own;
}

std::string source_of(const graph::Graph& graph, graph::NodeId node) {
  const graph::Label& label = graph.labels[node];
  return label.line == 0 || label.operation.empty() ? label.operation
                                                    : fmt::format("{}, line {}", label.operation, label.line);
}

}  // namespace norn::lower

// Facts about the segment that is being lowered.
#include "lower/context.h"

#include <fmt/core.h>

#include <algorithm>

#include "lower/divisions.h"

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

bool Context::has_samplers() const { return std::ranges::count(elements.list, Kind::sample, &Element::kind) > 0; }

std::string Context::name(int element) const {
  const std::string own = name_of(plan.graph, elements[element].node);
  return elements[element].is_symbol() ? own + "_index" : own;
}

DType choose_index_type(Context& context, std::vector<sym::Expr> sizes) {
  // Indices below this fit an i32, with room for the lanes and chunks that overshoot an end.
  constexpr std::int64_t kMostForNarrowIndex = 1 << 30;
  const std::vector<sym::Expr> dividends = division_bounds(context.elements);
  sizes.insert(sizes.end(), dividends.begin(), dividends.end());
  sizes.insert(sizes.end(), context.elements.counts.begin(), context.elements.counts.end());
  return context.probe.at_most(sym::max(sizes), kMostForNarrowIndex, "whether indices fit 32 bits") ? i32 : i64;
}

std::string source_of(const graph::Graph& graph, graph::NodeId node) {
  const graph::Label& label = graph.labels[node];
  return label.line == 0 || label.operation.empty() ? label.operation
                                                    : fmt::format("{}, line {}", label.operation, label.line);
}

}  // namespace norn::lower

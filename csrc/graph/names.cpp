// Gives out names in order of precedence, and numbers those that are taken.
#include "graph/names.h"

#include <fmt/format.h>

#include <unordered_map>
#include <unordered_set>

namespace norn::graph {
namespace {

class Namer {
 public:
  explicit Namer(NodeId count) : names_(count) {}

  bool has_name(NodeId id) const { return !names_[id].empty(); }

  /// Gives the node exactly this name, unless the node has one or the name is taken.
  void offer(NodeId id, const std::string& name) {
    if (!has_name(id) && !name.empty() && taken_.insert(name).second) names_[id] = name;
  }

  /// Gives a node without a name the first that is free of `stem`, `stem_2`, `stem_3` and so on.
  void derive(NodeId id, const std::string& stem) {
    offer(id, stem);
    while (!has_name(id)) {
      int& last_number = last_numbers_.try_emplace(stem, 1).first->second;
      offer(id, fmt::format("{}_{}", stem, ++last_number));
    }
  }

  std::vector<std::string> names() && { return std::move(names_); }

 private:
  std::vector<std::string> names_;
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, int> last_numbers_;
};

}  // namespace

std::string name_of(const Graph& graph, NodeId id) {
  const Label& label = graph.labels[id];
  if (!label.name.empty()) return label.name;
  const std::string_view part = label.role ? label.role : info(graph[id].op).name;
  return label.operation.empty() || label.operation == part ? std::string(part)
                                                            : fmt::format("{}_{}", label.operation, part);
}

std::vector<std::string> distinct_names(const Graph& graph) {
  Namer namer(graph.size());
  for (const Parameter& parameter : graph.parameters) namer.offer(parameter.node, parameter.name);
  for (const Output& output : graph.outputs) namer.offer(output.node, output.name);
  for (NodeId id = 0; id < graph.size(); ++id) namer.offer(id, graph.labels[id].name);
  for (const Output& output : graph.outputs) {
    if (!output.updates) continue;
    namer.derive(output.node, output.name + "_updated");
    const Node& store = graph[output.node];
    if (store.op == Op::copy) namer.derive(store.operands[0], output.name + "_new");
  }
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (namer.has_name(id)) continue;
    // A named node gets here when another holds its name, as the original of a copy does.
    const std::string& name = graph.labels[id].name;
    namer.derive(id, name.empty() ? name_of(graph, id) : fmt::format("{}_{}", name, info(graph[id].op).name));
  }
  return std::move(namer).names();
}

}  // namespace norn::graph

// Checks every node against its primitive's record, and the graph's parameters, outputs and checks against its nodes.
#include "graph/graph.h"
#include "graph/primitives/record.h"
#include "support/error.h"

namespace norn::graph {
namespace {

class Verifier {
 public:
  Verifier(const Graph& graph, std::string_view stage) : graph_(graph), stage_(stage) {}

  void run() {
    expect(graph_.labels.size() == graph_.nodes.size(), "a label for each node");
    for (NodeId id = 0; id < graph_.size(); ++id) check_node(subject(id));
    for (std::size_t i = 0; i < graph_.parameters.size(); ++i) {
      const Node& node = existing(graph_.parameters[i].node);
      expect((node.op == Op::input || node.op == Op::scalar) && node.value == i, "each parameter's own node");
    }
    for (const Output& output : graph_.outputs) {
      const Node& node = existing(output.node);
      if (!output.updates) continue;
      expect(*output.updates >= 0 && *output.updates < graph_.parameters.size(), "an update of a parameter");
      const Node& target = graph_[graph_.parameters[*output.updates].node];
      expect(
          target.op == Op::input && target.dtype == node.dtype && subject(output.node).same(target.shape, node.shape),
          "an update of its input's type");
    }
    for (const Check& check : graph_.checks) {
      expect(existing(check.condition).dtype == boolean && host_[check.condition], "a check of a host bool");
      for (const NodeId id : check.shown) expect(existing(id).shape.empty() && host_[id], "host scalars in a check");
    }
  }

 private:
  void expect(bool condition, const char* rule) const {
    if (!condition) fail(Error::Kind::internal, "internal error after {}: expected {}", stage_, rule);
  }

  const Node& existing(NodeId id) const {
    expect(id >= 0 && id < graph_.size(), "references to earlier nodes only");
    return graph_[id];
  }

  Subject subject(NodeId id) const { return {.graph = graph_, .node = graph_[id], .id = id, .stage = stage_}; }

  void check_node(Subject x) {
    const OpInfo& record = info(x.node.op);
    x.expect(record.arity < 0 || x.node.operands.size() == record.arity, "its number of operands");
    x.expect(x.node.shape.size() <= kMaxRank, "a rank within the limit");
    for (const NodeId operand : x.node.operands) {
      x.expect(operand >= 0 && operand < x.id, "references to earlier nodes only");
      x.expect(graph_[operand].op != Op::custom || x.node.op == Op::result, "operands that are values");
    }
    x.expect(record.takes(x.source_dtype()), "a dtype that it takes");
    x.on_host = is_host_scalar(x.node, host_);
    host_.push_back(x.on_host);
    record.typing(x);
  }

  const Graph& graph_;
  std::string_view stage_;
  /// For each node so far, whether it is a host scalar.
  std::vector<bool> host_;
};

}  // namespace

void verify(const Graph& graph, std::string_view stage) { Verifier(graph, stage).run(); }

}  // namespace norn::graph

// Distinct names: who keeps a name, and what the others are called.
#include "graph/names.h"

#include <gtest/gtest.h>

namespace norn::graph {
namespace {

using Names = std::vector<std::string>;

TEST(Names, ComeFromTheOperationAndThePrimitive) {
  Graph graph;
  graph.add({Op::mul}, {.operation = "layer_norm"});
  graph.add({Op::mul}, {.operation = "layer_norm"});
  graph.add({Op::add}, {.operation = "add"});
  graph.add({Op::sub});
  EXPECT_EQ(distinct_names(graph), (Names{"layer_norm_mul", "layer_norm_mul_2", "add", "sub"}));
}

TEST(Names, NeverTakeOneThatTheUserGivesLater) {
  Graph graph;
  for (const char* name : {"", "", "add", "add_3"}) graph.add({Op::add}, {name, "add"});
  EXPECT_EQ(distinct_names(graph), (Names{"add_2", "add_4", "add", "add_3"}));
}

TEST(Names, GoToParametersAndOutputsBeforeTheirCopies) {
  Graph graph;
  const auto copy = [&](NodeId id) { return graph.add({.op = Op::copy, .operands = {id}}, graph.labels[id]); };
  const NodeId p = graph.add({Op::input}, {"p"});
  const NodeId y = graph.add({.op = Op::neg, .operands = {p}}, {"y", "neg"});
  graph.parameters = {{"p", p}};
  graph.outputs = {{"y", copy(y)}, {"p", copy(copy(y)), 0}};
  copy(p);
  EXPECT_EQ(distinct_names(graph), (Names{"p", "y_neg", "y", "p_new", "p_updated", "p_copy"}));
}

}  // namespace
}  // namespace norn::graph

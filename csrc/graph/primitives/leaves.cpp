// The primitives without operands.
#include "graph/evaluate.h"
#include "graph/primitives/record.h"

namespace norn::graph {
namespace {

void check_rank_zero(const Subject& x) { x.expect(x.node.shape.empty(), "its rank"); }

void check_input(const Subject& x) { x.expect(x.node.value < x.graph.parameters.size(), "a parameter"); }

void check_scalar(const Subject& x) {
  check_rank_zero(x);
  check_input(x);
}

void check_constant(const Subject& x) {
  check_rank_zero(x);
  x.expect(x.node.value == truncate(x.node.value, x.node.dtype), "zero-extended bits");
}

void check_dim(const Subject& x) {
  check_rank_zero(x);
  x.expect(x.node.sizes.size() == 1, "one size");
}

void check_iota(const Subject& x) { x.expect(x.node.shape.size() == 1, "its rank"); }

void check_offset(const Subject& x) {
  check_rank_zero(x);
  x.expect(x.node.value < x.graph.positions, "a reserved position");
}

std::string parameter_name(const Graph& graph, const Node& node) { return graph.parameters[node.value].name; }
std::string constant_text(const Graph&, const Node& node) { return format_element(node.value, node.dtype); }
std::string position_text(const Graph&, const Node& node) { return std::to_string(node.value); }

constexpr OpInfo leaf(Op op, const char* name, DTypeSet dtypes, int cost, decltype(OpInfo::typing) typing,
                      decltype(OpInfo::value_text) value_text = nullptr) {
  return {.op = op,
          .name = name,
          .op_class = OpClass::leaf,
          .arity = 0,
          .dtypes = dtypes,
          .cost = cost,
          .typing = typing,
          .value_text = value_text};
}

constexpr OpInfo kRecords[] = {
    // value: the parameter.
    leaf(Op::input, "input", kAny, 1, check_input, parameter_name),
    leaf(Op::scalar, "scalar", kAny, 0, check_scalar, parameter_name),
    // value: its bits.
    leaf(Op::constant, "constant", kAny, 0, check_constant, constant_text),
    // The value of sizes[0].
    leaf(Op::dim, "dim", only(i64), 0, check_dim),
    // Each element is its own index.
    leaf(Op::iota, "iota", only(i64), 1, check_iota),
    leaf(Op::generator_seed, "generator_seed", only(u64), 0, check_rank_zero),
    // value: the position k. The generator's offset + 4k.
    leaf(Op::generator_offset, "generator_offset", only(u64), 0, check_offset, position_text),
};

}  // namespace

Records leaf_records() { return kRecords; }

}  // namespace norn::graph

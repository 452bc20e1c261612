// The custom operation that a case may call.
#include <cstring>

#include "fuzz/case.h"

namespace norn::test {
namespace {

/// The byte at which the element with this row-major position starts.
char* address(const TensorView& view, std::int64_t position) {
  std::int64_t offset = 0;
  for (int axis = view.rank - 1; axis >= 0; --axis) {
    offset += position % view.sizes[axis] * view.strides[axis];
    position /= view.sizes[axis];
  }
  return static_cast<char*>(view.data) + offset * static_cast<std::int64_t>(size_of(view.dtype));
}

void copy_backwards(const TensorView& from, const TensorView& to) {
  const std::int64_t count = from.element_count();
  for (std::int64_t i = 0; i < count; ++i) {
    std::memcpy(address(to, i), address(from, count - 1 - i), size_of(from.dtype));
  }
}

/// It has no CUDA callback, so on a GPU its operands and results must travel.
Registry make_registry() {
  const auto like_operands = [](std::span<const Value> operands) {
    std::vector<CustomOp::Result> results;
    for (const Value& operand : operands) results.push_back({operand.dtype(), operand.shape()});
    return results;
  };
  const auto reverse_each = [](const CustomCall& call) {
    for (std::size_t i = 0; i < call.inputs.size(); ++i) copy_backwards(call.inputs[i], call.outputs[i]);
  };
  Registry registry;
  registry.add("reverse_each", {.shape_rule = like_operands, .cpu = reverse_each});
  return registry;
}

}  // namespace

Fusion parse_fusion(const std::string& text) {
  static const Registry registry = make_registry();
  return parse(text, {.registry = &registry});
}

}  // namespace norn::test

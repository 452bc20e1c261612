// A matrix product as a custom operation, with fused kernels before and after it.
#include <norn/norn.h>

#include "expect.h"

using namespace norn;

namespace {

float& at(const TensorView& matrix, std::int64_t row, std::int64_t column) {
  return static_cast<float*>(matrix.data)[row * matrix.strides[0] + column * matrix.strides[1]];
}

// A real host calls its BLAS here.
void multiply(const CustomCall& call) {
  const TensorView &a = call.inputs[0], &b = call.inputs[1], &product = call.outputs[0];
  for (std::int64_t i = 0; i < product.sizes[0]; ++i) {
    for (std::int64_t j = 0; j < product.sizes[1]; ++j) {
      float total = 0;
      for (std::int64_t k = 0; k < a.sizes[1]; ++k) total += at(a, i, k) * at(b, k, j);
      at(product, i, j) = total;
    }
  }
}

std::vector<CustomOp::Result> product_type(std::span<const Value> operands) {
  const auto is_matrix = [](const Value& x) { return x.rank() == 2 && x.dtype() == f32; };
  if (operands.size() != 2 || !is_matrix(operands[0]) || !is_matrix(operands[1])) {
    throw std::invalid_argument("expected two f32 matrices");
  }
  const Dims a = operands[0].shape(), b = operands[1].shape();
  if ((a[1] - b[0]).constant() != 0) throw std::invalid_argument("the inner sizes differ");
  return {{f32, {a[0], b[1]}}};
}

}  // namespace

int main() try {
  Registry registry;
  registry.add("matmul", {.shape_rule = product_type, .cpu = multiply});

  Fusion f;
  const Dim m = f.dim("m"), k = f.dim("k"), n = f.dim("n");
  const Value x = f.input("x", f32, {m, k}), weight = f.input("weight", f32, {n, k});
  const Value product = call(f, registry, "matmul", {x * 2, transpose(weight, 0, 1)})[0];
  f.output("y", relu(product - 10));

  const float xs[] = {1, 2, 3, 4, 5, 6}, weights[] = {1, 0, 0, 1, 1, 1};
  const std::vector<Argument> arguments{TensorView(xs, f32, {2, 3}), TensorView(weights, f32, {2, 3})};
  const std::vector<float> expected{0, 2, 0, 20};
  expect(elements(compile(f).run(arguments)[0]) == expected, "the result is right");

  const Program from_text = compile(parse(to_string(f), {.registry = &registry}));
  expect(elements(from_text.run(arguments)[0]) == expected, "text calls the operation by its name");
  expect(from_text.check(arguments).failures.empty(), "it repeats, and equals the interpreter");
} catch (const Error& error) {
  expect(false, error.what());
}

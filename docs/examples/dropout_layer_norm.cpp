// Dropout, a residual and a layer norm in one kernel. The argument is a device: cpu (the default) or cuda.
#include <norn/norn.h>

#include <cmath>

#include "expect.h"

using namespace norn;

int main(int argc, char** argv) try {
  const Device device = Device::parse(argc > 1 ? argv[1] : "cpu");

  Fusion f;
  const Dim rows = f.dim("rows"), width = f.dim("width");
  const Value x = f.input("x", f32, {rows, width});
  const Value residual = f.input("residual", f32, {rows, width});
  const Value p = f.scalar("p", f64);
  f.output("y", layer_norm(dropout(x, p) + residual));
  const Program program = compile(f, {.device = device});

  std::vector<float> data(64UL * 768);
  for (std::size_t i = 0; i < data.size(); ++i) data[i] = std::sin(static_cast<float>(i));
  const TensorView on_host(data.data(), f32, {64, 768});
  const Tensor input = Tensor::copy_of(on_host, device);

  Generator generator(42);
  const Tensor y = program.run({input, input, 0.1}, {.generator = &generator})[0];
  expect(program.statistics().launches == 1, "the whole fusion is one launch");

  double squares = 0;
  for (const float value : elements(y)) squares += value * value;
  expect(std::abs(squares / static_cast<double>(data.size()) - 1) < 1e-3, "the result has variance 1");

  const Tensor next = program.run({input, input, 0.1}, {.generator = &generator})[0];
  expect(elements(next) != elements(y), "the next run draws another mask");

  generator.set_seed(42);
  const Program interpreter = compile(f, {.device = Device::reference()});
  const Tensor again = interpreter.run({on_host, on_host, 0.1}, {.generator = &generator})[0];
  expect(elements(again) == elements(y), "the same seed gives the same values on the interpreter");
} catch (const Error& error) {
  expect(false, error.what());
}

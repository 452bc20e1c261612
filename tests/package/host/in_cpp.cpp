// Dropout and layer norm through the C++ API.
#include <norn/norn.h>

#include <cstdio>

int main() {
  norn::Fusion f;
  const norn::Dim rows = f.dim("rows"), width = f.dim("width");
  const norn::Value x = f.input("x", norn::f32, {rows, width});
  const norn::Value p = f.scalar("p", norn::f64);
  f.output("y", layer_norm(dropout(x, p)));

  const float data[] = {1, 2, 3, 4, 5, 6, 7, 8};
  norn::Generator generator(42);
  const std::vector<norn::Tensor> y =
      norn::compile(f).run({norn::TensorView(data, norn::f32, {2, 4}), 0.5}, {.generator = &generator});
  for (int i = 0; i < 8; ++i) std::printf("%.4f\n", y[0].data<float>()[i]);
}

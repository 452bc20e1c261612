// A program as users wrote them against release 0.1. It must keep compiling as it stands, so never edit it: beside
// `using namespace norn` it uses names that Norn may want for itself.
#include <norn/norn.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <stack>
#include <tuple>

using namespace norn;

// No function's type leads abidiff to this struct.
static_assert(sizeof(Timing) == 24 && offsetof(Timing, milliseconds) == 8 && offsetof(Timing, bytes) == 16);

// A binding generator takes such addresses, so a released function gains no overload.
[[maybe_unused]] const auto kMembers =
    std::tuple(&Program::run, &Program::prepare, &Program::explain, &Program::emit, &softmax);

int main() {
  const double pi = 4 * atan(1.0);
  std::vector<float> grad{3, 1, 2};
  sort(grad.begin(), grad.end());
  std::stack<double> loop;
  loop.push(tan(pi / 4) * cosh(0.0) + lgamma(1.0));

  Registry registry;
  registry.add("matmul", {[](std::span<const Value>) { return std::vector<CustomOp::Result>{{f32, {}}}; },
                          [](const CustomCall& call) { *static_cast<float*>(call.outputs[0].data) = 10; }});
  Fusion f;
  const Value x = f.input("x", f32, {f.dim("n")}), gamma = f.scalar("gamma", f64);
  const Value linear = call(f, registry, "matmul", {x})[0];
  const Value beta = dropout(x, 0.0, {philox_key(f, 1), {}, {}});
  f.output("y", max(beta * gamma, 0) + sum(x, {0}, false) + linear);

  Generator generator(1);
  const Program program =
      compile(parse(to_string(f), {"text", &registry}), {Device::cpu(), RngOrder::definition, true});
  const float y =
      *program.run({TensorView(grad.data(), f32, {3}), loop.top()}, {&generator, nullptr, 1})[0].data<float>();
  std::printf("%g\n", y);
  return std::abs(y - 19) < 1e-5 ? 0 : 1;
}

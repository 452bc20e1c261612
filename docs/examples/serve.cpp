// Runs as a server would: compiles ahead of time, owns all memory, and survives a bad request.
#include <norn/norn.h>

#include "expect.h"

using namespace norn;

int main() try {
  const Program program = compile(parse(R"(
    dim rows, width
    input x: f32[rows, width]
    y = x - mean(x, 0) - mean(x, 1, keepdims=true)
    output y
  )"));
  const std::vector<float> xs{1, 2, 3, 5, 6, 7};
  std::vector<float> ys(xs.size());
  const TensorView x(xs.data(), f32, {2, 3}), y(ys.data(), f32, {2, 3});

  program.prepare({x}, {y});
  const std::size_t bytes = program.workspace_bytes({x}, {y});
  const Tensor workspace(u8, {static_cast<std::int64_t>(bytes)});
  const RunOptions options{.workspace = workspace.data(), .workspace_bytes = bytes, .compile = false};
  program.run_into({x}, {y}, options);
  expect(bytes > 0, "this fusion has a temporary");
  expect(ys == std::vector<float>(6, -4), "the result is right");

  bool refused = false;
  try {
    program.run_into({y}, {y}, options);
  } catch (const Error& error) {
    std::puts(error.what());
    refused = error.kind() == Error::Kind::argument;
  }
  expect(refused && ys == std::vector<float>(6, -4), "a call whose output is its input is refused, and writes nothing");
} catch (const Error& error) {
  expect(false, error.what());
}

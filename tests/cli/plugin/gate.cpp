// A custom operation that holds the parser up until standard input ends, so a test decides how long parsing takes.
#include <norn/norn.h>

#include <cstdio>

namespace {

std::vector<norn::CustomOp::Result> wait_for_input(std::span<const norn::Value>) {
  while (std::getchar() != EOF) continue;
  return {{norn::i32, {}}};
}

void one(const norn::CustomCall& call) { *static_cast<int*>(call.outputs[0].data) = 1; }

}  // namespace

extern "C" [[gnu::visibility("default")]] void norn_register(norn::Registry& registry) {
  registry.add("gate", {.shape_rule = wait_for_input, .cpu = one});
}

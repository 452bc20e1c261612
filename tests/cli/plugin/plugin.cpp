// Custom operations for the command's tests: one that is pure, one that only claims to be, and one that does not.
#include <norn/norn.h>

namespace {

std::vector<norn::CustomOp::Result> one_number(std::span<const norn::Value>) { return {{norn::i32, {}}}; }

void answer(const norn::CustomCall& call) { *static_cast<int*>(call.outputs[0].data) = 42; }

void count(const norn::CustomCall& call) {
  static int calls = 0;
  *static_cast<int*>(call.outputs[0].data) = ++calls;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] void norn_register(norn::Registry& registry) {
  registry.add("answer", {.shape_rule = one_number, .cpu = answer});
  registry.add("ticket", {.shape_rule = one_number, .cpu = count});
  registry.add("clock", {.shape_rule = one_number, .cpu = count, .nondeterministic = true});
}

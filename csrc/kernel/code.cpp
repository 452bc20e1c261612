// Lists kernel IR.
#include "kernel/code.h"

#include <fmt/format.h>

#include "graph/evaluate.h"

namespace norn::kernel {
namespace {

constexpr const char* kCodes[] = {"constant", "parameter", "special",  "lanes",    "broadcast",   "",
                                  "widen",    "narrow",    "popcount", "shuffle",  "split_lanes", "any",
                                  "load",     "store",     "stream",   "prefetch", "loop",        "if",
                                  "extreme ", "exchange",  "barrier"};
constexpr const char* kSpecials[] = {"first_item", "end_item", "block", "thread"};
constexpr const char* kSpaces[] = {"global", "local", "scratch", "shared"};

std::string operand(const Function& function, int id) {
  const Instruction& x = function.instructions[id];
  switch (x.code) {
    case Code::constant: return fmt::format("{}:{}", graph::format_element(x.value, x.dtype), to_string(x.dtype));
    case Code::parameter: return fmt::format("p{}:{}", x.value, to_string(x.dtype));
    case Code::special: return kSpecials[x.value];
    case Code::lane_list: return fmt::format("[{}]:{}", fmt::join(x.list, " "), to_string(x.dtype));
    default: return fmt::format("%{}", id);
  }
}

void list_block(const Function& function, const std::vector<int>& block, int depth, std::string& text) {
  const auto out = std::back_inserter(text);
  for (int id : block) {
    const Instruction& x = function.instructions[id];
    text.append(2 * depth, ' ');
    if (!has_effect(x.code) && x.code != Code::branch) {
      fmt::format_to(out, "%{}: {}x{} = ", id, to_string(x.dtype), x.lanes);
    }
    text += kCodes[static_cast<int>(x.code)];
    if (x.code == Code::arithmetic || x.code == Code::extreme) text += info(x.op).name;
    if (x.code == Code::widen || x.code == Code::narrow) text += " " + to_string(static_cast<DType>(x.value));
    if (x.code >= Code::load && x.code <= Code::prefetch) fmt::format_to(out, " m{}", x.value);
    for (int source : x.operands) text += " " + operand(function, source);
    if (!x.list.empty()) fmt::format_to(out, " [{}]", fmt::join(x.list, " "));
    if (x.aligned) text += " aligned";
    if (x.code == Code::loop && x.value) text += " unrolled";
    text += '\n';
    list_block(function, x.body, depth + 1, text);
    if (x.otherwise.empty()) continue;
    text.append(2 * depth, ' ') += "else\n";
    list_block(function, x.otherwise, depth + 1, text);
  }
}

}  // namespace

std::string to_string(const Function& function) {
  std::string text = fmt::format("kernel of {} parameters", function.parameters.size());
  text += function.max_threads ? fmt::format(" and up to {} threads\n", function.max_threads) : "\n";
  for (int m = 0; m < function.memories.size(); ++m) {
    const Memory& memory = function.memories[m];
    text += fmt::format("  m{}: {} {}", m, kSpaces[static_cast<int>(memory.space)], to_string(memory.dtype));
    text += memory.space == Memory::Space::global ? fmt::format(" at p{}\n", memory.base)
                                                  : fmt::format("[{}]\n", memory.size);
  }
  list_block(function, function.body, 1, text);
  return text;
}

}  // namespace norn::kernel

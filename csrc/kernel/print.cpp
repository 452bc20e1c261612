// Lists kernel IR.
#include <fmt/format.h>

#include "graph/evaluate.h"
#include "kernel/code.h"

namespace norn::kernel {
namespace {

constexpr const char* kCodes[] = {"constant",    "parameter",  "special",  "lane_list", "broadcast", "arithmetic",
                                  "extreme",     "widen",      "narrow",   "popcount",  "dot",       "shuffle",
                                  "split_lanes", "join_lanes", "any",      "lane_bits", "call",      "result",
                                  "load",        "store",      "stream",   "atomic",    "prefetch",  "exchange",
                                  "barrier",     "loop",       "leave if", "if",        "comment"};
static_assert(std::size(kCodes) == static_cast<std::size_t>(Code::comment) + 1);
constexpr const char* kSpecials[] = {"first_item", "end_item", "block", "thread"};
constexpr const char* kSpaces[] = {"global", "local", "scratch", "shared"};

class Printer {
 public:
  Printer(const Function& function, std::string& text) : function_(function), text_(text) {}

  void run() {
    const std::string kind =
        function_.name.empty() ? "kernel" : fmt::format("routine {} with {} lanes", function_.name, function_.lanes);
    const std::string threads =
        function_.max_threads ? fmt::format(" and up to {} threads", function_.max_threads) : "";
    line(0, fmt::format("{} of {} parameters{}", kind, function_.parameters.size(), threads));
    for (const std::string& sentence : function_.notes.heading) line(1, "# " + sentence);
    for (const auto& [number, note] : function_.notes.parameters) {
      line(1, fmt::format("# p{} is {}", number, note.remark.empty() ? note.name : note.remark));
    }
    for (int number = 0; number < function_.memories.size(); ++number) line(1, declaration(number));
    list(function_.body, 1);
    if (!function_.results.empty()) line(1, "return" + operands(function_.results));
    for (const Function& routine : function_.routines) Printer(routine, text_).run();
  }

 private:
  void line(int depth, const std::string& text) { text_.append(2 * depth, ' ').append(text) += '\n'; }

  static std::string name_in(const std::map<int, Notes::Note>& notes, int number) {
    const auto found = notes.find(number);
    return found == notes.end() ? "" : "  # " + found->second.name;
  }

  std::string declaration(int number) const {
    const Memory& memory = function_.memories[number];
    const std::string extent =
        memory.space == Memory::Space::global ? fmt::format(" at p{}", memory.base) : fmt::format("[{}]", memory.size);
    return fmt::format("m{}: {} {}{}{}", number, kSpaces[static_cast<int>(memory.space)], to_string(memory.dtype),
                       extent, name_in(function_.notes.memories, number));
  }

  std::string operand(int id) const {
    const Instruction& x = function_.instructions[id];
    switch (x.code) {
      case Code::constant: return fmt::format("{}:{}", graph::format_element(x.value, x.dtype), to_string(x.dtype));
      case Code::parameter: return fmt::format("p{}:{}", x.value, to_string(x.dtype));
      case Code::special: return kSpecials[x.value];
      case Code::lane_list: return fmt::format("[{}]:{}", fmt::join(x.list, " "), to_string(x.dtype));
      default: return fmt::format("%{}", id);
    }
  }

  std::string operands(const std::vector<int>& ids) const {
    std::string text;
    for (int id : ids) text += " " + operand(id);
    return text;
  }

  /// The code, with what its `value` or `op` adds.
  std::string operation(const Instruction& x) const {
    if (x.code == Code::atomic) return fmt::format("atomic {} m{}", info(x.op).name, x.value);
    if (touches_memory(x.code)) return fmt::format("{} m{}", name(x.code), x.value);
    switch (x.code) {
      case Code::arithmetic: return info(x.op).name;
      case Code::extreme: return fmt::format("extreme {}", info(x.op).name);
      case Code::widen:
      case Code::narrow: return fmt::format("{} {}", name(x.code), to_string(static_cast<DType>(x.value)));
      case Code::call: return "call " + function_.routines[x.value].name;
      case Code::result: return fmt::format("result {} of", x.value);
      case Code::loop: return x.value ? "unrolled loop" : "loop";
      case Code::comment: return "# " + function_.notes.comments[x.value];
      default: return name(x.code);
    }
  }

  void list(const Block& block, int depth) {
    for (int id : block) {
      const Instruction& x = function_.instructions[id];
      std::string text = has_value(x.code) ? fmt::format("%{}: {}x{} = ", id, to_string(x.dtype), x.lanes) : "";
      text += operation(x) + operands(x.operands);
      if (!x.list.empty()) text += fmt::format(" [{}]", fmt::join(x.list, " "));
      if (x.aligned) text += " aligned";
      line(depth, text + name_in(function_.notes.instructions, id));
      list(x.body, depth + 1);
      if (!x.otherwise.empty()) line(depth, "else");
      list(x.otherwise, depth + 1);
    }
  }

  const Function& function_;
  std::string& text_;
};

}  // namespace

const char* name(Code code) { return kCodes[static_cast<int>(code)]; }

std::string to_string(const Function& function) {
  std::string text;
  Printer(function, text).run();
  return text;
}

}  // namespace norn::kernel

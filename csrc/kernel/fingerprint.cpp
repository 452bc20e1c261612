// A function as the bytes of a cache key.
#include <concepts>

#include "kernel/code.h"

namespace norn::kernel {
namespace {

// One list both unpacks a struct and writes it. A structured binding must name every field, so a struct that gains one
// does not compile until the key has it.
#define NORN_ADD_FIELDS(object, ...)  \
  const auto& [__VA_ARGS__] = object; \
  add_all(__VA_ARGS__)

class Writer {
 public:
  std::string bytes;

  void add(const Function& x) {
    NORN_ADD_FIELDS(x, instructions, body, memories, parameters, max_threads, few_blocks, takes_table, routines, name,
                    results, lanes, notes);
  }

 private:
  void add(const Instruction& x) {
    NORN_ADD_FIELDS(x, code, dtype, lanes, operands, value, op, list, aligned, body, otherwise);
  }
  void add(const Memory& x) { NORN_ADD_FIELDS(x, space, dtype, size, base, written); }
  void add(const Parameter& x) { NORN_ADD_FIELDS(x, value, dtype); }

  // These two do not reach the machine code.
  void add(const Notes&) {}
  void add(const sym::Expr&) {}

  // A cache outlives the library, and a new primitive renumbers the others.
  void add(graph::Op op) { add(std::string(info(op).name)); }

  void add(const std::string& text) { bytes.append(text) += '\0'; }

  template <class T>
    requires std::integral<T> || std::is_enum_v<T>
  void add(T number) {
    bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
  }

  template <class T>
  void add(const std::vector<T>& items) {
    add(static_cast<std::uint32_t>(items.size()));
    for (const T& item : items) add(item);
  }

  void add_all(const auto&... fields) { (add(fields), ...); }
};

#undef NORN_ADD_FIELDS

}  // namespace

std::string fingerprint(const Function& function) {
  Writer writer;
  writer.add(function);
  return std::move(writer.bytes);
}

}  // namespace norn::kernel

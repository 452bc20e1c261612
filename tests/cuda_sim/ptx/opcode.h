// An opcode split at its dots. Decoding takes the modifiers that it honours; any left over make it unknown.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <string_view>

#include "ptx/program.h"

namespace sim {

inline std::optional<Type> parse_type(std::string_view name) {
  if (name == "pred") return Type{Type::kBits, 1};
  const bool packed = name.ends_with("16x2");
  if (packed) name.remove_suffix(2);
  if (name == "bf16") return Type{Type::kBrainFloat, 16, packed};
  const size_t kind = name.empty() ? name.npos : std::string_view("busf").find(name[0]);
  if (kind == name.npos) return {};
  name.remove_prefix(1);
  const uint8_t bits = name == "8" ? 8 : name == "16" ? 16 : name == "32" ? 32 : name == "64" ? 64 : 0;
  if (bits == 0 || (kind == Type::kFloat && bits == 8)) return {};
  return Type{static_cast<Type::Kind>(kind), bits, packed};
}

struct Opcode {
  std::string_view name;
  std::vector<std::string_view> modifiers;
  std::vector<Type> types;

  explicit Opcode(std::string_view text) : name(text.substr(0, text.find('.'))) {
    for (text.remove_prefix(name.size()); !text.empty();) {
      const std::string_view part = text.substr(1, text.find('.', 1) - 1);
      text.remove_prefix(part.size() + 1);
      if (const auto type = parse_type(part)) {
        types.push_back(*type);
      } else {
        modifiers.push_back(part);
      }
    }
  }

  bool take(std::string_view modifier) { return std::erase(modifiers, modifier) != 0; }

  // The position among `choices` of the one that was there, or -1.
  int take_one_of(std::initializer_list<std::string_view> choices) {
    int index = 0;
    for (const std::string_view choice : choices) {
      if (take(choice)) return index;
      ++index;
    }
    return -1;
  }
};

}  // namespace sim

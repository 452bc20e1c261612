// Makes identifiers, and keeps them apart.
#include "backend/cuda/identifiers.h"

#include <fmt/core.h>

#include <algorithm>

namespace norn::cuda {
namespace {

// Only so much of a name goes into an identifier.
constexpr std::size_t kLongestName = 32;

// C++'s keywords, then what CUDA defines, then what the prelude and runtime/ do. Each stands between spaces.
constexpr std::string_view kReserved =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class"
    " co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype"
    " default delete do double dynamic_cast else enum explicit export extern false float for friend goto if inline int"
    " long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public register"
    " reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast struct switch"
    " template this thread_local throw true try typedef typeid typename typeof union unsigned using virtual void"
    " volatile wchar_t while xor xor_eq"
    " blockDim blockIdx gridDim threadIdx warpSize linux unix assert offsetof va_arg va_copy va_end va_start"
    " ceil ceilf fabs fabsf floor floorf rint rintf trunc truncf"
    " i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 Pack load load_read_only store minimum maximum widen_f16 narrow_f16"
    " narrow_bf16_pair xor3 Table table table_row own_block ";

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }

/// CUDA's macros are in capitals, or have its prefix.
bool may_be_macro(std::string_view word) {
  const bool is_in_capitals = std::ranges::count_if(word, is_upper) > 1 && std::ranges::none_of(word, is_lower);
  return is_in_capitals || word.starts_with("cuda") || word.starts_with("CU");
}

std::string_view word_for(char symbol) {
  switch (symbol) {
    case '+': return "plus";
    case '-': return "minus";
    case '*': return "times";
    case '/': return "over";
    case '%': return "mod";
    default: return {};
  }
}

}  // namespace

// Underscores stand only between words, and singly: the others belong to the compiler.
std::string identifier(std::string_view name) {
  std::string text;
  char before = ' ';
  for (const char c : name) {
    const bool is_plain = is_digit(c) || is_lower(c) || is_upper(c);
    const std::string_view word = is_plain ? std::string_view(&c, 1) : c == before ? "" : word_for(c);
    const bool continues = is_plain && (is_digit(before) || is_lower(before) || is_upper(before));
    if (!word.empty()) text.append(continues || text.empty() ? "" : "_").append(word);
    before = c;
  }
  if (text.empty() || is_digit(text[0])) text.insert(text.begin(), 'v');
  const bool is_reserved = kReserved.find(" " + text + " ") != std::string_view::npos;
  return is_reserved || may_be_macro(text) ? text + "_" : text;
}

void Scopes::close() {
  for (const std::string& name : declared_.back()) taken_.erase(name);
  declared_.pop_back();
}

std::vector<std::string> Scopes::declare(std::string_view name, int count) {
  const std::string first_choice = identifier(name.substr(0, kLongestName));
  for (int attempt = 1;; ++attempt) {
    // A numbered name, such as f32, may be reserved in its turn.
    const std::string stem = attempt == 1 ? first_choice : identifier(fmt::format("{}{}", first_choice, attempt));
    std::vector<std::string> names;
    const char* const separator = stem.ends_with('_') ? "" : "_";
    for (int part = 0; part < count; ++part)
      names.push_back(count == 1 ? stem : fmt::format("{}{}{}", stem, separator, part));
    if (taken_.contains(stem) || std::ranges::any_of(names, [&](const auto& each) { return taken_.contains(each); }))
      continue;
    declared_.back().insert(declared_.back().end(), names.begin(), names.end());
    declared_.back().push_back(stem);
    taken_.insert(names.begin(), names.end());
    taken_.insert(stem);
    return names;
  }
}

}  // namespace norn::cuda

// Throwing formatted errors.
#pragma once

#include <fmt/core.h>
#include <norn/types.h>

namespace norn {

[[noreturn]] void throw_error(Error::Kind kind, fmt::string_view format, fmt::format_args arguments);

template <class... Args>
[[noreturn]] void fail(Error::Kind kind, fmt::format_string<Args...> format, Args&&... arguments) {
  throw_error(kind, format, fmt::make_format_args(arguments...));
}

/// States something that only a defect in Norn can make false.
inline void ensure(bool condition, const char* what) {
  if (!condition) fail(Error::Kind::internal, "internal error: {}", what);
}

}  // namespace norn

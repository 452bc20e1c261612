// What the environment can set.
#pragma once

#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <string>

#include "support/error.h"

namespace norn {

/// The variable `name`, which is empty where it is unset.
inline std::string text_setting(const char* name) {
  const char* text = secure_getenv(name);
  return text ? text : "";
}

/// The variable `name`, or `value` where it is unset or empty.
inline std::uint64_t setting(const char* name, std::uint32_t value) {
  const char* text = secure_getenv(name);
  if (text == nullptr || *text == '\0') return value;
  const char* end = text + std::strlen(text);
  if (const auto [stop, error] = std::from_chars(text, end, value); error != std::errc() || stop != end) {
    fail(Error::Kind::argument, "{} must be a whole number below 2^32, but is '{}'", name, text);
  }
  return value;
}

}  // namespace norn

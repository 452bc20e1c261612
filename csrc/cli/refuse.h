// The command's own errors.
#pragma once

#include <fmt/format.h>
#include <norn/types.h>

namespace norn::cli {

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... arguments) {
  throw Error(Error::Kind::argument, fmt::vformat(format, fmt::make_format_args(arguments...)));
}

}  // namespace norn::cli

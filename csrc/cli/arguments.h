// From `name=value` words to a program's arguments.
#pragma once

#include <norn/program.h>

namespace norn::cli {

/// What to do about a parameter that the command line leaves out.
enum class Missing : std::uint8_t {
  refuse,
  fill,      ///< Seeded random values.
  describe,  ///< Sizes without memory. Only the headers of files are read.
};

struct Call {
  /// Both have an entry for each parameter; a number's tensor is empty.
  std::vector<Argument> arguments;
  std::vector<Tensor> tensors;
};

/// `words` each hold a '='.
Call make_call(const Program& program, const std::vector<std::string>& words, Missing missing, std::uint64_t seed);

/// Decimal, or hexadecimal after "0x".
std::optional<std::uint64_t> parse_unsigned(std::string_view text);

/// The tensor itself if it is on `device`, and else a copy there.
inline Tensor moved_to(Device device, const Tensor& tensor) {
  return tensor.view().device == device ? tensor : tensor.to(device);
}

}  // namespace norn::cli

// Reads a PTX module.
#pragma once

#include <functional>
#include <string_view>

#include "ptx/program.h"

namespace sim {

// Gives a module's variable its place in device memory.
using PlaceVariable = std::function<u64(const std::vector<uint8_t>& contents, bool is_constant)>;

// Decodes every kernel, with its calls inlined. Throws a Fault that gives the line of whatever it doesn't know.
std::vector<Kernel> parse_module(std::string_view text, const PlaceVariable& place);

}  // namespace sim

// The names of the elementary functions, from the library's own list, so that a new one is tested without being asked.
#pragma once

#include <string>
#include <vector>

namespace norn::test {

/// The public ones with this many operands.
std::vector<std::string> elementary_functions(int arity);

}  // namespace norn::test

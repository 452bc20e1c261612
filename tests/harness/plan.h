// What a program's explanation says of its plan.
#pragma once

#include <norn/program.h>

namespace norn::test {

/// One text field of each item in a list of the JSON explanation, such as the "device" of the "segments".
std::vector<std::string> plan_fields(const Program& program, const std::string& list, const std::string& field);
/// The generator's positions that each segment computes, in run order.
std::vector<std::vector<int>> draws_by_segment(const Program& program);
/// Whether no draw is first computed after a later one.
bool draws_in_definition_order(const Program& program);

}  // namespace norn::test

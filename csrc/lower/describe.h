// A variant in words, for `emit` and `explain`. A run never needs this.
#pragma once

#include "lower/form.h"

namespace norn::lower {

/// What a schedule decided for one launch, with the numbers of the request's call.
struct Description {
  std::string schedule;
  /// Each choice by its name.
  std::vector<std::pair<std::string, std::string>> decisions;
};

/// Such as "pointwise: blocks 1024; lanes 4".
std::string to_string(const Description& description);

/// Describes each launch, and completes its function's notes: the heading, and the names of its parameters. The variant
/// is that of `form`, and `request` has the program's own plan, slots and frame.
std::vector<Description> describe(const Request& request, const Form& form, Variant& variant);

}  // namespace norn::lower

// Shows a user that this machine gives the bits that every other does.
#pragma once

#include "commands.h"
#include "corpus.h"

namespace norn::cli {

/// Of the outputs and then the updated inputs, each in row-major order.
std::uint32_t digest_of(const Case& subject, const Options& options);

/// Stops at the first case whose digest is not the recorded one, and says where it differs. Returns the exit status.
int selftest(const std::vector<Case>& cases, const Options& options);

}  // namespace norn::cli

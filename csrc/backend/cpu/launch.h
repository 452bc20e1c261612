// Runs a CPU kernel's items on as many threads as its work deserves.
#pragma once

#include <norn/program.h>

#include "backend/cpu/compiler.h"

namespace norn::cpu {

/// `work` is about how many scalar instructions all items take.
void launch(Entry entry, const std::int64_t* parameters, std::int64_t items, std::int64_t work, bool needs_scratch,
            const RunOptions& options);

}  // namespace norn::cpu

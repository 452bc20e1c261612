// Lowers segments for a CPU.
#pragma once

#include "lower/variant.h"

namespace norn::cpu {

lower::Variant schedule(const lower::Request& request, const lower::Target& target);

}  // namespace norn::cpu

// Lowers segments for a GPU.
#pragma once

#include "lower/variant.h"

namespace norn::cuda {

lower::Variant schedule(const lower::Request& request, const lower::Target& target);

}  // namespace norn::cuda

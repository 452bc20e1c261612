// The interpreter, as the interface sees it.
#pragma once

#include "backend/backend.h"

namespace norn::reference {

const backend::Backend& instance();

}  // namespace norn::reference

// The library's version.
#include <norn/types.h>

namespace norn {

const char* version() { return NORN_VERSION; }

}  // namespace norn

// Throwing formatted errors.
#include "support/error.h"

namespace norn {

void throw_error(Error::Kind kind, fmt::string_view format, fmt::format_args arguments) {
  throw Error(kind, fmt::vformat(format, arguments));
}

}  // namespace norn

// libFuzzer's entry for .npy files: any bytes are read, or refused with an ordinary error.
#include <sstream>

#include "cli/npy.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  std::istringstream stream(std::string(data, size));
  try {
    norn::cli::read_npy(stream, size % 2 == 1);
  } catch (const norn::Error& error) {
    if (error.kind() == norn::Error::Kind::internal) throw;
  }
  return 0;
}

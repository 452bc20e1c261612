// Takes the place of NVRTC and the driver in a build without the CUDA Toolkit.
#include "backend/cuda/toolkit.h"
#include "support/error.h"

namespace norn::cuda {
namespace {

[[noreturn]] void refuse() {
  fail(Error::Kind::device, "this Norn was built without CUDA; build it where the CUDA Toolkit 12 or 13 is installed");
}

}  // namespace

Image compile(const std::string&, int, int) { refuse(); }
std::string cache_key(const std::string&, int, int) { refuse(); }
Driver& driver() { refuse(); }

}  // namespace norn::cuda

// An image as the bytes of a cache entry: the PTX, a zero, and the cubin.
#include "backend/cuda/toolkit.h"

namespace norn::cuda {

std::string Image::serialize() const { return ptx + '\0' + cubin; }

Image Image::deserialize(const std::string& bytes) {
  const std::size_t end = bytes.find('\0');
  return {bytes.substr(end + 1), bytes.substr(0, end)};
}

}  // namespace norn::cuda

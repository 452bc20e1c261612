// The one exception of the stand-in. Each entry point turns it into a CUresult.
#pragma once

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <cstdint>
#include <cstdio>
#include <string>

namespace sim {

using u32 = uint32_t;
using u64 = uint64_t;

struct Fault {
  CUresult result;
  std::string message;
};

inline void require(bool condition, CUresult result, const char* message) {
  if (!condition) throw Fault{result, message};
}

inline std::string hex(u64 value) {
  char text[20];
  std::snprintf(text, sizeof text, "0x%llx", static_cast<unsigned long long>(value));
  return text;
}

}  // namespace sim

// Compiles CUDA C++ with NVRTC.
#include <fmt/format.h>
#include <nvrtc.h>

#include <algorithm>

#include "backend/cuda/toolkit.h"
#include "backend/cuda/toolkit/library.h"

namespace norn::cuda {
namespace {

// The version that Norn was built with comes first.
std::vector<std::string> library_names() {
  const std::string own = fmt::format("libnvrtc.so.{}", NORN_CUDA_MAJOR);
  return {own, fmt::format("{}/{}", NORN_CUDA_LIBRARY_DIR, own), "/usr/local/cuda/lib64/libnvrtc.so", "libnvrtc.so.13",
          "libnvrtc.so.12"};
}

struct Nvrtc {
  Library library{"NVRTC library", library_names()};
  NORN_ENTRY(nvrtcVersion);
  NORN_ENTRY(nvrtcGetErrorString);
  NORN_ENTRY(nvrtcGetNumSupportedArchs);
  NORN_ENTRY(nvrtcGetSupportedArchs);
  NORN_ENTRY(nvrtcCreateProgram);
  NORN_ENTRY(nvrtcDestroyProgram);
  NORN_ENTRY(nvrtcCompileProgram);
  NORN_ENTRY(nvrtcGetProgramLogSize);
  NORN_ENTRY(nvrtcGetProgramLog);
  NORN_ENTRY(nvrtcGetPTXSize);
  NORN_ENTRY(nvrtcGetPTX);
  NORN_ENTRY(nvrtcGetCUBINSize);
  NORN_ENTRY(nvrtcGetCUBIN);
  std::pair<int, int> version;
  std::vector<int> architectures;

  Nvrtc() {
    int count = 0;
    check(nvrtcVersion(&version.first, &version.second));
    check(nvrtcGetNumSupportedArchs(&count));
    architectures.resize(count);
    check(nvrtcGetSupportedArchs(architectures.data()));
  }

  void check(nvrtcResult result) const {
    if (result != NVRTC_SUCCESS) fail(Error::Kind::device, "NVRTC failed: {}", nvrtcGetErrorString(result));
  }

  std::vector<std::string> options(int architecture) const {
    const auto newer = std::ranges::upper_bound(architectures, architecture);
    if (newer == architectures.begin()) {
      fail(Error::Kind::device, "NVRTC {}.{} cannot compile for sm_{}; its oldest architecture is sm_{}", version.first,
           version.second, architecture, architectures.front());
    }
    std::vector<std::string> list{
        fmt::format("--gpu-architecture={}_{}", newer[-1] == architecture ? "sm" : "compute", newer[-1]),
        "--std=c++17",
        "--fmad=false",
        "--ftz=false",
        "--prec-div=true",
        "--prec-sqrt=true",
        "--disable-warnings"};
    if (version >= std::pair(12, 4)) list.emplace_back("--minimal");
    // NVRTC's own cache would start the driver.
    if (version >= std::pair(12, 9)) list.emplace_back("--no-cache");
    return list;
  }
};

const Nvrtc& nvrtc() {
  static const Nvrtc instance;
  return instance;
}

}  // namespace

Image compile(const std::string& source, int architecture) {
  const Nvrtc& api = nvrtc();
  const std::vector<std::string> options = api.options(architecture);
  std::vector<const char*> pointers(options.size());
  std::ranges::transform(options, pointers.begin(), &std::string::c_str);

  nvrtcProgram program = nullptr;
  api.check(api.nvrtcCreateProgram(&program, source.c_str(), "norn.cu", 0, nullptr, nullptr));
  const std::shared_ptr<void> owner(nullptr, [&](void*) { api.nvrtcDestroyProgram(&program); });
  const auto read = [&](auto size_of_part, auto part) {
    std::size_t size = 0;
    api.check(size_of_part(program, &size));
    std::string bytes(size, '\0');
    if (size > 0) api.check(part(program, bytes.data()));
    return bytes;
  };
  if (const nvrtcResult result = api.nvrtcCompileProgram(program, static_cast<int>(pointers.size()), pointers.data());
      result != NVRTC_SUCCESS) {
    fail(Error::Kind::device, "NVRTC failed: {}\n{}", api.nvrtcGetErrorString(result),
         read(api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog).c_str());
  }
  return {read(api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN), read(api.nvrtcGetPTXSize, api.nvrtcGetPTX).c_str()};
}

std::string cache_key(const std::string& source, int architecture) {
  const Nvrtc& api = nvrtc();
  return fmt::format("cuda NVRTC {}.{} {}\n{}", api.version.first, api.version.second,
                     fmt::join(api.options(architecture), " "), source);
}

}  // namespace norn::cuda

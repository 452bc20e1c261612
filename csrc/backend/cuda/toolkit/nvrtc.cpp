// Chooses an NVRTC that suits the GPU and its driver, and compiles CUDA C++ with it.
#include <fmt/format.h>
#include <nvrtc.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <mutex>
#include <vector>

#include "backend/cuda/toolkit.h"
#include "backend/cuda/toolkit/library.h"

namespace norn::cuda {
namespace {

// The version that Norn was built with comes first.
std::vector<std::string> library_names() {
  const std::string own = fmt::format("libnvrtc.so.{}", NORN_CUDA_MAJOR);
  std::vector<std::string> names{own, fmt::format("{}/{}", NORN_CUDA_LIBRARY_DIR, own),
                                 "/usr/local/cuda/lib64/libnvrtc.so"};
  for (const int major : {13, 12}) {
    names.push_back(fmt::format("libnvrtc.so.{}", major));
    names.push_back(fmt::format("/usr/local/cuda-{0}/lib64/libnvrtc.so.{0}", major));
  }
  return names;
}

#define NORN_ENTRY(name) decltype(&::name) name = library.find<decltype(&::name)>(#name)

struct Nvrtc {
  Library library;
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

  explicit Nvrtc(const std::string& name) : library("NVRTC library", name) {
    int count = 0;
    check(nvrtcVersion(&version.first, &version.second));
    check(nvrtcGetNumSupportedArchs(&count));
    architectures.resize(count);
    check(nvrtcGetSupportedArchs(architectures.data()));
  }

  void check(nvrtcResult result) const {
    if (result != NVRTC_SUCCESS) fail(Error::Kind::device, "NVRTC failed: {}", nvrtcGetErrorString(result));
  }

  // NVRTC opens this library by its bare name, and so finds it only on the loader's path, or already loaded.
  void load_builtins() const {
    Dl_info self{};
    if (dladdr(reinterpret_cast<void*>(nvrtcVersion), &self) == 0) return;
    std::error_code ignored;
    const std::filesystem::path folder = std::filesystem::canonical(self.dli_fname, ignored).parent_path();
    const std::string name = fmt::format("libnvrtc-builtins.so.{}.{}", version.first, version.second);
    // If it is not there, NVRTC looks for it, and says so when that fails too.
    dlopen((folder / name).c_str(), RTLD_NOW | RTLD_LOCAL);
  }

  // Why this compiler's code would not run there, or nothing.
  std::string objection(int architecture, int driver_version) const {
    const auto [major, minor] = version;
    if (architecture < architectures.front()) {
      return fmt::format("NVRTC {}.{} cannot compile for sm_{}; its oldest architecture is sm_{}", major, minor,
                         architecture, architectures.front());
    }
    // Any driver of the same major release loads a cubin. PTX takes one that is as new as the compiler.
    const int least_minor = std::ranges::binary_search(architectures, architecture) ? 0 : minor;
    if (driver_version == kAnyDriver || driver_version >= 1000 * major + 10 * least_minor) return "";
    return fmt::format("NVRTC {}.{} needs a driver for CUDA {}.{}, but this one is for CUDA {}.{}", major, minor, major,
                       least_minor, driver_version / 1000, driver_version % 1000 / 10);
  }

  std::vector<std::string> options(int architecture) const {
    const auto newer = std::ranges::upper_bound(architectures, architecture);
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

// The first one that loads and suits.
Nvrtc choose(int architecture, int driver_version) {
  std::string first_failure;
  std::vector<std::string> objections;
  for (const std::string& name : library_names()) {
    try {
      Nvrtc candidate(name);
      const std::string objection = candidate.objection(architecture, driver_version);
      if (objection.empty()) {
        candidate.load_builtins();
        return candidate;
      }
      if (std::ranges::count(objections, objection) == 0) objections.push_back(objection);
    } catch (const Error& error) {
      if (first_failure.empty()) first_failure = error.what();
    }
  }
  if (objections.empty()) fail(Error::Kind::device, "{}", first_failure);
  fail(Error::Kind::device, "{}. Install an NVRTC that suits, and put its folder in LD_LIBRARY_PATH",
       fmt::join(objections, ". "));
}

// A choice stands, so that an image comes from the compiler that its cache key names.
const Nvrtc& nvrtc(int architecture, int driver_version) {
  static std::mutex mutex;
  // Never destroyed, since a static destructor may run a program.
  static auto* const chosen = new std::map<std::pair<int, int>, Nvrtc>;
  const std::lock_guard lock(mutex);
  const std::pair wanted(architecture, driver_version);
  if (!chosen->contains(wanted)) chosen->emplace(wanted, choose(architecture, driver_version));
  return chosen->at(wanted);
}

}  // namespace

Image compile(const std::string& source, int architecture, int driver_version) {
  const Nvrtc& api = nvrtc(architecture, driver_version);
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

std::string cache_key(const std::string& source, int architecture, int driver_version) {
  const Nvrtc& api = nvrtc(architecture, driver_version);
  return fmt::format("cuda NVRTC {}.{} {}\n{}", api.version.first, api.version.second,
                     fmt::join(api.options(architecture), " "), source);
}

}  // namespace norn::cuda

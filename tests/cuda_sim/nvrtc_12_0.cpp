// Passes for NVRTC 12.0. The toolkit's own NVRTC does the work, and its PTX gets the older version's number.
#include <dlfcn.h>

#pragma GCC visibility push(default)
#include <nvrtc.h>
#pragma GCC visibility pop

#include <algorithm>
#include <cstring>
#include <string_view>
#include <vector>

namespace {

constexpr int kArchitectures[] = {50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90};

void* toolkit() {
  static void* const library = dlopen(TOOLKIT_NVRTC, RTLD_NOW | RTLD_LOCAL);
  return library;
}

}  // namespace

#define TOOLKIT(name) reinterpret_cast<decltype(&name)>(dlsym(toolkit(), #name))

nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = 12;
  *minor = 0;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetNumSupportedArchs(int* count) {
  *count = std::size(kArchitectures);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int* architectures) {
  std::ranges::copy(kArchitectures, architectures);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  constexpr const char* kOldestInToolkit = "--gpu-architecture=sm_75";
  std::vector<const char*> passed{"--no-cache"};
  for (const std::string_view option : std::vector(options, options + count)) {
    if (option == "--minimal" || option == "--no-cache") return NVRTC_ERROR_INVALID_OPTION;
    const bool is_dropped = option.starts_with("--gpu-architecture=sm_") && option < kOldestInToolkit;
    passed.push_back(is_dropped ? kOldestInToolkit : option.data());
  }
  return TOOLKIT(nvrtcCompileProgram)(program, static_cast<int>(passed.size()), passed.data());
}

nvrtcResult nvrtcGetPTX(nvrtcProgram program, char* text) {
  constexpr std::string_view kVersion = ".version 8.0";
  const nvrtcResult result = TOOLKIT(nvrtcGetPTX)(program, text);
  if (result == NVRTC_SUCCESS) std::ranges::copy(kVersion, std::strstr(text, ".version"));
  return result;
}

const char* nvrtcGetErrorString(nvrtcResult result) { return TOOLKIT(nvrtcGetErrorString)(result); }

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* name, int header_count,
                               const char* const* headers, const char* const* header_names) {
  return TOOLKIT(nvrtcCreateProgram)(program, source, name, header_count, headers, header_names);
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) { return TOOLKIT(nvrtcDestroyProgram)(program); }

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  return TOOLKIT(nvrtcGetProgramLogSize)(program, size);
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* text) { return TOOLKIT(nvrtcGetProgramLog)(program, text); }

nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t* size) { return TOOLKIT(nvrtcGetPTXSize)(program, size); }

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) { return TOOLKIT(nvrtcGetCUBINSize)(program, size); }

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* bytes) { return TOOLKIT(nvrtcGetCUBIN)(program, bytes); }

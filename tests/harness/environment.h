// What a test process finds around it: a CUDA driver, the sources, and a cache folder of its own.
#pragma once

#include <dlfcn.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace norn::test {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool kSanitized = true;
#else
constexpr bool kSanitized = false;
#endif

/// The CUDA driver that Norn will load.
struct Driver {
  void* library = nullptr;
  int gpus = 0;
  bool is_stand_in = false;
  /// Which driver it is, or why there is none.
  std::string description;
};

/// The system's driver if it has a GPU, and else the stand-in. The first call initialises CUDA and sets
/// NORN_CUDA_DRIVER, so it comes before Norn's first use of CUDA and after any fork.
const Driver& driver();

/// A function of cuda.h or cuda_sim/control.h, from that driver.
#define NORN_DRIVER(name) NORN_DRIVER_EXPANDED(name)
#define NORN_DRIVER_EXPANDED(name) reinterpret_cast<decltype(&name)>(dlsym(::norn::test::driver().library, #name))

/// "x86-64-v2" and the later levels, as far as the host has them; or "armv8-a".
std::vector<std::string> processor_levels();
/// "" for the host, and those levels but the widest, which a host that has it stands for.
std::vector<std::string> host_and_narrower_levels();

/// A file of the repository, which NORN_SOURCE_DIR can place elsewhere than the build found it.
std::string read_source(const std::string& relative_path);
std::string read_file(const std::filesystem::path& path);

/// An environment variable, for as long as this lives.
class Setting {
 public:
  Setting(const char* name, const char* value);
  Setting(const Setting&) = delete;
  ~Setting();

 private:
  const char* name_;
  std::optional<std::string> before_;
};

/// A new private folder, removed with all that it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  ~TemporaryFolder();
  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace norn::test

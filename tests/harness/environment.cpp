// Finds the CUDA driver and the sources.
#include "harness/environment.h"

#include <fmt/format.h>
#include <norn/types.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

namespace norn::test {
namespace {

Driver open_driver(const std::string& path) {
  Driver result{.library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)};
  if (!result.library) return {.description = dlerror()};
  const auto initialise = reinterpret_cast<int (*)(unsigned)>(dlsym(result.library, "cuInit"));
  const auto count = reinterpret_cast<int (*)(int*)>(dlsym(result.library, "cuDeviceGetCount"));
  if (!initialise || !count || initialise(0) != 0 || count(&result.gpus) != 0 || result.gpus == 0) {
    return {.description = path + " has no device"};
  }
  result.is_stand_in = dlsym(result.library, "norn_sim_read_counters") != nullptr;
  return result;
}

Driver find_driver() {
  if (!NORN_TESTS_HAVE_CUDA) return {.description = "Norn was built without a CUDA toolkit"};
  const char* named = std::getenv("NORN_CUDA_DRIVER");
  const bool is_named = named && *named;
  Driver result = open_driver(is_named ? named : "libcuda.so.1");
  if (result.gpus == 0 && !is_named) {
    const auto stand_in = std::filesystem::read_symlink("/proc/self/exe").parent_path() / "../sim/libcuda.so.1";
    setenv("NORN_CUDA_DRIVER", stand_in.c_str(), 1);
    result = open_driver(stand_in);
  }
  // A build with CUDA always has a driver, so its tests must not pass by skipping.
  if (result.gpus == 0) throw std::runtime_error("no CUDA driver works: " + result.description);
  result.description = result.is_stand_in ? "the stand-in driver, not a GPU"
                                          : fmt::format("a real GPU, {} x {}", result.gpus, describe(Device::cuda()));
  return result;
}

}  // namespace

const Driver& driver() {
  static const Driver found = find_driver();
  return found;
}

std::vector<std::string> processor_levels() {
  std::vector<std::string> levels;
#ifdef __x86_64__
  if (__builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("popcnt")) levels.emplace_back("x86-64-v2");
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("fma")) {
    levels.emplace_back("x86-64-v3");
  }
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    levels.emplace_back("x86-64-v4");
  }
#else
  levels.emplace_back("armv8-a");
#endif
  return levels;
}

std::vector<std::string> host_and_narrower_levels() {
  std::vector<std::string> levels = processor_levels();
  std::erase(levels, "x86-64-v4");
  levels.insert(levels.begin(), "");
  return levels;
}

std::string read_file(const std::filesystem::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path.string());
  std::ostringstream text;
  text << file.rdbuf();
  return text.str();
}

std::string read_source(const std::string& relative_path) {
  const char* moved = std::getenv("NORN_SOURCE_DIR");
  return read_file(std::filesystem::path(moved ? moved : NORN_SOURCE_DIR) / relative_path);
}

Setting::Setting(const char* name, const char* value) : name_(name) {
  if (const char* old = std::getenv(name)) before_ = old;
  setenv(name, value, 1);
}

Setting::~Setting() { before_ ? setenv(name_, before_->c_str(), 1) : unsetenv(name_); }

TemporaryFolder::TemporaryFolder() {
  std::string name = std::filesystem::temp_directory_path() / "norn-test-XXXXXX";
  if (!mkdtemp(name.data())) throw std::runtime_error("cannot make a folder like " + name);
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace norn::test

// norn_bench [--device=cpu|cuda[:N]] [--cpu=NAME] [--threads=N] [--shrink=N] [Google Benchmark's flags]
#include <sched.h>

#include <charconv>
#include <cstdio>
#include <cstdlib>

#include "gpu.h"
#include "suite.h"

namespace norn::bench {
namespace {

int positive(std::string_view flag, std::string_view text) {
  int value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || value < 1) {
    throw std::runtime_error(std::string(flag) + " needs a positive integer");
  }
  return value;
}

void read_flags(std::span<char*> words) {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) == 0) settings.threads = CPU_COUNT(&mask);
  for (const std::string_view word : words) {
    const std::string_view flag = word.substr(0, word.find('=')), value = word.substr(word.find('=') + 1);
    if (flag == "--device" && value != "reference") {
      settings.device = Device::parse(value);
    } else if (flag == "--cpu") {
      settings.cpu = value;
    } else if (flag == "--threads") {
      settings.threads = positive(flag, value);
    } else if (flag == "--shrink") {
      settings.shrink = positive(flag, value);
    } else {
      throw std::runtime_error(
          "cannot use '" + std::string(word) +
          "': the flags are --device=cpu|cuda[:N], --cpu=NAME, --threads=N, --shrink=N and those of --help");
    }
  }
}

void run() {
  benchmark::AddCustomContext("device", describe(settings.device));
  benchmark::AddCustomContext("threads", std::to_string(settings.threads));
  if (settings.on_gpu()) settings.stream = gpu::start();

  // A cache folder of this run's own and no cache in memory, so that a benchmark decides what a compilation finds.
  std::string folder = std::filesystem::temp_directory_path() / "norn-bench-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) throw std::runtime_error("cannot make " + folder);
  settings.cache_folder = folder + "/cache";
  setenv("NORN_CACHE_DIR", settings.cache_folder.c_str(), 1);
  setenv("NORN_CACHE_MEMORY_ENTRIES", "0", 1);

  add_throughput_benchmarks();
  add_awkward_benchmarks();
  add_latency_benchmarks();
  if (benchmark::RunSpecifiedBenchmarks() == 0) settings.failed = true;
  benchmark::Shutdown();
  last_case.reset();
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace norn::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  try {
    norn::bench::read_flags({argv + 1, argv + argc});
    norn::bench::run();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "norn_bench: %s\n", error.what());
    return 1;
  }
  return norn::bench::settings.failed ? 1 : 0;
}

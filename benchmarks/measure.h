// The settings of a run, and the ways in which benchmarks are timed.
#pragma once

#include <benchmark/benchmark.h>
#include <norn/norn.h>

#include <chrono>
#include <filesystem>

namespace norn::bench {

struct Settings {
  Device device;
  Stream stream = nullptr;
  int threads = 1;
  /// The processor to compile for. The host when empty.
  std::string cpu;
  /// Divides every outer size, for a quick trial.
  std::int64_t shrink = 1;
  std::filesystem::path cache_folder;
  bool failed = false;

  CompileOptions compile_options() const { return {.device = device, .cpu = cpu}; }
  bool on_gpu() const { return device.kind == Device::Kind::cuda; }
};

extern Settings settings;

using Action = std::function<void()>;
/// Makes `calls` calls, and returns their time in seconds.
struct Sampler {
  int calls = 1;
  std::function<double()> take;
};

inline double seconds(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// The time that the device spends: the clock around one call on the CPU, and events around a batch on a GPU.
Sampler device_time(const Action& call);
/// The time that the calling thread spends, over batches. Work that is queued on a GPU is awaited between them.
Sampler host_time(const Action& call);

/// The median seconds of a warm call. Runs the benchmark's loop, and sets its `median_ms`.
double measure(benchmark::State& state, const Sampler& sampler);
/// The same for something to compare with, outside any benchmark's loop.
double measure(const Sampler& sampler);

/// Sets something up, and measures it for one short turn.
using Turn = std::function<double()>;
/// For a `Turn`: the median seconds of a call, once a few calls have settled the caches.
double measure_briefly(const Sampler& sampler);
/// Lets all take a turn, several times over, and gives the median of what `figure` makes of each round's times.
/// A machine's speed drifts with its neighbours' work, and this way the sides of a ratio meet the same conditions.
double in_turns(const std::vector<Turn>& turns, const std::function<double(const std::vector<double>&)>& figure);

/// Registers a benchmark that sets its own time. An exception fails it, and in the end the program.
benchmark::internal::Benchmark* add(const std::string& name, const std::function<void(benchmark::State&)>& body);

void add_throughput_benchmarks();
void add_awkward_benchmarks();
void add_latency_benchmarks();

}  // namespace norn::bench

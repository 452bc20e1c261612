// Sampling times, and taking their median.
#include "measure.h"

#include <algorithm>

#include "gpu.h"

namespace norn::bench {
namespace {

double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

double measure_for(double budget, int warm_ups, const Sampler& sampler) {
  budget /= static_cast<double>(settings.shrink);
  for (int i = 0; i < warm_ups; ++i) sampler.take();
  std::vector<double> samples;
  while (samples.size() < 5 || (budget > 0 && samples.size() < 1000)) budget -= samples.emplace_back(sampler.take());
  return median(samples) / sampler.calls;
}

}  // namespace

Settings settings;

Sampler device_time(const Action& call) {
  if (!settings.on_gpu()) return {1, [=] { return seconds(call); }};
  const int calls = settings.shrink > 1 ? 2 : 20;
  return {calls, [=] { return gpu::time_calls(calls, call); }};
}

Sampler host_time(const Action& call) {
  // Few enough launches that the driver's queue never fills.
  constexpr int kCalls = 256;
  return {kCalls, [=] {
            const double time = seconds([&] {
              for (int i = 0; i < kCalls; ++i) call();
            });
            synchronize(settings.device, settings.stream);
            return time;
          }};
}

double measure(benchmark::State& state, const Sampler& sampler) {
  sampler.take();
  std::vector<double> samples;
  while (state.KeepRunningBatch(sampler.calls)) state.SetIterationTime(samples.emplace_back(sampler.take()));
  const double time = median(samples) / sampler.calls;
  state.counters["median_ms"] = time * 1e3;
  return time;
}

double measure(const Sampler& sampler) { return measure_for(settings.on_gpu() ? 0.02 : 0.2, 1, sampler); }

double measure_briefly(const Sampler& sampler) { return measure_for(settings.on_gpu() ? 0.002 : 0.015, 4, sampler); }

double in_turns(const std::vector<Turn>& turns, const std::function<double(const std::vector<double>&)>& figure) {
  std::vector<double> figures(settings.shrink > 1 ? 1 : settings.on_gpu() ? 3 : 9), times(turns.size());
  for (double& own : figures) {
    std::ranges::transform(turns, times.begin(), [](const Turn& turn) { return turn(); });
    own = figure(times);
  }
  return median(figures);
}

benchmark::internal::Benchmark* add(const std::string& name, const std::function<void(benchmark::State&)>& body) {
  const auto guarded = [body](benchmark::State& state) {
    try {
      body(state);
    } catch (const std::exception& error) {
      settings.failed = true;
      state.SkipWithError(error.what());
    }
  };
  return benchmark::RegisterBenchmark(name.c_str(), guarded)->UseManualTime()->Unit(benchmark::kMicrosecond);
}

}  // namespace norn::bench

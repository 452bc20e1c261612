// What a Program and a Capture hold.
#pragma once

#include <deque>

#include "exec/kernel.h"
#include "exec/workspace.h"
#include "plan/planner/planner.h"

namespace norn {
namespace exec {

/// Sends a line to the host's hook, or to standard error if NORN_LOG names its topic.
class Log {
 public:
  explicit Log(const CompileOptions& options);
  bool wants(std::string_view topic) const;
  void write(std::string_view topic, std::string_view text) const;

 private:
  decltype(CompileOptions::log) hook_;
  std::string topics_;
};

/// A fusion after every stage that needs no argument.
struct Planned {
  /// As it was built. The interpreter runs this, so that it checks the passes too.
  graph::Graph source;
  std::string text;
  /// What `check` can say without running.
  std::vector<std::string> warnings;
  std::vector<planner::Copy> copies;
  segmenter::Plan plan;
};

Planned plan_fusion(const Fusion& fusion, const CompileOptions& options);

}  // namespace exec

struct Program::State : exec::Planned, std::enable_shared_from_this<Program::State> {
  State(exec::Planned planned, const CompileOptions& options);

  const exec::Log log;
  const cpu::Processor processor;
  const exec::Binding binding;
  /// The program's own first.
  const std::vector<Device> devices;
  const exec::Arenas arenas;
  exec::StagingPool staging;

  struct Step {
    /// Its place in `devices`.
    int device = 0;
    bool uses_generator = false;
    exec::GrowingList<exec::Kernel> kernels;
  };
  /// One for each segment.
  std::deque<Step> steps;
  std::mutex new_kernel_mutex;
  std::atomic<std::int64_t> compiled = 0, cache_hits = 0, launches = 0, transfers = 0;
};

struct Capture::State {
  /// Throws if `words` went with its context.
  void check_alive() const;

  Generator& generator;
  Device device;
  cuda::Queue owner;
  /// The seed and the base offset.
  cuda::Memory words;
  std::atomic<std::uint64_t> positions = 0;
  std::mutex mutex;
  std::vector<std::shared_ptr<Program::State>> programs;
};

}  // namespace norn

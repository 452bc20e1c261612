// What a Program and a Capture hold.
#pragma once

#include "exec/forms.h"
#include "exec/log.h"
#include "exec/workspace.h"
#include "plan/planner/planner.h"

namespace norn {
namespace exec {

/// A fusion after every stage that needs no argument.
struct Planned {
  std::shared_ptr<const graph::Graph> source_owner;
  /// As it was built. The interpreter runs this, so that it checks the passes too.
  const graph::Graph& source;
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
  /// As CompileOptions::cpu.
  const std::string processor;
  const backend::Compilers compilers;
  const backend::Backend::Interpreter interpreter;
  /// The plan's segments and batches, or none where an interpreter runs in their place.
  const std::span<const segmenter::Segment> segments;
  const std::span<const segmenter::Batch> batches;
  const exec::Binding binding;
  exec::Forms forms;
  /// The program's own first.
  const std::vector<Device> devices;
  const exec::Arenas arenas;
  exec::StagingPool staging;

  struct Step {
    /// Its place in `devices`.
    int device = 0;
    bool uses_generator = false;
  };
  /// One for each of `segments`.
  std::vector<Step> steps;
  std::mutex new_kernel_mutex;
  std::atomic<std::int64_t> compiled = 0, cache_hits = 0, launches = 0, transfers = 0;
};

struct Capture::State {
  Generator& generator;
  Device device;
  std::unique_ptr<backend::ReplayState> replay;
  std::atomic<std::uint64_t> positions = 0;
  std::mutex mutex;
  std::vector<std::shared_ptr<Program::State>> programs;
};

}  // namespace norn

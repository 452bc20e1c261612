// The pipeline from a fusion to a plan, and what a program works out once for all its calls.
#include <algorithm>

#include "exec/explanation.h"
#include "exec/state.h"
#include "frontend/ops/builder.h"
#include "frontend/ops/lost_precision.h"
#include "graph/passes/passes.h"
#include "support/error.h"
#include "support/float_mode.h"

namespace norn {
namespace {

std::vector<Device> devices_of(const segmenter::Plan& plan, Device own) {
  std::vector<Device> devices{own};
  for (const segmenter::Segment& segment : plan.segments) {
    if (std::ranges::count(devices, segment.device) == 0) devices.push_back(segment.device);
  }
  return devices;
}

}  // namespace

exec::Planned exec::plan_fusion(const Fusion& fusion, const CompileOptions& options) {
  const DefaultFloatMode mode;
  const Log log(options);
  const std::shared_ptr<const graph::Graph> source = ops::builder_of(fusion).share_graph();
  Planned result{source, *source, to_string(fusion), ops::lost_precision(ops::builder_of(fusion))};
  if (result.source.outputs.empty() && result.source.customs.empty()) {
    fail(Error::Kind::fusion, "the fusion has no output and no update, so there is nothing to compute");
  }
  graph::Graph optimized = passes::optimize(result.source, [&](std::string_view pass, const graph::Graph& graph) {
    if (log.wants("passes")) log.write("passes", fmt::format("after {}: {} nodes", pass, graph.size()));
  });
  planner::Placement placement = planner::plan(std::move(optimized), options.device);
  result.copies = std::move(placement.copies);
  result.plan = segmenter::segment(std::move(placement.graph),
                                   {options.fuse, options.rng_order == RngOrder::definition, options.device});
  return result;
}

Program::State::State(exec::Planned planned, const CompileOptions& options)
    : exec::Planned(std::move(planned)),
      log(options),
      processor(options.cpu),
      compilers({processor}),
      interpreter(backend::of(options.device).interpreter()),
      segments(interpreter ? std::span<segmenter::Segment>() : plan.segments),
      batches(interpreter ? std::span<segmenter::Batch>() : plan.batches),
      binding(source, plan),
      forms(plan, binding.slots()),
      devices(devices_of(plan, options.device)),
      arenas(segments, batches, binding, devices),
      steps(segments.size()) {
  // Whether computing a node, and not loading it, reads the generator.
  std::vector<bool> reads_generator(plan.graph.size());
  for (graph::NodeId id = 0; id < plan.graph.size(); ++id) {
    const graph::Node& node = plan.graph[id];
    reads_generator[id] =
        node.op == graph::Op::generator_seed || node.op == graph::Op::generator_offset ||
        std::ranges::any_of(node.operands, [&](graph::NodeId x) { return reads_generator[x] && !plan.in_memory[x]; });
  }
  for (int s = 0; s < steps.size(); ++s) {
    steps[s].device = static_cast<int>(std::ranges::find(devices, segments[s].device) - devices.begin());
    for (const segmenter::Member& member : segments[s].members) steps[s].uses_generator |= reads_generator[member.node];
  }
  if (log.wants("segments"))
    log.write("segments", to_string(exec::explain(plan, copies, binding.signature()), Format::text));
}

Program compile(const Fusion& fusion, const CompileOptions& options) {
  return Program(std::make_shared<Program::State>(exec::plan_fusion(fusion, options), options));
}

}  // namespace norn

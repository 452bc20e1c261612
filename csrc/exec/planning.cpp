// The pipeline from a fusion to a plan, and what a program works out once for all its calls.
#include <algorithm>

#include "exec/explanation.h"
#include "exec/state.h"
#include "frontend/ops/builder.h"
#include "frontend/ops/lost_precision.h"
#include "frontend/ops/outline.h"
#include "graph/passes/passes.h"
#include "support/error.h"
#include "support/float_mode.h"
#include "support/setting.h"

namespace norn {
namespace {

std::vector<Device> devices_of(const segmenter::Plan& plan, Device own) {
  std::vector<Device> devices{own};
  for (const segmenter::Segment& segment : plan.segments) {
    if (std::ranges::count(devices, segment.device) == 0) devices.push_back(segment.device);
  }
  return devices;
}

/// Gives `planned` the plan for `graph`.
void plan_graph(exec::Planned& planned, const graph::Graph& graph, const CompileOptions& options) {
  const exec::Log log(options);
  graph::Graph optimized = passes::optimize(graph, [&](std::string_view pass, const graph::Graph& after) {
    if (log.wants("passes")) log.write("passes", fmt::format("after {}: {} nodes", pass, after.size()));
  });
  planner::Placement placement = planner::plan(std::move(optimized), options.device);
  planned.copies = std::move(placement.copies);
  const bool has_steps = std::ranges::count(graph.nodes, graph::Op::step, &graph::Node::op) > 0;
  const segmenter::Options rules{options.fuse, options.rng_order == RngOrder::definition, options.device};
  planned.plan = has_steps ? segmenter::one_kernel(std::move(placement.graph), options.device)
                           : segmenter::segment(std::move(placement.graph), rules);
}

/// `body` belongs to the caller's plan, and so outlives the result.
exec::BodyProgram compile_body(const graph::Body& body, bool is_step, const Program::State& caller,
                               const CompileOptions& options) {
  exec::Planned planned{nullptr, body.graph};
  plan_graph(planned, body.graph, options);
  exec::BodyProgram result{std::make_shared<Program::State>(std::move(planned), options, &caller), is_step,
                           body.parameters};
  for (int i = 0; i < body.parameters.size(); ++i) {
    if (body.parameters[i].kind == graph::Body::Source::Kind::scalar)
      result.parameters[i].number = find_scalar(caller.plan.graph, body.graph.parameters[i]);
  }
  for (int i = 0; i < body.outputs.size(); ++i) {
    if (!body.graph.outputs[i].updates) result.outputs.push_back(body.outputs[i]);
  }
  return result;
}

void compile_loops(Program::State& program, CompileOptions options) {
  for (int s = 0; s < program.plan.segments.size(); ++s) {
    const graph::Loop* loop = loop_of(program.plan.graph, program.plan.segments[s]);
    if (!loop) continue;
    options.device = program.plan.segments[s].device;
    program.loops[s].push_back(compile_body(loop->start, /*is_step=*/false, program, options));
    if (loop->step) program.loops[s].push_back(compile_body(*loop->step, /*is_step=*/true, program, options));
  }
}

bool uses_generator(const exec::BodyProgram& body) {
  return std::ranges::any_of(body.program->steps, &Program::State::Step::uses_generator);
}

}  // namespace

exec::Planned exec::plan_fusion(const Fusion& fusion, const CompileOptions& options) {
  const DefaultFloatMode mode;
  const ops::Builder& builder = ops::builder_of(fusion);
  const std::shared_ptr<const graph::Graph> source = outline_loops(builder, ops::Runner::interpreter);
  Planned result{source, *source, to_string(fusion), ops::lost_precision(builder)};
  if (result.source.outputs.empty() && result.source.customs.empty()) {
    fail(Error::Kind::fusion, "the fusion has no output and no update, so there is nothing to compute");
  }
  plan_graph(result, *outline_loops(builder, options.fuse ? ops::Runner::kernels : ops::Runner::segments), options);
  return result;
}

exec::Explanation exec::explain(const Program::State& program) {
  Explanation result = explain(program.plan, program.copies, program.binding.signature());
  for (const auto& [segment, bodies] : program.loops) {
    for (const BodyProgram& body : bodies) result.bodies[segment].push_back(explain(*body.program));
  }
  return result;
}

Program::State::State(exec::Planned planned, const CompileOptions& options, const State* caller)
    : exec::Planned(std::move(planned)),
      log(options),
      processor(options.cpu.empty() ? text_setting("NORN_CPU") : options.cpu),
      compilers({processor}),
      interpreter(backend::of(options.device).interpreter()),
      segments(interpreter ? std::span<segmenter::Segment>() : plan.segments),
      batches(interpreter ? std::span<segmenter::Batch>() : plan.batches),
      binding(source, plan, caller ? exec::Sizes::given : exec::Sizes::from_inputs),
      forms(plan, binding.slots()),
      devices(devices_of(plan, options.device)),
      arenas(segments, batches, binding, devices),
      steps(segments.size()),
      totals(caller ? caller->totals : std::make_shared<exec::Totals>()) {
  compile_loops(*this, options);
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
    if (loops.contains(s)) steps[s].uses_generator = std::ranges::any_of(loops[s], uses_generator);
  }
  if (!caller && log.wants("segments")) log.write("segments", to_string(exec::explain(*this), Format::text));
}

Program compile(const Fusion& fusion, const CompileOptions& options) {
  const DefaultFloatMode mode;
  return Program(std::make_shared<Program::State>(exec::plan_fusion(fusion, options), options));
}

}  // namespace norn

// The pipeline from a fusion to a plan, and the members of Program.
#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>

#include "backend/cpu/schedules/schedules.h"
#include "backend/cuda/schedules/schedules.h"
#include "backend/cuda/source.h"
#include "exec/call.h"
#include "exec/explanation.h"
#include "frontend/ops/builder.h"
#include "frontend/ops/lost_precision.h"
#include "graph/passes/passes.h"
#include "support/error.h"

namespace norn {
namespace exec {

Log::Log(const CompileOptions& options) : hook_(options.log) {
  if (const char* topics = std::getenv("NORN_LOG")) topics_ = fmt::format(",{},", topics);
}

bool Log::wants(std::string_view topic) const {
  return hook_ || (!topics_.empty() && topics_.find(fmt::format(",{},", topic)) != std::string::npos);
}

void Log::write(std::string_view topic, std::string_view text) const {
  for (std::size_t begin = 0, end = 0; begin < text.size(); begin = end + 1) {
    end = std::min(text.find('\n', begin), text.size());
    const std::string_view line = text.substr(begin, end - begin);
    hook_ ? hook_(topic, line) : void(std::fputs(fmt::format("norn {}: {}\n", topic, line).c_str(), stderr));
  }
}

Planned plan_fusion(const Fusion& fusion, const CompileOptions& options) {
  const DefaultFloatMode mode;
  const Log log(options);
  Planned result{ops::graph_of(fusion), to_string(fusion), ops::lost_precision(ops::builder_of(fusion))};
  if (result.source.outputs.empty() && result.source.customs.empty()) {
    fail(Error::Kind::fusion, "the fusion has no output and no update, so there is nothing to compute");
  }
  const graph::Graph optimized = passes::optimize(result.source, [&](std::string_view pass, const graph::Graph& graph) {
    if (log.wants("passes")) log.write("passes", fmt::format("after {}: {} nodes", pass, graph.size()));
  });
  planner::Placement placement = planner::plan(optimized, options.device);
  result.copies = std::move(placement.copies);
  result.plan =
      segmenter::segment(placement.graph, {options.fuse, options.rng_order == RngOrder::definition, options.device});
  return result;
}

}  // namespace exec

namespace {

using exec::Presence;
const RunOptions kNoOptions;

std::vector<Device> devices_of(const segmenter::Plan& plan, Device own) {
  std::vector<Device> devices{own};
  for (const segmenter::Segment& segment : plan.segments) {
    if (std::ranges::count(devices, segment.device) == 0) devices.push_back(segment.device);
  }
  return devices;
}

int parse_architecture(std::string_view text) {
  int number = text.empty() ? 90 : 0;
  if (text.starts_with("sm_") &&
      std::from_chars(text.data() + 3, text.data() + text.size(), number).ptr != text.data() + text.size())
    number = 0;
  if (number <= 0) fail(Error::Kind::argument, "'{}' is no architecture; expected one such as sm_90", text);
  return number;
}

void run_bound(exec::Call& call, const Program::State& program, List<Argument> arguments, List<TensorView> outputs) {
  call.bind_outputs(outputs);
  if (program.devices[0].kind != Device::Kind::reference) return call.run();
  call.check_random_source();
  call.interpret(arguments, outputs, call.take_positions());
}

}  // namespace

Program::State::State(exec::Planned planned, const CompileOptions& options)
    : exec::Planned(std::move(planned)),
      log(options),
      processor(cpu::Processor::named(options.cpu)),
      binding(source, plan),
      devices(devices_of(plan, options.device)),
      arenas(plan, binding, devices),
      steps(plan.segments.size()) {
  // Whether computing a node, and not loading it, reads the generator.
  std::vector<bool> reads_generator(plan.graph.size());
  for (graph::NodeId id = 0; id < plan.graph.size(); ++id) {
    const graph::Node& node = plan.graph[id];
    reads_generator[id] =
        node.op == graph::Op::generator_seed || node.op == graph::Op::generator_offset ||
        std::ranges::any_of(node.operands, [&](graph::NodeId x) { return reads_generator[x] && !plan.in_memory[x]; });
  }
  for (int s = 0; s < steps.size(); ++s) {
    steps[s].device = static_cast<int>(std::ranges::find(devices, plan.segments[s].device) - devices.begin());
    for (const segmenter::Member& member : plan.segments[s].members)
      steps[s].uses_generator |= reads_generator[member.node];
  }
  if (log.wants("segments"))
    log.write("segments", to_string(exec::explain(plan, copies, binding.signature()), Format::text));
}

Program compile(const Fusion& fusion, const CompileOptions& options) {
  return Program(std::make_shared<Program::State>(exec::plan_fusion(fusion, options), options));
}

const Signature& Program::signature() const { return state_->binding.signature(); }

Statistics Program::statistics() const {
  return {state_->compiled, state_->cache_hits, state_->launches, state_->transfers};
}

std::vector<Tensor> Program::run(List<Argument> arguments, const RunOptions& options) const {
  exec::Call call(*state_, arguments, Presence::memory, options);
  std::vector<Tensor> outputs;
  for (graph::NodeId node : state_->binding.results()) {
    const TensorView view = state_->binding.view(node, call.frame(), true);
    outputs.emplace_back(view.dtype, view.shape(), view.device, call.stream_of(view.device), options.allocator);
  }
  run_bound(call, *state_, arguments, std::vector<TensorView>(outputs.begin(), outputs.end()));
  return outputs;
}

void Program::run_into(List<Argument> arguments, List<TensorView> outputs, const RunOptions& options) const {
  exec::Call call(*state_, arguments, Presence::memory, options);
  run_bound(call, *state_, arguments, outputs);
}

std::vector<std::vector<std::int64_t>> Program::output_shapes(List<Argument> arguments) const {
  exec::Call call(*state_, arguments, Presence::shapes, kNoOptions);
  std::vector<std::vector<std::int64_t>> shapes;
  for (graph::NodeId node : state_->binding.results()) {
    const TensorView view = state_->binding.view(node, call.frame(), true);
    shapes.emplace_back(view.shape().begin(), view.shape().end());
  }
  return shapes;
}

std::size_t Program::workspace_bytes(List<Argument> arguments, List<TensorView> outputs) const {
  exec::Call call(*state_, arguments, Presence::devices, kNoOptions);
  call.bind_outputs(outputs);
  return call.choose_kernels();
}

void Program::prepare(List<Argument> arguments, List<TensorView> outputs) const {
  prepare(arguments, outputs, kNoOptions);
}

void Program::prepare(List<Argument> arguments, List<TensorView> outputs, const RunOptions& options) const {
  RunOptions compiling = options;
  compiling.compile = true;
  exec::Call call(*state_, arguments, Presence::devices, compiling);
  call.bind_outputs(outputs);
  call.choose_kernels();
  call.load_kernels();
}

std::vector<std::vector<std::int64_t>> Program::parameter_shapes(
    const std::vector<std::pair<std::string, std::vector<std::int64_t>>>& known) const {
  const graph::Graph& graph = state_->source;
  const sym::Solver& dims = state_->plan.graph.dims;
  std::vector<sym::Requirement> given;
  for (const auto& [name, sizes] : known) {
    const auto parameter = std::ranges::find(graph.parameters, name, &graph::Parameter::name);
    const std::optional<sym::Symbol> dim = dims.find(name);
    if (!dim && parameter == graph.parameters.end())
      fail(Error::Kind::argument, "the fusion has no input or dim named '{}'", name);
    const graph::Shape shape = dim ? graph::Shape{sym::Expr::symbol(*dim)} : graph[parameter->node].shape;
    if (shape.size() != sizes.size()) {
      fail(Error::Kind::argument, "input '{}' must have rank {}, as {}, but has rank {}", name, shape.size(),
           dims.to_string(shape), sizes.size());
    }
    for (int axis = 0; axis < shape.size(); ++axis) {
      given.push_back({{shape[axis], sym::Relation::eq, sizes[axis]},
                       dim ? fmt::format("dim '{}'", name) : fmt::format("axis {} of input '{}'", axis, name)});
    }
  }
  std::vector<graph::Shape> tensors;
  for (const graph::Node& node : graph.nodes) tensors.push_back(node.shape);
  const std::vector<std::int64_t> values = dims.typical(given, tensors);
  std::vector<std::vector<std::int64_t>> shapes;
  for (const Signature::Entry& entry : signature().parameters) {
    const bool is_dim = entry.kind == Signature::Entry::Kind::dim;
    const graph::Shape shape = is_dim ? graph::Shape{sym::Expr::symbol(*dims.find(entry.name))}
                                      : graph[graph.parameters[shapes.size()].node].shape;
    std::vector<std::int64_t>& sizes = shapes.emplace_back();
    for (const sym::Expr& size : shape)
      sizes.push_back(*sym::substitute(size, [&](sym::Symbol s) { return sym::Expr(values[s]); }).constant());
  }
  return shapes;
}

std::string Program::explain(Format format) const {
  return to_string(exec::explain(state_->plan, state_->copies, signature()), format);
}

std::string Program::emit(Stage stage, List<Argument> arguments, std::string_view architecture) const {
  if (stage == Stage::graph) return state_->text;
  if (stage == Stage::primitives) return to_string(state_->plan.graph);
  const int capability = parse_architecture(architecture);
  exec::Call call(*state_, arguments, Presence::shapes, kNoOptions);
  call.bind_outputs({});

  std::vector<lower::Launch> launches;
  std::string listing;
  for (int s = 0; s < state_->plan.segments.size(); ++s) {
    const segmenter::Segment& segment = state_->plan.segments[s];
    if (segment.kind != segmenter::Segment::Kind::kernel) continue;
    const bool for_cuda = stage == Stage::kernel ? exec::is_cuda(segment.device) : stage >= Stage::cuda;
    const lower::Target target = for_cuda ? cuda::target(capability) : state_->processor.target;
    for (lower::Launch& launch : (for_cuda ? cuda::schedule : cpu::schedule)(
                                     {state_->plan, segment, state_->binding.slots(), call.frame().slots}, target)
                                     .launches) {
      if (stage == Stage::kernel) listing += fmt::format("segment {}: {}", s, to_string(launch.function));
      launches.push_back(std::move(launch));
    }
  }
  if (stage == Stage::kernel) return listing;
  if (stage < Stage::cuda)
    return cpu::compile(launches, state_->processor, stage == Stage::llvm ? cpu::Output::llvm : cpu::Output::assembly);
  std::string source = cuda::source(launches);
  if (stage == Stage::cuda) return source;
  const cuda::Image image = cuda::compile(source, capability);
  if (stage == Stage::cubin && image.cubin.empty())
    fail(Error::Kind::device, "this NVRTC makes no cubin for sm_{}", capability);
  return stage == Stage::ptx ? image.ptx : image.cubin;
}

}  // namespace norn

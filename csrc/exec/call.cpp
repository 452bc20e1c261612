// Chooses kernels, allocates and launches.
#include "exec/call.h"

#include <norn/custom.h>

#include <algorithm>
#include <chrono>

#include "backend/cpu/schedules/schedules.h"
#include "backend/cuda/schedules/schedules.h"
#include "backend/cuda/source.h"
#include "backend/reference/interpreter.h"
#include "support/error.h"
#include "support/thread_pool.h"

namespace norn::exec {
namespace {

using segmenter::Segment;
constexpr Error::Kind kArgument = Error::Kind::argument;

// A custom operation may call a program in turn, so each thread has a stack of these.
thread_local int call_depth = 0;

// Calls `task` for each number, on the host's threads or Norn's, and throws the first failure.
void in_parallel(std::int64_t count, const RunOptions& options, const std::function<void(std::int64_t)>& task) {
  std::vector<std::exception_ptr> failures(count);
  auto guarded = [&](std::int64_t i) {
    try {
      const DefaultFloatMode mode;
      task(i);
    } catch (...) {
      failures[i] = std::current_exception();
    }
  };
  const auto call = [](void* context, std::int64_t i) { (*static_cast<decltype(guarded)*>(context))(i); };
  if (count == 1) {
    guarded(0);
  } else if (options.thread_pool) {
    options.thread_pool->parallel_for(count, call, &guarded);
  } else {
    parallel_for(options.threads > 0 ? options.threads : available_threads(), count, call, &guarded);
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace

Call::Memory& Call::take_memory() {
  thread_local std::deque<Memory> stack;
  if (call_depth == stack.size()) stack.emplace_back();
  return stack[call_depth];
}

Call::Call(Program::State& program, List<Argument> arguments, Presence presence, const RunOptions& options)
    : program_(program), options_(options), presence_(presence), memory_(take_memory()) {
  if (options.threads < 0) fail(kArgument, "threads must be 0 or more, but is {}", options.threads);
  program.binding.bind_arguments(arguments, presence, frame());
  ++call_depth;
}

Call::~Call() {
  memory_.sites.clear();
  if (staging_.memory) program_.staging.give_back(std::move(staging_));
  --call_depth;
}

Stream Call::stream_of(Device device) const {
  if (!is_cuda(device)) return nullptr;
  if (device == program_.devices[0]) return options_.stream;
  return device.ordinal < options_.other_streams.size() ? options_.other_streams[device.ordinal] : nullptr;
}

void Call::find_queues() {
  if (!memory_.sites.empty()) return;
  for (const Device device : program_.devices) memory_.sites.push_back({queue_for(device, stream_of(device))});
}

Kernel& Call::kernel_for(int segment) {
  Program::State::Step& step = program_.steps[segment];
  const auto matches = [&](const Kernel& kernel) { return kernel.mismatch(frame()) == nullptr; };
  if (Kernel* kernel = step.kernels.find(matches)) return *kernel;

  const Device device = program_.devices[step.device];
  const lower::Target target =
      is_cuda(device) ? cuda::target(cuda::driver().architecture(device)) : program_.processor.target;
  const lower::Slots& slots = program_.binding.slots();
  lower::Variant variant = (is_cuda(device) ? cuda::schedule : cpu::schedule)(
      {program_.plan, program_.plan.segments[segment], slots, frame().slots}, target);
  std::unique_lock lock(program_.new_kernel_mutex);
  if (Kernel* kernel = step.kernels.find(matches)) return *kernel;
  const Kernel* last = step.kernels.find([](const Kernel&) { return true; });
  Kernel& added = step.kernels.add(std::move(variant), slots.count);
  lock.unlock();
  if (program_.log.wants("recompiles")) {
    const std::string reason = last ? "the call differs from the last variant in " + last->mismatch(frame())->subject
                                    : "this is its first call";
    program_.log.write("recompiles", fmt::format("segment {} needs a new variant: {}", segment, reason));
  }
  return added;
}

std::int64_t Call::choose_kernels() {
  if (program_.devices[0].kind == Device::Kind::reference) return 0;
  find_queues();
  memory_.kernels.assign(program_.plan.segments.size(), nullptr);
  frame().slots[program_.binding.slots().partials] = 0;
  for (int d = 0; d < memory_.sites.size(); ++d)
    memory_.sites[d].temporary_bytes = program_.arenas.on_device[d].place(0, frame());
  for (int s = 0; s < memory_.kernels.size(); ++s) {
    if (program_.plan.segments[s].kind != Segment::Kind::kernel) continue;
    Site& site = memory_.sites[program_.steps[s].device];
    memory_.kernels[s] = &kernel_for(s);
    site.partial_bytes = std::max(site.partial_bytes, memory_.kernels[s]->measure(frame(), is_cuda(site.queue.device)));
  }
  return memory_.sites[0].temporary_bytes + memory_.sites[0].partial_bytes;
}

void Call::load_kernels() {
  if (program_.devices[0].kind == Device::Kind::reference) return;
  const auto queue = [&](int segment) -> const cuda::Queue& {
    return memory_.sites[program_.steps[segment].device].queue;
  };
  std::vector<int> missing;
  for (int s = 0; s < memory_.kernels.size(); ++s) {
    if (memory_.kernels[s] && !memory_.kernels[s]->is_loaded(queue(s))) missing.push_back(s);
  }
  if (missing.empty()) return;
  if (!options_.compile)
    fail(kArgument,
         "segment {} needs a kernel that is not loaded, and this run may not compile; call Program::prepare or "
         "norn_prepare first",
         missing[0]);
  in_parallel(std::ssize(missing), options_, [&](std::int64_t i) {
    memory_.kernels[missing[i]]->load(queue(missing[i]), program_.processor, program_.compiled, program_.cache_hits);
  });
}

void Call::check_random_source() {
  const RandomState* state = options_.random_state;
  const bool on_device = options_.capture || (state && (state->device_seed || state->device_offset));
  const bool draws = program_.plan.graph.positions > 0;
  if (draws && !options_.generator && !state && !options_.capture)
    fail(kArgument, "the fusion has draws without a key, so the run needs a generator or a random state");
  if (state && state->offset % 4 != 0)
    fail(kArgument, "the random state's offset must be a multiple of 4, but is {}", state->offset);

  const Device device = program_.devices[0];
  if (options_.capture && options_.capture->state().device != device) {
    fail(kArgument, "the Capture is for {}, but the program is for {}", to_string(options_.capture->state().device),
         to_string(device));
  }
  if (!is_cuda(device)) {
    if (on_device)
      fail(kArgument, "the random state is in device memory, but the program is for {}", to_string(device));
    return;
  }
  for (int s = 0; on_device && s < program_.steps.size(); ++s) {
    if (!program_.steps[s].uses_generator || program_.steps[s].device == 0) continue;
    fail(kArgument, "the random state is on {}, but segment {} draws on {}", to_string(device), s,
         to_string(program_.plan.segments[s].device));
  }
  if (!draws && !options_.capture && program_.devices.size() == 1) return;
  find_queues();
  const bool capturing = cuda::driver().is_capturing(memory_.sites[0].queue);
  if (options_.capture && !capturing) fail(kArgument, "the run has a Capture, but its stream is not capturing");
  if (capturing && program_.devices.size() > 1) {
    fail(kArgument, "a run on both {} and {} cannot be captured in a CUDA graph", to_string(device),
         to_string(program_.devices[1]));
  }
  if (capturing && draws && !state && !options_.capture) {
    fail(kArgument,
         "the stream is capturing, so every replay would repeat the generator's draws; give each draw a key "
         "that is made from an input tensor, and change that tensor between replays. Or, in C or C++, pass a random "
         "state with device_seed and device_offset, or in C++ a Capture");
  }
}

RandomState Call::take_positions() {
  const std::uint64_t positions = program_.plan.graph.positions;
  if (options_.capture) {
    Capture::State& capture = options_.capture->state();
    capture.check_alive();
    const std::lock_guard lock(capture.mutex);
    capture.programs.push_back(program_.shared_from_this());
    const auto* words = static_cast<const std::uint64_t*>(capture.words.get());
    return {0, 4 * capture.positions.fetch_add(positions), words, words + 1};
  }
  if (options_.random_state) return *options_.random_state;
  return positions ? RandomState{options_.generator->seed(), options_.generator->reserve(positions)} : RandomState{};
}

void Call::allocate() {
  for (int d = 0; d < memory_.sites.size(); ++d) {
    Site& site = memory_.sites[d];
    const std::size_t bytes = site.temporary_bytes + site.partial_bytes;
    if (bytes == 0) continue;
    auto base = reinterpret_cast<std::uintptr_t>(d == 0 ? options_.workspace : nullptr);
    if (base == 0) {
      site.allocation = Allocation(bytes, site.queue, options_.allocator);
      base = reinterpret_cast<std::uintptr_t>(site.allocation.data());
    } else {
      if (options_.workspace_bytes < bytes)
        fail(kArgument, "the workspace has {} bytes, but this call needs {}", options_.workspace_bytes, bytes);
      if (base % kRequiredAlignment != 0)
        fail(kArgument, "the workspace is not aligned to {} bytes", kRequiredAlignment);
      for (const Frame::Tensor& tensor : frame().tensors) {
        if (same_memory(tensor.view->device, site.queue.device) && tensor.footprint.meets({base, base + bytes})) {
          fail(kArgument, "the workspace overlaps {}", *tensor.name);
        }
      }
    }
    site.partials = static_cast<std::intptr_t>(base) +
                    program_.arenas.on_device[d].place(static_cast<std::intptr_t>(base), frame());
  }
  if (program_.arenas.staged.empty()) return;
  const Site& gpu = *std::ranges::find_if(memory_.sites, [](const Site& site) { return is_cuda(site.queue.device); });
  staging_ = program_.staging.take(program_.arenas.staged.place(0, frame()), gpu.queue);
  program_.arenas.staged.place(reinterpret_cast<std::intptr_t>(staging_.memory.get()), frame());
}

void Call::run() {
  check_random_source();
  choose_kernels();
  load_kernels();
  allocate();

  const RandomState state = take_positions();
  const lower::Slots& slots = program_.binding.slots();
  frame().slots[slots.seed] = static_cast<std::int64_t>(state.device_seed ? 0 : state.seed);
  frame().slots[slots.offset] = static_cast<std::int64_t>(state.offset);
  frame().slots[slots.seed_address] = reinterpret_cast<std::intptr_t>(state.device_seed);
  frame().slots[slots.offset_address] = reinterpret_cast<std::intptr_t>(state.device_offset);

  for (int s = 0; s < program_.plan.segments.size(); ++s) {
    const Segment& segment = program_.plan.segments[s];
    for (const segmenter::Dependency& dependency : segment.after) {
      if (const auto download = downloads_.extract(dependency.segment)) cuda::driver().wait_on_host(download.mapped());
    }
    switch (segment.kind) {
      case Segment::Kind::kernel: run_kernel(s); break;
      case Segment::Kind::custom: run_custom(s); break;
      case Segment::Kind::transfer: run_transfer(s); break;
    }
  }
}

template <class Body>
void Call::timed(int segment, bool counts_bytes, const cuda::Queue& queue, Body body) {
  if (!options_.timings) return body();
  Timing timing{segment};
  if (is_cuda(queue.device)) {
    cuda::Driver& driver = cuda::driver();
    const cuda::Event start = driver.record(queue, true);
    body();
    const cuda::Event stop = driver.record(queue, true);
    driver.wait_on_host(stop);
    timing.milliseconds = driver.milliseconds(start, stop);
  } else {
    const auto start = std::chrono::steady_clock::now();
    body();
    timing.milliseconds = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  }
  if (counts_bytes) {
    const Segment& own = program_.plan.segments[segment];
    for (graph::NodeId id : own.reads) timing.bytes += program_.binding.bytes(id, frame());
    for (const segmenter::Member& member : own.members)
      timing.bytes += member.stored ? program_.binding.bytes(member.node, frame()) : 0;
  }
  options_.timings->push_back(timing);
}

void Call::run_kernel(int segment) {
  const Kernel& kernel = *memory_.kernels[segment];
  const Site& site = memory_.sites[program_.steps[segment].device];
  // A lone kernel's arguments are still in the frame, unless they hold addresses that were not known then.
  if (memory_.kernels.size() > 1 || site.partial_bytes > 0) {
    frame().slots[program_.binding.slots().partials] = site.partials;
    kernel.measure(frame(), is_cuda(site.queue.device));
  }
  const int count = static_cast<int>(kernel.variant().launches.size());
  for (int i = 0; i < count; ++i)
    timed(segment, i == 0, site.queue, [&] { kernel.launch(i, frame(), site.queue, options_); });
  program_.launches.fetch_add(count, std::memory_order_relaxed);
}

void Call::run_custom(int segment) {
  const graph::Graph& graph = program_.plan.graph;
  const std::vector<segmenter::Member>& members = program_.plan.segments[segment].members;
  const graph::Node& node = graph[members[0].node];
  const graph::Custom& custom = graph.customs[node.value];
  const cuda::Queue& queue = memory_.sites[program_.steps[segment].device].queue;
  std::vector<TensorView>&inputs = memory_.custom_inputs, &outputs = memory_.custom_outputs;
  inputs.clear();
  outputs.resize(members.size() - 1);
  for (graph::NodeId operand : node.operands) inputs.push_back(program_.binding.view(operand, frame()));
  for (const segmenter::Member& member : std::span(members).subspan(1))
    outputs.at(graph[member.node].value) = program_.binding.view(member.node, frame());

  const auto call = [&] {
    try {
      (is_cuda(queue.device) ? custom.op->cuda : custom.op->cpu)({inputs, outputs, queue.device, queue.stream});
    } catch (const std::exception& error) {
      fail(Error::Kind::callback, "custom operation '{}' failed: {}", custom.name, error.what());
    } catch (...) {
      fail(Error::Kind::callback, "custom operation '{}' failed", custom.name);
    }
  };
  timed(segment, true, queue,
        [&] { is_cuda(queue.device) ? cuda::driver().in_context(queue, std::cref(call)) : call(); });
}

void Call::run_transfer(int segment) {
  const Segment& own = program_.plan.segments[segment];
  const TensorView from = program_.binding.view(own.reads[0], frame()),
                   to = program_.binding.view(own.members[0].node, frame());
  const std::int64_t bytes = program_.binding.bytes(own.reads[0], frame());
  const auto queue_of = [&](Device device) -> const cuda::Queue& {
    return memory_.sites[std::ranges::find(program_.devices, device) - program_.devices.begin()].queue;
  };
  program_.transfers.fetch_add(1, std::memory_order_relaxed);
  if (bytes == 0) return;
  cuda::Driver& driver = cuda::driver();
  const cuda::Queue& queue = queue_of(is_cuda(to.device) ? to.device : from.device);
  timed(segment, true, queue, [&] {
    if (is_cuda(to.device) && is_cuda(from.device))
      return driver.copy(queue, to.data, queue_of(from.device), from.data, bytes);
    is_cuda(to.device) ? driver.upload(queue, to.data, from.data, bytes)
                       : driver.download(queue, to.data, from.data, bytes);
    staging_.copies.push_back(driver.record(queue));
    if (!is_cuda(to.device)) downloads_[segment] = staging_.copies.back();
  });
}

void Call::interpret(List<Argument> arguments, List<TensorView> outputs, const RandomState& state,
                     CheckReport* report) {
  const graph::Graph& graph = program_.source;
  std::vector<reference::Argument> values;
  for (int i = 0; i < graph.parameters.size(); ++i) {
    if (arguments[i].kind == Argument::Kind::tensor) {
      values.emplace_back(arguments[i].tensor);
    } else {
      values.emplace_back(static_cast<Bits>(
          frame().slots[program_.binding.slots().scalars.at(program_.plan.graph.parameters[i].node)]));
    }
  }
  std::vector<TensorView> targets;
  auto next = outputs.begin();
  for (const graph::Output& output : graph.outputs)
    targets.push_back(output.updates ? arguments[*output.updates].tensor : *next++);
  reference::run(graph,
                 {std::span(frame().slots).first(program_.plan.graph.dims.symbol_count()), values, targets, state.seed,
                  state.offset, report ? &report->warnings : nullptr, report ? &report->failures : nullptr});
}

}  // namespace norn::exec

// Runs a call's segments: kernels, custom operations and copies between devices.
#include <algorithm>

#include "exec/call.h"
#include "support/error.h"

namespace norn::exec {

using segmenter::Segment;

void Call::run_segments() {
  for (int s = 0; s < program_.segments.size(); ++s) {
    const Segment& segment = program_.segments[s];
    for (const segmenter::Dependency& dependency : segment.after) {
      if (const auto download = downloads_.extract(dependency.segment)) download.mapped()->wait();
    }
    switch (segment.kind) {
      case Segment::Kind::kernel: run_kernel(s); break;
      case Segment::Kind::custom: run_custom(s); break;
      case Segment::Kind::transfer: run_transfer(s); break;
    }
  }
}

template <class Body>
void Call::timed(int segment, bool counts_bytes, const backend::Queue& queue, const Body& body) {
  if (!options_.timings) return body();
  Timing timing{segment, queue.backend->time(queue, std::cref(body))};
  if (counts_bytes) {
    const Segment& own = program_.segments[segment];
    for (graph::NodeId id : own.reads) timing.bytes += program_.binding.bytes(id, frame());
    for (const segmenter::Member& member : own.members)
      timing.bytes += member.stored ? program_.binding.bytes(member.node, frame()) : 0;
  }
  options_.timings->push_back(timing);
}

void Call::run_kernel(int segment) {
  const Kernel& kernel = *memory_.kernels[segment];
  const Site& site = site_of(segment);
  // A lone kernel's arguments are still in the frame, unless they hold addresses that were not known then.
  if (memory_.kernels.size() > 1 || site.partial_bytes > 0) {
    frame().slots[program_.binding.slots().partials] = site.partials;
    kernel.measure(frame());
  }
  const int count = static_cast<int>(kernel.variant().launches.size());
  for (int i = 0; i < count; ++i)
    timed(segment, i == 0, site.queue, [&] { kernel.launch(i, frame(), site.queue, options_); });
  program_.launches.fetch_add(count, std::memory_order_relaxed);
}

void Call::run_custom(int segment) {
  const graph::Graph& graph = program_.plan.graph;
  const std::vector<segmenter::Member>& members = program_.segments[segment].members;
  const graph::Node& node = graph[members[0].node];
  const graph::Custom& custom = graph.customs[node.value];
  const backend::Queue& queue = site_of(segment).queue;
  std::vector<TensorView>&inputs = memory_.custom_inputs, &outputs = memory_.custom_outputs;
  inputs.clear();
  outputs.resize(members.size() - 1);
  for (graph::NodeId operand : node.operands) inputs.push_back(program_.binding.view(operand, frame()));
  for (const segmenter::Member& member : std::span(members).subspan(1))
    outputs.at(graph[member.node].value) = program_.binding.view(member.node, frame());

  const auto call = [&] {
    try {
      queue.backend->callback (*custom.op)({inputs, outputs, queue.device, queue.stream});
    } catch (const std::exception& error) {
      fail(Error::Kind::callback, "custom operation '{}' failed: {}", custom.name, error.what());
    } catch (...) {
      fail(Error::Kind::callback, "custom operation '{}' failed", custom.name);
    }
  };
  timed(segment, true, queue, [&] { queue.backend->in_context(queue, std::cref(call)); });
}

void Call::run_transfer(int segment) {
  const Segment& own = program_.segments[segment];
  const TensorView from = program_.binding.view(own.reads[0], frame()),
                   to = program_.binding.view(own.members[0].node, frame());
  const std::size_t bytes = program_.binding.bytes(own.reads[0], frame());
  const auto queue_of = [&](Device device) -> const backend::Queue& {
    return memory_.sites[std::ranges::find(program_.devices, device) - program_.devices.begin()].queue;
  };
  program_.transfers.fetch_add(1, std::memory_order_relaxed);
  if (bytes == 0) return;
  const backend::Transfer transfer{queue_of(to.device), to.data, queue_of(from.device), from.data, bytes};
  const backend::Queue& carrier = backend::carrier(transfer.to_queue, transfer.from_queue);
  timed(segment, true, carrier, [&] {
    const std::shared_ptr<const backend::Event> done = carrier.backend->copy(transfer);
    if (!done) return;
    staging_.copies.push_back(done);
    // The carrier's own later work is in order already.
    if (carrier.device != to.device) downloads_[segment] = done;
  });
}

}  // namespace norn::exec

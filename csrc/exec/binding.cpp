// Checks and binds a call.
#include "exec/binding.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "backend/backend.h"
#include "graph/primitives/loops.h"
#include "support/error.h"

namespace norn::exec {
namespace {

using graph::NodeId;
using graph::Op;
using Kind = Signature::Entry::Kind;
constexpr Error::Kind kArgument = Error::Kind::argument;

Device memory_of(const graph::Node& node) { return backend::memory_of(node.place.device()); }

sym::Binder make_binder(const graph::Graph& declared, const sym::Solver& dims) {
  std::vector<sym::Binder::Input> inputs;
  for (const graph::Parameter& parameter : declared.parameters) {
    if (declared[parameter.node].op == Op::input) inputs.push_back({parameter.name, declared[parameter.node].shape});
  }
  return {dims, std::move(inputs)};
}

Bits number(const Argument& argument, const Signature::Entry& entry) {
  const char* role = entry.kind == Kind::dim ? "dim" : "scalar";
  if (argument.kind == Argument::Kind::tensor)
    fail(kArgument, "{} '{}' takes a number, but got a tensor", role, entry.name);
  const DType given = argument.kind == Argument::Kind::real             ? f64
                      : argument.kind == Argument::Kind::signed_integer ? i64
                                                                        : u64;
  const Bits bits =
      given == entry.dtype ? argument.bits : graph::evaluator(Op::cast, given, entry.dtype)(argument.bits, 0, 0);
  if (is_float(entry.dtype)) return bits;
  const bool negative = given == i64 && static_cast<std::int64_t>(argument.bits) < 0;
  const std::int64_t kept = to_int64(bits, entry.dtype);
  if (given == f64 || kept != static_cast<std::int64_t>(argument.bits) ||
      negative != (is_signed(entry.dtype) && kept < 0)) {
    fail(kArgument, "{} '{}' takes {} of type {}, but got {}{}", role, entry.name,
         entry.dtype == boolean ? "a value" : "an integer", to_string(entry.dtype), given == f64 ? "the float " : "",
         graph::format_element(argument.bits, given));
  }
  return bits;
}

// Writes the strides of a tensor that has elements, and gives its layout.
std::int64_t bind_strides(const lower::Slots::Tensor& tensor, std::span<const std::int64_t> sizes,
                          const std::int64_t* strides, std::int64_t* slots) {
  std::int64_t expected = 1, layout = lower::kAnyStrides;
  bool row_major = true;
  for (int axis = static_cast<int>(sizes.size()) - 1; axis >= 0; --axis) {
    // The stride of an axis with one element means nothing, and must not ask for a variant.
    const std::int64_t stride = slots[tensor.stride(axis)] = sizes[axis] == 1 ? 0 : strides[axis];
    const bool is_last = axis + 1 == sizes.size();
    if (sizes[axis] == 1) continue;
    row_major = row_major && stride == expected;
    expected *= sizes[axis];
    if (layout == lower::kAnyStrides && stride == 1) layout = axis;
    if (is_last && stride == 0) layout = lower::kLastAxisRepeats;
  }
  return row_major ? lower::kRowMajor : layout;
}

}  // namespace

Binding::Binding(const graph::Graph& declared, const segmenter::Plan& plan, Sizes sizes)
    : plan_(plan),
      source_of_sizes_(sizes),
      binder_(sizes == Sizes::given ? sym::Binder(plan.graph.dims, {}) : make_binder(declared, plan.graph.dims)),
      sizes_(binder_.slot_count()) {
  assign_slots();
  describe(declared);
}

void Binding::assign_slots() {
  const graph::Graph& graph = plan_.graph;
  std::vector<NodeId> temporaries;
  for (const segmenter::Segment& segment : plan_.segments) {
    for (const segmenter::Member& member : segment.members) {
      if (member.stored && graph[member.node].op != Op::custom) temporaries.push_back(member.node);
    }
  }
  for (const segmenter::Piece& piece : plan_.pieces) {
    if (temporaries.back() != piece.whole) temporaries.push_back(piece.whole);
    PartShape& shape = part_shapes_.emplace_back();
    for (const sym::Expr& position : piece.origin) shape.origin.push_back(sizes_.add(position));
  }
  const auto measure = [&](NodeId id) {
    Extent& extent = extents_[id];
    for (const sym::Expr& size : graph[id].shape) extent.sizes.push_back(sizes_.add(size));
    extent.bytes = sizes_.add(sym::product(graph[id].shape) * byte_width(graph[id].dtype));
  };
  std::ranges::for_each(temporaries, measure);
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].op == Op::input) measure(id);
    if (graph[id].op == Op::dim) slots_.scalars[id] = sizes_.add(graph[id].sizes[0]);
    if (graph[id].op == Op::custom && graph.customs[graph[id].value].loop)
      step_counts_[id] = sizes_.add(graph.customs[graph[id].value].loop->count);
    // No buffer need hold these, but a kernel counts them.
    if (is(graph[id].op, graph::OpClass::reduction)) sizes_.add(sym::product(graph[graph[id].operands[0]].shape));
  }

  int& next = slots_.count = sizes_.end();
  for (sym::Symbol* slot : {&slots_.seed, &slots_.seed_address, &slots_.offset_address, &slots_.partials})
    *slot = next++;
  slots_.offset = std::exchange(next, next + static_cast<int>(graph.positions));
  const auto add_view = [&](NodeId id, std::string name) {
    slots_.tensors[id] = {next, next + 1, std::move(name)};
    next += 3 + static_cast<int>(graph[id].shape.size());
  };
  for (const graph::Parameter& parameter : graph.parameters) {
    if (graph[parameter.node].op == Op::input) add_view(parameter.node, fmt::format("input '{}'", parameter.name));
  }
  for (const graph::Output& output : graph.outputs) {
    if (output.updates) {
      slots_.tensors[output.node] = slots_.tensors.at(graph.parameters[*output.updates].node);
      slots_.tensors[output.node].updates = true;
    } else {
      add_view(output.node, fmt::format("output '{}'", output.name));
      results_.push_back(output.node);
    }
  }
  for (const segmenter::Piece& piece : plan_.pieces) add_view(piece.node, "a piece");
  // A scatter and its first operand are one tensor, which is the caller's if the last of a chain is.
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    if (graph[id].op != Op::scatter) continue;
    if (!slots_.tensors.contains(id)) slots_.tensors[id] = {next++, {}, "a temporary"};
    slots_.tensors.try_emplace(graph[id].operands[0], slots_.tensors.at(id));
  }
  for (NodeId id : temporaries) {
    if (!slots_.tensors.contains(id)) slots_.tensors[id] = {next++, {}, "a temporary"};
  }
  for (int i = 0; i < plan_.pieces.size(); ++i) {
    const segmenter::Piece& piece = plan_.pieces[i];
    parts_.push_back(
        {piece.node, piece.whole, &slots_.tensors.at(piece.node), &slots_.tensors.at(piece.whole), next++});
    part_shapes_[i].extent = &extents_.at(piece.node);
    part_shapes_[i].whole = &extents_.at(piece.whole);
    part_shapes_[i].element_bytes = byte_width(graph[piece.node].dtype);
  }

  const auto slot_of = [&](NodeId id) {
    const auto [entry, is_new] = slots_.scalars.try_emplace(id, next);
    if (is_new) ++next;
    if (is_new && graph[id].op == Op::constant) constants_.emplace_back(entry->second, graph[id].value);
    return entry->second;
  };
  for (NodeId id = 0; id < graph.size(); ++id) {
    const graph::Node& node = graph[id];
    if (node.op == Op::generator_seed) slots_.scalars[id] = slots_.seed;
    if (node.op == Op::generator_offset) slots_.scalars[id] = slots_.offset + static_cast<int>(node.value);
    if (!plan_.host_scalar[id] || node.op == Op::constant) continue;
    ScalarStep step{.result = slot_of(id)};
    if (node.operands.empty()) continue;
    step.function = graph::evaluator(node.op, graph[node.operands.back()].dtype, node.dtype);
    for (int i = 0; i < node.operands.size(); ++i) step.operands[i] = slot_of(node.operands[i]);
    scalar_steps_.push_back(step);
  }
  for (const graph::Check& check : graph.checks) {
    slot_of(check.condition);
    std::ranges::for_each(check.shown, slot_of);
  }
}

void Binding::describe(const graph::Graph& declared) {
  const graph::Graph& graph = plan_.graph;
  const auto entry = [&](const std::string& name, NodeId id, const graph::Shape& shape) {
    const graph::Node& node = graph[id];
    Signature::Entry result{name, node.op == Op::scalar ? Kind::scalar : Kind::tensor, node.dtype, {}, memory_of(node)};
    for (const sym::Expr& size : shape) result.shape.push_back(graph.dims.to_string(size));
    return result;
  };
  for (int i = 0; i < graph.parameters.size(); ++i) {
    const graph::Parameter& parameter = graph.parameters[i];
    signature_.parameters.push_back(entry(parameter.name, parameter.node, declared[declared.parameters[i].node].shape));
  }
  for (sym::Symbol dim : binder_.free_dims()) signature_.parameters.push_back({graph.dims.name(dim), Kind::dim, i64});
  for (const graph::Output& output : graph.outputs) {
    if (output.updates) {
      signature_.parameters[*output.updates].updated = true;
    } else {
      signature_.outputs.push_back(entry(output.name, output.node, graph[output.node].shape));
    }
  }
  if (source_of_sizes_ == Sizes::from_inputs) signature_.requirements = graph.dims.simplest_requirements();
  signature_.positions = graph.positions;

  const auto tensor_port = [&](const Signature::Entry& own, NodeId id) {
    return Port{&own, &slots_.tensors.at(id), &extents_.at(id)};
  };
  for (int i = 0; i < signature_.parameters.size(); ++i) {
    const Signature::Entry& own = signature_.parameters[i];
    if (own.kind == Kind::tensor) {
      parameters_.push_back(tensor_port(own, graph.parameters[i].node));
    } else {
      parameters_.push_back(
          {.entry = &own, .scalar = own.kind == Kind::scalar ? slots_.scalars.at(graph.parameters[i].node) : 0});
    }
  }
  for (int i = 0; i < results_.size(); ++i) outputs_.push_back(tensor_port(signature_.outputs[i], results_[i]));
}

void Binding::bind_tensor(const Port& port, const TensorView& view, bool written, Presence presence,
                          Frame& frame) const {
  const Signature::Entry& entry = *port.entry;
  const std::string& name = port.tensor->name;
  if (view.dtype != entry.dtype)
    fail(kArgument, "{} must have dtype {}, but has {}", name, to_string(entry.dtype), to_string(view.dtype));
  if (view.rank != entry.shape.size()) {
    fail(kArgument, "{} must have rank {}, as [{}], but has rank {}", name, entry.shape.size(),
         fmt::join(entry.shape, ", "), view.rank);
  }
  if (presence >= Presence::devices && !backend::same_memory(view.device, entry.device)) {
    fail(kArgument, "{} must be on {}, but is on {}", name, to_string(entry.device), to_string(view.device));
  }
  const Footprint span = footprint(view, name);
  const auto address = reinterpret_cast<std::intptr_t>(view.data);
  const int bytes = byte_width(view.dtype);
  const bool empty = span.begin == span.end;
  if (presence == Presence::memory && !empty) {
    if (address == 0) fail(kArgument, "{} has a null pointer", name);
    // A GPU would fault on such an address.
    if (address & (bytes - 1) && entry.device != Device::cpu())
      fail(kArgument, "the address of {} is no multiple of its {}-byte elements", name, bytes);
  }

  std::int64_t* const slots = frame.slots.data();
  slots[port.tensor->address] = empty ? 0 : address;
  const std::int64_t layout = slots[*port.tensor->layout] =
      empty ? lower::kRowMajor : bind_strides(*port.tensor, view.shape(), std::data(view.strides), slots);
  slots[port.tensor->reach()] = static_cast<std::int64_t>(span.end - span.begin) >> std::countr_zero<unsigned>(bytes);
  CallTensor& bound = frame.tensors.emplace_back(&view, &name);
  bound.footprint.begin = span.begin;
  bound.footprint.end = span.end;
  bound.written = written;
  bound.row_major = layout == lower::kRowMajor;
}

void Binding::bind_arguments(List<Argument> arguments, Presence presence, Frame& frame) const {
  if (arguments.size() != parameters_.size()) {
    std::vector<std::string_view> names;
    for (const Signature::Entry& entry : signature_.parameters) names.push_back(entry.name);
    fail(kArgument, "expected {} argument{} ({}), but got {}", names.size(), names.size() == 1 ? "" : "s",
         fmt::join(names, ", "), arguments.size());
  }
  if (frame.slots.size() < slots_.count) frame.slots.resize(slots_.count);
  frame.tensors.clear();
  frame.sizes.clear();
  frame.free_dims.clear();
  for (int i = 0; i < parameters_.size(); ++i) {
    const Port& port = parameters_[i];
    const Argument& argument = arguments[i];
    if (port.entry->kind == Kind::dim) {
      frame.free_dims.push_back(static_cast<std::int64_t>(number(argument, *port.entry)));
    } else if (port.entry->kind == Kind::scalar) {
      frame.slots[port.scalar] = static_cast<std::int64_t>(number(argument, *port.entry));
    } else {
      if (argument.kind != Argument::Kind::tensor)
        fail(kArgument, "{} takes a tensor, but got a number", port.tensor->name);
      bind_tensor(port, argument.tensor, port.entry->updated, presence, frame);
      for (const std::int64_t size : argument.tensor.shape()) frame.sizes.push_back(size);
    }
  }
  if (source_of_sizes_ == Sizes::given) frame.sizes.clear();
  binder_.bind(frame.sizes, frame.free_dims, frame.slots.data());
  if (!sizes_.run(frame.slots.data()))
    fail(kArgument, "the sizes are too large: a tensor would have more than 2^63 bytes or elements");
  compute_scalars(frame);
}

void Binding::compute_scalars(Frame& frame) const {
  auto* const slots = reinterpret_cast<Bits*>(frame.slots.data());
  for (const auto& [slot, bits] : constants_) slots[slot] = bits;
  for (const ScalarStep& step : scalar_steps_) {
    slots[step.result] = step.function(slots[step.operands[0]], slots[step.operands[1]], slots[step.operands[2]]);
  }
  for (const graph::Check& check : plan_.graph.checks) {
    if (slots[slots_.scalars.at(check.condition)]) continue;
    std::vector<std::string> values;
    for (NodeId id : check.shown)
      values.push_back(graph::format_element(slots[slots_.scalars.at(id)], plan_.graph[id].dtype));
    fail(kArgument, "{}{}{}", check.message, values.empty() ? "" : ", but got ", fmt::join(values, " and "));
  }
}

void Binding::bind_outputs(List<TensorView> outputs, Presence presence, Frame& frame) const {
  if (outputs.empty() && presence != Presence::memory) {
    for (const Port& port : outputs_) {
      frame.slots[port.tensor->address] = 0;
      frame.slots[*port.tensor->layout] = lower::kRowMajor;
    }
    return bind_pieces(frame);
  }
  if (outputs.size() != outputs_.size())
    fail(kArgument, "expected {} output{}, but got {}", outputs_.size(), outputs_.size() == 1 ? "" : "s",
         outputs.size());
  for (int i = 0; i < outputs_.size(); ++i) {
    const Port& port = outputs_[i];
    bind_tensor(port, outputs[i], true, presence, frame);
    for (int axis = 0; axis < outputs[i].rank; ++axis) {
      const std::int64_t size = frame.slots[port.extent->sizes[axis]];
      if (outputs[i].sizes[axis] == size) continue;
      fail(kArgument, "axis {} of {} must have size {} ({}), but has {}", axis, port.tensor->name, size,
           port.entry->shape[axis], outputs[i].sizes[axis]);
    }
  }
  if (presence == Presence::memory) frame.check_overlap(frame.tensors);
  bind_pieces(frame);
}

void Binding::bind_pieces(Frame& frame) const {
  std::int64_t* const slots = frame.slots.data();
  for (int i = 0; i < parts_.size(); ++i) {
    const lower::Slots::Tensor *tensor = parts_[i].tensor, *whole = parts_[i].whole;
    const int distance = parts_[i].distance;
    const PartShape& shape = part_shapes_[i];
    slots[distance] = slots[tensor->reach()] = 0;
    slots[*tensor->layout] = lower::kRowMajor;
    if (slots[shape.extent->bytes] > 0) {
      const bool is_strided = whole->layout && slots[*whole->layout] != lower::kRowMajor;
      std::array<std::int64_t, kMaxRank> sizes{}, strides{};
      std::int64_t packed = 1, reach = 1;
      for (int axis = static_cast<int>(shape.origin.size()) - 1; axis >= 0; --axis) {
        sizes[axis] = slots[shape.extent->sizes[axis]];
        strides[axis] = is_strided ? slots[whole->stride(axis)] : packed;
        packed *= slots[shape.whole->sizes[axis]];
        slots[distance] += slots[shape.origin[axis]] * strides[axis] * shape.element_bytes;
        reach += (sizes[axis] - 1) * std::abs(strides[axis]);
      }
      slots[tensor->reach()] = reach;
      slots[*tensor->layout] =
          bind_strides(*tensor, std::span(sizes).first(shape.origin.size()), strides.data(), slots);
    }
    // A temporary has no address yet. Any aligned one gives guards the same answers.
    slots[tensor->address] = (whole->layout ? slots[whole->address] : 0) + slots[distance];
  }
}

TensorView Binding::view(NodeId node, const Frame& frame, bool unbound) const {
  const lower::Slots::Tensor& tensor = slots_.tensors.at(node);
  const std::vector<int>& size_slots = extents_.at(node).sizes;
  std::array<std::int64_t, kMaxRank> sizes{};
  std::ranges::transform(size_slots, sizes.begin(), [&](int slot) { return frame.slots[slot]; });
  TensorView result(unbound ? nullptr : reinterpret_cast<void*>(frame.slots[tensor.address]), plan_.graph[node].dtype,
                    {sizes.data(), size_slots.size()}, memory_of(plan_.graph[node]));
  if (!unbound && tensor.layout && frame.slots[*tensor.layout] != lower::kRowMajor) {
    for (int axis = 0; axis < result.rank; ++axis) result.strides[axis] = frame.slots[tensor.stride(axis)];
  }
  return result;
}

}  // namespace norn::exec

// Copies a segment out of its plan, numbering nodes and slots in the order in which it meets them.
#include "lower/form.h"

#include <algorithm>
#include <utility>

#include "graph/names.h"
#include "graph/primitives/products.h"
#include "lower/open_sizes.h"

namespace norn::lower {
namespace {

using graph::NodeId;
using graph::Op;
using sym::Expr;

// Literals may bring a form's slots up to this many, which leaves a quarter of CUDA's 4 KiB for what schedules derive.
constexpr int kMostSlotsWithLiterals = 384;

sym::Symbol add_slot(Form& form, Form::Argument argument) {
  form.arguments.push_back(std::move(argument));
  return form.slots.count++;
}

/// Turns a constant into a scalar that the host passes.
void open_constant(Form& form, NodeId id) {
  graph::Node& node = form.plan.graph.nodes[id];
  form.slots.scalars[id] = add_slot(form, node.value);
  node = {.op = Op::scalar, .dtype = node.dtype};
}

/// Whether knowing this operand saves instructions: a divisor, a shift, an exponent, a part of an index, or one that
/// leaves out a step of an attention.
bool gains_by_constant(const graph::Node& reader, int operand, DType dtype) {
  if (reader.op == Op::attend) return operand > graph::attend::kScale;
  if (is_float(dtype)) return reader.op == Op::pow && operand == 1;
  const bool shifts_or_divides =
      reader.op == Op::div || reader.op == Op::rem || reader.op == Op::shift_left || reader.op == Op::shift_right;
  return dtype == i64 || dtype == boolean || (shifts_or_divides && operand == 1);
}

class Extractor {
 public:
  Extractor(const segmenter::Plan& plan, const segmenter::Segment& segment, const Slots& slots, Labels labels)
      : plan_(plan), segment_(segment), slots_(slots), labels_(labels), open_sizes_(open_sizes(plan, segment)) {}

  Form run() {
    form_.plan.segments.push_back({.device = segment_.device});
    form_.slots.partials = add_slot(form_, Expr::symbol(slots_.partials));
    for (const segmenter::Member& member : segment_.members) add_member(member);

    // A core or a reduction has the segment's space, and without one any member has.
    const std::vector<segmenter::Member> reductions = reductions_of(form_.plan.graph, own_segment());
    const NodeId lead = core_of(form_.plan.graph, own_segment())
                            .value_or((reductions.empty() ? own_segment().members : reductions).front().node);
    own_segment().space = segmenter::iteration_of(form_.plan.graph, lead).space;

    const int room = std::max(0, kMostSlotsWithLiterals - form_.slots.count);
    if (form_.literals.size() > room) form_.literals.resize(room);
    return std::move(form_);
  }

 private:
  segmenter::Segment& own_segment() { return form_.plan.segments[0]; }

  // Slots and sizes.

  /// The form's slot for a symbol or an open size of the program.
  sym::Symbol slot_for(const Expr& e) {
    const auto [entry, is_new] = slot_numbers_.try_emplace(e, form_.slots.count);
    if (is_new) add_slot(form_, e);
    return entry->second;
  }

  Expr renamed(const Expr& size) {
    if (open_sizes_.contains(size)) return Expr::symbol(slot_for(size));
    if (size.constant()) return size;
    return sym::substitute(size, [&](sym::Symbol symbol) { return Expr::symbol(slot_for(Expr::symbol(symbol))); });
  }

  /// An update and its input share their slots, here as in the program.
  void add_tensor(NodeId own, NodeId source) {
    const Slots::Tensor& tensor = slots_.tensors.at(source);
    const auto [entry, is_new] = tensors_.try_emplace(tensor.address);
    if (is_new) {
      entry->second = {add_slot(form_, Expr::symbol(tensor.address)), {}, labels_ == Labels::yes ? tensor.name : ""};
      if (tensor.layout) {
        entry->second.layout = form_.slots.count;
        const int rank = static_cast<int>(plan_.graph[source].shape.size());
        for (sym::Symbol slot = *tensor.layout; slot < tensor.stride(rank); ++slot) add_slot(form_, Expr::symbol(slot));
      }
    }
    form_.slots.tensors[own] = entry->second;
    form_.slots.tensors[own].updates = tensor.updates;
  }

  // Nodes.

  NodeId add(graph::Node node, NodeId source) {
    for (Expr& size : node.shape) size = renamed(size);
    node.place = {};
    graph::Label label;
    if (labels_ == Labels::yes) {
      label = plan_.graph.labels[source];
      if (node.op != plan_.graph[source].op) label.name = name_of(plan_.graph, source);
    }
    const bool is_on_host = node.op == Op::scalar || plan_.host_scalar[source];
    form_.plan.host_scalar.push_back(is_on_host);
    form_.plan.in_memory.push_back(!is_on_host && plan_.in_memory[source]);
    return form_.plan.graph.add(std::move(node), std::move(label));
  }

  void add_member(segmenter::Member member) {
    const NodeId source = std::exchange(member.node, add_work(member.node));
    copies_[source] = member.node;
    if (member.stored) add_tensor(member.node, source);
    own_segment().members.push_back(member);
  }

  /// The copy of a node, which is made at its first use.
  NodeId copy_of(NodeId source) {
    if (const auto known = copies_.find(source); known != copies_.end()) return known->second;
    const NodeId own = plan_.in_memory[source]           ? add_read(source)
                       : slots_.scalars.contains(source) ? add_scalar(source)
                                                         : add_work(source);
    return copies_[source] = own;
  }

  NodeId add_read(NodeId source) {
    const graph::Node& node = plan_.graph[source];
    const NodeId own = add({.op = Op::input, .dtype = node.dtype, .shape = node.shape}, source);
    add_tensor(own, source);
    own_segment().reads.push_back(own);
    return own;
  }

  /// A host scalar, or a word of the generator. Of how the host gets it, only what lowering looks at is kept.
  NodeId add_scalar(NodeId source) {
    const graph::Node& node = plan_.graph[source];
    graph::Node leaf{.op = node.op, .dtype = node.dtype};
    if (node.op == Op::dim) {
      leaf.sizes = {renamed(node.sizes[0])};
    } else if (node.op == Op::cast) {
      leaf.operands = {add({.op = Op::scalar, .dtype = plan_.graph[node.operands[0]].dtype}, node.operands[0])};
    } else if (plan_.host_scalar[source]) {
      leaf.op = Op::scalar;
    } else {
      form_.slots.seed_address = slot_for(Expr::symbol(slots_.seed_address));
      form_.slots.offset_address = slot_for(Expr::symbol(slots_.offset_address));
    }
    const NodeId own = add(std::move(leaf), source);
    form_.slots.scalars[own] = slot_for(Expr::symbol(slots_.scalars.at(source)));
    return own;
  }

  /// Each use gets a constant of its own, so that two numbers which happen to be equal do not change the form.
  NodeId add_constant(const graph::Node& reader, int operand) {
    const NodeId source = reader.operands[operand];
    const bool is_parameter = reader.op == Op::sample && operand >= 2;
    if (is(reader.op, graph::OpClass::random) && !is_parameter) return add_key_word(source, operand);
    const NodeId own = add(plan_.graph[source], source);
    if (!gains_by_constant(reader, operand, plan_.graph[source].dtype)) form_.literals.push_back(own);
    return own;
  }

  /// Always an argument. The two words of a derived key share theirs, so that they share their rounds.
  NodeId add_key_word(NodeId source, int operand) {
    const auto [entry, is_new] = key_words_.try_emplace({source, operand});
    if (is_new) {
      entry->second = add(plan_.graph[source], source);
      open_constant(form_, entry->second);
    }
    return entry->second;
  }

  NodeId add_work(NodeId source) {
    const graph::Node& original = plan_.graph[source];
    graph::Node node = original;
    for (int i = 0; i < node.operands.size(); ++i) {
      const NodeId operand = node.operands[i];
      node.operands[i] = plan_.graph[operand].op == Op::constant ? add_constant(original, i) : copy_of(operand);
    }
    // A slice's step and a pad's width may equal an open size by chance.
    for (Expr& size : node.sizes) size = !is_drawn(node.op) && size.constant() ? size : renamed(size);
    const bool has_literal = node.op == Op::slice && node.sizes[0].constant();
    const NodeId own = add(std::move(node), source);
    if (has_literal) form_.literals.push_back(own);
    return own;
  }

  const segmenter::Plan& plan_;
  const segmenter::Segment& segment_;
  const Slots& slots_;
  const Labels labels_;
  const std::set<Expr> open_sizes_;
  Form form_;
  std::map<Expr, sym::Symbol> slot_numbers_;
  /// By the program's slot for the address.
  std::map<sym::Symbol, Slots::Tensor> tensors_;
  std::map<NodeId, NodeId> copies_;
  /// By the constant and its place among the operands.
  std::map<std::pair<NodeId, int>, NodeId> key_words_;
};

bool same_tensor(const std::pair<const NodeId, Slots::Tensor>& a, const std::pair<const NodeId, Slots::Tensor>& b) {
  return a.first == b.first && std::tie(a.second.address, a.second.layout, a.second.updates) ==
                                   std::tie(b.second.address, b.second.layout, b.second.updates);
}

}  // namespace

void Form::open_literal(int number) {
  graph::Node& node = plan.graph.nodes[literals[number]];
  if (node.op == Op::constant) return open_constant(*this, literals[number]);
  node.sizes[0] = Expr::symbol(add_slot(*this, static_cast<Bits>(*node.sizes[0].constant())));
}

Form form_of(const segmenter::Plan& plan, const segmenter::Segment& segment, const Slots& slots, Labels labels) {
  return Extractor(plan, segment, slots, labels).run();
}

bool same_work(const Form& a, const Form& b) {
  return a.segment().device == b.segment().device && a.segment().members == b.segment().members &&
         a.plan.graph.nodes == b.plan.graph.nodes && a.literals == b.literals && a.slots.count == b.slots.count &&
         a.slots.scalars == b.slots.scalars && std::ranges::equal(a.slots.tensors, b.slots.tensors, same_tensor);
}

std::size_t hash_of_work(const Form& form) {
  constexpr std::size_t kOddMultiplier = 0x9E3779B97F4A7C15;
  std::size_t result = 0;
  for (const graph::Node& node : form.plan.graph.nodes) result = result * kOddMultiplier + hash(node);
  return result;
}

}  // namespace norn::lower

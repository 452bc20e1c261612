// Computes a node's elements on demand, in batches of row-major positions, and stores the few nodes that need it.
#include "backend/reference/interpreter.h"

#include <norn/custom.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "backend/reference/draw_box.h"
#include "backend/reference/lines.h"
#include "backend/reference/loops.h"
#include "backend/reference/products.h"
#include "backend/reference/reducer.h"
#include "numerics/random/stream.h"
#include "support/error.h"
#include "support/float_mode.h"
#include "symbolic/tape.h"

namespace norn::reference {
namespace {

using graph::NodeId;
using graph::Op;
using graph::OpClass;
using std::int64_t;
using Positions = std::vector<int64_t>;
using Elements = std::vector<Bits>;

constexpr int64_t kBatch = 1024;
/// Bounds the recursion of `fetch`.
constexpr int kMaxDepth = 64;
/// A larger node is computed again for each reader, which bounds memory.
constexpr int64_t kMaxSharedElements = 1 << 24;

struct Buffer {
  TensorView view;
  /// Null for an input.
  std::shared_ptr<std::vector<std::byte>> memory;
};

/// What is known about a node in this call.
struct State {
  Sizes shape, sizes;
  int64_t count = 1;
  bool live = false;
  int reads = 0;
  bool stored = false;
  std::optional<Buffer> buffer;
  /// The buffers that nothing reads once this node is stored.
  std::vector<NodeId> last_reader_of;
  /// Of a custom operation.
  std::vector<NodeId> results;
  /// The latest batch of a shared node that is not stored, which its other readers most likely want too.
  Positions latest_positions;
  Elements latest;
};

template <class Function>
void for_batches(int64_t count, Function function) {
  for (int64_t first = 0; first < count; first += kBatch) {
    Positions positions(std::min(kBatch, count - first));
    std::iota(positions.begin(), positions.end(), first);
    function(positions);
  }
}

Positions mapped(Positions positions, const Layout& layout) {
  for (int64_t& position : positions) position = layout(position);
  return positions;
}

/// Whether a node is what `categorical` builds: the argmax, along the last axis, of logits plus Gumbel noise.
bool is_categorical(const graph::Graph& graph, NodeId id) {
  if (graph[id].op != Op::argmax) return false;
  const graph::Node& scores = graph[graph[id].operands[0]];
  if (scores.op != Op::add || graph[id].axes[0] + 1 != scores.shape.size()) return false;
  const graph::Node& noise = graph[scores.operands[1]];
  return noise.op == Op::draw && random::Draw::unpack(noise.value).distribution == random::Distribution::gumbel;
}

class Interpreter {
 public:
  Interpreter(const graph::Graph& graph, const Call& call) : graph_(graph), call_(call), states_(graph.size()) {}

  void run() {
    count_reads();
    evaluate_sizes();
    choose_stored();
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (states_[id].live) visit(id);
    }
    std::vector<Buffer> results;
    for (const graph::Output& output : graph_.outputs) {
      const std::optional<Buffer>& buffer = states_[output.node].buffer;
      results.push_back(buffer && buffer->memory ? *buffer : materialize(output.node));
    }
    for (std::size_t i = 0; i < results.size(); ++i) {
      const Layout layout(call_.outputs[i]);
      const int64_t count = states_[graph_.outputs[i].node].count;
      for (int64_t at = 0; at < count; ++at) store(call_.outputs[i], layout(at), load(results[i].view, at));
    }
  }

 private:
  void count_reads() {
    for (const graph::Output& output : graph_.outputs) ++states_[output.node].reads;
    for (NodeId id = graph_.size(); id-- > 0;) {
      const graph::Node& node = graph_[id];
      State& state = states_[id];
      state.live = state.reads > 0 || is_nondeterministic(graph_, node);
      if (node.op == Op::result) states_[node.operands[0]].results.push_back(id);
      if (!state.live) continue;
      // These read an element many times.
      const bool repeats = node.op == Op::broadcast || node.op == Op::windows || node.op == Op::gather;
      for (const NodeId operand : node.operands) states_[operand].reads += repeats ? 2 : 1;
    }
  }

  void evaluate_sizes() {
    sym::Tape tape(static_cast<int>(call_.symbols.size()));
    for (NodeId id = 0; id < graph_.size(); ++id) {
      for (const sym::Expr& size : graph_[id].shape) states_[id].shape.push_back(tape.add(size));
      for (const sym::Expr& size : graph_[id].sizes) states_[id].sizes.push_back(tape.add(size));
    }
    Sizes slots(call_.symbols.begin(), call_.symbols.end());
    slots.resize(tape.end());
    if (!tape.run(slots.data())) fail(Error::Kind::argument, "a size does not fit in 64 bits");
    for (NodeId id = 0; id < graph_.size(); ++id) {
      State& state = states_[id];
      for (int64_t& slot : state.shape) slot = slots[slot];
      for (int64_t& slot : state.sizes) slot = slots[slot];
      state.count = std::ranges::count(state.shape, 0) ? 0 : 1;
      for (const int64_t size : state.shape) {
        if (__builtin_mul_overflow(state.count, size, &state.count) && state.live) {
          fail(Error::Kind::argument, "{} has 2^63 elements or more", name(id));
        }
      }
    }
  }

  void choose_stored() {
    std::vector<int> depth(graph_.size());
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const graph::Node& node = graph_[id];
      State& state = states_[id];
      if (!state.live) continue;
      for (const NodeId operand : node.operands) {
        if (node.op == Op::custom) states_[operand].stored = true;
        if (!states_[operand].stored) depth[id] = std::max(depth[id], depth[operand] + 1);
      }
      state.stored = node.op == Op::input || is(node.op, OpClass::reduction) || is_core(node.op) ||
                     is(node.op, OpClass::custom) || node.shape.empty() || depth[id] >= kMaxDepth ||
                     (state.reads > 1 && state.count <= kMaxSharedElements);
    }
    std::vector<NodeId> last_read(graph_.size());
    for (const graph::Output& output : graph_.outputs) last_read[output.node] = graph_.size();
    for (NodeId id = graph_.size(); id-- > 0;) {
      if (!states_[id].live) continue;
      if (last_read[id] > id && last_read[id] < graph_.size()) states_[last_read[id]].last_reader_of.push_back(id);
      for (const NodeId operand : graph_[id].operands) {
        last_read[operand] = std::max(last_read[operand], states_[id].stored ? id : last_read[id]);
      }
    }
  }

  void visit(NodeId id) {
    const graph::Node& node = graph_[id];
    State& state = states_[id];
    if (is_drawn(node.op) && call_.warnings) check_keys(id);
    if (node.op == Op::input) {
      state.buffer = Buffer{std::get<TensorView>(call_.arguments[node.value])};
    } else if (node.op == Op::custom) {
      run_custom(id);
    } else if (is(node.op, OpClass::reduction)) {
      state.buffer = reduce(id);
      if (call_.warnings && is_categorical(graph_, id)) check_categories(id);
    } else if (is_core(node.op)) {
      state.buffer = compute_core(id);
    } else if (state.stored && node.op != Op::result) {
      state.buffer = materialize(id);
    }
    for (const NodeId done : state.last_reader_of) states_[done].buffer.reset();
  }

  Buffer allocate(NodeId id, std::byte fill = {}) const {
    const State& state = states_[id];
    Buffer buffer;
    TensorView& view = buffer.view;
    view.dtype = graph_[id].dtype;
    view.rank = static_cast<int>(state.shape.size());
    for (int i = 0; i < view.rank; ++i) {
      view.sizes[i] = state.shape[i];
      view.strides[i] = static_cast<int64_t>(product_from(state.shape, i + 1));
    }
    try {
      if (state.count >> 56) throw std::bad_alloc();
      buffer.memory = std::make_shared<std::vector<std::byte>>(state.count * byte_width(view.dtype), fill);
    } catch (const std::bad_alloc&) {
      fail(Error::Kind::memory, "no memory for the {} elements of {}", state.count, name(id));
    }
    view.data = buffer.memory->data();
    return buffer;
  }

  Buffer materialize(NodeId id) {
    Buffer buffer = allocate(id);
    for_batches(states_[id].count, [&](const Positions& positions) {
      const Elements elements = states_[id].buffer ? fetch(id, positions) : compute(id, positions);
      for (std::size_t i = 0; i < positions.size(); ++i) store(buffer.view, positions[i], elements[i]);
    });
    return buffer;
  }

  /// A node of rank 0 has its one element at every position.
  Elements fetch(NodeId id, const Positions& positions) {
    State& state = states_[id];
    if (positions.empty()) return {};
    if (state.buffer) {
      const TensorView& view = state.buffer->view;
      if (view.rank == 0) return Elements(positions.size(), load(view, 0));
      const Layout layout(view);
      Elements elements(positions.size());
      for (std::size_t i = 0; i < positions.size(); ++i) elements[i] = load(view, layout(positions[i]));
      return elements;
    }
    if (state.reads == 1) return compute(id, positions);
    if (state.latest_positions != positions) {
      state.latest = compute(id, positions);
      state.latest_positions = positions;
    }
    return state.latest;
  }

  Elements compute(NodeId id, const Positions& positions) {
    const graph::Node& node = graph_[id];
    switch (node.op) {
      case Op::scalar: return {std::get<Bits>(call_.arguments[node.value])};
      case Op::constant: return {node.value};
      case Op::dim: return {static_cast<Bits>(states_[id].sizes[0])};
      case Op::generator_seed: return {call_.seed};
      case Op::generator_offset: return {call_.offset + 4 * node.value};
      case Op::iota: return {positions.begin(), positions.end()};
      case Op::permute:
      case Op::broadcast:
      case Op::windows:
      case Op::slice: return fetch(node.operands[0], mapped(positions, strided_view(id)));
      case Op::pad:
      case Op::concat:
      case Op::gather: return pick(id, positions);
      case Op::draw:
      case Op::sample: return draw(id, positions);
      default: break;
    }
    if (node.op == Op::reshape || is(node.op, OpClass::marker)) return fetch(node.operands[0], positions);

    std::array<Elements, 3> operands;
    for (std::size_t i = 0; i < node.operands.size(); ++i) operands[i] = fetch(node.operands[i], positions);
    Elements& a = operands[0];
    const Elements &b = operands[node.operands.size() / 2], &c = operands[node.operands.size() - 1];
    if (node.op == Op::fold_in) {
      const auto algorithm = static_cast<random::Algorithm>(node.value);
      for (std::size_t i = 0; i < a.size(); ++i) a[i] = random::fold_in(algorithm, a[i], b[i], c[i])[node.axes[0]];
    } else {
      const graph::Evaluator evaluate = graph::evaluator(node.op, graph_[node.operands.back()].dtype, node.dtype);
      for (std::size_t i = 0; i < a.size(); ++i) a[i] = evaluate(a[i], b[i], c[i]);
    }
    return std::move(a);
  }

  /// From the positions of a view that has strides to those of its operand; a gather's axis stays at 0.
  Layout strided_view(NodeId id) const {
    const graph::Node& node = graph_[id];
    const State& state = states_[id];
    const Sizes& from = states_[node.operands[0]].shape;
    Layout layout(node.op == Op::slice ? state.sizes[0] * product_from(from, node.axes[0] + 1) : 0);
    const int new_axes = node.op == Op::broadcast ? static_cast<int>(state.shape.size() - from.size()) : 0;
    for (int i = 0; i < state.shape.size(); ++i) {
      const bool in_window = node.op == Op::windows && i == from.size();
      const int axis = node.op == Op::permute ? node.axes[i] : in_window ? node.axes[0] : i - new_axes;
      std::uint64_t stride = axis < 0 || from[axis] == 1 ? 0 : product_from(from, axis + 1);
      if (node.op == Op::slice && i == node.axes[0]) stride *= state.sizes[1];
      if (node.op == Op::windows && axis == node.axes[0]) stride *= state.sizes[in_window ? 1 : 0];
      if (node.op == Op::gather && i == node.axes[0]) stride = 0;
      layout.append(state.shape[i], stride);
    }
    return layout;
  }

  /// Pad, concat and gather: each element comes from the first operand if its index lies within that.
  Elements pick(NodeId id, const Positions& positions) {
    const graph::Node& node = graph_[id];
    const int axis = node.axes[0];
    const int64_t length = states_[id].shape[axis], inside = states_[node.operands[0]].shape[axis];
    const auto inner = static_cast<int64_t>(product_from(states_[id].shape, axis + 1));
    const Elements indices = node.op == Op::gather ? fetch(node.operands[1], positions) : Elements();
    const Layout other_axes = strided_view(id);

    std::array<Positions, 2> wanted;
    std::vector<int> source(positions.size());
    for (std::size_t i = 0; i < positions.size(); ++i) {
      const int64_t outer = positions[i] / inner / length, rest = positions[i] % inner;
      int64_t index = positions[i] / inner % length;
      if (node.op == Op::pad) index -= states_[id].sizes[0];
      if (node.op == Op::gather) index = static_cast<int64_t>(indices[i] + (indices[i] >> 63 ? inside : 0));
      source[i] = index < 0 || index >= inside;
      if (source[i] == 0) {
        const int64_t base = node.op == Op::gather ? other_axes(positions[i]) : outer * inside * inner + rest;
        wanted[0].push_back(base + index * inner);
      } else {
        wanted[1].push_back(node.op == Op::concat ? (outer * (length - inside) + index - inside) * inner + rest : 0);
        if (node.op == Op::gather && is_new_finding(id, id)) {
          call_.warnings->push_back(fmt::format("gather index out of range: {} reads index {} of an axis of size {}",
                                                name(id), static_cast<int64_t>(indices[i]), inside));
        }
      }
    }
    const Bits missing = graph::from_double(is_float(node.dtype) ? NAN : 0, node.dtype);
    const std::array<Elements, 2> found = {
        fetch(node.operands[0], wanted[0]),
        node.op == Op::gather ? Elements(wanted[1].size(), missing) : fetch(node.operands[1], wanted[1])};
    Elements elements;
    std::array<std::size_t, 2> next{};
    for (const int from : source) elements.push_back(found[from][next[from]++]);
    return elements;
  }

  DrawBox box_of(NodeId id) const {
    return {random::Draw::unpack(graph_[id].value), graph_[id].dtype, states_[id].shape, states_[id].sizes};
  }

  Elements draw(NodeId id, const Positions& positions) {
    const DrawBox box = box_of(id);
    const Layout number = box.numbering();
    const std::uint64_t per_key = product_from(box.extent, 0), count = product_from(box.whole, 0);
    const Elements first = fetch(graph_[id].operands[0], positions), second = fetch(graph_[id].operands[1], positions);
    std::vector<Elements> parameters;
    for (const NodeId operand : std::span(graph_[id].operands).subspan(2))
      parameters.push_back(fetch(operand, positions));
    Elements elements(positions.size());
    for (std::size_t i = 0; i < positions.size(); ++i) {
      const std::uint64_t index = number(positions[i] % per_key);
      elements[i] = parameters.empty()
                        ? random::element(box.draw, box.dtype, first[i], second[i], index, count, box.threads)
                        : random::sample(box.draw, box.dtype, first[i], second[i], index,
                                         std::array{parameters.front()[i], parameters.back()[i]});
    }
    return elements;
  }

  Buffer reduce(NodeId id) {
    const graph::Node& node = graph_[id];
    const State& operand = states_[node.operands[0]];
    // The operand is walked with the reduced axes innermost, so each result's elements come together and in order.
    Layout walk;
    std::uint64_t length = 1;
    for (int axis = 0; axis < operand.shape.size(); ++axis) {
      if (!std::ranges::count(node.axes, axis)) walk.append(operand.shape[axis], product_from(operand.shape, axis + 1));
    }
    for (const int axis : node.axes) {
      walk.append(operand.shape[axis], product_from(operand.shape, axis + 1));
      length *= operand.shape[axis];
    }
    Buffer buffer = allocate(id);
    const auto feed = [&](auto reducer) {
      int64_t done = 0;
      std::uint64_t taken = 0;
      for_batches(operand.count, [&](const Positions& positions) {
        for (const Bits element : fetch(node.operands[0], mapped(positions, walk))) {
          reducer.push(element);
          if (++taken < length) continue;
          store(buffer.view, done++, reducer.finish());
          taken = 0;
        }
      });
    };
    if (length == 0) {
      if (node.op == Op::argmax || node.op == Op::argmin) {
        fail(Error::Kind::argument, "{}: {} is taken over no elements", info(node.op).name, name(id));
      }
      const Bits identity = graph::from_double(node.op == Op::prod ? 1 : 0, node.dtype);
      for (int64_t i = 0; i < states_[id].count; ++i) store(buffer.view, i, identity);
    } else if (node.op == Op::argmax || node.op == Op::argmin) {
      feed(Search(graph_[node.operands[0]].dtype, node.op == Op::argmax));
    } else {
      const Op extreme = node.op == Op::max ? Op::maximum : Op::minimum;
      const Op combine = node.op == Op::sum ? Op::add : node.op == Op::prod ? Op::mul : extreme;
      feed(
          OrderedFold(graph::evaluator(combine, node.dtype, node.dtype), node.axes.back() + 1 == operand.shape.size()));
    }
    return buffer;
  }

  Buffer compute_core(NodeId id) {
    const graph::Node& node = graph_[id];
    CoreOperands operands{graph_[node.operands[0]].dtype};
    for (const NodeId operand : node.operands) operands.shapes.push_back(states_[operand].shape);
    operands.read = [&](int operand, int64_t first, int64_t count) {
      Elements elements;
      for_batches(count, [&](Positions positions) {
        for (int64_t& position : positions) position += first;
        std::ranges::copy(fetch(node.operands[operand], positions), std::back_inserter(elements));
      });
      return elements;
    };
    Buffer buffer = allocate(id);
    if (is(node.op, OpClass::product)) {
      if (states_[id].count > 0) (node.op == Op::contract ? contract : attend)(operands, buffer.view);
    } else if (const auto stray = compute_lines(node, operands, buffer.view); stray && is_new_finding(id, id)) {
      call_.warnings->push_back(fmt::format("scatter index out of range: {} writes index {} of an axis of size {}",
                                            name(id), *stray, states_[id].shape[node.axes[0]]));
    }
    return buffer;
  }

  /// The results of one call, which start out filled with `fill`.
  std::vector<Buffer> call_custom(NodeId id, std::byte fill) const {
    const graph::Custom& custom = graph_.customs[graph_[id].value];
    if (custom.op && !custom.op->cpu)
      fail(Error::Kind::callback, "{}: the interpreter needs a cpu callback", custom.name);
    std::map<Bits, NodeId> results;
    for (const NodeId result : states_[id].results) results[graph_[result].value] = result;
    std::vector<Buffer> buffers;
    std::vector<TensorView> inputs, outputs;
    for (const NodeId operand : graph_[id].operands) inputs.push_back(states_[operand].buffer->view);
    for (const auto& [index, result] : results) {
      ensure(index == buffers.size(), "a custom operation has lost the node of a result");
      buffers.push_back(allocate(result, fill));
      outputs.push_back(buffers.back().view);
    }
    if (custom.loop) {
      run_loop(*custom.loop, graph_, call_, inputs, outputs);
      return buffers;
    }
    try {
      custom.op->cpu({inputs, outputs, Device::cpu()});
    } catch (const std::exception& error) {
      fail(Error::Kind::callback, "custom operation '{}' failed: {}", custom.name, error.what());
    } catch (...) {
      fail(Error::Kind::callback, "custom operation '{}' failed with an unknown exception", custom.name);
    }
    return buffers;
  }

  void run_custom(NodeId id) {
    const graph::Custom& custom = graph_.customs[graph_[id].value];
    const std::vector<Buffer> buffers = call_custom(id, {});
    for (const NodeId result : states_[id].results) states_[result].buffer = buffers[graph_[result].value];
    if (!call_.impure || custom.loop || custom.op->nondeterministic) return;
    // Another fill also shows elements that the callback leaves unwritten.
    const auto same = [](const Buffer& a, const Buffer& b) { return *a.memory == *b.memory; };
    if (!std::ranges::equal(buffers, call_custom(id, std::byte{1}), same)) {
      call_.impure->push_back(
          fmt::format("custom operation '{}' gave two results for the same inputs, but is not marked nondeterministic",
                      custom.name));
    }
  }

  void check_keys(NodeId id) {
    if (states_[id].count == 0) return;
    DrawBox& box = checked_boxes_.emplace(id, box_of(id)).first->second;
    for (const NodeId operand : std::span(graph_[id].operands).subspan(2))
      box.parameters.push_back(fetch(operand, {0})[0]);
    const auto per_key = static_cast<int64_t>(product_from(box.extent, 0));
    const bool threefry = box.draw.algorithm == random::Algorithm::threefry;
    for_batches(states_[id].count / per_key, [&](Positions positions) {
      for (int64_t& position : positions) position *= per_key;
      const Elements first = fetch(graph_[id].operands[0], positions),
                     second = fetch(graph_[id].operands[1], positions);
      for (std::size_t i = 0; i < positions.size(); ++i) {
        std::set<NodeId>& users = key_users_[{threefry, first[i], threefry ? second[i] : second[i] / 4}];
        for (const NodeId other : users) {
          if (box.may_share_key(checked_boxes_.at(other)) || !is_new_finding(other, id)) continue;
          call_.warnings->push_back(fmt::format("two different draws share a key: {} and {}", name(other), name(id)));
        }
        users.insert(id);
      }
    });
  }

  /// A row's winning score is NaN if any is, and -inf only if all are. A single +inf is a certain outcome, but of
  /// several the first always wins.
  void check_categories(NodeId id) {
    const NodeId scores = graph_[id].operands[0];
    const int64_t categories = states_[scores].shape.back();
    for_batches(states_[id].count, [&](const Positions& rows) {
      const Elements indices = fetch(id, rows);
      Positions winners;
      for (std::size_t i = 0; i < rows.size(); ++i)
        winners.push_back(rows[i] * categories + static_cast<int64_t>(indices[i]));
      const Elements best = fetch(scores, winners);
      for (std::size_t i = 0; i < rows.size(); ++i) {
        const double score = graph::to_double(best[i], graph_[scores].dtype);
        if (std::isfinite(score) || findings_.contains({id, id})) continue;
        if (score == INFINITY && count_equal(scores, rows[i] * categories, categories, best[i]) == 1) continue;
        findings_.emplace(id, id);
        const char* cause = std::isnan(score) ? "a NaN" : score < 0 ? "only -inf" : "more than one +inf";
        call_.warnings->push_back(
            fmt::format("categorical has no distribution to draw from: row {} of the logits of {} has {}", rows[i],
                        name(id), cause));
      }
    });
  }

  /// How many of the `count` elements from position `first` on have these bits.
  int64_t count_equal(NodeId id, int64_t first, int64_t count, Bits bits) {
    int64_t equal = 0;
    for_batches(count, [&](Positions positions) {
      for (int64_t& position : positions) position += first;
      equal += std::ranges::count(fetch(id, positions), bits);
    });
    return equal;
  }

  bool is_new_finding(NodeId a, NodeId b) { return call_.warnings && findings_.emplace(a, b).second; }

  std::string name(NodeId id) const {
    const std::string label = to_string(graph_.labels[id]);
    return label.empty() ? fmt::format("{} (node {})", info(graph_[id].op).name, id) : fmt::format("'{}'", label);
  }

  const graph::Graph& graph_;
  const Call& call_;
  std::vector<State> states_;
  std::map<std::array<Bits, 3>, std::set<NodeId>> key_users_;
  std::map<NodeId, DrawBox> checked_boxes_;
  std::set<std::pair<NodeId, NodeId>> findings_;
};

}  // namespace

void run(const graph::Graph& graph, const Call& call) {
  ensure(call.symbols.size() >= graph.dims.symbol_count() && call.arguments.size() == graph.parameters.size() &&
             call.outputs.size() == graph.outputs.size(),
         "the interpreter needs every symbol, argument and output");
  const DefaultFloatMode mode;
  Interpreter(graph, call).run();
}

}  // namespace norn::reference

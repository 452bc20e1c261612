// Streamed stores and prefetches.
#include "backend/cpu/schedules/memory.h"

#include <algorithm>
#include <bit>

namespace norn::cpu {

using namespace lower;
namespace {

using sym::Expr;

// In a shorter row, the partial vectors at both ends would leave little to stream.
constexpr int kShortestEarlyRow = 256;

int element_bytes(const Context& context, const Store& store) {
  return byte_width(context.plan.graph[store.node].dtype);
}

const Store& first_streamed(const Pass& pass) { return *std::ranges::find(pass.stores, true, &Store::streamed); }

// A slice or a gather reads no more of a tensor than the space has points.
Expr bytes_moved(const Context& context) {
  const Expr points = sym::product(context.elements.extents);
  Expr total;
  const auto add = [&](graph::NodeId id) {
    const graph::Node& node = context.plan.graph[id];
    total = total + sym::min(sym::product(node.shape), points) * byte_width(node.dtype);
  };
  for (graph::NodeId id : context.segment.reads) add(id);
  for (const Store& store : context.elements.stores) {
    if (!store.in_place) add(store.node);
  }
  return total;
}

// The bytes by which a store moves along each axis but the column, and where it starts.
std::vector<Expr> row_steps(const Context& context, const Store& store) {
  std::vector<Expr> steps;
  for (const auto& [varying, factor] : by_variable(store.offset - variable(kColumn)))
    steps.push_back(factor * element_bytes(context, store));
  return steps;
}

Expr address_of(const Context& context, const Store& store) {
  return Expr::symbol(context.slots.tensors.at(store.node).address);
}

// Sums and draws tie each column to its lane.
bool can_start_early(Context& context, const Pass& pass, const IsKept& is_kept) {
  const Elements& elements = context.elements;
  bool draws = false;
  elements.walk(pass.roots, [&](int id) {
    const bool here = elements[id].varies & bit(kColumn) && !(is_kept && is_kept(id));
    draws = draws || (here && elements[id].kind == Element::Kind::draw);
    return here && elements[id].kind != Element::Kind::reduction;
  });
  return !draws && pass.row_reductions.empty() && pass.column_reductions.empty() &&
         (elements.tiled || elements.extents[kMiddle] == 1) &&
         !context.probe.at_most(elements.extents[kColumn], kShortestEarlyRow, "whether rows span few cache lines");
}

}  // namespace

Pass with_streaming(Context& context, Pass pass, int lanes, const IsKept& is_kept) {
  // An update's lines have just been read.
  const auto can_stream = [&](const Store& store) {
    return !store.in_place && lanes * element_bytes(context, store) >= kLineBytes &&
           context.elements.stride(store.offset, kColumn) == Expr(1);
  };
  if (std::ranges::none_of(pass.stores, can_stream) ||
      context.probe.at_most(bytes_moved(context), context.target.cache_bytes - 1, "whether the tensors fit the cache"))
    return pass;
  pass.starts_early = can_start_early(context, pass, is_kept);
  for (Store& store : pass.stores) {
    if (!can_stream(store)) continue;
    // The kernel tests the address itself. As a guard, it would make variants depend on the caller's allocator.
    store.streamed = pass.starts_early || context.probe.divides(kLineBytes, row_steps(context, store),
                                                                "whether rows hold whole cache lines");
  }
  return pass;
}

int bytes_with_next_row(const Context& context, std::span<const Pass> passes) {
  int bytes = 0;
  for (const Pass& pass : passes) {
    for (int id : pass.new_loads)
      bytes += byte_width(context.node(id).dtype) * (context.elements[id].varies & bit(kRow) ? 2 : 1);
    for (const Store& store : pass.stores)
      bytes += store.in_place || store.streamed ? 0 : 2 * element_bytes(context, store);
  }
  return bytes;
}

int most_early(const Context& context, const Pass& pass) {
  return pass.starts_early ? kLineBytes / element_bytes(context, first_streamed(pass)) : 0;
}

Expr most_early_in_call(const Context& context, const Pass& pass) {
  if (!pass.starts_early) return 0;
  Expr off_line = sym::mod(address_of(context, first_streamed(pass)), kLineBytes);
  for (const Expr& step : row_steps(context, first_streamed(pass))) off_line = off_line + sym::mod(step, kLineBytes);
  return sym::min(off_line, 1) * most_early(context, pass);
}

void sweep_columns(Context& context, Evaluator& e, const Pass& pass, Value first, Value end, int lanes,
                   const std::function<void(Value)>& body) {
  if (pass.starts_early) {
    const Store& lead = first_streamed(pass);
    const Value address = e.builder.parameter(address_of(context, lead), u64);
    const int shift = std::countr_zero<unsigned>(element_bytes(context, lead));
    e.bind(kColumn, e.constant(0));
    const Value early =
        (convert(address >> shift, context.index_type) + e.index(lead.offset)) & (most_early(context, pass) - 1);
    const Value extent = e.index(context.elements.extents[kColumn]);
    // The lines at a row's ends go through the cache, and would hold up the stores behind them.
    const auto ask_for_end = [&](Value column) {
      Evaluator::Point ahead = e.point();
      const Axis down = context.elements.tiled ? kMiddle : kRow;
      ahead[down] = ahead[down] + 2;
      ahead[kColumn] = column;
      for (const Store& store : pass.stores) {
        if (store.streamed) e.prefetch(store.node, store.offset, ahead, kColumn, 1);
      }
    };
    const Value is_off_line = e.index(most_early_in_call(context, pass)) != 0;
    e.builder.when(is_off_line & (first == 0), [&] { ask_for_end(first); });
    e.builder.when(is_off_line & (end == extent), [&] { ask_for_end(extent - 1); });
    first = first - early;
    end = select(end == extent, end, end - early);
  }
  e.builder.loop(first, end, lanes, [&](Value column) {
    if (pass.starts_early) {
      e.spread_early(column, lanes);
    } else if (context.elements.tiled) {
      e.spread(kColumn, column, lanes);
    } else {
      e.spread_columns(column, lanes);
    }
    body(column);
  });
}

void prefetch(const Context& context, Evaluator& e, std::span<const Pass> passes, const Evaluator::Point& point,
              Axis moving, int lanes) {
  const auto ask = [&](graph::NodeId node, const Expr& offset) {
    if (context.elements.stride(offset, moving) != Expr(0)) e.prefetch(node, offset, point, kColumn, lanes);
  };
  for (const Pass& pass : passes) {
    for (int id : pass.new_loads) ask(context.elements[id].node, context.elements[id].position);
    for (const Store& store : pass.stores) {
      if (!store.in_place && !store.streamed) ask(store.node, store.offset);
    }
  }
}

}  // namespace norn::cpu

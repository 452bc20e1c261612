// One step of a scatter, and the schedule that groups the steps by their destinations.
#include "lower/scatters.h"

#include "graph/primitives/lines.h"
#include "lower/machine.h"
#include "lower/operations.h"

namespace norn::lower {

using graph::Op;
using sym::Expr;

Scatter::Scatter(const Context& context, Lines extents, graph::NodeId core)
    : lines(std::move(extents)),
      combiner(graph::combiner_of(context.plan.graph[core])),
      dtype(context.plan.graph[core].dtype),
      value_type(dtype == boolean ? u8 : graph::scattered_type(dtype, combiner)),
      indices(context.elements.operands[1]),
      values(context.elements.operands[2]) {}

bool Scatter::is_exact() const { return combiner != Op::copy && (combiner != Op::add || !is_float(dtype)); }

// Rounding keeps the order of numbers, so an extreme may be rounded at every step.
bool Scatter::rounds_once(Context& context) const {
  return is_narrow_float(dtype) && combiner == Op::add &&
         !context.probe.at_most(lines.source, 1, "whether a line has one index");
}

Value Scatter::destination(Emitter& out) const {
  return named("destination", out.position_in(out.value(indices), lines.target));
}

Value Scatter::value(Emitter& out) const {
  return broadcast(convert(out.value(values), storage_type(value_type)), out.lanes());
}

Value Scatter::combine(Emitter& out, Value earlier, Value later) const {
  if (combiner == Op::copy) return later;
  return lower_elementwise(combiner, value_type, value_type, {earlier, later}, out.context.target);
}

Access Scatter::access(Emitter& out) const {
  const Store& own = out.context.elements.stores[0];
  return {own.node, memory_of(out, own.node), own.offset, out.within_loop()};
}

Value Scatter::load(Emitter& out) const {
  const Value stored = convert(broadcast(lower::load(out, access(out)), out.lanes()), storage_type(dtype));
  return dtype == value_type ? stored : lower_elementwise(Op::cast, dtype, value_type, {stored}, out.context.target);
}

void Scatter::store(Emitter& out, Value x) const {
  if (dtype != value_type) x = lower_elementwise(Op::cast, value_type, dtype, {x}, out.context.target);
  lower::store(out, access(out), convert(x, memory_type(dtype)));
}

void Scatter::apply(Emitter& out, Value x) const { store(out, combiner == Op::copy ? x : combine(out, load(out), x)); }

namespace {

/// The indices of a scatter, sorted by their destinations. Lines that have the same indices share one sort.
class Groups {
 public:
  Groups(Context& context, const Scatter& scatter)
      : scatter_(scatter),
        sorted_lines_{.outer = scatter.indices_vary(context, kOuter) ? scatter.lines.outer : 1,
                      .inner = scatter.indices_vary(context, kInner) ? scatter.lines.inner : 1},
        format_(context.index_type, /*descending=*/false, context.index_type),
        addresses_(Entries::allocate(context.probe, format_, sorted_lines_.count() * length())) {}

  void launch_sort(Context& context) const {
    const auto read = [&](Emitter& out, Value line, Value first, int lanes, Value active) {
      return out.builder.scoped([&] {
        sorted_lines_.bind(out, line);
        out.spread(kSource, first, lanes, active);
        return broadcast(scatter_.destination(out), lanes);
      });
    };
    const auto keep = [&](Emitter& out, Value line, Value first, const Entry& sorted, Value active) {
      const Value count = out.index(length()), places = first + out.builder.ramp(first.dtype(), sorted.lanes());
      Entries(out.builder, addresses_).store(line * count + first, sorted, both(active, places < count));
    };
    context.machine.sort(context, {sorted_lines_.count(), length(), length(), format_, read, keep});
  }

  /// A row is a place among the sorted indices of a line, and its columns are the lines that have those too.
  void launch_writes(Context& context) const {
    const Lines& lines = scatter_.lines;
    const bool shares = sorted_lines_.inner == 1;
    const auto write = [&](Emitter& out, Value row, Value first, int lanes) {
      const auto [line, place] = out.divide(row, length());
      const auto [outer, inner] = shares ? std::pair(line, first) : lines.split(out, line);
      out.bind(kOuter, outer);
      out.spread(kInner, inner, lanes);
      const Value sorted_outer = sorted_lines_.outer == 1 ? out.constant(0) : outer;
      const Value sorted_line = shares ? sorted_outer : sorted_outer * out.index(lines.inner) + inner;
      write_group(out, sorted_line * out.index(length()), place);
    };
    context.machine.each_vector(context, (shares ? lines.outer : lines.count()) * length(), shares ? lines.inner : 1,
                                context.points() * context.cost(), write);
  }

 private:
  const Expr& length() const { return scatter_.lines.source; }

  /// The worker at the last place of a destination does all of its work. `base` is where the line's entries begin.
  void write_group(Emitter& out, Value base, Value place) const {
    const Entries sorted(out.builder, addresses_);
    const auto destination_at = [&](Value at, Value exists = {}) {
      return named("destination", format_.element(sorted.load(base + at, 1, exists)));
    };
    const auto value_at = [&](Value at) {
      out.bind(kSource, format_.position(sorted.load(base + at)));
      return scatter_.value(out);
    };
    const Value destination = destination_at(place), has_next = place + 1 < out.index(length());
    const Value is_last = ~has_next | (destination_at(place + 1, has_next) != destination);
    out.builder.when(is_last & (destination >= 0), [&] {
      out.bind(kTarget, destination);
      if (scatter_.combiner == Op::copy) return scatter_.store(out, value_at(place));
      const Value log_bound = out.index(out.context.probe.log2_ceil(length()));
      const Value earlier = count_while(out, place, log_bound, [&](Value back, Value exists) {
        return destination_at(place - 1 - back, exists) == destination;
      });
      const Variable combined("combined", scatter_.load(out));
      out.builder.loop(place - earlier, place + 1, 1, [&](Value at) {
        const Value x = value_at(at);
        combined.set(scatter_.combine(out, combined.get(), x));
      });
      scatter_.store(out, combined.get());
    });
  }

  const Scatter& scatter_;
  Lines sorted_lines_;
  EntryFormat format_;
  std::vector<Expr> addresses_;
};

}  // namespace

void scatter_by_sorting(Context& context, const Scatter& scatter) {
  const Groups groups(context, scatter);
  groups.launch_sort(context);
  groups.launch_writes(context);
}

}  // namespace norn::lower

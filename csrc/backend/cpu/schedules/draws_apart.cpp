// Decides whether a sweep's draws get a loop of their own, and writes both loops.
#include "backend/cpu/schedules/draws_apart.h"

#include <algorithm>

#include "backend/cpu/schedules/sampled_stretch.h"

namespace norn::cpu {
namespace {

// A stretch's draws and the operands that were prefetched for it stay in the first cache level.
constexpr int kStretchColumns = 512;
constexpr std::size_t kMostDraws = 4;
// A sampler's late attempts have few elements to fill their vectors with, so its stretch is longer. The arrays of so
// many take less than half of a thread's scratch memory.
constexpr int kStretchColumnsOfSamplers = 2048;
constexpr std::size_t kMostDrawsWithSamplers = 10;
// With nothing beside them to spill, this many registers hide the latency of a generator's rounds.
constexpr int kRegistersOfDraws = 8;
// In the units of Context::cost. Less work than this fits the registers that a draw leaves.
constexpr int kLeastCostBesideDraws = 20;

/// Whether it has one key for the row, and its elements follow the columns.
bool is_consecutive(const Elements& elements, const Element& draw) {
  const auto varies_with_column = [&](int word) { return elements[word].varies & bit(kColumn); };
  return !sym::mentions(draw.position, is_gathered) && elements.stride(draw.position, kColumn) == sym::Expr(1) &&
         std::ranges::none_of(std::span(draw.operands).first(2), varies_with_column);
}

/// Whether it depends on a loop's values for each column, which only the loop of the rest has.
bool needs_carried_columns(const Elements& elements, int draw) {
  bool needs = false;
  elements.walk({draw}, [&](int id) {
    needs = needs || (elements[id].kind == Element::Kind::carried && elements[id].varies & bit(kColumn));
    return !needs;
  });
  return needs;
}

/// Whether the bound row has a use for a draw. It has none if each way to a result is through a `where` that takes its
/// other side for the whole row, as it does for the part of `gamma` that serves small concentrations.
Value is_used(Emitter& out, int draw) {
  const Elements& elements = out.context.elements;
  // For each element, whether it takes something from the draw.
  std::vector<Value> takes(elements.size(), out.builder.constant(boolean, 0));
  takes[draw] = out.builder.constant(boolean, 1);
  for (int id = draw + 1; id < elements.size(); ++id) {
    const Element& element = elements[id];
    for (const int need : element.needs) takes[id] = takes[id] | takes[need];
    const bool selects = element.kind == Element::Kind::compute && out.context.node(id).op == graph::Op::select;
    if (!selects || takes[id].constant() == 0 || elements[element.operands[0]].varies & bit(kColumn)) continue;
    takes[id] = select(out.value(element.operands[0]), takes[element.operands[1]], takes[element.operands[2]]);
  }

  Value used = out.builder.constant(boolean, 0);
  for (const Store& store : elements.stores) used = used | takes[store.element];
  if (!elements.steps) return used;
  for (const auto& [carried, next] : elements.steps->carried) used = used | takes[next];
  return used;
}

}  // namespace

DrawsApart decide_draws_apart(Context& context) {
  const Elements& elements = context.elements;
  // So many carried values of a stretch fit the first cache level beside its draws.
  constexpr std::size_t kMostCarried = 14;
  if (context.extent(kMiddle) != 1 || (elements.steps && elements.steps->carried.size() > kMostCarried)) return {};

  DrawsApart plan{.stretch = kStretchColumns};
  int cost_beside = context.cost(), widest = byte_width(f32);
  bool has_samplers = false, has_scattered_draws = false;
  for (int id = 0; id < elements.size(); ++id) {
    const bool is_sampler = elements[id].kind == Element::Kind::sample;
    if ((!is_sampler && elements[id].kind != Element::Kind::draw) || !(elements[id].varies & bit(kColumn))) continue;
    if (!is_consecutive(elements, elements[id]) || needs_carried_columns(elements, id)) {
      has_scattered_draws = true;
      continue;
    }
    plan.elements.push_back(id);
    has_samplers = has_samplers || is_sampler;
    cost_beside -= info(context.node(id).op).cost;
    if (!is_sampler) widest = std::max(widest, byte_width(context.node(id).dtype));
  }
  plan.lanes = kRegistersOfDraws * context.target.vector_bytes / widest;

  if (has_samplers) {
    plan.elements.resize(std::min(plan.elements.size(), kMostDrawsWithSamplers));
    if (!elements.steps) plan.stretch = kStretchColumnsOfSamplers;
  } else {
    const bool has_32_registers = context.target.vector_bytes == 64;
    if (plan.elements.empty() || plan.elements.size() > kMostDraws || has_scattered_draws) return {};
    if (has_32_registers || cost_beside < kLeastCostBesideDraws) return {};
  }
  return rows_are_short(context) ? DrawsApart{} : plan;
}

void sweep_with_draws_apart(Emitter& out, const Sweep& sweep, const DrawsApart& plan, Range range) {
  const Elements& elements = out.context.elements;
  const Memory::Space space = plan.stretch == kStretchColumns ? Memory::Space::local : Memory::Space::scratch;
  std::vector<Kept> draws;
  draws.reserve(plan.elements.size());
  for (const int id : plan.elements) draws.emplace_back(out, id, space, plan.stretch, "drawn");
  const Sweep drawing{sweep.pass, plan.lanes}, preparing{sweep.pass, sweep.lanes};

  out.builder.loop(range.first, range.end, plan.stretch, [&](Value first) {
    const Range stretch{first, first + lesser(range.end - first, out.constant(plan.stretch))};
    const auto for_each_vector_with = [&](const Sweep& which, std::span<const Kept> made, const Stretch::Body& body) {
      for_each_vector(out, which, stretch, [&](Value column) {
        for (const Kept& draw : made) draw.restore(column - first, which.lanes);
        body(column - first);
      });
    };
    const auto make = [&](std::size_t number) {
      if (elements[plan.elements[number]].kind == Element::Kind::sample) {
        // Its parameters may be made of the earlier draws.
        const auto for_each = [&](const Stretch::Body& body) {
          for_each_vector_with(preparing, std::span(draws).first(number), body);
        };
        return sample_stretch(out, plan.elements[number], stretch, {plan.stretch, sweep.lanes, for_each},
                              draws[number]);
      }
      for_each_vector_with(drawing, {}, [&](Value slot) {
        if (number == 0) prefetch_columns_ahead(out, drawing);
        draws[number].save(slot, drawing.lanes);
      });
    };
    const auto make_if_used = [&](std::size_t number) {
      const int id = plan.elements[number];
      const Value used = is_used(out, id), zeros = broadcast(out.builder.constant(out.dtype(id), 0), sweep.lanes);
      if (used.constant() == 1) return make(number);
      const auto clear = [&] {
        for_each_vector_with(preparing, {}, [&](Value slot) { draws[number].store(slot, zeros); });
      };
      out.builder.when(used, [&] { make(number); }, clear);
    };
    const auto for_each_drawn_vector = [&](const Stretch::Body& body) {
      out.prepare(sweep.pass.roots, kRowLoop | (elements.steps ? kStepLoop : 0));
      out.builder.comment("Make the draws of a stretch.");
      for (std::size_t number = 0; number < draws.size(); ++number) make_if_used(number);
      out.builder.comment("Do the rest of its work.");
      for_each_vector_with(sweep, draws, body);
    };
    if (!elements.steps) return for_each_drawn_vector([&](Value) { emit_pass(out, sweep.pass); });
    // A stretch goes through a loop's steps together, so that it shares the work on each step's keys.
    const auto for_each_plain_vector = [&](const Stretch::Body& body) { for_each_vector_with(sweep, {}, body); };
    emit_steps(out, sweep.pass, {plan.stretch, sweep.lanes, for_each_plain_vector, for_each_drawn_vector});
  });
}

}  // namespace norn::cpu

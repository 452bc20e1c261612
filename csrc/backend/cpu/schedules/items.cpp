// The width of a CPU's vectors, and its loop over items.
#include "backend/cpu/schedules/items.h"

#include <algorithm>

#include "backend/cpu/schedules/draws_ahead.h"
#include "numerics/random/draw.h"

namespace norn::cpu {
namespace {

// Costs are those of Context::cost. From this one on, a body without draws has so many values that four registers for
// each would spill.
constexpr int kCostOfHeavyBody = 100;
// A draw and its transform cost about 30 to 60, so below this there is little beside them to spill.
constexpr int kCostOfBareDraw = 80;

// A sampler's lanes repeat an attempt until all have passed, so more of them mean more attempts.
constexpr int kRegistersOfSamplers = 2;

/// Whether there is a draw whose chain of dependent instructions is long enough to pay for spills. That of a logarithm
/// is. AVX-512 has 32 registers and spills little, so there Philox's ten rounds are enough.
bool has_long_chain(const Context& context, bool has_32_registers) {
  return std::ranges::any_of(context.elements.list, [&](const Element& element) {
    const graph::Node& node = context.plan.graph[element.node];
    if (node.op != graph::Op::draw || byte_width(node.dtype) != 4 || !(element.varies & bit(kColumn))) return false;
    const random::Draw draw = random::Draw::unpack(node.value);
    const bool takes_logarithm = node.dtype == f32 && draw.distribution >= random::Distribution::normal;
    return has_32_registers ? draw.algorithm == random::Algorithm::philox : takes_logarithm;
  });
}

/// Whether nothing along the columns is, or waits for, a reduction.
bool is_one_sweep(const Context& context) {
  return std::ranges::none_of(context.elements.list, [](const Element& element) {
    return element.varies & bit(kColumn) && (element.depth > 0 || element.kind == Element::Kind::reduction);
  });
}

bool gains_from_eight_registers(Context& context) {
  const bool has_32_registers = context.target.vector_bytes == 64;
  if (!has_long_chain(context, has_32_registers) || context.cost() >= kCostOfBareDraw) return false;
  if (context.extent(kMiddle) != 1) return false;
  // Eight of AVX-512's registers are 128 lanes, which is more than kShortRow.
  return !has_32_registers || (is_one_sweep(context) && !rows_are_short(context));
}

}  // namespace

bool rows_are_short(Context& context) {
  return rows(context) != 1 && context.probe.at_most(columns(context), kShortRow, "whether rows are short");
}

// A vector is several registers wide, since their independent instructions hide each other's latency.
int choose_lanes(Context& context) {
  if (rows(context) != 1 &&
      context.probe.at_most(context.extent(kColumn), kVeryShortRow, "whether rows are very short")) {
    return kVeryShortRow;
  }
  const int floats_in_register = context.target.vector_bytes / byte_width(f32);
  if (context.has_samplers()) return floats_in_register * kRegistersOfSamplers;
  if (draws_ahead(context)) return kLanesAfterDraws;
  if (context.has_draws()) return floats_in_register * (gains_from_eight_registers(context) ? 8 : 4);
  return floats_in_register * (context.cost() < kCostOfHeavyBody ? 4 : 2);
}

std::vector<int> draws_along_columns(const Elements& elements) {
  std::vector<int> draws;
  for (int id = 0; id < elements.size(); ++id) {
    if (elements[id].kind == Element::Kind::draw && elements[id].varies & bit(kColumn)) draws.push_back(id);
  }
  return draws;
}

Range piece(Emitter& out, Value number, const sym::Expr& length, const sym::Expr& extent) {
  const Value first = number * out.index(length);
  return {first, lesser(first + out.index(length), out.index(extent))};
}

void for_each_item(Emitter& out, const std::function<void(Value)>& body) {
  const auto bound = [&](Special which) { return convert(out.builder.special(which), out.context.index_type); };
  out.builder.loop(bound(Special::first_item), bound(Special::end_item), 1,
                   [&](Value item) { body(named("item", item)); });
}

}  // namespace norn::cpu

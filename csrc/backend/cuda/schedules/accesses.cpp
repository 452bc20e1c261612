// How a GPU thread moves the lanes of a load or a store: as one instruction if they are aligned, and else one by one.
// A predicate costs nothing, but it holds for a whole instruction.
#include <algorithm>
#include <numeric>

#include "backend/cuda/schedules/kinds.h"

namespace norn::cuda {
namespace {

using sym::Expr;

/// Whether the tensor begins at a multiple of `bytes`. The answer becomes a guard.
bool begins_aligned(Context& context, graph::NodeId id, int bytes) {
  const Slots::Tensor& tensor = context.slots.tensors.at(id);
  const bool is_temporary = !tensor.layout;
  return is_temporary || context.probe.divides(bytes, {context.address(id)}, "the alignment of " + tensor.name);
}

/// Whether every vector of a consecutive access is aligned to its size. The answer becomes guards.
bool is_aligned(Emitter& out, const Access& access) {
  Context& context = out.context;
  const Slots::Tensor& tensor = context.slots.tensors.at(access.tensor);
  const int element_bytes = context.element_bytes(access.tensor);
  const int bytes = std::min(context.target.vector_bytes, out.lanes() * element_bytes);
  return out.starts_at_multiple(access.offset, bytes / element_bytes, "the alignment of the rows of " + tensor.name) &&
         begins_aligned(context, access.tensor, bytes);
}

/// For a load whose lanes are `step` apart, in a tensor that is made of whole, aligned *pieces* of `width` elements:
/// where in its piece the first lane is. Nothing for any other tensor, or if that differs between vectors.
std::optional<int> place_in_piece(Emitter& out, const Access& access, std::int64_t step, int width) {
  Context& context = out.context;
  const std::string subject = "the alignment of the rows of " + context.slots.tensors.at(access.tensor).name;
  std::vector<Expr> multiples{sym::product(context.plan.graph[access.tensor].shape)};
  Expr start;
  for (const auto& [varying, factor] : by_variable(access.offset - step * variable(out.lane_loop()))) {
    varying == 1 ? void(start = factor) : multiples.push_back(factor);
  }
  if (context.layout(access.tensor) != kRowMajor || !context.probe.divides(width, multiples, subject) ||
      !begins_aligned(context, access.tensor, width * context.element_bytes(access.tensor))) {
    return std::nullopt;
  }
  return context.probe.value(sym::mod(start, width), subject);
}

/// Loads the pieces that hold the lanes, and picks the lanes from them.
Value load_pieces(Emitter& out, const Access& access, int step, int width, int place, Value on) {
  const Value first_piece = named("offset", out.first_lane(access.offset) - place);
  std::map<int, Value> pieces;
  Value result;
  for (int lane = 0; lane < out.lanes(); ++lane) {
    const int element = place + lane * step, start = element & -width;
    Value& piece = pieces[start];
    if (!piece) piece = out.builder.load(access.memory, first_piece + start, width, on, true);
    std::vector<int> picks(lane + 1);
    std::iota(picks.begin(), picks.end(), 0);
    picks[lane] += element - start;
    result = result ? shuffle({result, piece}, picks) : shuffle({piece}, picks);
  }
  return result;
}

/// A load that is not consecutive. Where several lanes share a piece, as those of `x[::2]` or of a flip do, loading
/// whole pieces takes fewer instructions and asks for fewer sectors.
Value load_strided(Emitter& out, const Access& access) {
  const int width = std::min(out.lanes(), out.context.target.vector_bytes / out.context.element_bytes(access.tensor));
  const std::int64_t step = out.stride(access.offset).value_or(0).constant().value_or(0);
  const std::optional<int> place =
      step != 0 && step > -width && step < width ? place_in_piece(out, access, step, width) : std::nullopt;
  if (!place) return load_scattered(out, access);
  const auto whole = [&](Value on) { return load_pieces(out, access, static_cast<int>(step), width, *place, on); };
  if (access.mask.varying.empty()) return whole(access.mask.shared);
  return out.builder.either(
      out.all_lanes(access.mask), [&] { return whole({}); }, [&] { return load_scattered(out, access); });
}

}  // namespace

Value load_lanes(Emitter& out, const Access& access) {
  if (out.stride(access.offset) != Expr(1)) return load_strided(out, access);
  const Value first = named("offset", out.first_lane(access.offset));
  const bool aligned = is_aligned(out, access);
  if (!aligned || access.mask.varying.empty()) {
    return out.builder.load(access.memory, first, out.lanes(), out.each_lane(access.mask), aligned);
  }
  return load_whole_or_masked(out, access.mask,
                              [&](Value on) { return out.builder.load(access.memory, first, out.lanes(), on, !on); });
}

void store_lanes(Emitter& out, const Access& access, Value value) {
  if (out.stride(access.offset) != Expr(1)) return store_scattered(out, access, value);
  const Value first = named("offset", out.first_lane(access.offset));
  const bool aligned = is_aligned(out, access);
  if (!aligned || access.mask.varying.empty()) {
    return out.builder.store(access.memory, first, value, out.each_lane(access.mask), aligned);
  }
  store_whole_or_masked(out, access.mask, [&](Value on) { out.builder.store(access.memory, first, value, on, !on); });
}

// A variant without a test for the row's end pays only if it moves memory along the rows.
bool is_whole_vectors(Context& context, const Expr& extent, int lanes) {
  const auto is_along_rows = [](const Store& store) { return store.loops != kRowLoop; };
  const auto is_load_along_rows = [](const Element& x) {
    return x.kind == Element::Kind::load && x.varies & kColumnLoops;
  };
  const bool moves_memory = std::ranges::any_of(context.elements.stores, is_along_rows) ||
                            std::ranges::any_of(context.elements.list, is_load_along_rows);
  return moves_memory ? context.probe.divides(lanes, {extent}, "whether rows hold whole vectors")
                      : sym::mod(extent, lanes) == 0;
}

}  // namespace norn::cuda

// How a GPU thread moves the lanes of a load or a store: as one instruction if they are aligned, and else one by one.
// A predicate costs nothing, but it holds for a whole instruction.
#include <algorithm>

#include "backend/cuda/schedules/kinds.h"

namespace norn::cuda {
namespace {

using sym::Expr;

/// Whether every vector of a consecutive access is aligned to its size. The answer becomes guards.
bool is_aligned(Emitter& out, const Access& access) {
  Context& context = out.context;
  const Slots::Tensor& tensor = context.slots.tensors.at(access.tensor);
  const int element_bytes = context.element_bytes(access.tensor);
  const int bytes = std::min(context.target.vector_bytes, out.lanes() * element_bytes);
  if (!out.starts_at_multiple(access.offset, bytes / element_bytes, "the alignment of the rows of " + tensor.name)) {
    return false;
  }
  const bool is_temporary = !tensor.layout;
  return is_temporary ||
         context.probe.divides(bytes, {context.address(access.tensor)}, "the alignment of " + tensor.name);
}

}  // namespace

Value load_lanes(Emitter& out, const Access& access) {
  if (out.stride(access.offset) != Expr(1)) return load_scattered(out, access);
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

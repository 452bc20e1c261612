// The loads and stores that are alike on all hardware.
#include "lower/access.h"

#include "lower/machine.h"

namespace norn::lower {
namespace {

/// For an element that all lanes share.
Value any_lane(Emitter& out, const Mask& mask) { return mask.varying.empty() ? mask.shared : any(out.each_lane(mask)); }

Value lane_offsets(Emitter& out, const Access& access) { return broadcast(out.index(access.offset), out.lanes()); }

}  // namespace

int memory_of(Emitter& out, graph::NodeId tensor) {
  return out.builder.global(out.context.address(tensor), memory_type(out.context.plan.graph[tensor].dtype));
}

Value load(Emitter& out, const Access& access) {
  if (out.varies(access.offset)) return out.context.machine.load(out, access);
  const Value on = any_lane(out, access.mask);
  return out.builder.load(access.memory, out.first_lane(access.offset), 1, on);
}

void store(Emitter& out, const Access& access, Value value) {
  if (out.varies(access.offset)) return out.context.machine.store(out, access, broadcast(value, out.lanes()));
  // A store comes here with lanes only when its loop has one position.
  const Value first = slice(value, 0, 1);
  const Value on = any_lane(out, access.mask);
  out.builder.store(access.memory, out.first_lane(access.offset), first, on);
}

Value load_scattered(Emitter& out, const Access& access) {
  const Value on = out.each_lane(access.mask);
  return out.builder.load(access.memory, lane_offsets(out, access), out.lanes(), on);
}

void store_scattered(Emitter& out, const Access& access, Value value) {
  const Value on = out.each_lane(access.mask);
  out.builder.store(access.memory, lane_offsets(out, access), value, on);
}

Value load_whole_or_masked(Emitter& out, const Mask& mask, const MaskedLoad& load) {
  return out.builder.either(out.all_lanes(mask), [&] { return load({}); }, [&] { return load(out.each_lane(mask)); });
}

void store_whole_or_masked(Emitter& out, const Mask& mask, const MaskedStore& store) {
  out.builder.when(out.all_lanes(mask), [&] { store({}); }, [&] { store(out.each_lane(mask)); });
}

}  // namespace norn::lower

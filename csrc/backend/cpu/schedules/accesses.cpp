// How a CPU moves the lanes of a load or a store. Masks are slow, so only a vector that needs one gets it.
#include "backend/cpu/schedules/kinds.h"

namespace norn::cpu {
namespace {

using sym::Expr;

/// Under a mask, the lines that are whole still go past the caches, and those that are off are not touched.
void stream(Builder& builder, int memory, Value first, Value value, Value on) {
  if (!on) return builder.stream(memory, first, value);
  const int per_line = kLineBytes / byte_width(value.dtype());
  for (int lane = 0; lane < value.lanes(); lane += per_line) {
    const Value line = slice(value, lane, per_line);
    const Value line_on = slice(broadcast(on, value.lanes()), lane, per_line);
    const auto whole = [&] { builder.stream(memory, first + lane, line); };
    const auto partial = [&] {
      builder.when(any(line_on), [&] { builder.store(memory, first + lane, line, line_on); });
    };
    builder.when(~any(~line_on), whole, partial);
  }
}

}  // namespace

Value load_lanes(Emitter& out, const Access& access) {
  const bool is_flipped = out.stride(access.offset) == Expr(-1);
  if (out.stride(access.offset) != Expr(1) && !is_flipped) return load_scattered(out, access);

  const int lanes = out.lanes();
  const Value first = out.first_lane(access.offset);
  const auto load = [&](Value on) {
    if (!is_flipped) return out.builder.load(access.memory, first, lanes, on);
    return reverse(out.builder.load(access.memory, first - (lanes - 1), lanes, on ? reverse(on) : on));
  };
  if (access.mask.varying.empty()) return load(access.mask.shared);

  // One instruction loads and widens a bf16, but only if both are on the same side of the branch.
  const DType stored = out.builder.memory(access.memory).dtype;
  const DType wide = out.context.plan.graph[access.tensor].dtype == bf16 ? u32 : stored;
  return convert(load_whole_or_masked(out, access.mask, [&](Value on) { return convert(load(on), wide); }), stored);
}

void store_lanes(Emitter& out, const Access& access, Value value) {
  if (out.stride(access.offset) != Expr(1)) return store_scattered(out, access, value);

  const Value first = out.first_lane(access.offset);
  const auto store = [&](Value on) {
    if (access.streamed) return stream(out.builder, access.memory, first, value, on);
    out.builder.store(access.memory, first, value, on);
  };
  if (access.mask.varying.empty()) return store(access.mask.shared);
  store_whole_or_masked(out, access.mask, store);
}

// The branch for the end of a row is predicted, so a variant without it is not worth a guard.
bool is_whole_vectors(Context&, const Expr& extent, int lanes) { return sym::mod(extent, lanes) == 0; }

}  // namespace norn::cpu

// What all of a GPU's schedules share. A thread holds a *vector* of a few neighbouring columns, so that a warp's access
// is contiguous and each thread's is one instruction.
#pragma once

#include "lower/machine.h"

namespace norn::cuda {

using namespace lower;

inline constexpr int kLogWarp = 5, kWarp = 1 << kLogWarp;
/// The columns in a vector: 16 bytes of f32. A warp then has exactly the lanes of a row's order.
inline constexpr int kLanes = kRowLanes / kWarp;
/// The usual block: the largest in which every thread can have its full 255 of a block's 65,536 registers.
inline constexpr int kLogBlock = 8, kBlock = 1 << kLogBlock;
/// A smaller one for threads that need nothing of each other, which evens out the last wave.
inline constexpr int kLogSmallBlock = 7, kSmallBlock = 1 << kLogSmallBlock;

/// In the type of an index.
inline Value block_number(Emitter& out) { return convert(out.builder.special(Special::block), out.context.index_type); }
inline Value thread_number(Emitter& out) {
  return convert(out.builder.special(Special::thread), out.context.index_type);
}

/// A loop from 0 to `count`, whose counter has `name`. Only in an unrolled one can arrays be registers.
inline void repeat(Emitter& out, const char* name, int count, bool unroll, const std::function<void(Value)>& body) {
  out.builder.loop(out.constant(0), out.constant(count), 1, [&](Value i) { body(named(name, i)); }, unroll);
}
inline void unrolled(Emitter& out, const char* name, int count, const std::function<void(Value)>& body) {
  repeat(out, name, count, true, body);
}

/// Whether `count` copies of the segment's body compile quickly.
bool can_unroll(const Context& context, int count);
/// Whether the body is so light that it must be unrolled, to have enough loads in flight.
bool needs_unrolling(const Context& context);

/// Ends the kernel. Its blocks have `threads`, which is at most `max_threads` in any call.
Function& launch(Emitter& out, const sym::Expr& blocks, const sym::Expr& threads, int max_threads, Decisions decisions);

}  // namespace norn::cuda

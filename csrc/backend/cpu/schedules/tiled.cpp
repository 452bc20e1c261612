// Work without reductions, where some operands are transposed. An item is a block of rows (`middle`) and columns.
//
// First the transposed operands are turned, square by square in registers, into a buffer that stays in the cache. Then
// the block's rows are swept, with those operands taken from the buffer. Each of the two steps fetches what the other
// will need next, so that the memory never rests.
#include <algorithm>

#include "backend/cpu/schedules/kinds.h"
#include "backend/cpu/schedules/sweep.h"

namespace norn::cpu {
namespace {

using sym::Expr;
using Space = Memory::Space;

// A block of f32 takes 32 KiB, the size of a first-level cache, and has several whole lines in both directions.
constexpr int kBlockHeight = 64, kBlockWidth = 128;
// A square is one register of f32 wide, but at least AVX2's 8. One of SSE's 4 would use only a quarter of each line
// that it touches, and set up its loop and its prefetches for 16 elements.
constexpr int kSmallestSquare = 8;
// One more line of f32 in each of the buffer's rows keeps a square's lines out of each other's cache sets.
constexpr int kPitchPadding = 16;
// A sweep that starts early has columns before the block's first, and overshoots its last by as many.
constexpr int kPitchForEarlyStart = 2 * kMostEarlyColumns;

struct Tiled {
  Sweep sweep;
  /// The loads that go through a buffer.
  std::vector<int> transposed;
  Expr blocks_down, blocks_across;
  int square = 0;
  /// The buffer's columns before the block's first, and from one of its rows to the next.
  int margin = 0, pitch = 0;

  Decisions describe() const {
    return {"tiled",
            {{"lanes", sweep.lanes},
             {"rows in a block", kBlockHeight},
             {"columns in a block", kBlockWidth},
             {"side of a square", square},
             {"transposed operands", std::ssize(transposed)},
             {"streams its stores", streams(sweep)}}};
  }
};

Tiled decide(Context& context, const Pass& pass) {
  Tiled plan{.sweep = decide_sweep(context, pass),
             .transposed = tiled_loads(context.elements),
             .blocks_down = sym::ceil_div(context.extent(kMiddle), kBlockHeight),
             .blocks_across = sym::ceil_div(context.extent(kColumn), kBlockWidth),
             .square = std::max(kSmallestSquare, context.target.vector_bytes / byte_width(f32))};
  plan.margin = plan.sweep.most_early(context);
  plan.pitch = kBlockWidth + kPitchPadding + (plan.sweep.starts_early ? kPitchForEarlyStart : 0);
  return plan;
}

Point corner_of(Emitter& out, const Tiled& plan, Value item) {
  const auto [rest, across] = out.divide(item, plan.blocks_across);
  const auto [row, down] = out.divide(rest, plan.blocks_down);
  return {row, down * kBlockHeight, across * kBlockWidth};
}

/// The code for one item.
class BlockWriter {
 public:
  BlockWriter(Emitter& out, const Tiled& plan, Value item)
      : out_(out), plan_(plan), corner_(corner_of(out, plan, item)), next_corner_(corner_of(out, plan, item + 1)) {
    down_ = {corner_[kMiddle], lesser(corner_[kMiddle] + kBlockHeight, out.index(out.context.extent(kMiddle)))};
    across_ = {corner_[kColumn], lesser(corner_[kColumn] + kBlockWidth, out.index(out.context.extent(kColumn)))};
  }

  void run() {
    out_.bind(kRow, corner_[kRow]);
    out_.prepare(plan_.sweep.pass.roots, kRowLoop);
    for (int load : plan_.transposed) fill_buffer(load);
    sweep_rows();
  }

 private:
  Value in_buffer(Value middle, Value column) const {
    return (middle - down_.first) * plan_.pitch + (column - across_.first + plan_.margin);
  }

  void fill_buffer(int load) {
    Builder& builder = out_.builder;
    const int side = plan_.square;
    const Kept& buffer =
        buffers_.emplace_back(out_, load, Space::scratch, std::int64_t{kBlockHeight} * plan_.pitch, "block");
    const Kept square(out_, load, Space::local, std::int64_t{side} * side, "square");
    const Value early = out_.index(plan_.sweep.most_early_in_call(out_.context));
    const Value from = greater(across_.first - early, out_.constant(0));

    builder.comment("Transpose a block of " + out_.context.name(load) + ", one square at a time.");
    builder.loop(from, across_.end, side, [&](Value column) {
      builder.loop(down_.first, down_.end, side, [&](Value middle) {
        builder.loop(column, lesser(column + side, across_.end), 1, [&](Value line) {
          out_.bind(kColumn, line);
          out_.spread(kMiddle, middle, side);
          square.save((line - column) * side, side);
          if (buffers_.size() > 1) return;
          prefetch_for_sweep((column - from) * kBlockHeight + (middle - down_.first + line - column) * side);
        });
        square.transpose_into(buffer, side, in_buffer(middle, column), plan_.pitch);
      });
    });
  }

  /// Having transposed `done` elements of the block, asks for as many of the other operands, in the sweep's order.
  void prefetch_for_sweep(Value done) {
    const auto [down, across] = out_.divide(done, kBlockWidth);
    prefetch_pass(out_, plan_.sweep.pass, {corner_[kRow], down_.first + down, across_.first + across}, kMiddle,
                  plan_.square);
  }

  void sweep_rows() {
    const int lanes = plan_.sweep.lanes;
    out_.builder.comment(purpose(out_.context, "For each of the block's rows", plan_.sweep.pass));
    out_.builder.loop(down_.first, down_.end, 1, [&](Value middle) {
      out_.bind(kMiddle, middle);
      for_each_vector(out_, plan_.sweep, across_, [&](Value column) {
        for (const Kept& buffer : buffers_) buffer.restore(in_buffer(middle, column), lanes);
        const Value in_row = (column - across_.first + plan_.margin) & -lanes;
        prefetch_next_block((middle - down_.first) * (across_.end - across_.first) + in_row);
        emit_pass(out_, plan_.sweep.pass);
      });
    });
  }

  /// Having swept `done` elements, asks for as many of the next block's transposed operands, in their own order.
  void prefetch_next_block(Value done) {
    const int lanes = plan_.sweep.lanes;
    const auto [across, down] = out_.divide(done, kBlockHeight);
    const Point first{next_corner_[kRow], next_corner_[kMiddle] + down, next_corner_[kColumn] + across};
    const Point last{first[kRow], first[kMiddle] + (lanes - 1), first[kColumn]};
    for (int id : plan_.transposed) {
      const Element& load = out_.context.elements[id];
      prefetch(out_, load.node, load.position, first, kMiddle, lanes);
      // A run that does not begin with a line ends in one more.
      prefetch(out_, load.node, load.position, last, kMiddle, 1);
    }
  }

  Emitter& out_;
  const Tiled& plan_;
  const Point corner_, next_corner_;
  Range down_, across_;
  std::vector<Kept> buffers_;
};

void emit(Context& context, const Tiled& plan) {
  Emitter out(context);
  prepare_constants(out, {&plan.sweep.pass, 1});
  out.builder.comment("For each block.");
  for_each_item(out, [&](Value item) { BlockWriter(out, plan, item).run(); });
  out.launch(rows(context) * plan.blocks_down * plan.blocks_across, work(context), plan.describe());
}

}  // namespace

void tiled(Context& context, const Pass& pass) { emit(context, decide(context, pass)); }

}  // namespace norn::cpu

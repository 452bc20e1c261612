// Work without reductions, where some operands are transposed. A block takes a tile of rows (`middle`) and columns.
//
// Each thread has a square of kLanes x kLanes. It loads a transposed operand along `middle`, turns the square in its
// registers, and then works along the columns. That needs no shared memory and no barrier.
#include "backend/cuda/schedules/kinds.h"

namespace norn::cuda {
namespace {

using sym::Expr;

// A block has a thread for each of its tile's squares.
constexpr int kSquaresOnSide = 16;
static_assert(kSquaresOnSide * kSquaresOnSide == kBlock);
constexpr int kTileSide = kSquaresOnSide * kLanes;
// A warp's squares are 8 across and 4 down, so that it covers whole 32-byte sectors in both directions, even of halves.
// Two warps lie side by side.
constexpr int kLogWarpWidth = 3, kLogWarpHeight = kLogWarp - kLogWarpWidth;

struct Tiled {
  const Pass& pass;
  /// The loads that go through a square.
  std::vector<int> transposed;
  Expr tiles_down, tiles_across;
  bool unrolls = true;

  Decisions describe() const {
    return {"tiled",
            {{"side of a block's tile", kTileSide},
             {"side of a thread's square", kLanes},
             {"transposed operands", std::ssize(transposed)},
             {"unrolled", unrolls}}};
  }
};

Tiled decide(Context& context, const Pass& pass) {
  return {.pass = pass,
          .transposed = tiled_loads(context.elements),
          .tiles_down = sym::ceil_div(context.extent(kMiddle), kTileSide),
          .tiles_across = sym::ceil_div(context.extent(kColumn), kTileSide),
          .unrolls = can_unroll(context, kLanes)};
}

/// The first position of this thread's square.
Point corner_of_square(Emitter& out, const Tiled& plan) {
  const auto [rest, tile_x] = out.divide(block_number(out), plan.tiles_across);
  const auto [row, tile_y] = out.divide(rest, plan.tiles_down);
  const Value thread = thread_number(out);
  const Value x_in_warp = thread & ((1 << kLogWarpWidth) - 1);
  const Value y_in_warp = thread >> kLogWarpWidth & ((1 << kLogWarpHeight) - 1);
  const Value warp_x = thread >> kLogWarp & 1, warp_y = thread >> (kLogWarp + 1);
  const Value x = named("square_x", x_in_warp + warp_x * (1 << kLogWarpWidth));
  const Value y = named("square_y", y_in_warp + warp_y * (1 << kLogWarpHeight));
  return {named("row", row), named("first_middle", tile_y * kTileSide + y * kLanes),
          named("first_column", tile_x * kTileSide + x * kLanes)};
}

/// Calls `body` at each of the square's lines that run `along` one loop, with its place in an array of the square.
void for_each_line(Emitter& out, const Tiled& plan, const Point& corner, Loop along,
                   const std::function<void(Value)>& body) {
  const Loop across = along == kColumn ? kMiddle : kColumn;
  repeat(out, "line", kLanes, plan.unrolls, [&](Value line) {
    const Value position = corner[across] + line, last = out.index(out.context.extent(across) - 1);
    out.bind(across, named(across == kMiddle ? "middle" : "column", lesser(position, last)));
    const Value starts_inside = corner[along] < out.index(out.context.extent(along));
    out.spread(along, corner[along], kLanes, named("active", (position <= last) & starts_inside));
    body(named("slot", line * kLanes));
  });
}

void emit(Context& context, const Tiled& plan) {
  Emitter out(context);
  prepare_constants(out, {&plan.pass, 1});
  out.builder.comment("This thread's square.");
  const Point corner = corner_of_square(out, plan);
  out.bind(kRow, corner[kRow]);
  out.prepare(plan.pass.roots, kRowLoop);

  std::vector<Kept> squares;
  for (int id : plan.transposed) {
    const Kept& square = squares.emplace_back(out, id, Memory::Space::local, kLanes * kLanes, "square");
    out.builder.comment("Load a square of " + context.name(id) + " along its own rows, and transpose it.");
    for_each_line(out, plan, corner, kMiddle, [&](Value slot) { square.save(slot, kLanes); });
    square.transpose_into(square, kLanes, out.constant(0), kLanes);
  }
  out.builder.comment(purpose(context, "For each of the square's rows", plan.pass));
  for_each_line(out, plan, corner, kColumn, [&](Value slot) {
    for (const Kept& square : squares) square.restore(slot, kLanes);
    emit_pass(out, plan.pass);
  });
  launch(out, rows(context) * plan.tiles_down * plan.tiles_across, kBlock, kBlock, plan.describe());
}

}  // namespace

void tiled(Context& context, const Pass& pass) { emit(context, decide(context, pass)); }

}  // namespace norn::cuda

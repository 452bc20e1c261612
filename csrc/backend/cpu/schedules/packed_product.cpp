// A product with many rows. An item is a group of rows in one block of columns.
//
// A thread packs a block of the right operand, which stays in its second-level cache, and takes all the rows that it
// has in these columns past it. When the last block along k is done, a tile's rows go through the epilogue while their
// totals are still in the first level. What that reads and writes is asked for while they are multiplied.
#include "backend/cpu/schedules/blocks.h"
#include "backend/cpu/schedules/products.h"
#include "backend/cpu/schedules/words.h"

namespace norn::cpu {
namespace {

using orders::kProductChunk;
using sym::Expr;

// A multiple of a tile's rows and of any square's side.
constexpr int kGroupRows = 48;
// The rows that share one packing of the right operand, which then takes a few hundredths of their time. Their totals
// take up to half of the scratch memory.
constexpr int kMostRowsForBlock = 22 * kGroupRows;
// The right block. A second-level cache of 512 KiB has as much again for the other operands, and one of 1 MiB also for
// a second hardware thread.
constexpr int kBlockBytes = 256 << 10;
// A row of that block. A narrow block is deep, so that totals are seldom put aside. But a left operand that is
// packed is packed again for each block of columns, and each row of an image's windows is dear to find.
constexpr int kNarrowRowBytes = 256, kWideRowBytes = 1024;
// From this many columns on, a left operand would be turned so often that a launch of its own is quicker.
constexpr int kLeastColumnsToTurnAhead = 768;
// Turning writes a few k of each row at a time. So many rows stay in the first-level cache until their lines are full.
constexpr int kRowsInBand = 256;

/// The size of the fewest equal parts of at most `most` that cover `extent`, rounded up to a `multiple`.
Expr even_part(const Expr& extent, const Expr& most, int multiple) {
  const Expr parts = sym::max(sym::ceil_div(extent, most), 1);
  return sym::ceil_div(sym::ceil_div(extent, multiple), parts) * multiple;
}

/// Where the tiles read the left operand.
enum class Left : std::uint8_t { packed, in_place, turned_ahead };

struct PackedProduct {
  const Product& product;
  Tile tile;
  Left left = Left::packed;
  /// Of the left operand that is turned ahead: a block for each of the batch.
  Expr turned_address;
  int most_columns = 0, most_depth = 0;
  Expr block_columns, block_depth;
  Expr column_blocks, depth_blocks, row_groups;

  Expr turned_size() const { return tile.size(tile.rows_to_pack(product.left.rows), product.depth()); }
  /// The bound batch's.
  Block turned(Emitter& out) const {
    Block block = tile.place(out, out.builder.global(turned_address, tile.dtype), 0, product.depth());
    block.origin = block.origin + convert(out.point()[kBatch], i64) * out.builder.parameter(turned_size(), i64);
    return block;
  }
  Decisions describe() const {
    constexpr const char* kLefts[] = {"packed", "read in place", "turned ahead"};
    return {"packed_product",
            {{"rows in a tile", tile.rows},
             {"columns in a tile", tile.columns},
             {"columns in a block", block_columns},
             {"depth of a block", block_depth},
             {"the left operand is", std::string(kLefts[static_cast<int>(left)])},
             {"turns the right operand", product.right.lanes_run_down}}};
  }
};

Left choose_left(Context& context, const Tile& tile, const Product& product) {
  if (!is_plain_tensor(context, tile, product.left)) return Left::packed;
  if (!product.left.lanes_run_down) return Left::in_place;
  const bool is_wide =
      context.probe.at_most(kLeastColumnsToTurnAhead, product.result.columns, "the class of a product's columns");
  // Each narrow block of columns reads all that was turned, which must not come from memory each time.
  const Expr bytes = product.left.rows * product.depth() * byte_width(tile.dtype);
  const bool turns =
      is_wide && context.probe.at_most(bytes, context.target.cache_bytes, "whether an operand fits the cache");
  return turns ? Left::turned_ahead : Left::packed;
}

PackedProduct decide(Context& context, const Product& product) {
  const Result& result = product.result;
  PackedProduct plan{product, Tile(context.target, context.node(result.element).dtype)};
  const int bytes = byte_width(plan.tile.dtype);
  plan.tile.terms = Terms(context.target, context.node(product.left.element).dtype);
  // With only 16 registers, LLVM would spill some of the chains.
  plan.tile.unrolls = context.target.vector_bytes == 64;
  plan.left = choose_left(context, plan.tile, product);
  if (plan.left == Left::turned_ahead)
    plan.turned_address = context.probe.allocate(product.batch * plan.turned_size() * bytes);
  const bool has_windows = product.right.has_runs() || divides_positions(context.elements, product.right);
  const int row_bytes = plan.left == Left::packed || has_windows ? kWideRowBytes : kNarrowRowBytes;
  plan.most_columns = row_bytes / bytes;
  plan.most_depth = kBlockBytes / row_bytes;

  // With few rows, blocks of columns are all that threads can share, so those are then narrower.
  const Expr rows_as_columns =
      sym::max(sym::ceil_div(product.batch * result.rows, plan.tile.columns), 1) * plan.tile.columns;
  plan.block_columns = even_part(result.columns, sym::min(rows_as_columns, plan.most_columns), plan.tile.columns);
  plan.block_depth = even_part(product.depth(), plan.most_depth, kProductChunk);
  plan.column_blocks = sym::ceil_div(result.columns, sym::max(plan.block_columns, 1));
  plan.depth_blocks = sym::ceil_div(product.depth(), sym::max(plan.block_depth, 1));
  plan.row_groups = sym::ceil_div(result.rows, kGroupRows);
  return plan;
}

class Writer {
 public:
  Writer(Emitter& out, const PackedProduct& plan)
      : out_(out),
        plan_(plan),
        product_(plan.product),
        tile_(plan.tile),
        left_(plan.left == Left::packed ? tile_.block(out, "left", kGroupRows, plan.most_depth) : Block{}),
        right_(tile_.place_right(out, tile_.array(out, "right", plan.most_depth, plan.most_columns), 0, product_.right,
                                 plan.most_depth, plan.most_columns)),
        totals_(tile_.block(out, "totals", kMostRowsForBlock, plan.most_columns)) {}

  /// `rows` are at most kMostRowsForBlock.
  void write(Range rows, Range columns) {
    const Value blocks = out_.index(plan_.depth_blocks);
    out_.builder.loop(out_.constant(0), blocks, 1, [&](Value number) {
      const Range depth = piece(out_, number, plan_.block_depth, product_.depth());
      pack(out_, tile_, product_.right, depth, columns, right_);
      put_right_into_words(out_, tile_.terms, right_, depth.end - depth.first, columns.end - columns.first);
      out_.builder.loop(rows.first, rows.end, kGroupRows, [&](Value row) {
        // Totals that no later block adds to can all use one place.
        const Block totals = totals_.from_row(select(blocks == 1, row.like(0), row - rows.first));
        write_group({row, lesser(row + kGroupRows, rows.end)}, columns, depth, totals);
      });
    });
  }

 private:
  void write_group(Range rows, Range columns, Range depth, const Block& totals) {
    const bool packs = plan_.left == Left::packed;
    if (packs) {
      pack(out_, tile_, product_.left, rows, depth, left_);
      put_left_into_words(out_, tile_.terms, left_, rows.end - rows.first, depth.end - depth.first);
    }
    out_.builder.comment("Multiply, a tile's rows at a time.");
    out_.builder.loop(rows.first, rows.end, tile_.rows, [&](Value row) {
      const Strip strip{.left = packs ? left_.from_row(row - rows.first) : left_in_memory(row, depth.first),
                        .right = right_,
                        .totals = totals.from_row(row - rows.first),
                        .depth = depth.end - depth.first,
                        .columns = columns.end - columns.first,
                        .starts = depth.first == 0,
                        .rows = packs ? Value{} : rows.end - row};
      const Value is_complete = depth.end == out_.index(product_.depth());
      const Range finished{row, select(is_complete, lesser(row + tile_.rows, rows.end), row)};
      multiply(out_, tile_, strip, [&](Value column) {
        prefetch_epilogue(out_, tile_, product_.result, finished, columns.first + column);
      });
      finish_rows(out_, tile_, product_.result, finished, columns, strip.totals);
    });
  }

  Block left_in_memory(Value row, Value k) const {
    return plan_.left == Left::in_place ? block_in_place(out_, product_.left, row, k) : plan_.turned(out_).from(row, k);
  }

  Emitter& out_;
  const PackedProduct& plan_;
  const Product& product_;
  const Tile& tile_;
  const Block left_, right_, totals_;
};

void emit_turning(Context& context, const PackedProduct& plan) {
  const Product& product = plan.product;
  const Expr chunks = sym::ceil_div(product.depth(), kProductChunk);
  const Expr bands = sym::ceil_div(product.left.rows, kRowsInBand);
  Emitter out(context);
  out.builder.comment("For each band of the left operand's rows, and each chunk of it.");
  for_each_item(out, [&](Value item) {
    const auto [matrix_band, chunk] = out.divide(item, chunks);
    const auto [in_batch, band] = out.divide(matrix_band, bands);
    out.bind(kBatch, in_batch);
    const Range rows = piece(out, band, kRowsInBand, product.left.rows);
    const Range depth = piece(out, chunk, kProductChunk, product.depth());
    pack(out, plan.tile, product.left, rows, depth, plan.turned(out).from(rows.first, depth.first));
  });
  out.launch(product.batch * bands * chunks, product.batch * plan.turned_size(),
             {"packed_product", {{"turns the left operand", true}}});
}

void emit_product(Context& context, const PackedProduct& plan) {
  const Result& result = plan.product.result;
  Emitter out(context);
  prepare_core(out, 0);
  Writer writer(out, plan);
  out.builder.comment("For each block of columns.");
  for_each_group_of_items(out, plan.row_groups, [&](Value block, Range groups) {
    const auto [in_batch, across] = out.divide(block, plan.column_blocks);
    out.bind(kBatch, in_batch);
    prepare_core(out, bit(kBatch));
    const Range columns = piece(out, across, plan.block_columns, result.columns);
    const Value end = lesser(groups.end * kGroupRows, out.index(result.rows));
    out.builder.loop(groups.first * kGroupRows, end, kMostRowsForBlock,
                     [&](Value row) { writer.write({row, lesser(row + kMostRowsForBlock, end)}, columns); });
  });
  out.launch(plan.product.batch * plan.column_blocks * plan.row_groups, context.points(), plan.describe());
  context.probe.variant.launches.back().grain = sym::min(plan.row_groups, kMostRowsForBlock / kGroupRows);
}

}  // namespace

void packed_product(Context& context, const Product& product) {
  const PackedProduct plan = decide(context, product);
  if (plan.left == Left::turned_ahead) emit_turning(context, plan);
  emit_product(context, plan);
}

}  // namespace norn::cpu

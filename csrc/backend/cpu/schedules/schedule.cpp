// The width of a CPU's vectors, and its schedules without reductions.
#include "backend/cpu/schedules/schedule.h"
#include "backend/cpu/schedules/schedules.h"

#include <algorithm>

#include "backend/cpu/schedules/memory.h"
#include "numerics/random/draw.h"

namespace norn::cpu {

using namespace lower;
namespace {

using sym::Expr;
using Space = Memory::Space;

constexpr int kPointwiseItem = 4096;
constexpr int kBlockHeight = 64, kBlockWidth = 128;
constexpr int kColumnsAhead = 1024;
// Under a lighter body the processor runs far enough ahead without a prefetch.
constexpr int kCostThatDelaysLoads = 64;

}  // namespace

int CpuSchedule::lanes() {
  if (rows_ != 1 && probe_.at_most(elements_.extents[kColumn], kFewColumns, "whether rows are very short"))
    return kFewColumns;
  // Four registers hide the latency of the random rounds and of a light body, and a heavy one would spill.
  const int usual = context_.target.vector_bytes;
  if (!has_draws()) return cost() < 100 ? usual : usual / 2;
  return gains_from_eight_registers() ? 2 * usual : usual;
}

// The logarithm of a draw is a chain so long that it pays for the spills. AVX-512 has the registers for any Philox.
bool CpuSchedule::gains_from_eight_registers() {
  const bool has_32_registers = context_.target.vector_bytes == 64;
  bool has_long_chain = false, is_one_sweep = true;
  for (const Element& element : elements_.list) {
    const graph::Node& node = context_.plan.graph[element.node];
    if (element.varies & bit(kColumn) && (element.depth > 0 || element.kind == Element::Kind::reduction))
      is_one_sweep = false;
    if (node.op != graph::Op::draw || byte_width(node.dtype) != 4 || !(element.varies & bit(kColumn))) continue;
    const random::Draw draw = random::Draw::unpack(node.value);
    has_long_chain |= has_32_registers ? draw.algorithm == random::Algorithm::philox
                                       : node.dtype == f32 && draw.distribution >= random::Distribution::normal;
  }
  if (!has_long_chain || cost() >= 80 || elements_.extents[kMiddle] != 1) return false;
  return !has_32_registers ||
         (is_one_sweep && (rows_ == 1 || !probe_.at_most(columns_, kShortRow, "whether rows are short")));
}

void CpuSchedule::for_items(Evaluator& e, const std::function<void(Value)>& body) {
  const auto bound = [&](Special which) {
    return convert(e.builder.pure({Code::special, i64, 1, {}, static_cast<Bits>(which)}), context_.index_type);
  };
  e.builder.loop(bound(Special::first_item), bound(Special::end_item), 1, body);
}

std::pair<Value, Value> CpuSchedule::span(Evaluator& e, Value piece, const Expr& length, const Expr& extent) {
  const Value first = piece * e.index(length);
  return {first, lesser(first + e.index(length), e.index(extent))};
}

void CpuSchedule::prefetch_rows(Evaluator& e, std::span<const Pass> passes, int rows_ahead) {
  Evaluator::Point point = e.point();
  point[kRow] = point[kRow] + rows_ahead;
  prefetch(context_, e, passes, point, kRow, lanes());
}

void CpuSchedule::prefetch_columns(Evaluator& e, const Pass& pass) {
  Evaluator::Point point = e.point();
  point[kColumn] = point[kColumn] + kColumnsAhead;
  prefetch(context_, e, {&pass, 1}, point, rows_ == 1 ? kColumn : kRow, lanes());
}

void CpuSchedule::pointwise(const Pass& plain) {
  const Pass pass = with_streaming(context_, plain, lanes());
  const auto e = begin({pass});
  const Expr pieces = sym::ceil_div(columns_, kPointwiseItem);
  for_items(*e, [&](Value item) {
    const auto [row, piece] = rows_ == 1 ? std::pair(e->constant(0), item) : e->divide(item, pieces);
    e->bind(kRow, row);
    e->prepare(pass.roots, bit(kRow));
    const auto [first, end] = span(*e, piece, kPointwiseItem, columns_);
    sweep_columns(context_, *e, pass, first, end, lanes(), [&](Value) {
      if (has_draws() || cost() >= kCostThatDelaysLoads) prefetch_columns(*e, pass);
      sweep(*e, pass);
    });
  });
  launch(*e, rows_ * pieces, work());
}

// Transposed operands are turned, square by square, into a block that stays in the cache. Then its rows are swept.
// Each of the two steps fetches what the other will need next, so that the memory never rests.
void CpuSchedule::tiled(const Pass& plain) {
  const Pass pass = with_streaming(context_, plain, lanes());
  const auto e = begin({pass});
  Builder& builder = e->builder;
  const Expr down = sym::ceil_div(elements_.extents[kMiddle], kBlockHeight);
  const Expr across = sym::ceil_div(elements_.extents[kColumn], kBlockWidth);
  const int side = std::max(8, context_.target.vector_bytes / 4), margin = most_early(context_, pass);
  const int pitch = kBlockWidth + 16 + (margin > 0 ? 2 * kLineBytes : 0);
  const auto corner = [&](Value item) {
    const auto [rest, x] = e->divide(item, across);
    const auto [row, y] = e->divide(rest, down);
    return Evaluator::Point{row, y * kBlockHeight, x * kBlockWidth};
  };
  for_items(*e, [&](Value item) {
    const Evaluator::Point here = corner(item), next = corner(item + 1);
    const Value top = here[kMiddle], bottom = lesser(top + kBlockHeight, e->index(elements_.extents[kMiddle]));
    const Value left = here[kColumn], right = lesser(left + kBlockWidth, e->index(elements_.extents[kColumn]));
    const auto offset = [&](Value middle, Value column) { return (middle - top) * pitch + (column - left + margin); };
    e->bind(kRow, here[kRow]);
    e->prepare(pass.roots, bit(kRow));
    std::vector<Kept> blocks;
    for (int id : tiled_loads()) {
      const Kept& block = blocks.emplace_back(*e, id, Space::scratch, std::int64_t{kBlockHeight} * pitch);
      const Kept tile(*e, id, Space::local, std::int64_t{side} * side);
      const Value from = greater(left - e->index(most_early_in_call(context_, pass)), left.like(0));
      builder.loop(from, right, side, [&](Value column) {
        builder.loop(top, bottom, side, [&](Value middle) {
          builder.loop(column, lesser(column + side, right), 1, [&](Value line) {
            e->bind(kColumn, line);
            e->spread(kMiddle, middle, side);
            tile.save((line - column) * side, side);
            if (blocks.size() > 1) return;
            const auto [y, x] =
                e->divide((column - from) * kBlockHeight + (middle - top + line - column) * side, kBlockWidth);
            prefetch(context_, *e, {&pass, 1}, {here[kRow], top + y, left + x}, kMiddle, side);
          });
          transpose_tile(*e, tile, side, block, offset(middle, column), pitch);
        });
      });
    }
    builder.loop(top, bottom, 1, [&](Value middle) {
      e->bind(kMiddle, middle);
      sweep_columns(context_, *e, pass, left, right, lanes(), [&](Value column) {
        for (const Kept& block : blocks) block.restore(offset(middle, column), lanes());
        const Value swept = (middle - top) * (right - left) + ((column - left + margin) & -lanes());
        const auto [x, y] = e->divide(swept, kBlockHeight);
        for (int id : tiled_loads()) {
          const Element& load = elements_[id];
          const Value middle_ahead = next[kMiddle] + y, column_ahead = next[kColumn] + x;
          e->prefetch(load.node, load.position, {next[kRow], middle_ahead, column_ahead}, kMiddle, lanes());
          // A run that does not begin with a line ends in one more.
          e->prefetch(load.node, load.position, {next[kRow], middle_ahead + (lanes() - 1), column_ahead}, kMiddle, 1);
        }
        sweep(*e, pass);
      });
    });
  });
  launch(*e, rows_ * down * across, work());
}

void CpuSchedule::each(const Expr& count, const Sink& sink) {
  const auto e = begin();
  for_items(*e, [&](Value item) { sink(*e, item, 1, {}); });
  launch(*e, count, count * 8 * cost());
}

Variant schedule(const Request& request, const Target& target) {
  return lower_segment(request, target, [](Context& context) -> std::unique_ptr<Schedule> {
    return std::make_unique<CpuSchedule>(context);
  });
}

}  // namespace norn::cpu

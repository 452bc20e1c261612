// Work without reductions. An item is a piece of a row, which one sweep goes along.
#include "backend/cpu/schedules/draws_apart.h"
#include "backend/cpu/schedules/kinds.h"
#include "backend/cpu/schedules/sweep.h"

namespace norn::cpu {
namespace {

using sym::Expr;

// Long enough that finding an item's row costs nothing beside it, and short enough that threads share the work evenly.
constexpr int kItemColumns = 4096;
// The steps of a loop make each column as dear as many.
constexpr int kItemColumnsOfLoop = 512;
// Under a lighter body the processor runs far enough ahead without a prefetch.
constexpr int kCostThatDelaysLoads = 64;
// What is left beside draws that are made apart is as wide as any body of middling weight.
constexpr int kRegistersAfterDraws = 4;

struct Pointwise {
  Sweep sweep;
  int item_columns = kItemColumns;
  Expr items_in_row;
  bool prefetches = false;
  DrawsApart apart;

  Decisions describe() const {
    Decisions decisions{"pointwise",
                        {{"lanes", sweep.lanes},
                         {"columns in an item", item_columns},
                         {"prefetches", prefetches},
                         {"streams its stores", streams(sweep)}}};
    if (!apart.elements.empty()) decisions.list.push_back({"lanes of its draws, made apart", apart.lanes});
    return decisions;
  }
};

Pointwise decide(Context& context, const Pass& pass) {
  Pointwise plan{.sweep = decide_sweep(context, pass),
                 .item_columns = context.elements.steps ? kItemColumnsOfLoop : kItemColumns,
                 .prefetches = context.has_draws() || context.cost() >= kCostThatDelaysLoads};
  plan.items_in_row = sym::ceil_div(columns(context), plan.item_columns);
  plan.apart = decide_draws_apart(context);
  if (!plan.apart.elements.empty())
    plan.sweep.lanes = kRegistersAfterDraws * context.target.vector_bytes / byte_width(f32);
  return plan;
}

void emit(Context& context, const Pointwise& plan) {
  const Pass& pass = plan.sweep.pass;
  Emitter out(context);
  prepare_constants(out, {&pass, 1});
  out.builder.comment(purpose(context, "For each piece of a row", pass));
  for_each_item(out, [&](Value item) {
    const auto [row, number] =
        rows(context) == 1 ? std::pair(out.constant(0), item) : out.divide(item, plan.items_in_row);
    out.bind(kRow, named("row", row));
    out.prepare(pass.roots, kRowLoop);
    const Range own = piece(out, number, plan.item_columns, columns(context));
    if (!plan.apart.elements.empty()) return sweep_with_draws_apart(out, plan.sweep, plan.apart, own);
    for_each_vector(out, plan.sweep, own, [&](Value) {
      if (plan.prefetches) prefetch_columns_ahead(out, plan.sweep);
      emit_pass(out, pass);
    });
  });
  out.launch(rows(context) * plan.items_in_row, work(context), plan.describe());
}

}  // namespace

void pointwise(Context& context, const Pass& pass) { emit(context, decide(context, pass)); }

}  // namespace norn::cpu

// Memory for partial results.
#include "lower/partials.h"

#include "lower/sweep_nest.h"

namespace norn::lower {

Partials::Partials(Context& context, std::vector<int> reduced, sym::Expr part_count, sym::Expr kept_count)
    : reductions(std::move(reduced)), parts(std::move(part_count)), kept(std::move(kept_count)) {
  for (int id : reductions) {
    std::vector<sym::Expr>& own = addresses.emplace_back();
    for (const DType type : state_types(context, id))
      own.push_back(context.probe.allocate(parts * kept * byte_width(type)));
  }
}

bool Partials::are_for_rows(const Context& context) const { return context.elements[reductions[0]].varies == kRowLoop; }

bool are_few_and_long(Context& context, int enough_rows, int longest_unshared) {
  const sym::Expr both_positive = sym::min(columns(context) - longest_unshared, enough_rows - rows(context));
  return !context.probe.at_most(both_positive, 0, "whether rows are few and long");
}

bool columns_are_short(Context& context) {
  return context.probe.at_most(rows(context), kShortColumn, "whether a column sum has few rows");
}

sym::Expr padded_columns(const Context& context, int lanes) {
  return sym::ceil_div(context.extent(kColumn), lanes) * lanes;
}

}  // namespace norn::lower

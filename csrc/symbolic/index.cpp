// Index arithmetic: simplification under the bounds of loop variables, and reshapes.
#include "symbolic/index.h"

#include <set>
#include <unordered_set>

#include "symbolic/polynomial.h"
#include "symbolic/prover.h"

namespace norn::sym {
namespace {

/// Notes that `e` is at least 1, and so is each factor of it that cannot be negative.
void add_positive(const Expr& e, std::vector<Expr>& positive) {
  const auto note = [&](const Expr& factor) {
    if (!factor.constant() && std::ranges::find(positive, factor) == positive.end()) positive.push_back(factor);
  };
  if (e.constant() || std::ranges::find(positive, e) != positive.end()) return;
  const Expr common = common_term(e, e);
  const std::span<const Term> terms = common.terms();
  for (const Atom& atom : terms.front().atoms) note(to_expr(atom));
  note(*exact_div(e, common));
}

void add_divisors(const Expr& e, std::vector<Expr>& positive, std::unordered_set<Expr>& seen) {
  if (e.depth() == 0 || !seen.insert(e).second) return;
  for (const Term& term : e.terms()) {
    for (const Atom& atom : term.atoms) {
      if (atom.kind == Atom::Kind::floor_div) add_positive(atom.right, positive);
      add_divisors(atom.left, positive, seen);
      add_divisors(atom.right, positive, seen);
    }
  }
}

/// The ends of the shortest runs from `first_from` and `first_to` whose products are equal, or else of all that is
/// left.
std::pair<std::size_t, std::size_t> matching_runs(const Shape& from, std::size_t first_from, const Shape& to,
                                                  std::size_t first_to) {
  Shape products;
  for (std::size_t axis = first_to; axis < to.size(); ++axis)
    products.push_back(axis == first_to ? to[axis] : products.back() * to[axis]);
  Expr size = 1;
  for (std::size_t axis = first_from; axis < from.size(); ++axis) {
    size = size * from[axis];
    const auto match = std::ranges::find(products, size);
    if (match != products.end()) return {axis + 1, first_to + (match - products.begin()) + 1};
  }
  return {from.size(), to.size()};
}

}  // namespace

void Bounds::add(Symbol variable, const Expr& extent) {
  last_[variable] = extent - 1;
  add_positive(extent, positive_);
}

void Bounds::add_unbounded(Symbol symbol) { last_[symbol] = std::nullopt; }

Prover Bounds::prover(const Expr& subject) const {
  std::vector<Expr> positive = positive_;
  std::unordered_set<Expr> seen;
  add_divisors(subject, positive, seen);
  Premises premises;
  std::set<Symbol> positive_dims;
  for (const Expr& e : positive) {
    if (const auto symbol = e.as_symbol(); symbol && !last_.contains(*symbol)) {
      positive_dims.insert(*symbol);
    } else {
      premises.facts.push_back(e - 1);
    }
  }
  premises.range = [this, dims = std::move(positive_dims)](Symbol symbol) {
    return last_.contains(symbol) ? Interval() : Interval(dims.contains(symbol) ? 1 : 0);
  };
  premises.last = [this](Symbol symbol) {
    const auto found = last_.find(symbol);
    return found != last_.end() && found->second ? &*found->second : nullptr;
  };
  return Prover(std::move(premises));
}

bool Bounds::is_nonnegative(const Expr& e) const {
  if (const auto value = e.constant()) return *value >= 0;
  return prover(e).is_nonnegative(e);
}

Expr Bounds::simplify(const Expr& e) const { return e.depth() == 0 ? e : prover(e).simplify(e); }

Expr linearize(const Index& index, const Shape& shape) {
  ensure(index.size() == shape.size(), "an index has one position for each axis");
  Expr position;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) position = position * shape[axis] + index[axis];
  return position;
}

Index reshape_index(const Index& index, const Shape& from, const Shape& to, const Bounds& bounds,
                    const Rename& rename) {
  ensure(index.size() == from.size(), "an index has one position for each axis");
  Index result(to.size());
  const auto is_empty = [](const Shape& shape) { return std::ranges::find(shape, Expr()) != shape.end(); };
  if (is_empty(from) || is_empty(to)) return result;
  for (std::size_t source = 0, target = 0; source < from.size() && target < to.size();) {
    const bool skip_source = from[source].constant() == 1, skip_target = to[target].constant() == 1;
    source += skip_source;
    target += skip_target;
    if (skip_source || skip_target) continue;

    const auto [source_end, target_end] = matching_runs(from, source, to, target);
    Expr position;
    for (; source < source_end; ++source) {
      if (from[source].constant() != 1) position = position * from[source] + index[source];
    }
    if (rename) position = rename(position, std::span(to).subspan(target, target_end - target));
    // Each position is a difference of two quotients, so that `linearize` cancels all of them.
    Expr outer;
    for (; target < target_end; ++target) {
      const Expr stride = product(std::span(to).subspan(target + 1, target_end - target - 1));
      const Expr quotient = stride.constant() == 1 ? position : bounds.simplify(floor_div(position, stride));
      result[target] = quotient - outer * to[target];
      outer = quotient;
    }
  }
  return result;
}

}  // namespace norn::sym

// Filing constraints, and finding those that bear on an expression.
#include "symbolic/constraints.h"

#include <algorithm>
#include <ranges>

#include "symbolic/polynomial.h"

namespace norn::sym {
namespace {

/// The same for `2 * a - 2 * b + 1` and `b - a`.
std::size_t direction_of(const Expr& e) {
  if (e.constant()) return 0;
  const Expr part = divide_by_content(e - constant_term(e));
  return (part.terms().front().coefficient < 0 ? -part : part).hash();
}

template <class T>
void add_if_new(std::vector<T>& items, T item) {
  if (std::ranges::find(items, item) == items.end()) items.push_back(item);
}

}  // namespace

const Constraints::Mentions& Constraints::mentions_of(Symbol symbol) const {
  static const Mentions& kNone = *new Mentions;  // Never destroyed: solvers may work while the process exits.
  return static_cast<std::size_t>(symbol) < mentions_.size() && mentions_[symbol] ? *mentions_[symbol] : kNone;
}

Constraints::Mentions& Constraints::edit_mentions(Symbol symbol) {
  while (mentions_.size() <= static_cast<std::size_t>(symbol)) mentions_.push_back({});
  std::shared_ptr<Mentions>& own = mentions_.edit(symbol);
  if (own.use_count() != 1) own = std::make_shared<Mentions>(mentions_of(symbol));
  return *own;
}

void Constraints::add(const Constraint& constraint) {
  const Id id = free_count_ > 0 ? free_[--free_count_] : static_cast<Id>(slots_.size());
  if (static_cast<std::size_t>(id) == slots_.size()) slots_.push_back({});
  slots_.edit(id) = std::make_shared<const Slot>(Slot{constraint, symbols_of(constraint.value)});
  const bool is_equality = constraint.kind == Constraint::Kind::zero;
  const std::size_t direction = direction_of(constraint.value);
  equality_count_ += is_equality;
  for (const Symbol symbol : slots_[id]->symbols) {
    Mentions& mentions = edit_mentions(symbol);
    mentions.all.push_back(id);
    mentions.directions.push_back(direction);
    if (is_equality) mentions.equalities.push_back(id);
  }
}

Constraint Constraints::take(Id id) {
  const std::shared_ptr<const Slot> slot = std::move(slots_.edit(id));
  if (free_count_ == free_.size()) free_.push_back({});
  free_.edit(free_count_++) = id;
  equality_count_ -= slot->constraint.kind == Constraint::Kind::zero;
  for (const Symbol symbol : slot->symbols) {
    Mentions& mentions = edit_mentions(symbol);
    const auto position = std::ranges::find(mentions.all, id) - mentions.all.begin();
    mentions.all.erase(mentions.all.begin() + position);
    mentions.directions.erase(mentions.directions.begin() + position);
    std::erase(mentions.equalities, id);
  }
  return slot->constraint;
}

std::vector<Constraints::Id> Constraints::all() const {
  std::vector<Id> ids;
  for (Id id = 0; ids.size() < size(); ++id) {
    if (slots_[id]) ids.push_back(id);
  }
  return ids;
}

std::span<const Constraints::Id> Constraints::mentioning(Symbol symbol) const { return mentions_of(symbol).all; }

std::vector<Constraints::Id> Constraints::equalities_near(const Expr& e) const {
  std::vector<Id> ids;
  if (equality_count_ == 0) return ids;
  for (const Symbol symbol : symbols_of(e)) std::ranges::copy(mentions_of(symbol).equalities, std::back_inserter(ids));
  std::ranges::sort(ids);
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  return ids;
}

std::vector<Constraints::Id> Constraints::near(const Expr& e) const {
  if (are_few()) return all();
  std::vector<Id> ids;
  std::vector<Symbol> reached = symbols_of(e);
  if (reached.empty()) return ids;
  // A symbol with many constraints would crowd out those of the others.
  std::ranges::stable_sort(reached, {}, [&](Symbol symbol) { return mentioning(symbol).size(); });
  const Mentions& rarest = mentions_of(reached.front());
  const std::size_t direction = direction_of(e);
  for (std::size_t i = rarest.all.size(); i-- > 0 && ids.size() < kFew;) {
    if (rarest.directions[i] == direction) ids.push_back(rarest.all[i]);
  }
  for (std::size_t next = 0; next < reached.size(); ++next) {
    for (const Id id : std::views::reverse(mentioning(reached[next]))) {
      if (ids.size() == kFew) return ids;
      add_if_new(ids, id);
      for (const Symbol symbol : slots_[id]->symbols | std::views::take(kFew)) add_if_new(reached, symbol);
    }
  }
  return ids;
}

}  // namespace norn::sym

// The conditions that no range and no replacement captures, filed under their symbols.
#pragma once

#include "symbolic/expr.h"
#include "symbolic/shared_vector.h"

namespace norn::sym {

struct Constraint {
  enum class Kind : std::uint8_t { zero, nonzero, nonnegative };
  Kind kind = Kind::zero;
  Expr value;
  /// For `zero`: the term of `value` that canonical forms avoid.
  std::size_t pivot = 0;

  bool admits(std::int64_t x) const { return kind == Kind::zero ? x == 0 : kind == Kind::nonzero ? x != 0 : x >= 0; }
};

/// Cheap to copy. What a question about a few symbols costs does not depend on the constraints of the others.
class Constraints {
 public:
  /// A constraint's place. The place that was freed last is taken first, so one that leaves and returns keeps it.
  using Id = std::int32_t;

  /// So many constraints can all take part in each proof. Where there are more, this bounds the time of a proof.
  static constexpr std::size_t kFew = 16;

  std::size_t size() const { return slots_.size() - free_count_; }
  bool are_few() const { return size() <= kFew; }

  void add(const Constraint& constraint);
  /// Removes it.
  Constraint take(Id id);
  bool has(Id id) const { return slots_[id] != nullptr; }
  std::span<const Symbol> symbols(Id id) const { return slots_[id]->symbols; }
  const Constraint& operator[](Id id) const { return slots_[id]->constraint; }

  /// In the order of their places.
  std::vector<Id> all() const;
  /// The newest last.
  std::span<const Id> mentioning(Symbol symbol) const;
  /// The equalities that share a symbol with `e`, in the order of their places.
  std::vector<Id> equalities_near(const Expr& e) const;
  /// The `kFew` that most likely say something of `e`: those that bound its very terms, then those that share its
  /// symbols, then their neighbours, and so on.
  std::vector<Id> near(const Expr& e) const;

 private:
  struct Slot {
    Constraint constraint;
    std::vector<Symbol> symbols;
  };
  /// The constraints of one symbol.
  struct Mentions {
    std::vector<Id> all;
    /// For each of `all`, a hash of its value without the sign and the constant.
    std::vector<std::size_t> directions;
    std::vector<Id> equalities;
  };

  const Mentions& mentions_of(Symbol symbol) const;
  Mentions& edit_mentions(Symbol symbol);

  /// Null for a free place.
  SharedVector<std::shared_ptr<const Slot>> slots_;
  /// A stack of `free_count_` places.
  SharedVector<Id> free_;
  std::size_t free_count_ = 0;
  /// By symbol. Null for none.
  SharedVector<std::shared_ptr<Mentions>> mentions_;
  std::size_t equality_count_ = 0;
};

}  // namespace norn::sym

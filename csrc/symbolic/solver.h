// The dims of a fusion, what they are required to meet, and what follows from that.
#pragma once

#include <string_view>

#include "symbolic/index.h"
#include "symbolic/ratio.h"

namespace norn::sym {

enum class Truth : std::uint8_t { no, yes, unknown };
enum class Relation : std::uint8_t { eq, ne, lt, le };

constexpr bool holds(std::int64_t a, Relation relation, std::int64_t b) {
  return relation == Relation::eq   ? a == b
         : relation == Relation::ne ? a != b
         : relation == Relation::lt ? a < b
                                    : a <= b;
}

struct Condition {
  Expr left;
  Relation relation = Relation::eq;
  Expr right;
  bool operator==(const Condition&) const = default;
};

/// False also where a side overflows or divides by 0.
bool holds(const Condition& condition, std::span<const std::int64_t> values);

/// The condition on integers that says the same as a relation between two quotients.
Condition compare(const Ratio& left, Relation relation, const Ratio& right);

/// Inclusive. An absent end is unbounded.
struct Range {
  std::optional<std::int64_t> min, max;
  bool operator==(const Range&) const = default;
};

struct Requirement {
  /// Over declared dims alone.
  Condition condition;
  /// What asked for it, such as "add: axis 1 of 'x' and 'w'".
  std::string origin;
  /// Whether it is one end of the range in a dim's declaration.
  bool declared = false;
};

/// A value: a copy costs one pointer and is independent, so a copy is a checkpoint and assigning it back rolls back.
/// A member that throws leaves the solver as it was. Const members are safe to call from many threads.
///
/// Symbols are numbered from 0. Besides the declared dims there are hidden symbols, such as the k of `H = 8 * k`, which
/// only `canonical` hands out. No symbol is negative.
class Solver {
 public:
  Solver();

  /// Refuses an empty range. Does not look at the name.
  Symbol declare(std::string name, Range range = {});
  int symbol_count() const;
  bool is_hidden(Symbol symbol) const;
  /// The declared dims, in order.
  std::vector<Symbol> dims() const;
  std::optional<Symbol> find(std::string_view name) const;
  /// Empty for a hidden symbol.
  const std::string& name(Symbol symbol) const;

  /// `yes` and `no` are proofs.
  Truth decide(const Condition& condition) const;
  bool proves(const Condition& condition) const { return decide(condition) == Truth::yes; }
  bool equal(const Expr& a, const Expr& b) const;
  /// Holds every value that `e` can take.
  Range range(const Expr& e) const;

  /// Records a condition that is not proven, for calls to meet. One that cannot hold is an `Error::Kind::fusion` that
  /// names it and the requirements that it conflicts with. After an equality, both sides have one canonical form.
  void require(const Condition& condition, std::string_view origin);
  /// `a / b`, requiring that b is not 0.
  Ratio divide(const Ratio& a, const Ratio& b, std::string_view origin);
  /// The integer that `r` is, by proof or by a new requirement that its denominator divides its numerator.
  Expr to_integer(const Ratio& r, std::string_view origin);
  /// As `to_integer`, and requires that the result is not negative.
  Expr to_size(const Ratio& r, std::string_view origin);
  /// The size s with `s * part == whole`: the -1 of a reshape. `part` may be 0 only where it cancels out of `whole`.
  Expr missing_size(const Expr& whole, const Expr& part, std::string_view origin);

  /// The one form of all the sizes that are known to equal `e`. Forms change as requirements are added.
  Expr canonical(const Expr& e) const;
  /// An equal expression over declared dims alone.
  Expr without_hidden(const Expr& e) const;
  /// Likewise, with exact quotients in place of the divisions that stand for hidden symbols.
  Ratio over_dims(const Expr& e) const;

  /// Over declared dims, in the text format's syntax.
  std::string to_string(const Expr& e) const;
  std::string to_string(const Ratio& r) const;
  std::string to_string(const Shape& shape) const;
  std::string to_string(const Condition& condition) const;

  /// As they were recorded, in order. Declaring the dims and requiring these gives an equivalent solver.
  const std::vector<Requirement>& requirements() const;
  /// The simplest set found that is equivalent to `requirements`, such as {"H % 12 == 0", "H in [12, 96]"}.
  std::vector<std::string> simplest_requirements() const;

  /// A value for each symbol that meets the requirements and `known`: about 1024, or less where there are many dims.
  /// They are smaller still if that keeps each of `tensors` within 2^24 elements, or nearer to that.
  /// An `Error::Kind::argument` when none is found.
  std::vector<std::int64_t> typical(std::span<const Requirement> known = {}, std::span<const Shape> tensors = {}) const;
  /// A value for each symbol, for estimating costs: 1024 where the ranges allow. It may break other requirements.
  std::vector<std::int64_t> nominal() const;

  struct State;

 private:
  std::shared_ptr<const State> state_;
};

}  // namespace norn::sym

// Proves inequalities from the bounds of symbols, and removes the atoms that they decide.
#pragma once

#include <array>
#include <map>
#include <unordered_map>

#include "symbolic/expr.h"
#include "symbolic/interval.h"

namespace norn::sym {

struct Premises {
  std::function<Interval(Symbol)> range;
  /// The largest value of a loop variable, or null. May be empty.
  std::function<const Expr*(Symbol)> last;
  /// Expressions that are not negative.
  std::vector<Expr> facts;
};

/// Replaces one atom after another by a bound, backtracking within a fixed number of steps. Values at a few sample
/// points cut off the attempts that cannot succeed; they never make a proof. Keeps caches, so it serves one thread.
class Prover {
 public:
  explicit Prover(Premises premises) : premises_(std::move(premises)) {}

  Interval interval(const Expr& e);
  /// True only when proven.
  bool is_nonnegative(const Expr& e);
  /// `apply(kind, left, right)` without the atoms that the premises decide.
  Expr apply_simplified(Atom::Kind kind, const Expr& left, const Expr& right);
  Expr simplify(const Expr& e);

 private:
  static constexpr int kSamples = 12;
  struct Samples {
    std::array<std::int64_t, kSamples> values{};
    /// A bit for each value that is defined.
    unsigned valid = (1u << kSamples) - 1;
  };

  Interval interval(const Atom& atom);
  Interval termwise_interval(const Expr& e);
  Samples sample(const Expr& e);
  const Samples& sample(const Atom& atom);
  /// With `valid` narrowed to the points that meet the premises.
  Samples sample_within_premises(const Expr& e);

  bool search(const Expr& e);
  bool eliminate(const Expr& e, const Atom& atom);
  bool subtract_facts(const Expr& e, bool deep);

  std::optional<Expr> decide(const Atom& atom);
  std::optional<Expr> decide_floor(const Expr& a, const Expr& b);
  std::optional<std::int64_t> constant_quotient(const Expr& a, const Expr& b);

  Premises premises_;
  std::map<Atom, Interval> intervals_;
  std::map<Atom, Samples> samples_;
  std::map<Atom, std::optional<Expr>> decided_;
  std::unordered_map<Expr, Expr> simplified_;
  std::optional<unsigned> points_in_premises_;
  // The state of one search.
  std::unordered_map<Expr, bool> tried_;
  int steps_left_ = 0;
  int facts_used_ = 0;
};

}  // namespace norn::sym

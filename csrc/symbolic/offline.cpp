// The offline solver: the simplest form of all the requirements, and typical values that meet them.
#include <algorithm>
#include <unordered_set>

#include "symbolic/polynomial.h"
#include "symbolic/solver_state.h"

namespace norn::sym {
namespace {

constexpr std::int64_t kNominalSize = 1024;
constexpr double kMostTypicalElements = 1 << 24;

/// One line of the simplest set.
struct Statement {
  std::vector<Condition> conditions;
  /// Whether the others may imply it.
  bool may_be_implied = true;
};

/// `margin` against 0, with its negative terms moved across.
Condition balance(const Expr& margin, Relation relation) {
  if (find_modulo(margin) || find_modulo(-margin)) {
    const Expr part = margin - constant_term(margin);
    const bool flip = find_modulo(part) && !is_plainly_nonnegative(find_modulo(part)->multiplier);
    return flip ? Condition{-part, relation, constant_term(margin)} : Condition{-constant_term(margin), relation, part};
  }
  std::vector<Term> positive;
  std::ranges::copy_if(margin.terms(), std::back_inserter(positive),
                       [](const Term& term) { return term.coefficient > 0; });
  const Expr right = Expr::sum(std::move(positive));
  return {right - margin, relation, right};
}

Statement range_of(const Expr& e, const Interval& range) {
  Statement statement;
  if (range.min > 0 || range.has_max()) statement.conditions.push_back({checked(range.min), Relation::le, e});
  if (range.has_max()) statement.conditions.push_back({e, Relation::le, checked(range.max)});
  return statement;
}

/// The solved form, in terms of the declared dims.
std::vector<Statement> restate(const Knowledge& knowledge) {
  std::vector<Statement> equalities, ranges, others;
  for (Symbol symbol = 0; symbol < static_cast<Symbol>(knowledge.symbols().size()); ++symbol) {
    const Expr self = Expr::symbol(symbol);
    const Knowledge::Entry& entry = knowledge.symbols()[symbol];
    if (!knowledge.is_live(symbol)) {
      if (entry.definition) continue;
      const Ratio value = knowledge.over_dims(knowledge.canonical(self));
      const bool may_be_implied = mentions(value.numerator(), symbol);
      if (value != Ratio(self)) equalities.push_back({{compare(self, Relation::eq, value)}, may_be_implied});
    } else if (!entry.definition) {
      ranges.push_back(range_of(self, entry.range));
    } else {
      const Ratio value = knowledge.over_dims(self);
      const std::int64_t residue = -constant_term(value.numerator());
      const Expr dim = value.numerator() + residue;
      if (dim.as_symbol() && value.denominator().constant()) {
        equalities.push_back({{{mod(dim, value.denominator()), Relation::eq, residue}}});
        ranges.push_back(range_of(dim, knowledge.interval(dim)));
      } else {
        equalities.push_back({{{mod(value.numerator(), value.denominator()), Relation::eq, 0}}});
        ranges.push_back(range_of(floor(value), entry.range));
      }
    }
  }
  for (const Constraints::Id id : knowledge.constraints().all()) {
    using enum Constraint::Kind;
    const Constraint& constraint = knowledge.constraints()[id];
    const Relation relation = constraint.kind == zero      ? Relation::eq
                              : constraint.kind == nonzero ? Relation::ne
                                                           : Relation::le;
    others.push_back({{balance(knowledge.over_dims(constraint.value).numerator(), relation)}});
  }
  std::erase_if(ranges, [](const Statement& statement) { return statement.conditions.empty(); });
  equalities.insert(equalities.end(), ranges.begin(), ranges.end());
  equalities.insert(equalities.end(), others.begin(), others.end());
  return equalities;
}

/// What follows from the statements but `skipped`. Bounds go first, since they keep divisors from 0.
std::optional<Knowledge> replay(const Solver::State& state, const std::vector<Statement>& statements,
                                const Statement* skipped) {
  std::vector<Condition> conditions;
  for (const Statement& statement : statements) {
    if (&statement != skipped)
      conditions.insert(conditions.end(), statement.conditions.begin(), statement.conditions.end());
  }
  std::ranges::stable_partition(conditions, [](const Condition& c) { return c.left.depth() + c.right.depth() == 0; });
  try {
    return state.replay(conditions);
  } catch (const Error&) {
    return std::nullopt;  // Nothing is known to follow.
  }
}

/// The value of a live symbol that brings the first dim made of it near `size`.
Wide aim(const Knowledge& knowledge, Symbol symbol, std::int64_t size) {
  const Knowledge::Entry& entry = knowledge.symbols()[symbol];
  if (entry.definition)
    size = size / knowledge.over_dims(Expr::symbol(symbol)).denominator().constant().value_or(size / 8 + 1);
  return std::clamp<Wide>(std::max<std::int64_t>(size, 1), entry.range.min, entry.range.max);
}

/// Fixes one live symbol after another, trying values near the aim and then the least ones.
class Search {
 public:
  Search(const Solver& solver, std::int64_t size)
      : solver_(solver),
        size_(size),
        tries_left_(kSpareTries + solver.symbol_count() + std::ssize(solver.requirements())) {}

  /// All values with each live symbol at its aim, if they meet the requirements. They mostly do, which spares a search.
  std::optional<std::vector<std::int64_t>> try_aims(const Knowledge& knowledge) const {
    std::vector<std::int64_t> aims(knowledge.symbols().size());
    for (Symbol symbol = 0; symbol < std::ssize(aims); ++symbol) {
      if (knowledge.is_live(symbol)) aims[symbol] = checked(aim(knowledge, symbol, size_));
    }
    std::vector<std::int64_t> values;
    for (Symbol symbol = 0; symbol < solver_.symbol_count(); ++symbol) {
      values.push_back(evaluate(knowledge.canonical(Expr::symbol(symbol)), aims).value_or(-1));
    }
    const auto is_met = [&](const Requirement& requirement) { return holds(requirement.condition, values); };
    if (std::ranges::all_of(values, [](std::int64_t value) { return value >= 0; }) &&
        std::ranges::all_of(solver_.requirements(), is_met))
      return values;
    return std::nullopt;
  }

  /// No symbol before `symbol` is live.
  std::optional<std::vector<std::int64_t>> run(const Knowledge& knowledge, Symbol symbol = 0) {
    const auto count = static_cast<Symbol>(knowledge.symbols().size());
    while (symbol < count && !knowledge.is_live(symbol)) ++symbol;
    if (symbol == count) return try_aims(knowledge);
    constexpr int kNearby = 48;
    const Interval range = knowledge.symbols()[symbol].range;
    const Wide center = aim(knowledge, symbol, size_);
    for (int i = 0; i < 3 * kNearby; ++i) {
      const Wide value = i >= 2 * kNearby ? range.min + i - 2 * kNearby
                         : i % 2 == 0     ? center - i / 2
                                          : center + (i + 1) / 2;
      if (value < range.min || value > range.max || !fits(value)) continue;
      if (--tries_left_ < 0) break;
      Knowledge next = knowledge;
      try {
        if (!next.assume({Expr::symbol(symbol), Relation::eq, checked(value)})) continue;
        if (auto values = run(next, symbol)) return values;
      } catch (const Error&) {
        // This value overflows a size, or divides one by 0.
      }
    }
    return std::nullopt;
  }

 private:
  /// Besides one try for each symbol, and one for each requirement, which may rule a value out.
  static constexpr std::int64_t kSpareTries = 2000;

  const Solver& solver_;
  std::int64_t size_;
  std::int64_t tries_left_;
};

/// As a float, which does not overflow.
double element_count(const Shape& shape, std::span<const std::int64_t> values) {
  double count = 1;
  for (const Expr& size : shape) count *= static_cast<double>(evaluate(size, values).value_or(INT64_MAX));
  return count;
}

}  // namespace

std::vector<std::string> Solver::simplest_requirements() const {
  // Each test replays all the statements.
  constexpr std::size_t kMostToTest = 48;
  std::vector<Statement> statements = restate(state_->knowledge);
  if (statements.size() <= kMostToTest) {
    for (std::size_t i = statements.size(); i-- > 0;) {
      if (!statements[i].may_be_implied) continue;
      const auto others = replay(*state_, statements, &statements[i]);
      const auto follows = [&](const Condition& condition) { return others->decide(condition) == Truth::yes; };
      if (others && std::ranges::all_of(statements[i].conditions, follows)) statements.erase(statements.begin() + i);
    }
  }
  // The set is equivalent only if it gives back every requirement.
  const auto restated = replay(*state_, statements, nullptr);
  for (const Requirement& requirement : requirements()) {
    if (!restated || restated->decide(requirement.condition) != Truth::yes)
      statements.push_back({{requirement.condition}});
  }
  std::vector<std::string> lines;
  std::unordered_set<std::string> seen;
  for (const auto& [conditions, may_be_implied] : statements) {
    std::string line = to_string(conditions[0]);
    if (conditions.size() == 2) {
      line = fmt::format("{} in [{}, {}]", to_string(conditions[0].right), to_string(conditions[0].left),
                         to_string(conditions[1].right));
    }
    if (seen.insert(line).second) lines.push_back(std::move(line));
  }
  return lines;
}

std::vector<std::int64_t> Solver::typical(std::span<const Requirement> known, std::span<const Shape> tensors) const {
  Solver solver = *this;
  try {
    for (const Requirement& requirement : known) {
      if (auto next = solver.state_->after(solver, requirement.condition, requirement.origin))
        solver.state_ = std::move(next);
    }
  } catch (const Error& error) {
    throw Error(Error::Kind::argument, error.what());
  }
  // The dims share about 2^22 elements.
  int live = 0;
  for (Symbol symbol = 0; symbol < symbol_count(); ++symbol) live += state_->knowledge.is_live(symbol);
  std::int64_t size = std::min(kNominalSize, std::int64_t{1} << std::max(2, 22 / std::max(live, 1)));
  Knowledge knowledge = solver.state_->knowledge;
  // After a contradiction the knowledge means nothing, and the search finds nothing without it either.
  if (!knowledge.constraints().are_few() && !knowledge.tighten()) knowledge = solver.state_->knowledge;
  const auto values_near = [&](std::int64_t target) {
    Search search(solver, target);
    auto found = search.try_aims(knowledge);
    return found ? found : search.run(knowledge);
  };
  auto values = values_near(size);
  if (!values) {
    std::string list;
    for (const std::string& line : solver.simplest_requirements()) list += (list.empty() ? "" : ", ") + line;
    fail(Error::Kind::argument, "found no sizes that meet {}; give the dims' values", list);
  }

  // That share is too generous for a tensor of high rank, or one that repeats a dim.
  const auto is_large = [&](const Shape& shape) { return element_count(shape, *values) > kMostTypicalElements; };
  if (const auto least = std::ranges::any_of(tensors, is_large) ? values_near(1) : std::nullopt) {
    const auto should_shrink = [&](const Shape& shape) {
      return is_large(shape) && element_count(shape, *least) < element_count(shape, *values);
    };
    while (size > 1 && std::ranges::any_of(tensors, should_shrink)) {
      size /= 2;
      values = values_near(size).value_or(*least);
    }
  }
  values->resize(symbol_count());
  return std::move(*values);
}

std::vector<std::int64_t> Solver::nominal() const {
  const Knowledge& knowledge = state_->knowledge;
  std::vector<std::int64_t> values(symbol_count());
  for (Symbol symbol = 0; symbol < symbol_count(); ++symbol) {
    if (knowledge.is_live(symbol)) values[symbol] = checked(aim(knowledge, symbol, kNominalSize));
  }
  for (Symbol symbol = 0; symbol < symbol_count(); ++symbol) {
    if (knowledge.is_live(symbol)) continue;
    const Interval range = knowledge.symbols()[symbol].range;
    const Wide value = evaluate(canonical(Expr::symbol(symbol)), values).value_or(kNominalSize);
    values[symbol] = checked(std::clamp(value, range.min, range.max));
  }
  return values;
}

}  // namespace norn::sym

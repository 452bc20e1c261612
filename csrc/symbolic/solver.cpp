// The online solver: declarations, queries, requirements and their conflicts.
#include "symbolic/solver.h"

#include <unordered_map>
#include <utility>

#include "symbolic/polynomial.h"
#include "symbolic/solver_state.h"

namespace norn::sym {
namespace {

/// The limit that docs/language.md states. Each call checks every requirement.
constexpr std::size_t kMaxRequirements = 4096;

void check_limit(const Solver::State& state) {
  if (state.requirements.size() > kMaxRequirements)
    fail(Error::Kind::fusion, "the fusion has reached the limit of {} requirements", kMaxRequirements);
}

std::vector<Symbol> symbols_in(const Condition& condition) {
  std::vector<Symbol> symbols = symbols_of(condition.left);
  for (const Symbol symbol : symbols_of(condition.right)) symbols.push_back(symbol);
  return symbols;
}

/// The recorded requirements that share dims with `condition`, directly or through each other.
std::vector<const Requirement*> related(const SharedVector<Requirement>& requirements, const Condition& condition) {
  std::unordered_map<Symbol, std::vector<std::size_t>> unvisited;
  for (std::size_t i = 0; i < requirements.size(); ++i) {
    for (const Symbol symbol : symbols_in(requirements[i].condition)) unvisited[symbol].push_back(i);
  }
  std::vector<bool> is_related(requirements.size());
  std::vector<Symbol> reached = symbols_in(condition);
  for (std::size_t next = 0; next < reached.size(); ++next) {
    for (const std::size_t i : std::exchange(unvisited[reached[next]], {})) {
      if (!is_related[i]) std::ranges::copy(symbols_in(requirements[i].condition), std::back_inserter(reached));
      is_related[i] = true;
    }
  }
  std::vector<const Requirement*> found;
  for (std::size_t i = 0; i < requirements.size(); ++i) {
    if (is_related[i]) found.push_back(&requirements[i]);
  }
  return found;
}

/// Requirements that `condition` contradicts, without those that the contradiction can spare.
std::vector<const Requirement*> conflicts(const Solver::State& state, const Condition& condition) {
  constexpr std::size_t kMostToMinimize = 64;
  std::vector<const Requirement*> needed = related(state.requirements, condition);
  if (needed.size() > kMostToMinimize) return needed;
  for (std::size_t spared = needed.size(); spared-- > 0;) {
    std::vector<Condition> others;
    for (std::size_t i = 0; i < needed.size(); ++i) {
      if (i != spared) others.push_back(needed[i]->condition);
    }
    others.push_back(condition);
    try {
      if (!state.replay(others)) needed.erase(needed.begin() + spared);
    } catch (const Error&) {
      // Without this requirement a divisor is 0, so it is needed.
    }
  }
  return needed;
}

}  // namespace

bool holds(const Condition& condition, std::span<const std::int64_t> values) {
  const auto left = evaluate(condition.left, values), right = evaluate(condition.right, values);
  return left && right && holds(*left, condition.relation, *right);
}

Condition compare(const Ratio& left, Relation relation, const Ratio& right) {
  const Expr shared = common_factor(left.denominator(), right.denominator());
  return {left.numerator() * *exact_div(right.denominator(), shared), relation,
          right.numerator() * *exact_div(left.denominator(), shared)};
}

std::optional<Knowledge> Solver::State::replay(std::span<const Condition> conditions) const {
  Knowledge fresh;
  for (std::size_t i = 0; i < names.size(); ++i) fresh.add_symbol();
  for (const Condition& condition : conditions) {
    if (fresh.decide(condition) == Truth::no || !fresh.assume(condition)) return std::nullopt;
  }
  return fresh;
}

void Solver::State::name_new_symbols() {
  while (names.size() < knowledge.symbols().size()) names.push_back({});
}

std::shared_ptr<const Solver::State> Solver::State::after(const Solver& solver, const Condition& condition,
                                                          std::string_view origin) const {
  const Truth truth = solver.decide(condition);
  // An equality that is proven may still have to be learnt, so that its sides get one form.
  if (truth == Truth::yes &&
      (condition.relation != Relation::eq || solver.canonical(condition.left) == solver.canonical(condition.right)))
    return nullptr;
  const Condition recorded{solver.without_hidden(condition.left), condition.relation,
                           solver.without_hidden(condition.right)};
  auto next = std::make_shared<State>(*this);
  if (truth == Truth::no || !next->knowledge.assume(condition)) {
    std::string reason;
    for (const Requirement* other : conflicts(*this, recorded)) {
      reason += fmt::format("{} {} (from {})", reason.empty() ? "contradicts" : " and",
                            solver.to_string(other->condition), other->origin);
    }
    fail(Error::Kind::fusion, "{}: needs {}, which {}", origin, solver.to_string(recorded),
         reason.empty() ? "never holds" : reason);
  }
  next->name_new_symbols();
  if (truth == Truth::unknown) next->requirements.push_back({recorded, std::string(origin)});
  return next;
}

Solver::Solver() : state_(std::make_shared<const State>()) {}

Symbol Solver::declare(std::string name, Range range) {
  if (range.max && *range.max < std::max<std::int64_t>(range.min.value_or(0), 0)) {
    fail(Error::Kind::fusion, "dim {}: the range [{}, {}] holds no size", name, range.min.value_or(0), *range.max);
  }
  range.min = std::max<std::int64_t>(range.min.value_or(0), 0);
  auto next = std::make_shared<State>(*state_);
  const Symbol symbol = next->knowledge.add_symbol();
  const auto bound = [&](const Condition& condition) {
    ensure(next->knowledge.assume(condition), "a range that is not empty can be met");
    next->requirements.push_back({condition, "the declaration of " + name, true});
  };
  if (*range.min > 0) bound({*range.min, Relation::le, Expr::symbol(symbol)});
  if (range.max) bound({Expr::symbol(symbol), Relation::le, *range.max});
  check_limit(*next);
  next->name_new_symbols();
  next->names.edit(symbol) = std::move(name);
  state_ = std::move(next);
  return symbol;
}

int Solver::symbol_count() const { return static_cast<int>(state_->names.size()); }
bool Solver::is_hidden(Symbol symbol) const { return state_->knowledge.symbols()[symbol].definition.has_value(); }
const std::string& Solver::name(Symbol symbol) const { return state_->names[symbol]; }

const std::vector<Requirement>& Solver::requirements() const {
  std::call_once(state_->listing, [&] {
    std::vector<Requirement> all;
    for (std::size_t i = 0; i < state_->requirements.size(); ++i) all.push_back(state_->requirements[i]);
    state_->listed = std::move(all);
  });
  return state_->listed;
}

std::vector<Symbol> Solver::dims() const {
  std::vector<Symbol> result;
  for (Symbol symbol = 0; symbol < symbol_count(); ++symbol) {
    if (!is_hidden(symbol)) result.push_back(symbol);
  }
  return result;
}

std::optional<Symbol> Solver::find(std::string_view wanted) const {
  for (Symbol symbol = 0; symbol < symbol_count(); ++symbol) {
    if (!is_hidden(symbol) && name(symbol) == wanted) return symbol;
  }
  return std::nullopt;
}

Truth Solver::decide(const Condition& condition) const { return state_->knowledge.decide(condition); }

bool Solver::equal(const Expr& a, const Expr& b) const {
  if (a == b) return true;
  const Expr left = canonical(a), right = canonical(b);
  if (left == right) return true;
  // Independent symbols that are not fixed: distinct linear forms differ somewhere.
  const auto is_linear = [](const Expr& e) {
    return e.depth() == 0 && (e.constant() || e.terms()[0].atoms.size() == 1);
  };
  if (is_linear(left) && is_linear(right) && state_->knowledge.constraints().size() == 0) return false;
  return proves({left, Relation::eq, right});
}

Range Solver::range(const Expr& e) const {
  const Interval bounds = state_->knowledge.interval(e);
  Range result;
  if (bounds.has_min()) result.min = checked(bounds.min);
  if (bounds.has_max()) result.max = checked(bounds.max);
  return result;
}

void Solver::require(const Condition& condition, std::string_view origin) {
  std::shared_ptr<const State> next = state_->after(*this, condition, origin);
  if (!next) return;
  check_limit(*next);
  state_ = std::move(next);
}

Ratio Solver::divide(const Ratio& a, const Ratio& b, std::string_view origin) {
  const Expr& divisor = b.numerator();
  Solver next = *this;
  next.require({divisor, Relation::ne, 0}, origin);
  const Ratio quotient = next.proves({0, Relation::lt, divisor}) ? a * Ratio::over_positive(b.denominator(), divisor)
                         : next.proves({divisor, Relation::lt, 0})
                             ? a * Ratio::over_positive(-b.denominator(), -divisor)
                             : a / b;
  *this = std::move(next);
  return quotient;
}

Expr Solver::to_integer(const Ratio& r, std::string_view origin) {
  if (r.integer()) return r.numerator();
  const Expr quotient = floor(r), remainder = mod(r.numerator(), r.denominator());
  if (remainder.constant().value_or(0) != 0)
    fail(Error::Kind::fusion, "{}: {} is not an integer", origin, to_string(r));
  Solver next = *this;
  next.require({r.denominator(), Relation::ne, 0}, origin);
  next.require({remainder, Relation::eq, 0}, origin);
  *this = std::move(next);
  return quotient;
}

Expr Solver::to_size(const Ratio& r, std::string_view origin) {
  if (r.integer() && is_plainly_nonnegative(r.numerator())) return r.numerator();
  Solver next = *this;
  const Expr size = next.to_integer(r, origin);
  next.require({0, Relation::le, size}, origin);
  *this = std::move(next);
  return size;
}

Expr Solver::missing_size(const Expr& whole, const Expr& part, std::string_view origin) {
  Solver next = *this;
  std::optional<Ratio> quotient = exact_div(whole, part);
  if (!quotient) quotient = exact_div(canonical(whole), canonical(part));
  if (!quotient) quotient = next.divide(whole, part, origin);
  const Expr size = next.to_size(*quotient, origin);
  next.require({size * part, Relation::eq, whole}, origin);
  *this = std::move(next);
  return size;
}

Expr Solver::canonical(const Expr& e) const { return state_->knowledge.canonical(e); }
Expr Solver::without_hidden(const Expr& e) const { return state_->knowledge.without_hidden(e); }
Ratio Solver::over_dims(const Expr& e) const { return state_->knowledge.over_dims(e); }

std::string Solver::to_string(const Expr& e) const { return to_string(Ratio(e)); }

std::string Solver::to_string(const Ratio& r) const {
  return sym::to_string(Ratio::over_positive(without_hidden(r.numerator()), without_hidden(r.denominator())),
                        [&](Symbol symbol) { return name(symbol); });
}

std::string Solver::to_string(const Shape& shape) const {
  std::string text;
  for (const Expr& size : shape) text += (text.empty() ? "" : ", ") + to_string(size);
  return "[" + text + "]";
}

std::string Solver::to_string(const Condition& condition) const {
  constexpr const char* kSigns[][2] = {{"==", "=="}, {"!=", "!="}, {"<", ">"}, {"<=", ">="}};
  const bool mirror = condition.left.constant() && !condition.right.constant();
  return fmt::format("{} {} {}", to_string(mirror ? condition.right : condition.left),
                     kSigns[static_cast<int>(condition.relation)][mirror],
                     to_string(mirror ? condition.left : condition.right));
}

}  // namespace norn::sym

// Plans how each dim follows from a call's sizes, and runs that plan.
#include "symbolic/binder.h"

#include <algorithm>
#include <set>

#include "support/error.h"
#include "symbolic/polynomial.h"

namespace norn::sym {

/// The i-th size of a call is the symbol, and the slot, `dims.symbol_count() + i`.
struct Binder::Plan {
  struct Axis {
    std::string input;
    std::size_t number;
    Expr size;
  };
  struct Test {
    int left, right;
    Relation relation;
  };
  /// What to say when the test of the same number fails.
  struct Failure {
    std::string complaint;
    /// The message shows where the symbols in this came from.
    std::vector<Expr> subjects;
    /// The size that is at fault, where the other subjects only explain what was expected of it.
    std::optional<Symbol> axis;
  };

  [[noreturn]] void refuse(const Failure& failure, const std::int64_t* slots) const;

  Solver dims;
  int first_size = 0;
  std::vector<Axis> axes;
  std::vector<Symbol> free_dims;
  /// For each dim, the sizes and free dims that it was solved from.
  std::vector<std::set<Symbol>> sources;
  Tape tape;
  std::vector<Test> tests;
  std::vector<Failure> failures;
};

namespace {

class PlanBuilder {
 public:
  explicit PlanBuilder(Binder::Plan& plan)
      : plan_(plan),
        dims_(plan.dims),
        equations_of_(plan.first_size),
        known_(plan.first_size),
        size_tested_(plan.axes.size()) {}

  void build() {
    collect_equations();
    for (std::size_t i = 0; i < equations_.size(); ++i) file(i);
    // A dim that is an expression of the others is the last choice for a free one.
    std::vector<Symbol> choices = dims_.dims();
    std::ranges::stable_partition(choices, [&](Symbol dim) {
      return dims_.without_hidden(dims_.canonical(Expr::symbol(dim))) == Expr::symbol(dim);
    });
    auto choice = choices.begin();
    for (std::size_t count = 0; count < choices.size(); ++count) {
      while (!solve_one()) {
        if (combine_equations()) continue;
        while (known_[*choice]) ++choice;
        add_free_dim(*choice);
        break;
      }
    }
    std::ranges::sort(plan_.free_dims);
    for (Symbol symbol = 0; symbol < plan_.first_size; ++symbol) {
      if (dims_.is_hidden(symbol)) plan_.tape.assign(symbol, dims_.without_hidden(Expr::symbol(symbol)));
    }
    for (const auto& [condition, origin, declared_range] : dims_.requirements()) {
      test(condition, fmt::format("{} is required (from {})", dims_.to_string(condition), origin));
    }
    for (std::size_t axis = 0; axis < plan_.axes.size(); ++axis) test_size(axis);
  }

 private:
  struct Equation {
    Expr zero;
    /// The axis whose declared size this is.
    std::optional<std::size_t> axis;
    bool was_pivot = false;
    std::size_t unknown_count = 0;
  };

  Expr size_of(std::size_t axis) const { return Expr::symbol(plan_.first_size + static_cast<Symbol>(axis)); }

  /// In order of preference. The solved forms find, for example, H from a size `H / 8`.
  void collect_equations() {
    const auto add_solved_form = [&](const Expr& value, const Expr& e) {
      const Ratio form = dims_.over_dims(dims_.canonical(e));
      if (form != Ratio(e)) equations_.push_back({form.numerator() - value * form.denominator()});
    };
    for (std::size_t axis = 0; axis < plan_.axes.size(); ++axis)
      equations_.push_back({plan_.axes[axis].size - size_of(axis), axis});
    for (const Requirement& requirement : dims_.requirements()) {
      const auto& [left, relation, right] = requirement.condition;
      if (relation == Relation::eq) equations_.push_back({left - right});
    }
    for (std::size_t axis = 0; axis < plan_.axes.size(); ++axis) add_solved_form(size_of(axis), plan_.axes[axis].size);
    for (const Symbol dim : dims_.dims()) add_solved_form(Expr::symbol(dim), Expr::symbol(dim));
  }

  std::vector<Symbol> unknowns(const Expr& e) const {
    std::vector<Symbol> symbols = symbols_of(e);
    std::erase_if(symbols, [&](Symbol symbol) { return symbol >= plan_.first_size || known_[symbol]; });
    return symbols;
  }

  /// Notes the unknowns of an equation that is new, or has changed.
  void file(std::size_t equation) {
    const std::vector<Symbol> open = unknowns(equations_[equation].zero);
    for (const Symbol dim : open) equations_of_[dim].insert(equation);
    set_unknown_count(equation, open.size());
    untried_pivots_.insert(equation);
  }

  void set_unknown_count(std::size_t equation, std::size_t count) {
    equations_[equation].unknown_count = count;
    with_one_unknown_.erase(equation);
    if (count == 1) with_one_unknown_.insert(equation);
  }

  void mark_known(Symbol dim) {
    known_[dim] = true;
    for (const std::size_t i : equations_of_[dim]) set_unknown_count(i, equations_[i].unknown_count - 1);
  }

  /// `e` as `quotient * dim + remainder`, if neither part mentions the dim.
  static std::optional<Division> linear_in(const Expr& e, Symbol dim) {
    Division parts = split(e, {Atom::Kind::symbol, dim});
    if (parts.quotient == 0 || mentions(parts.quotient, dim) || mentions(parts.remainder, dim)) return std::nullopt;
    return parts;
  }

  /// Prefers an equation whose coefficient cannot be 0.
  bool solve_one() {
    for (const bool allow_zero : {false, true}) {
      for (auto next = with_one_unknown_.begin(); next != with_one_unknown_.end();) {
        const auto current = next++;
        const Equation& equation = equations_[*current];
        const Symbol dim = unknowns(equation.zero).front();
        const auto parts = linear_in(equation.zero, dim);
        if (!parts) {
          with_one_unknown_.erase(current);
          continue;
        }
        const Expr& coefficient = parts->quotient;
        const bool on_dims = !mentions(coefficient, [&](Symbol symbol) { return symbol >= plan_.first_size; });
        if (!coefficient.constant() && !allow_zero && !(on_dims && dims_.proves({coefficient, Relation::ne, 0})))
          continue;
        solve(dim, equation, *parts, allow_zero);
        return true;
      }
    }
    return false;
  }

  void solve(Symbol dim, const Equation& equation, const Division& parts, bool may_divide_by_zero) {
    const Expr value = floor(Ratio(-parts.remainder) / parts.quotient);
    plan_.tape.assign(dim, value);
    mark_known(dim);
    for (const Symbol symbol : symbols_of(equation.zero)) {
      if (symbol >= plan_.first_size) {
        plan_.sources[dim].insert(symbol);
      } else if (symbol != dim) {
        plan_.sources[dim].insert(plan_.sources[symbol].begin(), plan_.sources[symbol].end());
      }
    }
    const std::string& name = dims_.name(dim);
    if (may_divide_by_zero) {
      test({parts.quotient, Relation::ne, 0}, fmt::format("{} cannot be found from a product with 0", name),
           Expr::symbol(dim));
    }
    // A size that is just the dim needs no test. Otherwise its test comes first, as later ones would blame a wrong
    // value.
    if (equation.axis && value == size_of(*equation.axis)) size_tested_[*equation.axis] = true;
    if (equation.axis) test_size(*equation.axis);
    if (!is_plainly_nonnegative(value)) test({0, Relation::le, Expr::symbol(dim)}, name + " would be negative");
  }

  /// One step of Gaussian elimination, for sizes such as `A + B` and `A - B`.
  bool combine_equations() {
    while (!untried_pivots_.empty()) {
      const std::size_t i = untried_pivots_.extract(untried_pivots_.begin()).value();
      Equation& pivot = equations_[i];
      if (pivot.was_pivot) continue;
      for (const Symbol dim : unknowns(pivot.zero)) {
        const auto parts = linear_in(pivot.zero, dim);
        if (!parts || !parts->quotient.constant()) continue;
        for (const std::size_t other : std::vector(equations_of_[dim].begin(), equations_of_[dim].end())) {
          if (other != i && eliminate(dim, *parts, other)) pivot.was_pivot = true;
        }
        if (pivot.was_pivot) return true;
      }
    }
    return false;
  }

  /// Takes `dim` out of an equation with a multiple of `pivot`, if it can.
  bool eliminate(Symbol dim, const Division& pivot, std::size_t i) {
    Equation& equation = equations_[i];
    const auto parts = equation.was_pivot ? std::nullopt : linear_in(equation.zero, dim);
    if (!parts || !parts->quotient.constant()) return false;
    for (const Symbol old : unknowns(equation.zero)) equations_of_[old].erase(i);
    const Expr zero = pivot.quotient * parts->remainder - parts->quotient * pivot.remainder;
    equation = {*exact_div(zero, common_term(zero, content(zero)))};
    file(i);
    return true;
  }

  void add_free_dim(Symbol dim) {
    mark_known(dim);
    plan_.free_dims.push_back(dim);
    plan_.sources[dim] = {dim};
    test({0, Relation::le, Expr::symbol(dim)}, "a dim cannot be negative");
  }

  void test_size(std::size_t axis) {
    if (size_tested_[axis]) return;
    size_tested_[axis] = true;
    const Expr& declared = plan_.axes[axis].size;
    test({size_of(axis), Relation::eq, declared}, "it must be " + dims_.to_string(declared));
    plan_.failures.back().axis = plan_.first_size + static_cast<Symbol>(axis);
  }

  void test(const Condition& condition, std::string complaint, const Expr& subject = {}) {
    const int left = plan_.tape.add(condition.left), right = plan_.tape.add(condition.right);
    plan_.tests.push_back({left, right, condition.relation});
    plan_.failures.push_back({std::move(complaint), {subject, condition.left, condition.right}});
  }

  Binder::Plan& plan_;
  const Solver& dims_;
  std::vector<Equation> equations_;
  // Positions in `equations_`, so that no step looks at them all.
  /// By dim.
  std::vector<std::set<std::size_t>> equations_of_;
  std::set<std::size_t> with_one_unknown_, untried_pivots_;
  std::vector<bool> known_, size_tested_;
};

}  // namespace

void Binder::Plan::refuse(const Failure& failure, const std::int64_t* slots) const {
  std::vector<Symbol> shown;
  for (const Expr& subject : failure.subjects) {
    for (const Symbol symbol : symbols_of(subject)) {
      for (const Symbol source : symbol < first_size ? sources[symbol] : std::set{symbol}) {
        if (std::ranges::find(shown, source) == shown.end()) shown.push_back(source);
      }
    }
  }
  const auto describe = [&](Symbol source) {
    if (source < first_size) return fmt::format("dim '{}' is {}", dims.name(source), slots[source]);
    const Axis& axis = axes[source - first_size];
    const bool plain = axis.size.constant() || source == failure.axis;
    return fmt::format("axis {} of '{}'{} has size {}", axis.number, axis.input,
                       plain ? "" : " (" + dims.to_string(axis.size) + ")", slots[source]);
  };
  std::string facts;
  for (const Symbol source : shown) {
    if (source != failure.axis) facts += (facts.empty() ? "" : " and ") + describe(source);
  }
  if (failure.axis)
    fail(Error::Kind::argument, "{}, but {}{}{}", describe(*failure.axis), failure.complaint,
         facts.empty() ? "" : ", where ", facts);
  fail(Error::Kind::argument, "{}{}{}", facts, facts.empty() ? "" : ", but ", failure.complaint);
}

Binder::Binder(Solver dims, std::vector<Input> inputs) {
  auto plan = std::make_shared<Plan>();
  plan->first_size = dims.symbol_count();
  for (const Input& input : inputs) {
    for (std::size_t axis = 0; axis < input.shape.size(); ++axis)
      plan->axes.push_back({input.name, axis, dims.without_hidden(input.shape[axis])});
  }
  plan->dims = std::move(dims);
  plan->sources.resize(plan->first_size);
  plan->tape = Tape(plan->first_size + static_cast<int>(plan->axes.size()));
  PlanBuilder(*plan).build();
  plan_ = std::move(plan);
}

const std::vector<Symbol>& Binder::free_dims() const { return plan_->free_dims; }

int Binder::slot_count() const { return plan_->tape.end(); }

void Binder::bind(std::span<const std::int64_t> sizes, std::span<const std::int64_t> free_values,
                  std::int64_t* slots) const {
  const Plan& plan = *plan_;
  ensure(sizes.size() == plan.axes.size() && free_values.size() == plan.free_dims.size(),
         "a call has every size and free dim");
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const Symbol slot = plan.first_size + static_cast<Symbol>(i);
    slots[slot] = sizes[i];
    if (sizes[i] < 0) plan.refuse({"a size cannot be negative", {Expr::symbol(slot)}}, slots);
  }
  for (std::size_t i = 0; i < free_values.size(); ++i) slots[plan.free_dims[i]] = free_values[i];
  if (!plan.tape.run(slots)) {
    Plan::Failure failure{"arithmetic on these sizes overflows 64 bits"};
    for (const Symbol dim : plan.dims.dims()) failure.subjects.push_back(Expr::symbol(dim));
    plan.refuse(failure, slots);
  }
  for (const Plan::Test& test : plan.tests) {
    if (!holds(slots[test.left], test.relation, slots[test.right]))
      plan.refuse(plan.failures[&test - plan.tests.data()], slots);
  }
}

}  // namespace norn::sym

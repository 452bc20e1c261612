// Finds the steps of an offset's runs, and how far one of them goes.
#include "lower/runs.h"

#include <set>

namespace norn::lower {
namespace {

using sym::Atom;
using sym::Expr;

const Element& element_of(const Emitter& out, const Atom& atom) {
  return out.context.elements[atom.symbol - kFirstGathered];
}

/// The constant steps that an expression can have within a run.
class StepFinder {
 public:
  using Steps = std::set<std::int64_t>;

  explicit StepFinder(const Emitter& out) : out_(out) {}

  /// Empty if it depends on data, or is not linear between its seams.
  Steps of(const Expr& e) {
    Steps sums{0};
    for (const auto& [varying, factor] : by_variable(e)) {
      if (!out_.varies(varying)) continue;
      const std::vector<Atom>& atoms = varying.terms()[0].atoms;
      if (atoms.size() > 1) return {};
      Steps next;
      for (const std::int64_t step : of(atoms[0])) {
        const std::optional<std::int64_t> scaled = (factor * step).constant();
        if (!scaled || std::abs(*scaled) > kLongestStep) continue;
        for (const std::int64_t sum : sums) next.insert(sum + *scaled);
      }
      sums = std::move(next);
    }
    return sums;
  }

  bool has_met_a_name() const { return !of_names_.empty(); }

 private:
  // No vector access serves a longer one, and leaving those out keeps the sets small.
  static constexpr int kLongestStep = 64;

  Steps of(const Atom& atom) {
    if (atom.kind == Atom::Kind::symbol) {
      if (!is_gathered(atom.symbol)) return {1};
      const Element& element = element_of(out_, atom);
      if (element.kind != Element::Kind::named) return {};
      if (!of_names_.contains(atom.symbol)) of_names_.emplace(atom.symbol, of(element.position));
      return of_names_.at(atom.symbol);
    }
    Steps left = of(atom.left), right = of(atom.right);
    if (left.empty() || right.empty()) return {};
    if (atom.kind == Atom::Kind::floor_div) return {0};
    left.merge(right);
    return left;
  }

  const Emitter& out_;
  std::map<sym::Symbol, Steps> of_names_;
};

}  // namespace

std::optional<std::int64_t> step_in_runs(const Emitter& out, const Expr& offset) {
  StepFinder finder(out);
  StepFinder::Steps steps = finder.of(offset);
  steps.erase(0);
  // Without a name the seams are those of a reshape, which are often only a few lanes apart.
  return steps.empty() || !finder.has_met_a_name() ? std::nullopt : std::optional(*steps.rbegin());
}

Run::Run(Emitter& out, const Expr& offset, Value position) : out_(out), position_(position), offset_(line_of(offset)) {}

Value Run::reaches(Value distance) const {
  const DType word = unsigned_type(byte_width(distance.dtype()));
  Value holds = out_.builder.constant(boolean, 1);
  for (const auto& [remainder, divisor] : remainders_) {
    holds = holds & (reinterpret(remainder.at(distance), word) < reinterpret(divisor, word));
  }
  for (const auto& [lower, upper] : sides_) holds = holds & (lower.at(distance) <= upper.at(distance));
  return holds;
}

Run::Line Run::line_of(const Expr& e) {
  Line sum{out_.constant(0), out_.constant(0)};
  for (const auto& [varying, factor] : by_variable(e)) {
    if (out_.varies(varying)) {
      const Line x = line_of(varying.terms()[0].atoms[0]);
      const Value scale = out_.first_lane(factor);
      sum = {sum.value + scale * x.value, sum.step + scale * x.step};
    } else {
      sum.value = sum.value + out_.first_lane(factor * varying);
    }
  }
  return sum;
}

Run::Line Run::line_of(const Atom& atom) {
  if (atom.kind == Atom::Kind::symbol) {
    if (!is_gathered(atom.symbol)) return {position_, out_.constant(1)};
    if (!of_names_.contains(atom.symbol)) of_names_.emplace(atom.symbol, line_of(element_of(out_, atom).position));
    return of_names_.at(atom.symbol);
  }
  const Line a = line_of(atom.left);
  if (atom.kind == Atom::Kind::floor_div) {
    // The position may be that of a lane which is off, so no bound says that the dividend is not negative.
    const Value sign = a.value >> (bit_width(a.value.dtype()) - 1);
    const Value quotient = out_.divide(a.value ^ sign, atom.right).first ^ sign, divisor = out_.first_lane(atom.right);
    remainders_.emplace_back(Line{a.value - quotient * divisor, a.step}, divisor);
    return {quotient, out_.constant(0)};
  }
  const Line b = line_of(atom.right);
  const auto pick = [is_less = a.value < b.value](const Line& x, const Line& y) {
    return Line{select(is_less, x.value, y.value), select(is_less, x.step, y.step)};
  };
  const auto& [lower, upper] = sides_.emplace_back(pick(a, b), pick(b, a));
  return atom.kind == Atom::Kind::min ? lower : upper;
}

}  // namespace norn::lower

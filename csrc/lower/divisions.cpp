// Finds the divisions in indices, and bounds their operands.
#include "lower/divisions.h"

#include <algorithm>

#include "symbolic/polynomial.h"

namespace norn::lower {
namespace {

using sym::Atom;
using sym::Expr;

// The outermost divisions, minima and maxima of something that varies.
std::vector<Atom> varying_atoms(const Expr& e) {
  std::vector<Atom> atoms = sym::atoms_of(e);
  std::erase_if(atoms, [](const Atom& atom) {
    return atom.kind == Atom::Kind::symbol || !sym::mentions(sym::to_expr(atom), is_variable);
  });
  return atoms;
}

std::vector<Expr> indices(const Elements& elements) {
  std::vector<Expr> all;
  for (const Element& element : elements.list) {
    all.push_back(element.position);
    all.insert(all.end(), element.conditions.begin(), element.conditions.end());
  }
  for (const Store& store : elements.stores) all.push_back(store.offset);
  return all;
}

class Bounder {
 public:
  explicit Bounder(const Elements& elements) : elements_(elements) {}

  std::vector<Expr> run() {
    for (const Expr& e : indices(elements_)) {
      for (const Atom& atom : varying_atoms(e)) magnitude(atom);
    }
    return std::move(bounds_);
  }

 private:
  Expr magnitude(const Expr& e) {
    Expr sum;
    for (const auto& [varying, factor] : by_variable(e)) {
      // A host scalar, unlike a dim, may be negative.
      const bool is_nonnegative = sym::is_plainly_nonnegative(factor) && elements_.nest.bounds.is_nonnegative(factor);
      Expr term = is_nonnegative ? factor : sym::max(factor, -factor);
      for (const Atom& atom : varying.terms()[0].atoms) term = term * magnitude(atom);
      sum = sum + term;
    }
    return sum;
  }

  Expr magnitude(const Atom& atom) {
    if (atom.kind == Atom::Kind::symbol) {
      if (atom.symbol < kFirstGathered) return sym::max(elements_.nest.extents[atom.symbol - kFirstVariable] - 1, 0);
      const Element& element = elements_[atom.symbol - kFirstGathered];
      return element.kind == Element::Kind::gathered ? element.position : element.conditions[0];
    }
    const Expr key = sym::to_expr(atom);
    if (const auto known = known_.find(key); known != known_.end()) return known->second;
    const Expr left = magnitude(atom.left), right = magnitude(atom.right);
    bounds_.insert(bounds_.end(), {left, right});
    const bool divides = atom.kind == Atom::Kind::floor_div;
    return known_[key] = divides ? sym::floor_div(left, sym::max(right, 1)) + 1 : sym::max(left, right);
  }

  const Elements& elements_;
  std::map<Expr, Expr> known_;
  std::vector<Expr> bounds_;
};

}  // namespace

bool nests_divisions(const Expr& e) {
  return e.depth() > 1 &&
         std::ranges::any_of(varying_atoms(e), [](const Atom& atom) { return !varying_atoms(atom.left).empty(); });
}

bool nests_divisions(const Elements& elements) {
  return std::ranges::any_of(indices(elements), [](const Expr& e) { return nests_divisions(e); });
}

std::vector<Expr> division_bounds(const Elements& elements) { return Bounder(elements).run(); }

}  // namespace norn::lower

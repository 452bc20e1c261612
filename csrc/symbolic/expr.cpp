// The ring of expressions: construction, order, sums and products.
#include "symbolic/expr.h"

#include <algorithm>
#include <array>
#include <unordered_map>
#include <unordered_set>

#include "symbolic/integer.h"
#include "symbolic/polynomial.h"

namespace norn::sym {

struct Expr::Data {
  explicit Data(std::vector<Term> sorted) : terms(std::move(sorted)) {
    for (const Term& term : terms) {
      mix(static_cast<std::uint64_t>(term.coefficient));
      for (const Atom& atom : term.atoms) {
        mix(static_cast<std::uint64_t>(atom.symbol) << 2 | static_cast<std::uint64_t>(atom.kind));
        mix(atom.left.hash());
        mix(atom.right.hash());
        depth = std::max(depth, sym::depth(atom));
      }
    }
  }
  void mix(std::uint64_t word) {
    hash = (hash ^ word) * 0x9E3779B97F4A7C15;
    hash ^= hash >> 29;
  }

  std::vector<Term> terms;
  std::uint64_t hash = 1;
  int depth = 0;
};

namespace {

/// Graded lexicographic order, leading term first. Multiplication keeps it, which polynomial division relies on.
std::strong_ordering compare_monomials(const Term& a, const Term& b) {
  if (a.atoms.size() != b.atoms.size()) return b.atoms.size() <=> a.atoms.size();
  return a.atoms <=> b.atoms;
}

std::shared_ptr<const Expr::Data> constant_data(std::int64_t value) {
  return std::make_shared<const Expr::Data>(std::vector<Term>{{value, {}}});
}

bool mentions(const Expr& e, const std::function<bool(Symbol)>& test, std::unordered_set<Expr>& seen) {
  const auto inside = [&](const Expr& part) { return seen.insert(part).second && mentions(part, test, seen); };
  for (const Term& term : e.terms()) {
    for (const Atom& atom : term.atoms) {
      if (atom.kind == Atom::Kind::symbol ? test(atom.symbol) : inside(atom.left) || inside(atom.right)) return true;
    }
  }
  return false;
}

}  // namespace

Expr::Expr(std::int64_t value) {
  if (value == 0) return;
  constexpr int kShared = 16;
  static const auto& shared = *[] {
    // Never destroyed: expressions may be made while the process exits.
    auto* table = new std::array<std::shared_ptr<const Data>, 2 * kShared + 1>;
    for (int i = -kShared; i <= kShared; ++i) (*table)[i + kShared] = constant_data(i);
    return table;
  }();
  data_ = value >= -kShared && value <= kShared ? shared[value + kShared] : constant_data(checked(value));
}

Expr Expr::symbol(Symbol symbol) { return to_expr({Atom::Kind::symbol, symbol}); }

Expr Expr::sum(std::vector<Term> terms) {
  const auto before = [](const Term& a, const Term& b) { return compare_monomials(a, b) < 0; };
  if (!std::ranges::is_sorted(terms, before)) std::ranges::sort(terms, before);
  std::size_t count = 0;
  for (std::size_t first = 0, next = 0; first < terms.size(); first = next) {
    Wide total = terms[first].coefficient;
    for (++next; next < terms.size() && terms[next].atoms == terms[first].atoms; ++next)
      total += terms[next].coefficient;
    if (total == 0) continue;
    terms[first].coefficient = checked(total);
    std::swap(terms[count++], terms[first]);
  }
  terms.resize(count);
  Expr result;
  if (count > 0) result.data_ = std::make_shared<const Data>(std::move(terms));
  return result;
}

std::span<const Term> Expr::terms() const { return data_ ? data_->terms : std::span<const Term>(); }

std::optional<std::int64_t> Expr::constant() const {
  if (!data_) return 0;
  const Term& leading = data_->terms.front();
  return leading.atoms.empty() ? std::optional(leading.coefficient) : std::nullopt;
}

std::optional<Symbol> Expr::as_symbol() const {
  const Atom* atom = as_atom(*this);
  return atom && atom->kind == Atom::Kind::symbol ? std::optional(atom->symbol) : std::nullopt;
}

std::size_t Expr::hash() const { return data_ ? data_->hash : 0; }
int Expr::depth() const { return data_ ? data_->depth : 0; }

bool operator==(const Expr& a, const Expr& b) { return a.data_ == b.data_ || (a.hash() == b.hash() && (a <=> b) == 0); }

std::strong_ordering operator<=>(const Expr& a, const Expr& b) {
  if (a.data_ == b.data_) return std::strong_ordering::equal;
  const auto left = a.terms(), right = b.terms();
  for (std::size_t i = 0; i < left.size() && i < right.size(); ++i) {
    if (const auto order = compare_monomials(left[i], right[i]); order != 0) return order;
    if (const auto order = left[i].coefficient <=> right[i].coefficient; order != 0) return order;
  }
  return left.size() <=> right.size();
}

Expr to_expr(const Atom& atom) { return Expr::sum({{1, {atom}}}); }

Expr operator+(const Expr& a, const Expr& b) {
  if (a.terms().empty()) return b;
  if (b.terms().empty()) return a;
  std::vector<Term> terms;
  terms.reserve(a.terms().size() + b.terms().size());
  std::ranges::merge(a.terms(), b.terms(), std::back_inserter(terms),
                     [](const Term& x, const Term& y) { return compare_monomials(x, y) < 0; });
  return Expr::sum(std::move(terms));
}

Expr operator-(const Expr& a, const Expr& b) { return a == b ? Expr() : a + -b; }
Expr operator-(const Expr& a) { return a * -1; }

Expr operator*(const Expr& a, const Expr& b) {
  if (a.constant() == 1) return b;
  if (b.constant() == 1) return a;
  constexpr std::size_t kMaxTerms = 1 << 16;
  if (a.terms().size() * b.terms().size() > kMaxTerms) {
    fail(Error::Kind::fusion, "a product of sizes has more than {} terms", kMaxTerms);
  }
  std::vector<Term> terms;
  terms.reserve(a.terms().size() * b.terms().size());
  for (const Term& x : a.terms()) {
    for (const Term& y : b.terms()) {
      Term& term = terms.emplace_back(Term{checked(Wide{x.coefficient} * y.coefficient), {}});
      term.atoms.reserve(x.atoms.size() + y.atoms.size());
      std::merge(x.atoms.begin(), x.atoms.end(), y.atoms.begin(), y.atoms.end(), std::back_inserter(term.atoms));
    }
  }
  return Expr::sum(std::move(terms));
}

Expr product(std::span<const Expr> factors) {
  Expr result = 1;
  for (const Expr& factor : factors) result = result * factor;
  return result;
}

bool mentions(const Expr& e, const std::function<bool(Symbol)>& test) {
  std::unordered_set<Expr> seen;
  return mentions(e, test, seen);
}

Expr substitute(const Expr& e, const std::function<std::optional<Expr>(Symbol)>& replacement) {
  std::unordered_map<Expr, Expr> done;
  std::function<std::optional<Expr>(const Atom&)> replace;
  const auto visit = [&](const Expr& part) {
    if (const auto found = done.find(part); found != done.end()) return found->second;
    return done.emplace(part, map_atoms(part, replace)).first->second;
  };
  replace = [&](const Atom& atom) -> std::optional<Expr> {
    if (atom.kind == Atom::Kind::symbol) return replacement(atom.symbol);
    const Expr left = visit(atom.left), right = visit(atom.right);
    if (left == atom.left && right == atom.right) return std::nullopt;
    return apply(atom.kind, left, right);
  };
  return map_atoms(e, replace);
}

std::optional<std::int64_t> evaluate(const Expr& e, const std::function<std::int64_t(Symbol)>& value) {
  Wide total = 0;
  for (const Term& term : e.terms()) {
    std::int64_t result = term.coefficient;
    for (const Atom& atom : term.atoms) {
      std::optional<std::int64_t> factor;
      if (atom.kind == Atom::Kind::symbol) {
        factor = value(atom.symbol);
      } else if (const auto left = evaluate(atom.left, value), right = evaluate(atom.right, value); left && right) {
        factor = apply_to_values(atom.kind, *left, *right);
      }
      if (!factor || __builtin_mul_overflow(result, *factor, &result)) return std::nullopt;
    }
    total += result;
  }
  return fits(total) ? std::optional(static_cast<std::int64_t>(total)) : std::nullopt;
}

std::optional<std::int64_t> evaluate(const Expr& e, std::span<const std::int64_t> values) {
  return evaluate(e, [&](Symbol symbol) { return values[symbol]; });
}

}  // namespace norn::sym

// Expressions and quotients as text.
#include <algorithm>

#include "support/error.h"
#include "symbolic/polynomial.h"
#include "symbolic/ratio.h"

namespace norn::sym {
namespace {

enum class Precedence : std::uint8_t { sum, quotient, product, atom };

struct Text {
  std::string text;
  Precedence precedence = Precedence::atom;

  std::string at(Precedence context) const { return precedence < context ? "(" + text + ")" : text; }
};

class Printer {
 public:
  explicit Printer(const Namer& name) : name_(name) {}

  Text print(const Expr& e) const {
    std::vector<Summand> summands;
    collect(e, summands);
    if (summands.empty()) return {"0"};
    const auto positive = std::ranges::find(summands, false, &Summand::negative);
    if (positive != summands.end()) std::rotate(summands.begin(), positive, positive + 1);
    Text result = summands[0].magnitude;
    if (summands[0].negative) result = {"-" + result.at(Precedence::product), Precedence::sum};
    for (const Summand& summand : std::span(summands).subspan(1)) {
      result = {result.text + (summand.negative ? " - " : " + ") + summand.magnitude.text, Precedence::sum};
    }
    return result;
  }

  Text quotient(const Expr& a, const char* sign, const Expr& b) const {
    return {fmt::format("{} {} {}", print(a).at(Precedence::quotient), sign, print(b).at(Precedence::atom)),
            Precedence::quotient};
  }

 private:
  struct Summand {
    bool negative;
    Text magnitude;
  };

  void collect(const Expr& e, std::vector<Summand>& summands) const {
    if (const auto found = find_modulo(e)) {
      const Text remainder = quotient(found->dividend, "%", found->divisor);
      for (const Term& term : found->multiplier.terms()) summands.push_back(summand(term, &remainder));
      return collect(found->rest, summands);
    }
    for (const Term& term : e.terms()) summands.push_back(summand(term, nullptr));
  }

  Summand summand(const Term& term, const Text* last) const {
    std::vector<Text> factors;
    const std::int64_t magnitude = std::abs(term.coefficient);
    if (magnitude != 1 || (term.atoms.empty() && !last)) factors.push_back({std::to_string(magnitude)});
    for (const Atom& atom : term.atoms) factors.push_back(print(atom));
    if (last) factors.push_back(*last);
    Text result = factors[0];
    for (const Text& factor : std::span(factors).subspan(1)) {
      result = {result.at(Precedence::product) + " * " + factor.at(Precedence::product), Precedence::product};
    }
    return {term.coefficient < 0, result};
  }

  Text print(const Atom& atom) const {
    if (atom.kind == Atom::Kind::symbol) return {name_(atom.symbol)};
    if (atom.kind != Atom::Kind::floor_div) {
      return {fmt::format("{}({}, {})", atom.kind == Atom::Kind::min ? "min" : "max", print(atom.left).text,
                          print(atom.right).text)};
    }
    const std::int64_t offset = constant_term(atom.left);
    if (offset > 0 && atom.right.constant().value_or(0) - 1 == offset) {
      return {"ceil(" + quotient(atom.left - offset, "/", atom.right).text + ")"};
    }
    return quotient(atom.left, "//", atom.right);
  }

  const Namer& name_;
};

}  // namespace

std::string to_string(const Expr& e, const Namer& name) { return Printer(name).print(e).text; }

std::string to_string(const Ratio& r, const Namer& name) {
  return r.integer() ? to_string(r.numerator(), name)
                     : Printer(name).quotient(r.numerator(), "/", r.denominator()).text;
}

}  // namespace norn::sym

// Compiling expressions into straight-line code, and running it.
#include "symbolic/tape.h"

#include <algorithm>
#include <bit>

#include "symbolic/integer.h"

namespace norn::sym {

Tape::Tape(int first) : end_(first) {}

int Tape::end() const { return end_; }

int Tape::emit(Code code, int left, std::int64_t right) {
  const auto [entry, is_new] = step_slots_.try_emplace({code, left, right}, end_);
  if (is_new) steps_.push_back({code, end_++, left, right});
  return entry->second;
}

int Tape::add_atom(const Atom& atom) {
  if (atom.kind == Atom::Kind::symbol) return atom.symbol;
  const int left = add(atom.left);
  const std::int64_t divisor = atom.kind == Atom::Kind::floor_div ? atom.right.constant().value_or(0) : 0;
  if (divisor > 0 && std::has_single_bit<std::uint64_t>(divisor))
    return emit(Code::shift, left, std::countr_zero<std::uint64_t>(divisor));
  const int right = add(atom.right);
  return emit(atom.kind == Atom::Kind::floor_div ? Code::floor_div
              : atom.kind == Atom::Kind::min     ? Code::min
                                                 : Code::max,
              left, right);
}

int Tape::add_product(const Term& term) {
  std::optional<int> product;
  for (const Atom& atom : term.atoms) {
    const int factor = add_atom(atom);
    product = product ? emit(Code::multiply, *product, factor) : factor;
  }
  return *product;
}

int Tape::add(const Expr& e) {
  if (const auto value = e.constant()) return emit(Code::constant, 0, *value);
  if (const auto symbol = e.as_symbol()) return *symbol;
  if (const auto found = expression_slots_.find(e); found != expression_slots_.end()) return found->second;
  std::optional<int> total;
  std::int64_t offset = 0;
  for (const Term& term : e.terms()) {
    if (term.atoms.empty()) {
      offset = term.coefficient;
      continue;
    }
    const bool subtract = total && term.coefficient < 0;
    const std::int64_t coefficient = subtract ? -term.coefficient : term.coefficient;
    int value = add_product(term);
    if (coefficient != 1) value = emit(Code::scale, value, coefficient);
    total = total ? emit(subtract ? Code::subtract : Code::add, *total, value) : value;
  }
  if (offset != 0) total = emit(Code::offset, *total, offset);
  return expression_slots_[e] = *total;
}

void Tape::assign(Symbol symbol, const Expr& e) {
  const int value = add(e);
  steps_.push_back({Code::copy, symbol, value, 0});
}

bool Tape::run(std::int64_t* slots) const {
  bool overflow = false;
  for (const Step& step : steps_) {
    if (step.code == Code::constant) {
      slots[step.result] = step.right;
      continue;
    }
    const std::int64_t a = slots[step.left], b = step.code < Code::add ? step.right : slots[step.right];
    std::int64_t result = 0;
    switch (step.code) {
      case Code::copy: result = a; break;
      case Code::shift: result = a >> b; break;
      case Code::offset:
      case Code::add: overflow |= __builtin_add_overflow(a, b, &result); break;
      case Code::subtract: overflow |= __builtin_sub_overflow(a, b, &result); break;
      case Code::scale:
      case Code::multiply: overflow |= __builtin_mul_overflow(a, b, &result); break;
      case Code::min: result = std::min(a, b); break;
      case Code::max: result = std::max(a, b); break;
      default:
        if (b == -1) {
          overflow |= __builtin_mul_overflow(a, b, &result);
        } else if (b != 0) {
          result = floor_quotient(a, b);
        }
    }
    slots[step.result] = result;
  }
  return !overflow;
}

}  // namespace norn::sym

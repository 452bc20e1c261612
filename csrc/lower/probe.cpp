// Questions about a call.
#include "lower/probe.h"

#include <algorithm>
#include <bit>

#include "support/error.h"
#include "symbolic/tape.h"

namespace norn::lower {

std::int64_t compute(Derived::Kind kind, std::int64_t operand) {
  if (kind == Derived::Kind::power_of_two) return std::int64_t{1} << std::clamp<std::int64_t>(operand, 0, 62);
  const std::uint64_t positive = std::max<std::int64_t>(operand, 1);
  const int log2 = static_cast<int>(std::bit_width(positive - 1));
  if (kind == Derived::Kind::log2_ceil) return log2;
  return static_cast<std::int64_t>((((std::uint64_t{1} << log2) - positive) << 32) / positive + 1);
}

std::int64_t Probe::value(const sym::Expr& e, const std::string& subject) {
  if (const auto constant = e.constant()) return *constant;
  for (const Guard& guard : variant.guards) {
    if (guard.expression == e) return guard.value;
  }
  sym::Tape tape(slots_.count);
  const int slot = tape.add(e);
  std::vector<std::int64_t> frame(frame_.begin(), frame_.begin() + slots_.count);
  frame.resize(tape.end());
  if (!tape.run(frame.data())) fail(Error::Kind::argument, "the sizes are too large: {} overflows", subject);
  variant.guards.push_back({e, frame[slot], subject});
  return frame[slot];
}

bool Probe::at_most(const sym::Expr& e, const sym::Expr& limit, const std::string& subject) {
  return value(sym::min(sym::max(e - limit, 0), 1), subject) == 0;
}

bool Probe::divides(std::int64_t divisor, const std::vector<sym::Expr>& values, const std::string& subject) {
  std::vector<sym::Expr> remainders{0};
  for (const sym::Expr& e : values) {
    const sym::Expr remainder = sym::mod(e, divisor);
    if (remainder.constant().value_or(0) != 0) return false;
    remainders.push_back(remainder);
  }
  return value(sym::min(sym::max(remainders), 1), subject) == 0;
}

sym::Expr Probe::derive(const Derived& derived) {
  if (const auto constant = derived.operand.constant()) return compute(derived.kind, *constant);
  const auto number = std::ranges::find(variant.derived, derived) - variant.derived.begin();
  if (number == variant.derived.size()) variant.derived.push_back(derived);
  return sym::Expr::symbol(slots_.count + static_cast<int>(number));
}

sym::Expr Probe::allocate(const sym::Expr& bytes) {
  const sym::Expr address = sym::Expr::symbol(slots_.partials) + variant.partial_bytes;
  variant.partial_bytes = variant.partial_bytes + sym::ceil_div(bytes, kLineBytes) * kLineBytes;
  return address;
}

}  // namespace norn::lower

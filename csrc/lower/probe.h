// Answers the schedules' questions about a call, and keeps each answer as a guard.
#pragma once

#include "lower/variant.h"

namespace norn::lower {

class Probe {
 public:
  Probe(const Slots& slots, std::span<const std::int64_t> frame) : slots_(slots), frame_(frame) {}

  std::int64_t value(const sym::Expr& e, const std::string& subject);
  bool at_most(const sym::Expr& e, const sym::Expr& limit, const std::string& subject);
  /// Whether all of `values` are multiples of `divisor`.
  bool divides(std::int64_t divisor, const std::vector<sym::Expr>& values, const std::string& subject);

  /// 0 for anything below 2.
  sym::Expr log2_ceil(const sym::Expr& e) { return derive({Derived::Kind::log2_ceil, e}); }
  sym::Expr power_of_two(const sym::Expr& e) { return derive({Derived::Kind::power_of_two, e}); }
  sym::Expr reciprocal(const sym::Expr& e) { return derive({Derived::Kind::reciprocal, e}); }
  /// The address of new memory for partial results.
  sym::Expr allocate(const sym::Expr& bytes);

  Variant variant;

 private:
  sym::Expr derive(const Derived& derived);

  const Slots& slots_;
  std::span<const std::int64_t> frame_;
};

}  // namespace norn::lower

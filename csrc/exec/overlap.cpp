// Decides overlap as a linear equation in bounded integers.
#include "exec/overlap.h"

#include <algorithm>
#include <numeric>

#include "support/dtype.h"
#include "support/error.h"

namespace norn::exec {
namespace {

using Wide = __int128;
constexpr int kMostSteps = 100'000;

// Whether sum(coefficient * x) = target can hold, with each x in its own range.
class Equation {
 public:
  explicit Equation(Wide target) : target_(target) {}

  void add(std::int64_t coefficient, std::int64_t low, std::int64_t high) {
    if (coefficient < 0) return add(-coefficient, -high, -low);
    target_ -= Wide{coefficient} * low;
    if (coefficient == 0 || low == high) return;
    Term* term = std::find_if(terms_, terms_ + count_, [&](const Term& t) { return t.coefficient == coefficient; });
    if (term == terms_ + count_) terms_[count_++] = {coefficient};
    term->most += high - low;
  }

  bool may_hold() {
    std::sort(terms_, terms_ + count_, [](const Term& a, const Term& b) { return a.coefficient < b.coefficient; });
    for (int i = 0; i < count_; ++i) {
      terms_[i].reach = (i ? terms_[i - 1].reach : 0) + terms_[i].most * terms_[i].coefficient;
      terms_[i].divisor = std::gcd(i ? terms_[i - 1].divisor : 0, terms_[i].coefficient);
    }
    return search(count_, target_);
  }

 private:
  // `reach` and `divisor` are for this term and all smaller ones.
  struct Term {
    std::int64_t coefficient = 0, divisor = 0;
    Wide most = 0, reach = 0;
  };

  bool search(int count, Wide target) {
    if (count == 0) return target == 0;
    const Term& term = terms_[count - 1];
    if (target < 0 || target > term.reach || target % term.divisor != 0) return false;
    const Wide rest = term.reach - term.most * term.coefficient;
    for (Wide x = std::min(term.most, target / term.coefficient); x >= 0 && target - x * term.coefficient <= rest;
         --x) {
      if (++steps_ > kMostSteps || search(count - 1, target - x * term.coefficient)) return true;
    }
    return false;
  }

  Term terms_[2 * kMaxRank + 1];
  int count_ = 0, steps_ = 0;
  Wide target_;
};

}  // namespace

Footprint footprint(const TensorView& view, std::string_view name) {
  constexpr std::int64_t kMost = std::int64_t{1} << 59;
  if (view.rank < 0 || view.rank > kMaxRank)
    fail(Error::Kind::argument, "{} has rank {}, but the limit is {}", name, view.rank, kMaxRank);
  Wide below = 0, above = 0, count = 1;
  for (int axis = 0; axis < view.rank; ++axis) {
    if (view.sizes[axis] < 0)
      fail(Error::Kind::argument, "axis {} of {} has the negative size {}", axis, name, view.sizes[axis]);
    count = std::min<Wide>(count * view.sizes[axis], kMost + 1);
    const Wide span = std::clamp<Wide>(Wide{view.strides[axis]} * (view.sizes[axis] - 1), -kMost - 1, kMost + 1);
    (span < 0 ? below : above) += span;
  }
  if (count == 0) return {};
  if (count > kMost || above - below > kMost)
    fail(Error::Kind::argument, "{} has or spans more than 2^59 elements", name);
  const auto address = reinterpret_cast<std::uintptr_t>(view.data);
  const auto bytes = static_cast<std::int64_t>(size_of(view.dtype));
  return {address + static_cast<std::uintptr_t>(below * bytes),
          address + static_cast<std::uintptr_t>((above + 1) * bytes)};
}

bool overlap(const TensorView& a, const TensorView& b) {
  const int a_bytes = byte_width(a.dtype), b_bytes = byte_width(b.dtype);
  // Addresses are multiples of their elements' sizes, so the smaller size is the unit.
  const int unit = std::min(a_bytes, b_bytes);
  Equation equation((Wide{reinterpret_cast<std::uintptr_t>(b.data)} - reinterpret_cast<std::uintptr_t>(a.data)) / unit);
  for (int axis = 0; axis < a.rank; ++axis) {
    if (a.sizes[axis] > 1) equation.add(a.strides[axis] * (a_bytes / unit), 0, a.sizes[axis] - 1);
  }
  for (int axis = 0; axis < b.rank; ++axis) {
    if (b.sizes[axis] > 1) equation.add(b.strides[axis] * (b_bytes / unit), 1 - b.sizes[axis], 0);
  }
  equation.add(1, 1 - b_bytes / unit, a_bytes / unit - 1);
  return equation.may_hold();
}

bool overlaps_itself(const TensorView& view) {
  // Two different indices first differ at some axis.
  for (int first = 0; first < view.rank; ++first) {
    if (view.sizes[first] < 2) continue;
    Equation equation(0);
    equation.add(view.strides[first], 1, view.sizes[first] - 1);
    for (int axis = first + 1; axis < view.rank; ++axis) {
      if (view.sizes[axis] > 1) equation.add(view.strides[axis], 1 - view.sizes[axis], view.sizes[axis] - 1);
    }
    if (equation.may_hold()) return true;
  }
  return false;
}

}  // namespace norn::exec

// Decides overlap: of two tensors as a linear equation in bounded integers, and among many by sorting them.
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

using Interval = OverlapCheck::Interval;

// Up to this many tensors, comparing every two is quicker than sorting.
constexpr std::size_t kFewTensors = 32;
// Solving an equation takes about as long as one tensor's share of a sort, so a few pairs are not worth another fold.
constexpr std::size_t kFewPairsPerTensor = 2;

bool is_empty(const CallTensor& tensor) { return tensor.footprint.begin == tensor.footprint.end; }

bool share_memory(const CallTensor& written, const CallTensor& other) {
  return written.footprint.meets(other.footprint) && overlap(*written.view, *other.view);
}

std::uintptr_t stride_in_bytes(const TensorView& view, int axis) {
  return view.sizes[axis] > 1 ? std::abs(view.strides[axis]) * size_of(view.dtype) : 0;
}

// Whether `test(written, other)` holds for two intervals that meet. Pairs that are only read take no time.
template <class Test>
bool any_meeting_pair(std::span<const Interval> sorted, Test test) {
  for (std::size_t i = 0; i < sorted.size(); ++i) {
    const Interval& first = sorted[i];
    const auto after = [&](std::size_t j) { return j + (first.written ? 1 : sorted[j].to_next_written); };
    for (std::size_t j = after(i); j < sorted.size() && sorted[j].begin < first.end; j = after(j)) {
      if (first.written ? test(first, sorted[j]) : test(sorted[j], first)) return true;
    }
  }
  return false;
}

// The largest stride below `bound` of one of the written tensors, or 0. Views of one buffer have its strides.
std::uintptr_t next_period(std::span<const Interval> group, std::uintptr_t bound) {
  const std::size_t middle = group.size() / 2, next = middle + group[middle].to_next_written;
  const Interval& sample = next < group.size() ? group[next] : *std::ranges::find(group, true, &Interval::written);
  const TensorView& view = *sample.tensor->view;
  std::uintptr_t period = 0;
  for (int axis = 0; axis < view.rank; ++axis) {
    const std::uintptr_t stride = stride_in_bytes(view, axis);
    if (stride < bound && stride > size_of(view.dtype)) period = std::max(period, stride);
  }
  return period;
}

// Takes the addresses modulo `period`. The columns of a matrix all span the same addresses, but modulo the stride of a
// row each is one element wide.
void fold(std::span<Interval> group, std::uintptr_t period) {
  const std::uintptr_t origin = std::ranges::min(group, {}, [](const Interval& each) {
                                  return each.tensor->footprint.begin;
                                }).tensor->footprint.begin;
  for (Interval& interval : group) {
    const TensorView& view = *interval.tensor->view;
    interval.begin = (interval.tensor->footprint.begin - origin) % period;
    interval.end = interval.begin + size_of(view.dtype);
    for (int axis = 0; axis < view.rank; ++axis) {
      const std::uintptr_t stride = stride_in_bytes(view, axis);
      if (stride % period != 0) interval.end += stride * (view.sizes[axis] - 1);
    }
    // One that wraps around may meet any other.
    if (interval.end > period) interval.begin = 0;
  }
}

// Splits the intervals into groups that lie apart. A group with few meeting pairs has each decided, and any other is
// folded by a period below `bound` and split again.
bool any_overlap(std::span<Interval> intervals, std::uintptr_t bound, int folds_left) {
  if (!std::ranges::is_sorted(intervals, {}, &Interval::begin)) std::ranges::sort(intervals, {}, &Interval::begin);
  std::uint32_t distance = 1;
  for (std::size_t i = intervals.size(); i-- > 0;) {
    intervals[i].to_next_written = distance;
    distance = intervals[i].written ? 1 : distance + 1;
  }
  const auto overlaps = [](const Interval& a, const Interval& b) { return share_memory(*a.tensor, *b.tensor); };
  while (!intervals.empty()) {
    std::size_t size = 1;
    for (std::uintptr_t end = intervals[0].end; size < intervals.size() && intervals[size].begin < end; ++size)
      end = std::max(end, intervals[size].end);
    const std::span<Interval> group = intervals.first(size);
    intervals = intervals.subspan(size);

    std::size_t pairs = 0;
    const bool is_crowded =
        any_meeting_pair(group, [&](const Interval&, const Interval&) { return ++pairs > kFewPairsPerTensor * size; });
    const std::uintptr_t period = is_crowded && folds_left > 0 ? next_period(group, bound) : 0;
    if (period != 0) fold(group, period);
    if (period != 0 ? any_overlap(group, period, folds_left - 1) : any_meeting_pair(group, overlaps)) return true;
  }
  return false;
}

}  // namespace

Footprint footprint(const TensorView& view, std::string_view name) {
  constexpr std::int64_t kMost = std::int64_t{1} << 59;
  if (view.rank < 0 || view.rank > kMaxRank)
    fail(Error::Kind::argument, "{} has rank {}, but the limit is {}", name, view.rank, kMaxRank);
  std::int64_t below = 0, above = 0, count = 1;
  bool is_empty = false, overflows = false;
  for (int axis = 0; axis < view.rank; ++axis) {
    const std::int64_t size = view.sizes[axis];
    if (size < 0) fail(Error::Kind::argument, "axis {} of {} has the negative size {}", axis, name, size);
    is_empty |= size == 0;
    std::int64_t span = 0;
    overflows |= __builtin_mul_overflow(count, size, &count);
    overflows |= __builtin_mul_overflow(view.strides[axis], size - 1, &span);
    overflows |= span < 0 ? __builtin_add_overflow(below, span, &below) : __builtin_add_overflow(above, span, &above);
  }
  if (is_empty) return {};
  if (overflows || count > kMost || Wide{above} - below > kMost)
    fail(Error::Kind::argument, "{} has or spans more than 2^59 elements", name);
  const auto address = reinterpret_cast<std::uintptr_t>(view.data);
  const auto bytes = static_cast<std::int64_t>(size_of(view.dtype));
  return {address + static_cast<std::uintptr_t>(below * bytes),
          address + static_cast<std::uintptr_t>((above + 1) * bytes)};
}

bool overlap(const TensorView& a, const TensorView& b) {
  const int a_bytes = byte_width(a.dtype), b_bytes = byte_width(b.dtype);
  const Wide distance = Wide{reinterpret_cast<std::uintptr_t>(b.data)} - reinterpret_cast<std::uintptr_t>(a.data);
  const int smaller = std::min(a_bytes, b_bytes), unit = distance % smaller == 0 ? smaller : 1;
  Equation equation(distance / unit);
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

bool OverlapCheck::finds_overlap(std::span<const CallTensor> tensors, std::size_t count) {
  intervals_.clear();
  intervals_.reserve(tensors.size());
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const CallTensor& tensor = tensors[i];
    if (!is_empty(tensor))
      intervals_.push_back({tensor.footprint.begin, tensor.footprint.end, &tensor, 0, tensor.written && i < count});
  }
  return any_overlap(intervals_, UINTPTR_MAX, kMaxRank);
}

void OverlapCheck::operator()(std::span<const CallTensor> tensors) {
  // The tensors before this one are known to be written over no other.
  std::size_t first_suspect = 0;
  if (tensors.size() > kFewTensors) {
    std::size_t beyond = tensors.size();
    if (!finds_overlap(tensors, beyond)) first_suspect = beyond;
    while (first_suspect + 1 < beyond) {
      const std::size_t middle = std::midpoint(first_suspect, beyond);
      (finds_overlap(tensors, middle) ? beyond : first_suspect) = middle;
    }
  }
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const CallTensor& tensor = tensors[i];
    if (!tensor.written || is_empty(tensor)) continue;
    if (!tensor.row_major && overlaps_itself(*tensor.view))
      fail(Error::Kind::argument, "{} is written, but its strides make it overlap itself", *tensor.name);
    if (i < first_suspect) continue;
    for (const CallTensor& other : tensors) {
      if (&other == &tensor || !share_memory(tensor, other)) continue;
      fail(Error::Kind::argument, "{} is written, but overlaps {}; use `update` to write in place", *tensor.name,
           *other.name);
    }
  }
}

}  // namespace norn::exec

// A program's segments, grouped by their forms. Those of one form share its kernels, and differ in their arguments.
#pragma once

#include <deque>

#include "exec/kernel.h"
#include "lower/form.h"

namespace norn::exec {

class Forms {
 public:
  /// Both outlive it.
  Forms(const segmenter::Plan& plan, const lower::Slots& slots);

  /// Computes the arguments that the frame lacks, such as sizes and literals.
  void complete(Frame& frame) const;
  /// Fills the slots of a segment's form from a completed frame.
  void gather(int segment, const Frame& frame, std::vector<std::int64_t>& own) const;

  /// The variants that calls have needed so far.
  GrowingList<Kernel>& kernels(int segment) { return shared_[uses_[segment].form].kernels; }
  /// With the segment's own labels.
  lower::Form form(int segment) const;
  /// `form` is the segment's, and `own` has its slots.
  lower::Request request(int segment, const lower::Form& form, std::span<const std::int64_t> own) const;

 private:
  struct Shared {
    bool in_batch = false;
    /// For each of the form's literals, whether its segments differ in it. Only then is it an argument.
    std::vector<bool> differs;
    GrowingList<Kernel> kernels;
  };
  struct Use {
    int form = 0;
    /// For each of the form's slots, the frame's.
    std::vector<int> sources;
  };
  class Grouper;

  const segmenter::Plan& plan_;
  const lower::Slots& slots_;
  sym::Tape arguments_;
  std::deque<Shared> shared_;
  /// By segment. Empty for a copy or a custom operation.
  std::vector<Use> uses_;
};

}  // namespace norn::exec

// A segment's form: its work as a small plan of its own, with all that a kernel can take as an argument left open.
//
// `p = p + normal([64, 3])` and `q = q + normal([50, 50])` differ in their tensors, their sizes and their positions in
// the generator. All those are arguments, so the two have one form, which is lowered and compiled once.
#pragma once

#include <variant>

#include "lower/variant.h"

namespace norn::lower {

struct Form {
  /// The bits of a literal, or an expression over the program's slots.
  using Argument = std::variant<Bits, sym::Expr>;

  /// It has one segment. Its inputs are what that reads, and its symbols are the form's own slots.
  segmenter::Plan plan;
  Slots slots;
  /// What each slot is for this segment.
  std::vector<Argument> arguments;
  /// The constants and the slices whose numbers may differ between the segments that share a form.
  std::vector<graph::NodeId> literals;

  const segmenter::Segment& segment() const { return plan.segments[0]; }

  /// Makes an argument of a literal, in the next slot.
  void open_literal(int number);
};

/// Labels are for people, and take time to copy.
enum class Labels : bool { no, yes };

Form form_of(const segmenter::Plan& plan, const segmenter::Segment& segment, const Slots& slots, Labels labels);

/// Whether both have the same kernels, whatever their arguments and labels.
bool same_work(const Form& a, const Form& b);
std::size_t hash_of_work(const Form& form);

}  // namespace norn::lower

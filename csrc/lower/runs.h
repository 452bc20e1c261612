// Offsets that step evenly from lane to lane, except at a few seams.
//
// In a roll, `(column + 1) mod n` grows by 1 everywhere but where it wraps around. A *run* is the lanes between two
// seams. Within one, each quotient stays the same, and each minimum and maximum keeps to one side.
#pragma once

#include "lower/emitter.h"

namespace norn::lower {

/// The step within the runs of an offset that varies through `named` elements, and not through data. Where runs differ,
/// as those of a reflection do, it is the greatest step that is not 0. Nothing for any other offset.
std::optional<std::int64_t> step_in_runs(const Emitter& out, const sym::Expr& offset);

/// The run of an offset that has a `step_in_runs`, around one position of the loop that the lanes run along. Only
/// that position takes divisions.
class Run {
 public:
  Run(Emitter& out, const sym::Expr& offset, Value position);

  /// At the position.
  Value offset() const { return offset_.value; }
  Value step() const { return offset_.step; }
  /// A bool for each lane of `distance`: whether the run goes on so far from the position.
  Value reaches(Value distance) const;

 private:
  /// An integer, as it is within the run.
  struct Line {
    Value value, step;
    Value at(Value distance) const { return value + step * distance; }
  };
  Line line_of(const sym::Expr& e);
  Line line_of(const sym::Atom& atom);

  Emitter& out_;
  const Value position_;
  std::map<sym::Symbol, Line> of_names_;
  /// The run ends where a remainder leaves [0, divisor), and where the first of two sides gets above the second.
  std::vector<std::pair<Line, Value>> remainders_;
  std::vector<std::pair<Line, Line>> sides_;
  Line offset_;
};

}  // namespace norn::lower

// Subscripts as calls of the views.
#include "frontend/text/subscripts.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "frontend/ops/builder.h"

namespace norn::text {

using namespace ops;

namespace {

using Part = Subscript::Kind;

std::int64_t step_of(const Subscript& range) {
  const std::int64_t step = range.step.absent() ? 1 : to_integer(range.step, "a slice's step");
  if (step == 0) refuse("a slice's step must not be 0");
  return step;
}

Arg item_of(const Arg::List& list, const Arg& given) {
  const std::int64_t index = to_integer(given, "an index"), count = std::ssize(list);
  if (index < -count || index >= count) refuse("index {} is outside a list of {}", index, count);
  return list[index < 0 ? index + count : index];
}

Arg::List items_of(const Arg::List& list, const Subscript& range) {
  const Integer count = std::ssize(list), step = step_of(range);
  const Integer least = step > 0 ? 0 : -1, most = least + count;
  const auto bound = [&](const Arg& given, Integer fallback) {
    if (given.absent()) return fallback;
    const Integer position = to_integer(given, "a bound of a list's slice");
    return std::clamp(position < 0 ? position + count : position, least, most);
  };
  const Integer start = bound(range.start, step > 0 ? least : most), stop = bound(range.stop, step > 0 ? most : least);
  Arg::List items;
  for (Integer i = start; step > 0 ? i < stop : i > stop; i += step) items.push_back(list[static_cast<std::size_t>(i)]);
  return items;
}

/// Applies subscripts from left to right.
class Selection {
 public:
  Selection(Fusion& fusion, const Value& x)
      : fusion_(fusion), name_(builder_of(fusion).describe(x, "the operand")), sizes_(x.shape()), result_(x) {}

  Value of(std::span<const Subscript> subscripts) {
    const auto count = [&](Part kind) {
      return static_cast<int>(std::ranges::count(subscripts, kind, &Subscript::kind));
    };
    const int given = count(Part::index) + count(Part::slice), rank = result_.rank();
    if (given > rank) refuse("too many subscripts: {} has rank {}, but they need rank {}", name_, rank, given);
    if (count(Part::ellipsis) > 1) refuse("'...' may stand only once among subscripts");
    for (const Subscript& subscript : subscripts) {
      switch (subscript.kind) {
        case Part::index: pick(subscript.start); break;
        case Part::slice: cut(subscript); break;
        case Part::ellipsis: advance(rank - given, rank - given); break;
        case Part::new_axis:
          result_ = unsqueeze(result_, axis_);
          advance(0, 1);
          break;
      }
    }
    return result_;
  }

 private:
  void advance(int taken, int given) {
    source_axis_ += taken;
    axis_ += given;
  }

  void cut(const Subscript& range) {
    const std::int64_t step = step_of(range);
    const Dim size = sizes_[source_axis_];
    const auto bound = [](const Arg& given, const Dim& fallback) {
      if (given.absent()) return fallback;
      if (given.as<Value>() && has_node(*given.as<Value>()) && !given.dim()) {
        refuse(
            "a slice's bound must be an integer expression of dims, but is {}; for n elements from a computed "
            "position, write x[start + iota(n)]",
            given.description());
      }
      return to_dim(given, "a slice's bound");
    };
    const bool whole = range.start.absent() && range.stop.absent();
    if (whole && step == -1) {
      result_ = flip(result_, axis_);
    } else if (!whole || step != 1) {
      const Dim start = bound(range.start, step > 0 ? 0 : -1);
      result_ = slice(result_, axis_, start, bound(range.stop, step > 0 ? size : -size - 1), step);
    }
    advance(1, 1);
  }

  void pick(const Arg& index) {
    if (const auto position = index.dim(); position && !is_quotient(*position)) return pick_position(*position);
    const Value indices = to_value(index, fusion_, "an index");
    if (indices.dtype() == boolean) refuse("an index must be an integer, but has type bool; for a mask, use `where`");
    if (!is_integer(indices.dtype()))
      refuse("an index must be an integer, but has type {}", to_string(indices.dtype()));
    // NumPy would pair their elements, where two calls of `take` give every combination.
    if (indices.rank() > 0 && std::exchange(has_index_tensor_, true))
      refuse("only one index may have axes; use `take_along_axis`, or a pair of brackets for each");
    result_ = take(result_, indices, axis_);
    advance(1, indices.rank());
  }

  /// A position that depends on no data is required to be in range.
  void pick_position(const Dim& index) {
    const Dim size = sizes_[source_axis_];
    const std::string axis = fmt::format("axis {} of {}", source_axis_, name_);
    if (const auto i = index.constant(), n = size.constant(); i && n && (*i < -*n || *i >= *n))
      refuse("index {} is outside {}, which has {} elements", *i, axis, *n);
    for (const Condition& condition : {index < size, -size <= index}) {
      if (!is_known(condition))
        require(condition, fmt::format("index {} must lie in {}", to_string(index), axis), &fusion_);
    }
    if (const bool from_end = is_known(index < 0); from_end || is_known(0 <= index)) {
      const Dim start = from_end ? size + index : index;
      result_ = squeeze(slice(result_, axis_, start, start + 1), axis_);
    } else {
      result_ = take(result_, index, axis_);
    }
    advance(1, 0);
  }

  /// For `<` and `<=`.
  bool is_known(const Condition& condition) const {
    const Relation relation = condition.relation == Condition::Relation::lt ? Relation::lt : Relation::le;
    return builder_of(fusion_).graph().dims.proves(
        sym::compare(ratio_of(condition.left), relation, ratio_of(condition.right)));
  }

  Fusion& fusion_;
  std::string name_;
  Dims sizes_;
  Value result_;
  /// The next axis, as the operand and the result number it.
  int source_axis_ = 0, axis_ = 0;
  bool has_index_tensor_ = false;
};

}  // namespace

Arg apply_subscripts(Fusion& fusion, const Arg& subject, std::span<const Subscript> subscripts) {
  if (const auto* list = subject.as<Arg::List>()) {
    const Subscript& first = subscripts.front();
    if (subscripts.size() == 1 && first.kind == Part::slice) return items_of(*list, first);
    const bool is_constant = first.start.dim() && first.start.dim()->constant();
    if (subscripts.size() == 1 && first.kind == Part::index && (is_constant || !subject.holds_only_numbers()))
      return item_of(*list, first.start);
  }
  return Selection(fusion, to_value(subject, fusion, "what takes subscripts")).of(subscripts);
}

}  // namespace norn::text

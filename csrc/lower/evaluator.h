// Writes the code for a segment's elements at the point that a schedule's loops have reached.
#pragma once

#include "kernel/builder.h"
#include "lower/elements.h"

namespace norn::lower {

/// One for each function.
class Evaluator {
 public:
  /// `spilled` tells where earlier launches left the results of row reductions.
  Evaluator(Context& context, const std::map<int, sym::Expr>& spilled)
      : context_(context), spilled_(spilled), known_(context.elements.list.size()) {}

  using Point = std::array<Value, kAxisCount>;

  Builder builder;

  Value constant(std::int64_t number) { return builder.constant(context_.index_type, number); }
  /// An expression of the call's symbols and the bound axes, with all its lanes.
  Value index(const sym::Expr& e) { return lower(e, false); }
  /// The quotient and remainder of a number that is not negative.
  std::pair<Value, Value> divide(Value dividend, const sym::Expr& divisor);

  /// Binding and spreading hold for the block that is being written, and come before its first `value`.
  void bind(Axis axis, Value position);
  /// Runs `lanes` lanes along `axis` from `first`, a multiple of `lanes`. Lanes past the axis' end are off, and all
  /// are where `active` is false; it must be false where `first` is past the end.
  void spread(Axis axis, Value first, int lanes, Value active = {});
  /// `spread` along the columns from any `first` above -`lanes`, for work without draws. Lanes before 0 are off too.
  void spread_early(Value first, int lanes);
  /// `spread` for a position among all of a reduction's columns.
  void spread_columns(Value first, int lanes, Value active = {});
  const Point& point() const { return positions_; }

  /// An element's value, with one lane if it is the same in all.
  Value value(int element);
  DType dtype(int element) const;
  void define(int element, Value value) { known_[element] = {value, builder.block()}; }
  /// The last elements on the way to `roots` that vary along `axes` alone.
  std::vector<int> frontier(const std::vector<int>& roots, Axes axes) const;
  /// Computes, here, all that `roots` need and that varies along `axes` alone.
  void prepare(const std::vector<int>& roots, Axes axes);
  /// Nothing when all are.
  Value lanes_on() { return each_lane(mask({}, true)); }
  /// `x` in the lanes that are on, and `fill` in the rest.
  Value keep(Value x, Value fill);
  void store(const Store& store, Value active = {});
  /// Asks a CPU for the cache lines of an access from `point` on, if it is contiguous along `along`.
  void prefetch(graph::NodeId node, const sym::Expr& offset, const Point& point, Axis along, int lanes);

 private:
  // The conditions of an access: those that all lanes share, and those that are at least 0 in the lanes that are on.
  struct Mask {
    Value shared;
    std::vector<sym::Expr> varying;
  };
  Mask mask(const std::vector<sym::Expr>& conditions, bool with_tail);
  Value each_lane(const Mask& mask);
  Value all_lanes(const Mask& mask);
  bool varies(const sym::Expr& e) const { return lanes_ > 1 && stride(e) != sym::Expr(0); }
  std::optional<sym::Expr> stride(const sym::Expr& e) const { return context_.elements.stride(e, lane_axis_); }
  bool starts_at_multiple(const sym::Expr& position, int multiple, const std::string& subject);

  Value lower(const sym::Expr& e, bool first_lane);
  Value lower(const sym::Atom& atom, bool first_lane);
  Value compute(int id);
  Value leaf(graph::NodeId id);
  Value draw(const Element& element);
  // Loads when `value` is absent.
  Value access(graph::NodeId node, const sym::Expr& offset, const Mask& mask, Value value = {}, bool streamed = false);

  Context& context_;
  const std::map<int, sym::Expr>& spilled_;
  std::vector<std::pair<Value, int>> known_;
  Point positions_;
  Axis lane_axis_ = kColumn;
  int lanes_ = 1;
  Value active_;
  bool starts_early_ = false;
};

/// An element's values, kept in an array from one loop to a later one.
class Kept {
 public:
  Kept(Evaluator& evaluator, int element, Memory::Space space, std::int64_t size);
  void save(Value offset, int lanes) const { store(offset, broadcast(evaluator_->value(element_), lanes)); }
  void restore(Value offset, int lanes) const { evaluator_->define(element_, convert(load(offset, lanes), dtype_)); }
  Value load(Value offset, int lanes) const { return evaluator_->builder.load(memory_, offset, lanes); }
  void store(Value offset, Value x) const {
    evaluator_->builder.store(memory_, offset, x.dtype() == boolean ? convert(x, i32) : x);
  }

 private:
  Evaluator* evaluator_;
  int element_;
  DType dtype_;
  int memory_;
};

}  // namespace norn::lower

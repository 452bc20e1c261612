// Writes one function: the code for a segment's elements, at the point that a schedule's loops have reached.
//
// A schedule opens a loop with `builder`, says with `bind` or `spread` which of the nest's loops its counter stands
// for, and then asks for values and stores.
#pragma once

#include <array>

#include "kernel/builder.h"
#include "lower/context.h"

namespace norn::lower {

struct DrawCall;

/// Which lanes of an access are on: those where `shared` holds, if there is one, and all of `varying` are at least 0.
struct Mask {
  /// Of one lane.
  Value shared;
  std::vector<sym::Expr> varying;
};

/// A position for each loop of the nest.
using Point = std::array<Value, kMostLoops>;

class Emitter {
 public:
  explicit Emitter(Context& lowered);

  Context& context;
  Builder builder;

  /// Ends the function, and adds it to the variant as a launch. `items` and `size` are Launch's.
  Function& launch(const sym::Expr& items, const sym::Expr& size, Decisions decisions);

  // The point. Binding and spreading hold for the block that is being written, and come before its first `value`.

  void bind(Loop loop, Value position);
  /// Runs `lanes` lanes along `loop` from `first`, a multiple of `lanes`. Lanes past the loop's end are off, and all
  /// are where `active` is false; it must be false where `first` is past the end.
  void spread(Loop loop, Value first, int lanes, Value active = {});
  /// `spread` from any `first` above -`lanes`, for work without draws. Lanes before 0 are off too.
  void spread_early(Loop loop, Value first, int lanes);
  /// After `spread`: says whether the vector is known to end within its loop, or known to go past the end.
  void set_whole(bool is_whole) { is_whole_ = is_whole; }
  const Point& point() const { return point_; }
  Loop lane_loop() const { return lane_loop_; }
  int lanes() const { return lanes_; }

  // Indices, in indices.cpp. An expression may have the call's symbols and the variables of the bound loops.

  Value constant(std::int64_t number) { return builder.constant(context.index_type, number); }
  /// With all its lanes, if they differ.
  Value index(const sym::Expr& e) { return lower(e, Lanes::all); }
  Value first_lane(const sym::Expr& e) { return lower(e, Lanes::first); }
  Value first_lane_at(const Point& point, const sym::Expr& e);
  /// How much `e` grows from one lane to the next. Nothing when that differs between lanes.
  std::optional<sym::Expr> stride(const sym::Expr& e) const { return context.elements.stride(e, lane_loop_); }
  bool varies(const sym::Expr& e) const { return lanes_ > 1 && stride(e) != sym::Expr(0); }
  /// For a `position` of stride 1: whether its first lane is always a multiple. The answer becomes a guard.
  bool starts_at_multiple(const sym::Expr& position, int multiple, const std::string& subject);
  /// The quotient and remainder of a number that is not negative.
  std::pair<Value, Value> divide(Value dividend, const sym::Expr& divisor);
  /// An i64 that indexes an axis of `size` as a position in it, or -1. A negative one counts from the end.
  Value position_in(Value given, const sym::Expr& size);

  // Masks, in indices.cpp too. A value that is absent stands for "on".

  /// The lanes where all `conditions` are at least 0.
  Mask where(const std::vector<sym::Expr>& conditions);
  /// `mask`, less the lanes that `spread` turned off.
  Mask within_loop(Mask mask = {});
  /// A bool for each lane.
  Value each_lane(const Mask& mask);
  /// One bool, which takes fewer instructions.
  Value all_lanes(const Mask& mask);

  // Elements.

  /// An element's value, with one lane if it is the same in all.
  Value value(int element);
  DType dtype(int element) const;
  /// Makes `value` the element's, for the block that is being written.
  void define(int element, Value value);
  /// Computes, here, all that `roots` need and that varies along `loops` alone.
  void prepare(const std::vector<int>& roots, LoopSet loops);
  /// Element `number` of a draw from a Philox or Threefry key.
  Value draw(const DrawCall& call, const sym::Expr& number);
  void store(const Store& store);
  /// All of a segment's stores, where they have one set of loops.
  void store_all();

 private:
  enum class Lanes : std::uint8_t { first, all };
  Value lower(const sym::Expr& e, Lanes which);
  Value lower(const sym::Atom& atom, Lanes which);
  Value floor_div(Value dividend, const sym::Atom& division);

  Value compute(int id);
  Value leaf(graph::NodeId id);
  Value load(const Element& element);
  Value choice(const Element& element, const std::vector<Value>& operands);
  Value draw(const Element& element, const std::vector<Value>& operands);
  Value sample(const Element& element, const std::vector<Value>& operands);
  Value operation(const Element& element, const std::vector<Value>& operands);

  /// For each element, its latest value and the block that it lasts for.
  std::vector<std::pair<Value, int>> known_;
  Point point_;
  Loop lane_loop_;
  int lanes_ = 1;
  Value active_;
  bool starts_early_ = false;
  std::optional<bool> is_whole_;
};

/// Computes, here, all of the work in a core's operands and epilogue that varies along `loops` alone.
void prepare_core(Emitter& out, LoopSet loops);

/// An element's values, kept in an array from one loop to a later one.
class Kept {
 public:
  /// `role` follows the element's name in the array's.
  Kept(Emitter& out, int element, Memory::Space space, std::int64_t size, const char* role = "kept");
  /// Computes the element at the emitter's point, and keeps it.
  void save(Value offset, int lanes) const { store(offset, broadcast(out_->value(element_), lanes)); }
  /// Makes what was kept the element's value.
  void restore(Value offset, int lanes) const { out_->define(element_, convert(load(offset, lanes), dtype_)); }
  Value load(Value offset, int lanes) const { return out_->builder.load(memory_, offset, lanes); }
  void store(Value offset, Value x) const {
    out_->builder.store(memory_, offset, x.dtype() == boolean ? convert(x, i32) : x);
  }
  /// Writes the transpose of the square that it holds to `target`, from `first` on and with `pitch` between its lines.
  void transpose_into(const Kept& target, int side, Value first, int pitch) const;

 private:
  Emitter* out_;
  int element_;
  DType dtype_;
  int memory_;
};

}  // namespace norn::lower

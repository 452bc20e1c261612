// The arithmetic of reductions, and the pairwise tree that fixes their order.
#pragma once

#include "kernel/builder.h"
#include "lower/variant.h"

namespace norn::lower {

/// Sums along the last axis go in chunks of kRowLanes * kRowSteps elements, and all others in chunks of kColumnSteps.
inline constexpr int kRowLanes = 128;
inline constexpr int kRowSteps = 8;
inline constexpr int kRowChunk = kRowLanes * kRowSteps;
inline constexpr int kColumnSteps = 16;

/// A partial result: one value, or for argmax and argmin a key and a position.
using State = std::vector<Value>;

using Update = std::function<State(const State&)>;

/// Applies `function` to each part.
State transform(const State& state, const std::function<Value(Value)>& function);
State select(Value condition, const State& a, const State& b);

class Reducer {
 public:
  Reducer(Builder& builder, graph::Op op, DType operand, DType index_type, const Target& target);

  /// Whether the order of combining can change the result.
  bool is_ordered() const { return (op_ == graph::Op::sum || op_ == graph::Op::prod) && is_float(operand_); }
  const State& identity() const { return identity_; }
  /// The state of one element. `position` is called only if it is needed.
  State start(Value x, const std::function<Value()>& position) const;
  /// `in_order` promises that all of a's elements come before b's.
  State combine(const State& a, const State& b, bool in_order = true) const;
  /// Combines the lanes pairwise by neighbours, with shuffles that suit registers of `vector_bytes`.
  State fold(State state, int vector_bytes) const;
  Value finish(const State& state) const;

 private:
  bool has_key() const { return !is_float(identity_[0].dtype()) && op_ != graph::Op::sum && op_ != graph::Op::prod; }

  graph::Op op_;
  DType operand_;
  State identity_;
};

/// States in memory.
class StateArray {
 public:
  StateArray(const Reducer& reducer, Memory::Space space, std::int64_t size);
  /// Global memory, with an address for each part.
  StateArray(const Reducer& reducer, const std::vector<sym::Expr>& addresses);
  /// Memories as wide as the parts, of any type.
  StateArray(const Reducer& reducer, std::vector<int> memories)
      : like_(reducer.identity()), memories_(std::move(memories)) {}
  /// Vectors must be aligned to their size.
  State load(Value offset, int lanes, Value mask = {}) const;
  void store(Value offset, const State& state, int lanes, Value mask = {}) const;
  void update(Value offset, int lanes, const Update& function) const {
    store(offset, function(load(offset, lanes)), lanes);
  }

 private:
  State like_;
  std::vector<int> memories_;
};

}  // namespace norn::lower

// The graph's elementwise operations and draws as kernel IR.
#pragma once

#include "kernel/builder.h"
#include "lower/variant.h"
#include "numerics/random/draw.h"

namespace norn::lower {

/// `body(arguments)`: in place, or as a call of the routine `name` where the target has those.
std::vector<Value> apply(const Target& target, const std::string& name, const std::vector<NamedValue>& arguments,
                         const RoutineBody& body);

/// An elementwise operation whose last operand has the graph type `source`.
Value lower_elementwise(graph::Op op, DType source, DType result, std::vector<Value> operands, const Target& target);

/// What `op`, which is add, mul, minimum or maximum, combines with any number to give that number's bits.
Value identity_of(Builder& builder, graph::Op op, DType dtype);

/// The cast to bf16 of an f32 for which Element::short_nans holds.
Value lower_short_nan_bf16(Value x);

/// The two u64 words of a key.
using Key = std::array<Value, 2>;

struct DrawCall {
  random::Draw draw;
  DType dtype = f32;
  Key key;
  const Target& target;
};

/// For each lane, element `slot` of block `number`.
Value draw_scattered(const DrawCall& call, Value number, Value slot);
/// For each lane, element `number`.
Value draw_numbered(const DrawCall& call, Value number);
/// The elements from number `first` on, for a key of one lane, with each block computed once.
/// `aligned` says that `first` begins a block.
Value draw_consecutive(const DrawCall& call, Value first, int lanes, bool aligned);
/// The four u32 that element `number` of a sampler reads at its attempt number `attempt`, an i32.
std::vector<Value> attempt_words(const DrawCall& call, Value number, Value attempt);
Key lower_fold_in(random::Algorithm algorithm, const Key& key, Value data, const Target& target);

}  // namespace norn::lower

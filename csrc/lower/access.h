// Loads and stores of a tensor, at the emitter's lanes.
//
// Lanes may share one element, run along consecutive ones, or be scattered. What is best for consecutive ones depends
// on the hardware, so Machine::load and Machine::store decide, and build on the functions here.
#pragma once

#include "lower/emitter.h"

namespace norn::lower {

struct Access {
  graph::NodeId tensor = 0;
  /// The tensor's number among the function's memories.
  int memory = 0;
  /// In elements.
  sym::Expr offset;
  Mask mask;
  bool streamed = false;
};

int memory_of(Emitter& out, graph::NodeId tensor);

/// Values have the type that holds the tensor's in memory.
Value load(Emitter& out, const Access& access);
void store(Emitter& out, const Access& access, Value value);

/// With an offset for each lane.
Value load_scattered(Emitter& out, const Access& access);
void store_scattered(Emitter& out, const Access& access, Value value);

/// An access under the mask that it is given, which may be absent.
using MaskedLoad = std::function<Value(Value on)>;
using MaskedStore = std::function<void(Value on)>;
/// These two branch, so that a vector whose lanes are all on goes without a mask.
Value load_whole_or_masked(Emitter& out, const Mask& mask, const MaskedLoad& load);
void store_whole_or_masked(Emitter& out, const Mask& mask, const MaskedStore& store);

}  // namespace norn::lower

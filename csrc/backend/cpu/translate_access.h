// Kernel IR's loads and stores as LLVM IR.
#pragma once

#include "backend/cpu/translate_writer.h"

namespace norn::cpu {

/// The elements that an access touches.
struct Place {
  llvm::Value* base = nullptr;
  DType dtype = f32;
  int lanes = 1;
  /// In elements: one for consecutive lanes, or one for each lane.
  llvm::Value* offset = nullptr;
  /// Null, one bool, or one for each lane.
  llvm::Value* mask = nullptr;
};

llvm::Value* load(Writer& writer, const Place& place);
void store(Writer& writer, const Place& place, llvm::Value* value);

/// These two take consecutive lanes without a mask.
void stream(Writer& writer, const Place& place, llvm::Value* value);
void prefetch(Writer& writer, const Place& place, int cache_level);

}  // namespace norn::cpu

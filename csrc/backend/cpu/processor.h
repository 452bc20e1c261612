// The instructions that kernels may use, and what they mean for the schedules.
#pragma once

#include <string>

#include "lower/target.h"

namespace norn::cpu {

struct Processor {
  /// LLVM's names: for the processor and its features, and for the one whose timings order the instructions.
  std::string name, features, tuned_for;
  lower::Target target;
  /// The narrowest element that it can load and store under a mask, in bytes.
  int masked_bytes = 16;
  /// Whether LLVM turns a vector of 64-bit integers into f32 by way of f64, which rounds twice.
  bool casts_longs_through_doubles = false;

  /// The host for an empty name. Refuses a processor with instructions that the host lacks.
  static Processor named(const std::string& name);
};

}  // namespace norn::cpu

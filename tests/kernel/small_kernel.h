// The start of a kernel with one size and one tensor of f32.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>

#include "kernel/builder.h"

namespace norn::kernel {

class SmallKernel : public testing::Test {
 protected:
  Value index(int number) { return builder.constant(i32, number); }
  Value load(Value offset) { return builder.load(tensor, offset, 1); }
  void store(Value offset, Value value) { builder.store(tensor, offset, value); }

  /// Ends the kernel with a loop that has a routine, a shuffle, an array and a branch in it.
  Function example() {
    const int array = builder.array(Memory::Space::local, f32, 4, "kept");
    builder.loop(index(0), n, 4, [&](Value i) {
      const Value x = named("x", builder.load(tensor, i, 4, i < 100));
      const Value square =
          builder.call("square", {{"x", x}}, [](const auto& in) { return std::vector{in[0] * in[0]}; })[0];
      builder.store(array, index(0), reverse(square) + 1);
      builder.when(i != 8, [&] { store(i, builder.load(array, index(0), 4)); });
    });
    return builder.finish();
  }

  /// The function's first instruction with this code.
  static Instruction& find(Function& function, Code code) {
    return *std::ranges::find(function.instructions, code, &Instruction::code);
  }

  Builder builder;
  const Value n = builder.parameter(sym::Expr::symbol(0), i32);
  const int tensor = builder.global(sym::Expr::symbol(1), f32);
};

}  // namespace norn::kernel

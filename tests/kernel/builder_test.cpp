// What the builder of kernel IR folds, merges, lifts and drops.
#include "kernel/builder.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "kernel/small_kernel.h"

namespace norn::kernel {
namespace {

using graph::Op;

int count(const Function& function, const Block& block, Op op) {
  return std::ranges::count_if(block, [&](int id) {
    return function.instructions[id].code == Code::arithmetic && function.instructions[id].op == op;
  });
}

TEST_F(SmallKernel, FoldsConstantsWithWrapping) {
  EXPECT_EQ((index(6) * 7).constant(), 42);
  EXPECT_EQ((builder.constant(u8, 200) + 100).constant(), 44);
  EXPECT_EQ((broadcast(index(1), 4) << 3).constant(), 8);
}

TEST_F(SmallKernel, AppliesIdentitiesToIntegersAndNeverToFloats) {
  EXPECT_EQ((n + 0).id, n.id);
  EXPECT_EQ((n * 1).id, n.id);
  EXPECT_EQ((n * 0).constant(), 0);
  // -0 + 0 is +0, and NaN * 0 is NaN.
  const Value x = load(n);
  EXPECT_NE((x + 0).id, x.id);
  EXPECT_FALSE((x * 0).constant());
}

TEST_F(SmallKernel, MergesEqualArithmeticButNoLoads) {
  EXPECT_EQ((n + 5).id, (n + 5).id);
  EXPECT_NE(load(n).id, load(n).id);
}

TEST_F(SmallKernel, ComputesAgainWhatEndedWithItsBlock) {
  Value inside;
  builder.when(n < 9, [&] { inside = n + 5; });
  EXPECT_NE((n + 5).id, inside.id);
}

TEST_F(SmallKernel, LiftsInvariantsOutOfALoopButNotOutOfABranch) {
  builder.loop(index(0), n, 1, [&](Value i) { store(i + n * 3, load(i)); });
  builder.when(n < 9, [&] { store(n << 2, load(n)); });
  Function function = builder.finish();
  EXPECT_EQ(count(function, function.body, Op::mul), 1);
  EXPECT_EQ(count(function, find(function, Code::loop).body, Op::add), 1);
  EXPECT_EQ(count(function, function.body, Op::shift_left), 0);
  EXPECT_EQ(count(function, find(function, Code::branch).body, Op::shift_left), 1);
}

TEST_F(SmallKernel, DropsWhatNoStoreNeedsAndTheCommentsOnIt) {
  builder.comment("Unused.");
  builder.loop(index(0), n, 1, [&](Value i) { named("unused", load(i) * 2); });
  builder.comment("Used.");
  store(n, named("copied", load(n)));
  EXPECT_EQ(to_string(builder.finish()),
            "kernel of 2 parameters\n"
            "  m0: global f32 at p1\n"
            "  # Used.\n"
            "  %2: f32x1 = load m0 p0:i32  # copied\n"
            "  store m0 p0:i32 %2\n");
}

TEST_F(SmallKernel, WritesARoutineOnceForAllItsCalls) {
  int written = 0;
  const RoutineBody sum_and_product = [&](const std::vector<Value>& in) {
    ++written;
    return std::vector{in[0] + in[1], in[0] * in[1]};
  };
  const Value vector = builder.load(tensor, n, 4), scalar = load(n);
  const std::vector<Value> wide = builder.call("both", {{"a", vector}, {"b", scalar}}, sum_and_product);
  const std::vector<Value> narrow = builder.call("both", {{"a", scalar}, {"b", scalar}}, sum_and_product);
  EXPECT_EQ(wide[1].lanes(), 4);
  EXPECT_EQ(narrow[0].lanes(), 1);
  store(n, wide[1] - narrow[0]);
  EXPECT_EQ(builder.finish().routines.size(), 1);
  EXPECT_EQ(written, 1);
}

TEST_F(SmallKernel, ARoutineThatBranchesTakesFourLanesAtOnceForAnyCall) {
  const RoutineBody rarely_halved = [](const std::vector<Value>& in) {
    const Value x = in[0];
    return std::vector{x.builder->either(any(x < 0), [&] { return x / 2; }, [&] { return x; })};
  };
  for (const int lanes : {1, 4, 8}) {
    const Value result = builder.call("halved", {{"x", builder.load(tensor, n, lanes)}}, rarely_halved)[0];
    EXPECT_EQ(result.lanes(), lanes);
    store(n, result);
  }
  const Function function = builder.finish();
  ASSERT_EQ(function.routines.size(), 1);
  EXPECT_EQ(function.routines[0].lanes, 4);
  EXPECT_EQ(std::ranges::count(function.instructions, Code::call, &Instruction::code), 1 + 1 + 2);
}

TEST_F(SmallKernel, TransposesASquareByShuffles) {
  constexpr int kSide = 8;
  std::vector<Value> rows;
  for (int row = 0; row < kSide; ++row) {
    std::vector<int> numbers(kSide);
    for (int column = 0; column < kSide; ++column) numbers[column] = 10 * row + column;
    rows.push_back(builder.lane_list(i32, numbers));
  }
  const std::function<int(int, int)> lane = [&](int id, int number) {
    const Instruction& x = builder[id];
    return x.code == Code::lane_list ? x.list[number]
                                     : lane(x.operands[x.list[number] / kSide], x.list[number] % kSide);
  };
  const std::vector<Value> columns = transpose(rows);
  for (int column = 0; column < kSide; ++column) {
    for (int row = 0; row < kSide; ++row) EXPECT_EQ(lane(columns[column].id, row), 10 * row + column);
  }
}

}  // namespace
}  // namespace norn::kernel

// The reference interpreter, on graphs that are built node by node.
#include "backend/reference/interpreter.h"

#include <gtest/gtest.h>
#include <norn/custom.h>

#include <cfenv>
#include <cmath>
#include <deque>
#include <fstream>
#include <sstream>

#include "graph/evaluate.h"
#include "numerics/random/stream.h"

namespace norn {
namespace {

using graph::NodeId;
using graph::Op;
using random::Distribution;
using sym::Shape;
using Values = std::vector<double>;

class Interpreter : public testing::Test {
 protected:
  NodeId add(Op op, Shape shape, std::vector<NodeId> operands, std::vector<int> axes = {}, Shape sizes = {}) {
    const DType dtype = op == Op::iota || op == Op::argmax || op == Op::argmin ? i64 : graph_[operands[0]].dtype;
    return graph_.add({op, dtype, std::move(shape), std::move(operands), 0, std::move(axes), std::move(sizes)});
  }
  NodeId cast(NodeId x, DType dtype) { return graph_.add({Op::cast, dtype, graph_[x].shape, {x}}); }
  NodeId constant(double x, DType dtype = f64) {
    return graph_.add({Op::constant, dtype, {}, {}, graph::from_double(x, dtype)});
  }

  TensorView view_of(const Shape& shape, Values values) {
    TensorView view;
    view.dtype = f64;
    view.rank = static_cast<int>(shape.size());
    std::int64_t count = 1;
    for (int i = view.rank; i-- > 0; count *= view.sizes[i]) {
      view.sizes[i] = *shape[i].constant();
      view.strides[i] = count;
    }
    values.resize(count);
    view.data = memory_.emplace_back(std::move(values)).data();
    return view;
  }

  NodeId input(const Shape& shape, Values values) {
    arguments_.emplace_back(view_of(shape, std::move(values)));
    graph_.parameters.push_back({"x", graph_.add({Op::input, f64, shape, {}, graph_.parameters.size()})});
    return graph_.parameters.back().node;
  }

  /// `sizes` is the whole and the origin.
  NodeId draw(Distribution distribution, Shape shape, Shape sizes, const char* label = "") {
    const Bits kind = random::Draw{random::Algorithm::philox, distribution}.pack();
    return graph_.add(
        {Op::draw, f32, std::move(shape), {constant(42, u64), constant(0, u64)}, kind, {}, std::move(sizes)}, {label});
  }

  NodeId custom(NodeId x, CustomOp op) {
    graph_.customs.push_back({"mine", std::make_shared<CustomOp>(std::move(op))});
    const NodeId call = graph_.add({Op::custom, boolean, {}, {x}, graph_.customs.size() - 1});
    return graph_.add({Op::result, f64, {}, {call}});
  }

  void run(std::span<const TensorView> outputs) {
    warnings_.clear();
    verify(graph_, "the test");
    reference::run(graph_, {{}, arguments_, outputs, 0, 0, &warnings_, &warnings_});
  }

  Values values(NodeId x) {
    graph_.outputs = {{"y", cast(x, f64)}};
    run(std::array{view_of(graph_[x].shape, {})});
    return memory_.back();
  }

  graph::Graph graph_;
  std::deque<Values> memory_;
  std::vector<reference::Argument> arguments_;
  std::vector<std::string> warnings_;
};

TEST_F(Interpreter, MovesElementsThroughViews) {
  const NodeId x = input({2, 3}, {1, 2, 3, 4, 5, 6}), column = input({2, 1}, {7, 8});
  EXPECT_EQ(values(add(Op::permute, {3, 2}, {x}, {1, 0})), (Values{1, 4, 2, 5, 3, 6}));
  EXPECT_EQ(values(add(Op::slice, {2, 2}, {x}, {1}, {2, -2})), (Values{3, 1, 6, 4}));
  EXPECT_EQ(values(add(Op::broadcast, {2, 2, 2}, {column})), (Values{7, 7, 8, 8, 7, 7, 8, 8}));
  EXPECT_EQ(values(add(Op::pad, {2, 4}, {column, constant(9)}, {1}, {1})), (Values{9, 7, 9, 9, 9, 8, 9, 9}));
  EXPECT_EQ(values(add(Op::concat, {2, 4}, {column, x}, {1})), (Values{7, 1, 2, 3, 8, 4, 5, 6}));
  EXPECT_EQ(values(add(Op::concat, {2, 3}, {input({0, 3}, {}), x}, {0})), (Values{1, 2, 3, 4, 5, 6}));
}

TEST_F(Interpreter, GathersFromTheEndAndReportsIndicesOutOfRange) {
  const NodeId row = input({1, 3}, {10, 20, 30});
  EXPECT_EQ(values(add(Op::gather, {2, 2}, {row, cast(input({2, 2}, {2, 0, -2, -3}), i64)}, {1})),
            (Values{30, 10, 20, 10}));
  EXPECT_TRUE(warnings_.empty());
  const NodeId wild = cast(input({1, 3}, {3, -4, -1e300}), i64);
  EXPECT_EQ(values(add(Op::gather, {1, 3}, {cast(row, i32), wild}, {1})), (Values{0, 0, 0}));
  EXPECT_TRUE(std::isnan(values(add(Op::gather, {1, 3}, {row, wild}, {1}))[1]));
  ASSERT_EQ(warnings_.size(), 1);
  EXPECT_TRUE(warnings_[0].starts_with("gather index out of range"));
}

TEST_F(Interpreter, AddsInTheOrderOfTheKnownAnswers) {
  std::ifstream file(NORN_SOURCE_DIR "/tests/data/vectors.txt");
  int rows = 0;
  for (std::string line, word; std::getline(file, line);) {
    if (!line.starts_with("sum ")) continue;
    std::int64_t n = 0;
    double with_last_axis = 0, without = 0;
    std::istringstream(line) >> word >> n >> word >> with_last_axis >> without;
    const NodeId x = add(Op::fma, {n}, {draw(Distribution::uniform, {n}, {n, 0}), constant(6, f32), constant(-3, f32)});
    EXPECT_EQ(values(add(Op::sum, {}, {x}, {0})), Values{with_last_axis}) << n;
    EXPECT_EQ(values(add(Op::sum, {1}, {add(Op::reshape, {n, 1}, {x})}, {0})), Values{without}) << n;
    ++rows;
  }
  EXPECT_EQ(rows, 6);
}

TEST_F(Interpreter, ReducesAnyAxes) {
  const NodeId x = add(Op::reshape, {2, 3, 2}, {add(Op::iota, {12}, {})});
  EXPECT_EQ(values(add(Op::sum, {3}, {x}, {0, 2})), (Values{14, 22, 30}));
  EXPECT_EQ(values(add(Op::max, {2, 2}, {x}, {1})), (Values{4, 5, 10, 11}));
  const NodeId rows = input({3, 3}, {1, NAN, NAN, -0.0, 0, -1, 2, 5, 5});
  EXPECT_EQ(values(add(Op::argmax, {3}, {rows}, {1})), (Values{1, 0, 1}));
  EXPECT_EQ(values(add(Op::argmin, {3}, {rows}, {1})), (Values{1, 2, 0}));
  EXPECT_TRUE(std::signbit(values(add(Op::sum, {}, {input({2}, {-0.0, -0.0})}, {0}))[0]));
}

TEST_F(Interpreter, GivesIdentitiesOrAnErrorOverNothing) {
  const NodeId x = input({2, 0}, {});
  EXPECT_EQ(std::bit_cast<Bits>(values(add(Op::sum, {2}, {x}, {1}))[1]), 0);
  EXPECT_EQ(values(add(Op::prod, {2}, {x}, {1})), (Values{1, 1}));
  EXPECT_EQ(values(add(Op::max, {0}, {x}, {0})), Values{});
  for (const Op op : {Op::argmax, Op::argmin}) EXPECT_THROW(values(add(op, {2}, {x}, {1})), Error);
}

TEST_F(Interpreter, ReadsInputsAsTheyWereBeforeAnyUpdate) {
  const NodeId a = input({2}, {1, 2}), b = input({2}, {3, 4});
  auto& reversed = std::get<TensorView>(arguments_[1]);
  reversed.data = &memory_[1][1];
  reversed.strides[0] = -1;
  graph_.outputs = {{"a", b, 0}, {"b", a, 1}};
  run(std::array{std::get<TensorView>(arguments_[0]), reversed});
  EXPECT_EQ(memory_[0], (Values{4, 3}));
  EXPECT_EQ(memory_[1], (Values{2, 1}));
}

TEST_F(Interpreter, ComputesOnlyTheSliceOfAHugeSharedDraw) {
  constexpr std::int64_t kCount = std::int64_t{1} << 35;
  NodeId x = draw(Distribution::uniform, {kCount}, {kCount, 0});
  for (int i = 0; i < 50; ++i) x = add(Op::maximum, {kCount}, {x, x});
  const Bits last = random::element({random::Algorithm::philox, Distribution::uniform}, f32, 42, 0, kCount - 1);
  EXPECT_EQ(values(add(Op::slice, {1}, {x}, {0}, {kCount - 1, 1})), Values{graph::to_double(last, f32)});
}

TEST_F(Interpreter, RunsAVeryLongChain) {
  const NodeId step = input({2}, {1, 2});
  NodeId x = step;
  for (int i = 1; i < 100000; ++i) x = add(Op::add, {2}, {x, step});
  EXPECT_EQ(values(x), (Values{100000, 200000}));
}

TEST_F(Interpreter, IgnoresTheCallersRoundingMode) {
  const NodeId sum = add(Op::add, {}, {constant(1), constant(1e-30)});
  std::fesetround(FE_UPWARD);
  const Values result = values(sum);
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(result, Values{1});
}

TEST_F(Interpreter, NamesDifferentDrawsThatShareAKey) {
  const NodeId whole = draw(Distribution::uniform, {2, 4}, {2, 4, 0, 0}, "whole");
  const Values expected = values(whole);
  const NodeId left = draw(Distribution::uniform, {2, 1}, {2, 4, 0, 0});
  EXPECT_EQ(values(add(Op::concat, {2, 4}, {left, draw(Distribution::uniform, {2, 3}, {2, 4, 0, 1})}, {1})), expected);
  EXPECT_TRUE(warnings_.empty());
  values(add(Op::concat, {2, 5}, {left, whole}, {1}));
  EXPECT_EQ(warnings_.size(), 1);
  values(add(Op::add, {2, 4}, {whole, draw(Distribution::normal, {2, 4}, {2, 4, 0, 0}, "noise")}));
  EXPECT_EQ(warnings_, std::vector<std::string>{"two different draws share a key: 'whole' and 'noise'"});
}

TEST_F(Interpreter, ChecksCustomOperationsThatClaimToBePure) {
  double calls = 0;
  const auto result = [](const CustomCall& call) -> double& { return *static_cast<double*>(call.outputs[0].data); };
  const auto twice = [&](const CustomCall& call) { result(call) = 2 * *static_cast<double*>(call.inputs[0].data); };
  const auto count = [&](const CustomCall& call) { result(call) = ++calls; };
  EXPECT_EQ(values(custom(constant(4), {.cpu = twice})), Values{8});
  EXPECT_TRUE(warnings_.empty());
  EXPECT_EQ(values(custom(constant(0), {.cpu = count})), Values{1});
  EXPECT_EQ(warnings_.size(), 1);
  custom(constant(0), {.cpu = count, .nondeterministic = true});
  values(constant(0));
  EXPECT_EQ(calls, 3);
  EXPECT_TRUE(warnings_.empty());
}

TEST_F(Interpreter, WritesNothingWhenACallbackFails) {
  const NodeId one = constant(1);
  graph_.outputs = {{"a", one},
                    {"b", custom(one, {.cpu = [](const CustomCall&) { throw std::runtime_error("full"); }})}};
  try {
    run(std::array{view_of({}, {-9}), view_of({}, {-9})});
    FAIL();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), Error::Kind::callback);
    EXPECT_STREQ(error.what(), "custom operation 'mine' failed: full");
  }
  EXPECT_EQ(memory_[0], Values{-9});
}

}  // namespace
}  // namespace norn

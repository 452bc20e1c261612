// Each schedule against the interpreter, on both sides of the sizes at which it changes its course.
#include "backend/fixture.h"

namespace norn::test {
namespace {

std::vector<DimValues> matrices(std::initializer_list<std::pair<int, int>> sizes) {
  std::vector<DimValues> calls;
  for (const auto& [rows, columns] : sizes) calls.push_back({{"R", rows}, {"C", columns}});
  return calls;
}

/// Each limit, and one more.
std::vector<DimValues> around(const std::string& dim, std::initializer_list<int> limits, DimValues others) {
  std::vector<DimValues> calls;
  for (const int limit : limits) {
    for (others[dim] = limit; others[dim] <= limit + 1; ++others[dim]) calls.push_back(others);
  }
  return calls;
}

TEST_P(Compiled, Pointwise) {
  const std::string text = kMatrix + R"(input row: bf16[C]
    input column: i8[R, 1]
    y = x * row + column + uniform([R, C])
    positive = y > 0
    output y, positive)";
  EXPECT_EQ(schedules(program(text)), Strings{"pointwise"});
  expect_like_interpreter(text, matrices({{0, 5},
                                          {5, 0},
                                          {1, 1},
                                          {1, 4095},
                                          {1, 4097},
                                          {3, 4096},
                                          {2050, 8},
                                          {2050, 9},
                                          {4099, 1},
                                          {67, 63},
                                          {67, 64},
                                          {9, 32769}}));
  expect_like_interpreter(text, matrices({{33, 128}, {17, 1025}, {300, 5}, {64, 64}}),
                          {.layouts = true, .values = true});
}

TEST_P(Compiled, Transposed) {
  const std::string text = kMatrix + "input t: f16[C, R]\ny = x + transpose(t, 0, 1) * uniform([R, C])\noutput y";
  expect_like_interpreter(
      text,
      matrices(
          {{1, 70}, {7, 300}, {300, 8}, {15, 17}, {16, 16}, {64, 64}, {63, 65}, {128, 132}, {129, 127}, {515, 260}}));
  expect_like_interpreter(
      "dim B, R, C\ninput x: f64[B, R, C]\ny = permute(x, [2, 0, 1])\nz = transpose(x, 1, 2)\noutput y, z",
      {{{"B", 3}, {"R", 65}, {"C", 130}}, {{"B", 20}, {"R", 64}, {"C", 16}}});
}

const std::string kRowReductions = kMatrix + R"(total = sum(x, 1)
  top = max(x, 1)
  at = argmin(x, 1)
  output total, top, at)";

const std::string kRowStages = kMatrix + R"(input w: f32[C]
  centred = dropout(x, 0.25) - mean(x, 1, keepdims=true)
  spread = sum(centred * centred, 1, keepdims=true)
  y = centred * w / spread
  output y, spread)";

TEST_P(Compiled, RowReductionsOfEachLength) {
  EXPECT_EQ(schedules(program(kRowReductions)), Strings{"row"});
  expect_like_interpreter(kRowReductions, around("C", {1, 8, 64, 128, 256, 512, 1024, 8192, 16384, 32768}, {{"R", 5}}));
}

TEST_P(Compiled, RowStagesOfEachLength) {
  EXPECT_EQ(schedules(program(kRowStages)), Strings{"row"});
  expect_like_interpreter(kRowStages, around("C", {0, 8, 64, 128, 256, 512, 1024, 8192, 16384, 32768}, {{"R", 3}}));
}

TEST_P(Compiled, RowsFewAndLongOrManyAndShort) {
  const auto calls =
      matrices({{1, 300001}, {2, 131072}, {15, 16388}, {17, 16388}, {129, 8196}, {4097, 3}, {4097, 65}, {0, 9}});
  expect_like_interpreter(kRowReductions, calls);
  expect_like_interpreter(kRowStages, calls);
}

TEST_P(Compiled, RowsInAnyLayout) {
  expect_like_interpreter(kRowStages, matrices({{40, 7}, {9, 200}, {6, 1024}, {3, 2500}, {2, 40000}}), {true, true});
}

TEST_P(Compiled, FullReductions) {
  const std::string text = R"(dim N
    input x: f32[N]
    input n: i16[N]
    total = sum(x)
    product = prod(1 + cast(x, f64) / 1024)
    count = sum(n)
    at = argmax(n, 0)
    output total, product, count, at)";
  expect_like_interpreter(text, around("N", {1, 128, 1024, 3072, 32768, 66560, 1 << 20}, {}));
}

TEST_P(Compiled, Columns) {
  const std::string text = kMatrix + "total = sum(x, 0)\nleast = min(x, 0)\nat = argmax(x, 0)\noutput total, least, at";
  EXPECT_EQ(schedules(program(text)), Strings{"column"});
  expect_like_interpreter(text, around("R", {1, 16, 48, 128, 512, 4096}, {{"C", 36}}));
  expect_like_interpreter(text, matrices({{70001, 1}, {20000, 3}, {130, 1024}, {130, 1025}, {3, 32769}, {5, 0}}));
  expect_like_interpreter(text, matrices({{300, 40}, {17, 130}, {2000, 8}}), {true, true});
}

TEST_P(Compiled, ColumnStages) {
  expect_like_interpreter(kMatrix + "y = softmax(x, 0)\noutput y", matrices({{16, 9}, {129, 128}, {4097, 5}}));
}

TEST_P(Compiled, RowsPlusColumns) {
  const std::string text = kMatrix + R"(input grad: f32[R, C]
    input w: f32[C]
    dx, dw, db = layer_norm_backward(grad, x, w)
    output dx, dw, db)";
  EXPECT_EQ(schedules(program(text)), Strings{"row+column"});
  expect_like_interpreter(text, around("R", {0, 16, 128, 4096}, {{"C", 24}}));
  expect_like_interpreter(text, around("C", {0, 8, 128, 512, 1024, 8192}, {{"R", 19}}));
  expect_like_interpreter(text, matrices({{2, 70000}, {130, 300}}), {.layouts = true});
}

TEST_P(Compiled, ReductionsOverAnyAxes) {
  std::string text = "dim A, B, C, D\ninput x: f32[A, B, C, D]\n";
  for (const char* axes : {"1", "2", "0, 2", "1, 3", "0, 3", "1, 2", "0, 1, 2", "0, 2, 3"}) {
    text += fmt::format("over{0} = sum(x, [{1}])\noutput over{0}\n", replaced(axes, ", ", ""), axes);
  }
  expect_like_interpreter(text,
                          {{{"A", 7}, {"B", 19}, {"C", 11}, {"D", 37}}, {{"A", 2}, {"B", 0}, {"C", 3}, {"D", 1}}});
  expect_like_interpreter(text, {{{"A", 5}, {"B", 33}, {"C", 8}, {"D", 64}}}, {.layouts = true});
}

TEST_P(Compiled, ReductionsOfEveryType) {
  for (const char* axis : {"0", "1"}) {
    for (const auto& types : {std::vector{boolean, i8, u16, i32}, std::vector{u64, f16, bf16, f64}}) {
      std::string text = "dim R, C\n";
      for (const DType dtype : types) {
        text += fmt::format("input x{0}: {0}[R, C]\n", to_string(dtype));
        for (const char* name : {"sum", "prod", "max", "argmin", "all"}) {
          text += fmt::format("{0}_{1} = {0}(x{1}, {2})\noutput {0}_{1}\n", name, to_string(dtype), axis);
        }
      }
      expect_like_interpreter(text, matrices({{133, 141}}), {.values = true});
    }
  }
}

TEST_P(Compiled, SiblingReductionsOfMixedTypes) {
  for (const char* axis : {"0", "1"}) {
    std::string text = kMatrix;
    for (const char* dtype : {"f32", "f64", "i32", "i64", "u64"}) {
      for (const char* name : {"sum", "argmax"}) {
        text += fmt::format("{0}_{1} = {0}(cast(x * 100, {1}), {2})\noutput {0}_{1}\n", name, dtype, axis);
      }
    }
    expect_like_interpreter(text, matrices({{300, 64}}));
  }
}

TEST_P(Compiled, HeadsJoinedAndSummed) {
  const std::string text = R"(dim H, T, D
    input q: f32[H, T, D]
    input k: f16[H, T, D]
    y = concat([reshape(transpose(q, 0, 1), [T, H * D]), reshape(transpose(k, 0, 1), [T, H * D])], 1)
    total = sum(y, 0)
    output y, total)";
  for (const int depth : {3, 20, 64}) expect_like_interpreter(text, {{{"H", 3}, {"T", 5}, {"D", depth}}});
}

// Each of these multiplies a position by about C, and takes a remainder.
TEST_P(Compiled, ShufflesOfShuffles) {
  std::string text = kMatrix + "v0 = x + uniform([R, C])\n";
  for (int i = 1; i <= 4; ++i) {
    text += fmt::format("v{} = reshape(transpose(v{}, 0, 1), [R, C])\n", i, i - 1);
    expect_like_interpreter(text + fmt::format("output v{}", i), matrices({{9, 300}, {3, 40001}, {40001, 3}}));
  }
  expect_like_interpreter(text + "y = softmax(pad(v4, 1, 2, 3))\noutput y", matrices({{3, 40001}, {5, 0}}));
}

TEST_P(Compiled, ADividendPasses32BitsThoughNoTensorDoes) {
  const std::string text = R"(dim B
    input x: f32[30000, B]
    flat = reshape(transpose(x, 0, 1), [30000 * B])
    y = pad(slice(flat, 0, 0, 30000 * B, 29999), 0, 200000, 0)
    output y)";
  expect_like_interpreter(text, {{{"B", 7}}});
}

TEST_P(Compiled, ViewsAndGathers) {
  const std::string text = kMatrix + R"(input index: i32[R, 3]
    input index_of_rows: i64[5]
    padded = pad(flip(x, 1), 0, 2, 1, value=-1.5)
    joined = concat([slice(x, 1, 1, C, 3), exp(x), reshape(transpose(x, 0, 1), [R, C])], 1)
    picked = take_along_axis(x, index, 1)
    rows = sum(take(x, index_of_rows, 0), 1)
    output padded, joined, picked, rows)";
  expect_like_interpreter(text, matrices({{6, 40}, {3, 1}, {0, 4}, {4, 0}}));
  expect_like_interpreter(text, matrices({{35, 131}}), {true, true});
}

}  // namespace
}  // namespace norn::test

// The shapes, types and errors of products, attention, windows and convolution.
#include "evaluate.h"

namespace norn::testing {
namespace {

const Operands kMatrices{"a: f32[2, 3] = 1 2 3 4 5 6", "b: f32[3, 2] = 1 0 0 1 2 -1", "u: f32[3] = 1 10 100",
                         "s: f32[2, 1, 3] = 1 1 1 0 0 2"};

TEST(Products, HaveNumPysShapes) {
  expect_results(kMatrices, {{"a @ b", "f32[2, 2] 7 -1 16 -1"},
                             {"a @ u", "f32[2] 321 654"},
                             {"u @ b", "f32[2] 201 -90"},
                             {"u @ u", "f32[] 10101"},
                             {"s @ b", "f32[2, 1, 2] 3 0 4 -2"},
                             {"s @ u", "f32[2, 1] 111 200"},
                             {"u @ transpose(s, 1, 2)", "f32[2, 1] 111 200"},
                             {"unsqueeze(s, 1) @ transpose(s, 1, 2)", "f32[2, 2, 1, 1] 3 2 2 4"},
                             {"slice(a, 1, 0, 0) @ slice(b, 0, 0, 0)", "f32[2, 2] 0 0 0 0"},
                             {"linear(s, a, slice(u, 0, 0, 2))", "f32[2, 1, 2] 7 25 7 22"},
                             {"linear(u, a)", "f32[2] 321 654"}});
}

TEST(Products, BindAsTightlyAsMultiplication) {
  expect_results(kMatrices, {{"1 + a @ u * 2", "f32[2] 643 1309"}, {"u * u @ b", "f32[2] 20001 -9900"}});
}

TEST(Products, PromoteTheirOperandsAndWidenBytes) {
  const Operands vectors{"c: i8[2] = 100 -100", "d: u8[2] = 200 1", "h: f16[2] = 1 2", "g: bf16[2] = 3 4",
                         "t: bool[2] = 1 1"};
  expect_results(vectors, {{"c @ c", "i32[] 20000"},
                           {"c @ d", "i32[] 19900"},
                           {"t @ d", "i32[] 201"},
                           {"cast(d, i16) @ d", "i16[] -25535"},
                           {"matmul(cast(d, i16), d, i32)", "i32[] 40001"},
                           {"matmul(c, c, dtype=i8)", "i8[] 32"},
                           {"matmul(c, c, dtype=f64)", "f64[] 20000"},
                           {"matmul(t, t, dtype=i32)", "i32[] 2"},
                           {"h @ h", "f16[] 5"},
                           {"h @ g", "f32[] 11"},
                           {"cast(h, f8e4m3) @ cast(g, f8e4m3)", "f8e4m3[] 11"},
                           {"cast(h, f8e4m3) @ cast(g, f8e5m2)", "f32[] 11"},
                           {"cast(h, f8e5m2) @ g", "bf16[] 11"},
                           {"cast(h, f32) @ cast(g, f8e4m3)", "f32[] 11"},
                           {"c @ g", "bf16[] -100"},
                           {"linear(c, unsqueeze(c, 0), 0.5)", "f32[1] 20000.5"}});
  expect_errors(vectors, {{"t @ t", "'t' and 't' have type bool"}, {"matmul(c, c, bool)", "dtype must be"}});
}

TEST(Products, NameBothOperandsOfAMismatch) {
  expect_errors(
      kMatrices,
      {{"b @ u", "matmul: axis 1 of 'b' has 2 elements, but axis 0 of 'u' has 3"},
       {"(a + 1) @ (a + 2)", "axis 1 of the left operand has 3 elements, but axis 0 of the right operand has 2"},
       {"linear(a, b)", "linear: axis 1 of 'a' has 3 elements, but axis 1 of 'b' has 2"},
       {"s @ full([5, 3, 1], 1)", "axis 0 of 's' has 2 elements, but axis 0 of the right operand has 5"},
       {"linear(a, a, u)", "the bias 'u'"},
       {"linear(a, u)", "the weight 'u' must be [outputs, inputs], but has rank 1"},
       {"2 @ a", "the left operand must be a vector or a matrix, but has rank 0"}});
}

const Operands kHeads{"q: f32[4, 1, 2] = 0 0 0 0 0 0 0 0",
                      "k: f32[2, 2, 2] = 1 2 3 4 5 6 7 8",
                      "v: f32[2, 2, 1] = 10 20 30 50",
                      "odd: f32[3, 2, 2]",
                      "wide: f32[2, 2, 3]",
                      "long: f32[2, 5, 1]"};

TEST(Attention, SharesEachHeadOfKeysAmongNeighbouringHeadsOfQueries) {
  expect_results(kHeads, {{"attention(q, k, v)", "f32[4, 1, 1] 15 15 40 40"},
                          {"attention(q, k, v, mask=iota(2) > 0)", "f32[4, 1, 1] 20 20 50 50"},
                          {"attention(q, k, v, mask=false)", "f32[4, 1, 1] 0 0 0 0"},
                          {"attention(k * 0, k, v, causal=true)", "f32[2, 2, 1] 10 15 30 40"},
                          {"attention(q, k, v, dropout=1)", "f32[4, 1, 1] 0 0 0 0"}});
}

TEST(Attention, NamesBothOperandsOfAMismatch) {
  expect_errors(kHeads, {{"attention(q, odd, odd)", "the heads of 'q' must be a multiple of the heads of 'odd'"},
                         {"attention(q, k, odd)", "'k' has 2 elements, but the axis of heads of 'odd' has 3"},
                         {"attention(q, wide, v)", "axis 2 of 'q' has 2 elements, but axis 2 of 'wide' has 3"},
                         {"attention(q, k, long)", "axis 1 of 'k' has 2 elements, but axis 1 of 'long' has 5"},
                         {"attention(q, k, v, mask=iota(2))", "must be bool, or floats to add, but has type i64"},
                         {"attention(q, k, v, mask=long)", "the mask 'long'"},
                         {"attention(q, k, v, scale=v)", "the scale 'v' must have rank 0"},
                         {"attention(q, k, v, dropout=2)", "dropout must be in [0, 1]; got 2"},
                         {"attention(iota(2), k, v)", "q must be [..., heads, length, width], but has rank 1"}});
}

TEST(Windows, CountThoseThatFit) {
  const Operands row{"x: i32[6] = 0 1 2 3 4 5"};
  expect_results(row, {{"windows(x, 0, 4)", "i32[3, 4] 0 1 2 3 1 2 3 4 2 3 4 5"},
                       {"windows(x, 0, 2, step=3)", "i32[2, 2] 0 1 3 4"},
                       {"windows(x, -1, 2, 2, 3)", "i32[2, 2] 0 3 2 5"},
                       {"windows(x, 0, 6, step=2 ** 62)", "i32[1, 6] 0 1 2 3 4 5"},
                       {"windows(x, 0, 1, 4, 2 ** 62)", "i32[2, 1] 0 4"}});
  expect_errors(row, {{"windows(x, 0, 7)", "a window must fit into axis 0 of 'x'"},
                      {"windows(x, 0, 0)", "size must be at least 1"},
                      {"windows(x, 0, 2, 0)", "the step must be at least 1, but is 0"},
                      {"windows(x, 0, 2, 1, -1)", "the dilation must be at least 1, but is -1"}});
}

TEST(Convolution, RefusesWhatPyTorchRefuses) {
  const Operands images{"x: f32[1, 4, 5]", "w: f32[3, 2, 3]", "m: f32[4, 4]"};
  expect_errors(images, {{"conv(x, w)", "axis 1 of 'x' has 4 elements, but axis 1 of 'w' has 2"},
                         {"conv(x, w, groups=2)", "groups must divide axis 0 of 'w', but 3 is no multiple of 2"},
                         {"conv(x, w, groups=0)", "groups must be at least 1"},
                         {"conv(x, x, dilation=2)", "axis 2 of 'x', dilated, must fit into axis 2 of 'x', padded"},
                         {"conv(x, x, stride=[1, 2])", "stride has 2 entries, but the weight has 1 spatial axes"},
                         {"conv(x, x, stride=0)", "stride must be at least 1, but is 0"},
                         {"conv(x, x, padding=-1)", "padding must not be negative"},
                         {"conv(x, m)", "'m' must be [outputs, inputs / groups] and 1 to 3 spatial axes"}});
}

}  // namespace
}  // namespace norn::testing

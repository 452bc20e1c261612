// Concatenations whose pieces are stored straight into them.
#include "backend/fixture.h"

namespace norn::test {
namespace {

const std::string kInputs = R"(dim R, C, K
  input x: f32[R, C]
  input a: f32[R, K]
  input b: f32[R, 3]
)";
const std::vector<DimValues> kSizes{{{"R", 5}, {"C", 37}, {"K", 16}},
                                    {{"R", 3}, {"C", 1}, {"K", 0}},
                                    {{"R", 1}, {"C", 130}, {"K", 2}},
                                    {{"R", 0}, {"C", 4}, {"K", 4}}};

/// Fails unless `tested` stores some concatenation piece by piece.
void expect_pieces(const Program& tested) { EXPECT_TRUE(mentions(tested.explain(), {"has no kernel"})); }

TEST_P(Compiled, PiecesAreStoredIntoTheirWhole) {
  const Strings bodies{
      // Copies, work, reductions, row kernels and draws.
      "y = concat([x, exp(a), sum(x, 1, keepdims=true), softmax(a), b, uniform([R, 2])], 1)\noutput y",
      // Nested, along different axes.
      "y = concat([concat([x, a, b], 1), concat([b + 1, -x, a], 1)], 0)\noutput y",
      // One value several times, which is an output too.
      "e = exp(x)\ny = concat([e, a, e, b, e, e], 1)\noutput y, e",
      // Temporaries, which live from their first piece to their last reader.
      R"(first = concat([x, flip(softmax(x), 0), a, b, flip(softmax(a), 0)], 1)
         second = concat([first * 2, b, a, flip(first, 1), x], 1)
         y = sum(second, 0)
         z = prod(first, 0) - sum(y)
         output y, z)",
      // An update that reads the old value.
      "input h: f32[R + 1, C]\ninput new: f32[1, C]\nupdate h = concat([slice(h, 0, 1, R + 1), new], 0)",
  };
  for (const std::string& body : bodies) {
    expect_pieces(program(kInputs + body));
    expect_like_interpreter(kInputs + body, kSizes, {.layouts = true});
    expect_like_interpreter(kInputs + body, {kSizes[0]}, {.layouts = true}, {.fuse = false});
  }
}

TEST_P(Compiled, PiecesGoStraightIntoAnInputThatNothingReads) {
  const std::string body = "input h: f32[R, C + K + 3]\nupdate h = concat([x, a + 1, b], 1)";
  expect_like_interpreter(kInputs + body, kSizes, {.layouts = true});
  EXPECT_TRUE(mentions(program(kInputs + body).explain(), {"update h in place: segments 0-2 rewrite every element"}));
}

TEST_P(Compiled, ExplainSaysWhereEachPieceLies) {
  const Program tested = program(kInputs + "y = concat([x, a], 1)\noutput y");
  EXPECT_TRUE(mentions(tested.explain(), {"writes a_copy: f32[R, K] into y at [0, C]",
                                          "concat y has no kernel: segments 0-1 write its 2 pieces"}));
  EXPECT_EQ(plan_fields(tested, "concats", "value"), Strings{"y"});
}

TEST_F(Cuda, PiecesAndTheirWholeCrossBetweenDevices) {
  const std::string text = kInputs + R"(
    host = on_device(concat([x, a, b, x + 1, on_device(exp(a), "cuda")], 1), "cpu")
    y = on_device(concat([host, a, b, x, x * 2], 1), "cuda")
    z = on_device(sum(y, 1), "cpu")
    output y, z)";
  const Program tested = build(text, Device::cuda()), reference = build(text, Device::reference());
  for (const DimValues& dims : kSizes) {
    const Call call = random_call(reference, dims, 1, {.layouts = true});
    EXPECT_SAME(tested.signature(), run(reference, call), run(tested, call)) << tested.explain();
  }
}

}  // namespace
}  // namespace norn::test

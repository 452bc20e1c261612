// Row kernels with draws on short rows, where the CPU makes the draws of a group of rows before its passes.
#include <regex>

#include "backend/fixture.h"

namespace norn::test {
namespace {

/// Whole and partial groups of rows, that begin at each place in a generator's block, up to the limit and past it.
const std::vector<DimValues> kSizes{{{"R", 35}, {"C", 5}},   {{"R", 16}, {"C", 80}}, {{"R", 33}, {"C", 65}},
                                    {{"R", 17}, {"C", 77}},  {{"R", 2}, {"C", 130}}, {{"R", 19}, {"C", 259}},
                                    {{"R", 17}, {"C", 511}}, {{"R", 3}, {"C", 513}}};

TEST_P(Compiled, DrawsOfShortRows) {
  for (const char* expression : {
           "layer_norm(dropout(x, 0.1) + x)",
           "dropout(softmax(x), 0.1)",
           "argmax(x + gumbel([R, C]), 1)",
           "softmax(x * normal([R, C], f64)) + uniform([R, C], key=threefry_key(7))",
           "softmax(x + uniform([R, C], whole=[R + 1, C], origin=[1, 0]))",
           "softmax(x + uniform([R, C], whole=[R, C + 1], origin=[0, 1]))",
           "softmax(x + uniform([R, C]) * uniform([C]))",
       }) {
    expect_like_interpreter(kMatrix + "y = " + expression + "\noutput y", kSizes);
  }
  expect_like_interpreter(workload("dropout_add_layer_norm"), kSizes, {.layouts = true, .values = true});
}

TEST(DrawsAhead, GiveTheSameBitsOnAllProcessorsAndPastTheCaches) {
  const Setting no_cache("NORN_CPU_CACHE_MIB", "0");
  const std::string text = kMatrix + "y = dropout(softmax(dropout(x, 0.5)), 0.1)\noutput y";
  const Program reference = build(text, Device::reference());
  for (const std::string& level : processor_levels()) {
    const Program tested = build(text, Device::cpu(), {.cpu = level});
    for (const DimValues& dims : kSizes) {
      Call call = random_call(reference, dims, 1);
      call.operands[0].layout = call.output_layouts[0] = {.at_end = true};
      EXPECT_SAME(tested.signature(), run(reference, call), run(tested, call)) << fmt::format("{} for {}", dims, level);
    }
  }
}

TEST(DrawsAhead, TakeWholeBlocksInRowsOfOddLength) {
  const Program tested = build(workload("dropout_add_layer_norm"), Device::cpu());
  const auto kernel = [&](int columns) {
    return tested.emit(Stage::kernel, placeholders(tested, {{"R", 100}, {"C", columns}}));
  };
  EXPECT_TRUE(mentions(kernel(77), {"Make the draws of all of the group's rows."}));
  // One row at a time, a vector needs a further block, which has a lane of its own.
  constexpr int kProductsInABlock = 20;
  const auto products_in_one_lane = [&](int columns) {
    const std::string text = kernel(columns);
    const std::regex product("u32x1 = mul_high");
    return std::distance(std::sregex_iterator(text.begin(), text.end(), product), std::sregex_iterator());
  };
#ifdef __x86_64__
  EXPECT_EQ(products_in_one_lane(77), 0);
#else
  EXPECT_LE(products_in_one_lane(77), 2);
#endif
  EXPECT_GE(products_in_one_lane(4099), kProductsInABlock);
}

}  // namespace
}  // namespace norn::test

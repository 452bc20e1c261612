// Pointwise kernels with draws and much arithmetic, where a CPU with 16 registers gives the draws a loop of their own.
#include "backend/fixture.h"

namespace norn::test {
namespace {

/// Rows that end within a vector, with a stretch, just past one, and in a second item.
const std::vector<DimValues> kSizes{
    {{"R", 3}, {"C", 65}}, {{"R", 1}, {"C", 512}}, {{"R", 3}, {"C", 513}}, {{"R", 2}, {"C", 4096 + 577}}};

const Strings kBodies{
    "y = dropout(gelu(x), 0.1)\noutput y",
    "update x = gelu(x) + normal([R, C]) * cast(uniform([R, C], f64), f32)",
    "y = exp(x) * sigmoid(x) > uniform([R, C], key=threefry_key(7))\noutput y",
    "y = gelu(x) + uniform([R, C], whole=[R, C + 1], origin=[0, 1])\noutput y",
    "input b: f32[C]\ny = dropout(gelu(x + b), 0.5) * normal([R, 1], key=philox_key(3))\noutput y",
};

TEST(DrawsApart, GiveTheSameBitsOnAllProcessorsAndPastTheCaches) {
  const Setting no_cache("NORN_CPU_CACHE_MIB", "0");
  for (const std::string& body : kBodies) {
    const Program reference = build(kMatrix + body, Device::reference());
    for (const std::string& level : processor_levels()) {
      const Program tested = build(kMatrix + body, Device::cpu(), {.cpu = level});
      for (const DimValues& dims : kSizes) {
        Call call = random_call(reference, dims, 1);
        call.operands[0].layout = {.at_end = true};
        EXPECT_SAME(tested.signature(), run(reference, call), run(tested, call))
            << fmt::format("{} at {} for {}", body, dims, level);
      }
    }
  }
}

TEST(DrawsApart, AreLeftOutOfRowsThatChooseSomethingElse) {
  const std::string text = kMatrix + R"(input is_noisy: bool[R, 1]
    noise = normal([R, C])
    y = where(is_noisy, gelu(x) + noise, where(iota(R)[:, None] == 1, noise, x)) * gamma([R, C], iota(R)[:, None] / 2)
    output y)";
  const Call call{{Array::counting(f32, {5, 200}), Array(boolean, {5, 1}, {1, 0, 0, 1, 0})}};
  EXPECT_SAME(run(build(text, Device::reference()), call)[0], run(build(text, Device::cpu()), call)[0]);
}

TEST(DrawsApart, AreForHeavyBodiesWithFewRegisters) {
  const auto are_apart = [](const std::string& body, const std::string& level) {
    const Program tested = build(kMatrix + body, Device::cpu(), {.cpu = level});
    return tested.emit(Stage::kernel, placeholders(tested, {{"R", 100}, {"C", 1000}})).find("made apart") !=
           std::string::npos;
  };
  for (const std::string& level : processor_levels()) {
    for (const std::string& body : kBodies) EXPECT_EQ(are_apart(body, level), level != "x86-64-v4") << body << level;
    EXPECT_FALSE(are_apart("y = dropout(x, 0.1)\noutput y", level));
  }
}

}  // namespace
}  // namespace norn::test

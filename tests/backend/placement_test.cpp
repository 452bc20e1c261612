// Running one fusion across the CPU and GPUs.
#include "backend/fixture.h"

namespace norn::test {
namespace {

using enum Error::Kind;

/// Runs with CUDA as the fusion's device, and gives the values that were copied.
Strings expect_right(const std::string& text, const DimValues& dims = {{"N", 1000}}) {
  const Program tested = build(text, Device::cuda()), reference = build(text, Device::reference());
  const Call call = random_call(reference, dims, 1, {.layouts = true});
  EXPECT_SAME(tested.signature(), run(reference, call), run(tested, call)) << tested.explain();
  const Strings copied = plan_fields(tested, "copies", "value");
  EXPECT_EQ(tested.statistics().copies, copied.size());
  return copied;
}

const std::string kTwoSums = R"(dim N
  input a: f32[N]
  input b: f32[N]
  input c: f32[N]
  left = on_device(a + b, "cpu")
  y = left - on_device(b + c, "cuda")
  output y)";

TEST_F(Cuda, AValueThatTwoDevicesNeedIsCopied) {
  const Strings copied = expect_right(kTwoSums);
  ASSERT_EQ(copied.size(), 2);
  EXPECT_EQ(std::ranges::count(copied, "b"), 1);
  const Program tested = build(kTwoSums, Device::cuda());
  std::vector<Device> devices;
  for (const auto& parameter : tested.signature().parameters) devices.push_back(parameter.device);
  EXPECT_EQ(devices, (std::vector{Device::cpu(), Device::cpu(), Device::cuda()}));
  EXPECT_EQ(tested.signature().outputs[0].device, Device::cuda());
  for (const std::string& reason : plan_fields(tested, "copies", "reason")) EXPECT_NE(reason, "");
  for (const Format format : {Format::text, Format::dot}) EXPECT_TRUE(mentions(tested.explain(format), {"copy b"}));
}

TEST_F(Cuda, AReducedTensorCrossesAfterTheReduction) {
  const std::string text = R"(dim N
    input big: f32[N, N] on "cpu"
    input small: f32[N] on "cuda"
    total = sum(big, 1)
    y = on_device(total * small, "cuda")
    output y)";
  EXPECT_EQ(expect_right(text, {{"N", 100}}), Strings{"total"});
}

TEST_F(Cuda, ADrawIsGeneratedOnBothDevices) {
  const std::string text = R"(dim N
    input here: f32[N] on "cpu"
    input there: f32[N] on "cuda"
    noise = normal([N])
    a = here + noise
    b = there + noise
    output a, b)";
  EXPECT_EQ(expect_right(text), Strings{});
  const Results results = run(build(text, Device::cuda()), {Array(f32, {77}), Array(f32, {77})});
  EXPECT_SAME(results[0], results[1]);
}

TEST_F(Cuda, ValuesGoBackAndForth) {
  const std::string text = R"(dim N
    input x: f32[N] on "cuda"
    input state: f32[N] on "cpu"
    a = device_copy(x * 2, "cpu/pinned")
    b = on_device(exp(a) + state, "cpu")
    c = on_device(softmax(b) + x, "cuda")
    update state = c + 1
    output c)";
  for (const int size : {0, 1, 5000}) EXPECT_GE(expect_right(text, {{"N", size}}).size(), 3);
}

TEST_F(Cuda, TwoGpus) {
  if (driver().gpus < 2) GTEST_SKIP() << "needs two GPUs: " << driver().description;
  const std::string joined = "dim N\ninput x: f32[N]\ny = on_device(on_device(x + 1, \"cuda\"), \"cuda:1\")\noutput y";
  EXPECT_EQ(expect_right(joined), Strings{});
  EXPECT_EQ(build(joined, Device::cuda()).signature().outputs[0].device, Device::cuda(1));
  const std::string chain = R"(dim N
    input x: f32[N] on "cuda:0"
    a = on_device(dropout(x, 0.5), "cuda:1")
    b = on_device(a * a, "cpu")
    y = on_device(a + b + x, "cuda:0")
    output y)";
  EXPECT_GE(expect_right(chain).size(), 3);

  const Buffer misplaced(Array(f32, {4}), Device::cuda(0));
  EXPECT_TRUE(
      refuses(argument, {"'x'", "cuda:0", "cuda:1"}, [&] { build(joined, Device::cuda()).run({misplaced.view()}); }));
}

TEST_F(Cuda, AMissingDeviceIsNamedBesideTheLastOne) {
  const Program tested = build("y = on_device(uniform([4]), \"cuda:63\")\noutput y", Device::cpu());
  Generator generator;
  EXPECT_TRUE(refuses(device, {"cuda:63", to_string(Device::cuda(driver().gpus - 1))},
                      [&] { tested.run({}, {.generator = &generator}); }));
  EXPECT_EQ(generator.offset(), 0);
}

}  // namespace
}  // namespace norn::test

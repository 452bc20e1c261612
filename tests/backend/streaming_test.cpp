// The CPU's stores that go past its caches. A cache of no size makes small tensors take that way.
#include "backend/fixture.h"

namespace norn::test {
namespace {

/// Every tensor starts `offset` elements past a cache line, but for the second output, which starts one further.
Call shifted_call(const Program& program, const DimValues& dims, int offset) {
  Call call = random_call(program, dims, offset);
  for (Operand& operand : call.operands) operand.layout = {.offset = offset};
  for (int i = 0; i < call.output_layouts.size(); ++i) call.output_layouts[i] = {.offset = offset + (i == 1)};
  return call;
}

void expect_streams_like_interpreter(const std::string& text, const std::vector<DimValues>& calls) {
  const Setting no_cache("NORN_CPU_CACHE_MIB", "0");
  const Program reference = build(text, Device::reference());
  const Strings levels = processor_levels();
  for (const std::string& level : {std::string(), levels.empty() ? "" : levels[0]}) {
    const Program tested = build(text, Device::cpu(), {.cpu = level});
    // A vector of narrower elements fills a line only on some processors.
    if (size_of(tested.signature().outputs[0].dtype) >= 4) {
      EXPECT_TRUE(mentions(tested.emit(Stage::kernel, placeholders(tested, calls[0])), {"stream m"})) << text;
    }
    for (const DimValues& dims : calls) {
      for (const int offset : {0, 1, 7, 15, 63}) {
        const Call call = shifted_call(reference, dims, offset);
        EXPECT_SAME(tested.signature(), run(reference, call), run(tested, call, {.threads = 2}))
            << fmt::format("at {}, {} elements off, for '{}', in\n{}", dims, offset, level, text);
      }
    }
  }
}

const std::vector<DimValues> kSizes{
    {{"R", 70}, {"C", 384}}, {{"R", 67}, {"C", 257}}, {{"R", 3}, {"C", 8191}}, {{"R", 35}, {"C", 64}}};

TEST(Streaming, Pointwise) {
  expect_streams_like_interpreter(kMatrix + "input w: f32[C]\ny = x * w\nz = cast(flip(x, 1), f64)\noutput y, z",
                                  kSizes);
  expect_streams_like_interpreter(kMatrix + "y = cast(x * 100, i8)\nupdate x = x + 1\noutput y", kSizes);
  expect_streams_like_interpreter(kMatrix + "y = cast(pad(x, 1, 3, 61), bf16)\noutput y", kSizes);
}

TEST(Streaming, Draws) { expect_streams_like_interpreter(kMatrix + "y = dropout(x, 0.5)\noutput y", kSizes); }

TEST(Streaming, Transposed) {
  for (const char* dtype : {"f32", "f64", "f16"}) {
    expect_streams_like_interpreter(
        fmt::format("dim R, C\ninput x: {0}[R, C]\ninput t: {0}[C, R]\ny = x + transpose(t, 0, 1)\noutput y", dtype),
        {kSizes[0], kSizes[1], kSizes[3]});
  }
}

TEST(Streaming, RowsAndColumns) {
  expect_streams_like_interpreter(workload("softmax"), {kSizes[0], kSizes[1], kSizes[3], {{"R", 2}, {"C", 40001}}});
  expect_streams_like_interpreter(workload("layer_norm_backward"), {kSizes[0], kSizes[1], {{"R", 5}, {"C", 16448}}});
}

TEST(Streaming, BeginsWhereTheTensorsNoLongerFitTheCache) {
  const Setting small_cache("NORN_CPU_CACHE_MIB", "1");
  const Program tested = build(kMatrix + "y = x + 1\noutput y", Device::cpu());
  const auto streams = [&](int rows) {
    const std::string code = tested.emit(Stage::llvm, placeholders(tested, {{"R", rows}, {"C", 1024}}));
    return code.find("!nontemporal") != std::string::npos && code.find("fence") != std::string::npos;
  };
  EXPECT_FALSE(streams(127));
  EXPECT_TRUE(streams(128));
}

TEST(Streaming, TheAddressesChooseNoVariant) {
  const Setting no_cache("NORN_CPU_CACHE_MIB", "0");
  for (const char* value : {"x + 1", "dropout(x, 0.5)"}) {
    const Program tested = build(kMatrix + fmt::format("y = {}\nz = y * y\noutput y, z", value), Device::cpu());
    for (const int offset : {0, 4, 15}) run(tested, shifted_call(tested, kSizes[0], offset));
    EXPECT_EQ(variants(tested), 1) << value;
  }
}

TEST(Streaming, RefusesACacheSizeThatIsNoNumber) {
  const Setting bad("NORN_CPU_CACHE_MIB", "32M");
  EXPECT_TRUE(refuses(Error::Kind::argument, {"NORN_CPU_CACHE_MIB", "32M"},
                      [] { build(kMatrix + "y = x + 1\noutput y", Device::cpu()); }));
}

}  // namespace
}  // namespace norn::test

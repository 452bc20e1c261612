// Segments of one structure share their kernels and their launches, and programs share what is loaded.
#include <sys/mman.h>
#include <unistd.h>

#include <fstream>

#include "backend/fixture.h"

namespace norn::test {
namespace {

const std::vector<Sizes> kShapes{{64}, {8, 24}, {4, 4, 4, 4}, {256}, {32, 32}, {12, 20}};

/// `statements` for each of `count` tensors. {0} stands for its number, and {1} for its shape.
std::string for_each_tensor(int count, const char* statements, const std::vector<Sizes>& shapes = kShapes) {
  std::string text;
  for (int i = 0; i < count; ++i)
    text += fmt::format(fmt::runtime(statements), i, fmt::format("{}", shapes[i % shapes.size()])) + "\n";
  return text;
}

class Sharing : public Compiled {
 protected:
  /// Of one call, whose results must be the interpreter's. `compiled` counts each different kernel once.
  static Statistics statistics_of(const std::string& text, const DimValues& dims = {}) {
    const Program tested = program(text), reference = build(text, Device::reference());
    const Call call = random_call(reference, dims, 1);
    EXPECT_EQ(difference(tested.signature(), run(reference, call), run(tested, call)), "");
    return tested.statistics();
  }
  static std::int64_t variants_of(const std::string& text) {
    const Statistics statistics = statistics_of(text);
    return statistics.compiled + statistics.cache_hits;
  }
};
INSTANTIATE_TEST_SUITE_P(, Sharing, testing::Values(Device::cpu(), Device::cuda()),
                         [](const auto& each) { return each.param == Device::cpu() ? "cpu" : "cuda"; });

const std::vector<Sizes> kVectors{{64}, {128}, {100}, {4096}};

TEST_P(Sharing, PositionsKeysSizesAndDifferingConstantsAreArguments) {
  for (const char* statements : {
           "input p{0}: f32{1}\nupdate p{0} = p{0} + normal({1})",
           "input p{0}: f32{1}\nupdate p{0} = p{0} + uniform({1}, key=fold_in(philox_key(7), {0}))",
           "input p{0}: f32{1}\nupdate p{0} = p{0} + uniform({1}, key=fold_in(threefry_key(seed), {0}))",
           "input p{0}: f32{1}\nupdate p{0} = p{0} * 1.{0}5",
           "input p{0}: i32{1}\nupdate p{0} = p{0} + 1{0}",
       }) {
    EXPECT_EQ(variants_of("scalar seed: u64\n" + for_each_tensor(12, statements, kVectors)), 1) << statements;
  }
}

TEST_P(Sharing, TheNumberOfRowsIsAnArgumentButTheirLengthIsNot) {
  const char* const softmax = "input x{0}: f32{1}\ny{0} = softmax(x{0})\noutput y{0}";
  EXPECT_EQ(variants_of(for_each_tensor(3, softmax, {{70, 128}, {90, 128}, {101, 128}})), 1);
  EXPECT_EQ(variants_of(for_each_tensor(2, softmax, {{70, 128}, {70, 256}})), 2);
}

TEST_P(Sharing, TheStepsOfAnUnrolledRecurrenceHaveOneKernel) {
  std::string text = "input x: f32[40, 64]\ninput h: f32[1, 64]\n";
  for (int t = 0; t < 40; ++t)
    text += fmt::format("h{} = segment_boundary(tanh(h{} + slice(x, 0, {}, {})))\n", t, t ? std::to_string(t - 1) : "",
                        t, t + 1);
  // The first step reads an input, and the last writes an output.
  EXPECT_LE(variants_of(text + "output h39"), 3);
}

TEST_P(Sharing, ALaterProgramFindsTheKernelOfAnotherSizeAndKey) {
  const auto noise = [](int size, int seed) {
    return fmt::format("y = sin(normal([{}], key=philox_key({}))) * 0.8125\noutput y", size, seed);
  };
  statistics_of(noise(1000, 1));
  EXPECT_EQ(statistics_of(noise(2400, 2)).compiled, 0);
}

TEST_P(Sharing, IndependentSegmentsOfOneStructureAreOneLaunch) {
  const char* const step = "input p{0}: f32{1}\ninput g{0}: f32{1}\nupdate p{0} = p{0} - 0.1 * g{0} + normal({1})";
  EXPECT_EQ(statistics_of(for_each_tensor(30, step)).launches, 1);
  // A GPU's table is its kernel's 4 KiB of parameters, which have room for some tens of rows.
  EXPECT_LE(statistics_of(for_each_tensor(300, step)).launches, on_cuda() ? 8 : 1);
}

TEST_P(Sharing, ABatchTakesAnySizesAndLayouts) {
  const std::vector<Sizes> shapes{{3, 5}, {0, 4}, {1, 1}, {700, 129}, {2, 40000}, {129, 3}, {64, 64}};
  for (const char* statements : {
           "input x{0}: f32{1}\nupdate x{0} = x{0} * uniform({1})",
           "input x{0}: f32{1}\ny{0} = sum(x{0} * x{0})\noutput y{0}",
           "input x{0}: bf16{1}\ny{0} = sum(x{0}, 0)\noutput y{0}",
           "input x{0}: f32{1}\ny{0} = softmax(segment_boundary(x{0} + 1))\noutput y{0}",
           "input x{0}: u8{1}\nscalar m{0}: bool\nscalar k{0}: u8\nupdate x{0} = where(m{0}, x{0}, k{0})",
       }) {
    const std::string text = for_each_tensor(7, statements, shapes);
    expect_like_interpreter(text, {{}});
    expect_like_interpreter(text, {{}}, {.layouts = true});
  }
}

TEST_P(Sharing, TimingsHaveEachLaunchOnceAndEachSegmentsBytes) {
  const Program tested = program(for_each_tensor(4, "input x{0}: f32{1}\ny{0} = exp(x{0})\noutput y{0}", kVectors));
  std::vector<Timing> timings;
  run(tested, random_call(tested, {}, 1), {.timings = &timings});
  ASSERT_EQ(timings.size(), 1);
  EXPECT_EQ(timings[0].segment, 0);
  EXPECT_EQ(timings[0].bytes, 2 * 4 * (64 + 128 + 100 + 4096));
  EXPECT_TRUE(mentions(tested.explain(), {"segments 0-3 run as one batch"}));
}

int count_mappings() {
  std::ifstream maps("/proc/self/maps");
  return static_cast<int>(std::count(std::istreambuf_iterator<char>(maps), {}, '\n'));
}

TEST(Loading, EqualKernelsOfManyProgramsAreMappedOnce) {
  const Fusion fusion = parse("input x: f32[8]\ny = x + 1\noutput y");
  const std::vector<Argument> arguments{TensorView(nullptr, f32, {8})};
  std::vector<Program> programs{compile(fusion)};
  programs[0].prepare(arguments);
  const int before = count_mappings();
  for (int i = 0; i < 200; ++i) programs.emplace_back(compile(fusion)).prepare(arguments);
  EXPECT_LT(count_mappings() - before, 20);
}

constexpr int kTooManyMappingsToUseUp = 77;

const bool kRegistered = register_child("use_up_mappings", [](const Strings&) {
  std::int64_t limit = 0;
  std::ifstream("/proc/sys/vm/max_map_count") >> limit;
  if (limit <= 0 || limit > 2'000'000) return kTooManyMappingsToUseUp;
  const std::string text = "input x: f32[8]\ny = x + 1\noutput y";
  const std::vector<Argument> arguments{TensorView(nullptr, f32, {8})};
  // The object is now in the cache, and no longer loaded.
  build(text, Device::cpu()).prepare(arguments);
  const Program tested = build(text, Device::cpu());

  // Every second page of a reservation becomes a mapping of its own.
  const std::int64_t page = getpagesize();
  char* const pages = static_cast<char*>(
      mmap(nullptr, 2 * limit * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  for (std::int64_t i = 0; i < limit && mprotect(pages + 2 * i * page, page, PROT_READ) == 0;) ++i;
  const testing::AssertionResult refused =
      refuses(Error::Kind::memory, {"vm.max_map_count"}, [&] { tested.prepare(arguments); });
  munmap(pages, 2 * limit * page);
  EXPECT_TRUE(refused);
  tested.prepare(arguments);
  return static_cast<int>(testing::Test::HasFailure());
});

TEST(Loading, RunningOutOfMappingsIsAnErrorThatNamesThem) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer needs mappings of its own, and ends the process without them";
  const int status = await(start_child("use_up_mappings", {}));
  if (status == kTooManyMappingsToUseUp) GTEST_SKIP() << "vm.max_map_count is unknown, or too large to reach";
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace norn::test

// Norn as a guest: threads, forks, floating-point modes, other copies of LLVM, and the caches.
#include <unistd.h>

#include <cfenv>
#include <fstream>
#include <set>
#include <thread>

#include "backend/fixture.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#else
#include <fpu_control.h>
#endif

namespace {
thread_local std::int64_t heap_allocations = 0;
}  // namespace

// A sanitizer brings its own operators.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
[[gnu::noinline]] void* operator new(std::size_t bytes) {
  ++heap_allocations;
  if (void* const memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
#endif

namespace norn::test {
namespace {

/// Whether x * factor + a draw equals the interpreter's.
bool runs_right(Device device, int factor, int size = 100, const CompileOptions& options = {},
                Statistics* statistics = nullptr) {
  const std::string text = fmt::format("dim N\ninput x: f32[N]\ny = x * {} + uniform([N])\noutput y", factor);
  const Program tested = build(text, device, options), reference = build(text, Device::reference());
  const Call call = random_call(reference, {{"N", size}}, 1);
  const bool right = difference(run(reference, call)[0], run(tested, call, {.threads = 4})[0]).empty();
  if (statistics) *statistics = tested.statistics();
  return right;
}

/// A line of /proc/self/status, in bytes.
std::int64_t process_bytes(const std::string& name) {
  const std::string status = read_file("/proc/self/status");
  return std::stoll(status.substr(status.find(name) + name.size() + 1)) * 1024;
}

TEST_P(BackEnd, ManyThreadsShareAProgramAndAGenerator) {
  constexpr int kThreads = 8, kRounds = 5;
  const std::string text =
      "dim N\ninput x: f32[N]\nk = next_key()\ny = softmax(x + uniform([N], key=k))\nused = key_data(k)\noutput y, "
      "used";
  const Fusion fusion = parse(text);
  const Program shared = program(text), reference = build(text, Device::reference());
  Generator generator(kSeed);
  std::vector<std::uint64_t> offsets(kThreads * kRounds);
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      const Program own = compile(fusion, {.device = device()});
      for (int round = 0; round < kRounds; ++round) {
        const Call call = random_call(reference, {{"N", thread == 0 ? 100000 : 132 + 12 * thread + round}}, thread);
        const Results results = execute(round % 2 ? own : shared, call, {.generator = &generator});
        Generator replay(kSeed, offsets[thread * kRounds + round] = results[1].bits(1));
        EXPECT_SAME(execute(reference, call, {.generator = &replay})[0], results[0]);
      }
    });
  }
  threads.clear();
  std::ranges::sort(offsets);
  for (std::size_t i = 0; i < offsets.size(); ++i) EXPECT_EQ(offsets[i], 4 * i);
  EXPECT_EQ(generator.offset(), 4 * offsets.size());
}

TEST(Threads, TheHostsPoolRunsLargeWorkAndNotSmall) {
  struct Backwards : ThreadPool {
    void parallel_for(std::int64_t count, void (*task)(void*, std::int64_t), void* context) override {
      tasks += count;
      while (count-- > 0) task(context, count);
    }
    std::int64_t tasks = 0;
  } pool;
  const Program tested = build(workload("monte_carlo"), Device::cpu());
  run(tested, Call{{64}}, {.threads = 4, .thread_pool = &pool});
  EXPECT_EQ(pool.tasks, 0);
  EXPECT_SAME(run(tested, Call{{1 << 20}}, {.threads = 1})[0],
              run(tested, Call{{1 << 20}}, {.threads = 4, .thread_pool = &pool})[0]);
  EXPECT_GT(pool.tasks, 1);
}

TEST(Guest, ALoopsStepsNeedNeitherHeapNorWorkspace) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer's allocations are not counted";
  const Program tested = build(R"(dim steps
fn inner(t, x) { return softmax(x + uniform([64])) }
fn outer(t, x) { return cumsum(loop(2, inner, [x]), 0) }
y = loop(steps, outer, [full([64], 0.0)])
output y)",
                               Device::cpu());
  const std::size_t bytes = tested.workspace_bytes({1});
  EXPECT_EQ(tested.workspace_bytes({1'000'000}), bytes);
  const Tensor workspace(u8, {static_cast<std::int64_t>(bytes)}), y(f32, {64});
  Generator generator;
  const auto allocations_at = [&](int steps) {
    const std::int64_t before = heap_allocations;
    tested.run_into({steps}, {y}, {.generator = &generator, .workspace = workspace.data(), .workspace_bytes = bytes});
    return heap_allocations - before;
  };
  allocations_at(100);
  EXPECT_EQ(allocations_at(100), 0);
}

TEST(Guest, AWarmCallLeavesTheHeapAlone) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer's allocations are not counted";
  const Buffer x(Array(f32, {1 << 18}), Device::cpu()), y(Array(f32, {1 << 18}), Device::cpu());
  const Tensor workspace(u8, {1 << 21});
  Generator generator;
  for (const std::string& text :
       {workload("tiny"), replaced(workload("tiny"), "a + b", "softmax(a) + flip(softmax(b), 0)")}) {
    const Program tested = build(text, Device::cpu());
    const auto allocations_at = [&](int size) {
      const std::int64_t before = heap_allocations;
      const TensorView in(x.view().data, f32, {size}), out(y.view().data, f32, {size});
      tested.run_into({in, in}, {out},
                      {.generator = &generator, .workspace = workspace.data(), .workspace_bytes = 1 << 21});
      return heap_allocations - before;
    };
    EXPECT_GT(allocations_at(300), 0);
    allocations_at(1 << 17);
    for (const int size : {300, 301, 400, 1 << 17, 150000})
      EXPECT_EQ(allocations_at(size), 0) << size << " in\n" << text;
  }
}

TEST_P(BackEnd, TheChildOfAForkWorksOrIsTold) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer cannot follow threads that start after a fork";
#endif
  ASSERT_TRUE(runs_right(device(), 2, 1 << 18));
  ASSERT_TRUE(runs_right(Device::cpu(), 2, 1 << 18));
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);
    const Device here = on_cuda() ? Device::cpu() : device();
    const bool works = runs_right(here, 2, 1 << 18) && runs_right(here, 31337, 1 << 18);
    _exit(works && (!on_cuda() || refuses(Error::Kind::device, {"fork"}, [] { runs_right(device(), 2); })) ? 0 : 1);
  }
  EXPECT_EQ(await(child), 0);
  EXPECT_TRUE(runs_right(device(), 2, 1 << 18));
}

TEST_P(BackEnd, TheCallersFloatModeChangesNothingAndComesBack) {
  // Folding, host scalars, kernels and worker threads each meet a denormal and an inexact result.
  const std::string text = R"(dim N
    input x: f32[N]
    scalar s: f64
    y = x * 1e-39 + cast(s / 3, f32) * 1e-38 + cast(1e-40, f32) / 3
    z = sum(exp(x) / 3 + normal([N]))
    output y, z)";
  const Program reference = build(text, Device::reference());
  const Call call = random_call(reference, {{"N", 1 << 17}}, 1);
  const Results expected = run(reference, call);
  for (const int rounding : {FE_UPWARD, FE_TOWARDZERO, FE_TONEAREST}) {
    std::fenv_t usual;
    std::fegetenv(&usual);
    std::fesetround(rounding);
#ifdef __x86_64__
    constexpr unsigned kFlushDenormals = 0x8040, kStatusFlags = 0x3f;
    if (rounding != FE_UPWARD) _mm_setcsr(_mm_getcsr() | kFlushDenormals);
    const auto mode = [] { return _mm_getcsr() & ~kStatusFlags; };
#else
    // Flushing of floats and of halves, one NaN for all, and the other format of halves.
    constexpr unsigned kUnusualArithmetic = 1 << 24 | 1 << 19 | 1 << 25 | 1 << 26;
    const auto mode = [] {
      fpu_control_t word = 0;
      _FPU_GETCW(word);
      return word;
    };
    if (rounding != FE_UPWARD) _FPU_SETCW(mode() | kUnusualArithmetic);
#endif
    const auto before = mode();
    const Results actual = run(program(text), call, {.threads = 3});
    const auto after = mode();
    std::fesetenv(&usual);
    EXPECT_EQ(after, before);
    EXPECT_SAME(reference.signature(), expected, actual) << "rounding mode " << rounding;
  }
}

const bool kBesideLlvm = register_child("llvm", [](const Strings& library) {
  const bool before = runs_right(Device::cpu(), 2);
  void* const other = dlopen(library[0].c_str(), RTLD_NOW | RTLD_GLOBAL);
  const auto create = reinterpret_cast<void* (*)()>(dlsym(other, "LLVMContextCreate"));
  reinterpret_cast<void (*)(void*)>(dlsym(other, "LLVMContextDispose"))(create());
  return !(before && runs_right(Device::cpu(), 3));
});

TEST(Guest, LivesBesideAnotherLlvm) {
  const Strings names{"libLLVM-14.so.1", "libLLVM-15.so.1", "libLLVM-16.so.1",
                      "libLLVM-17.so.1", "libLLVM.so.18.1", "libLLVM.so.19.1"};
  const auto other = std::ranges::find_if(names, [](const std::string& name) {
    return std::ranges::any_of(Strings{"/usr/lib/x86_64-linux-gnu/", "/usr/lib/aarch64-linux-gnu/", "/usr/lib64/"},
                               [&](const std::string& folder) { return std::filesystem::exists(folder + name); });
  });
  if (other == names.end()) GTEST_SKIP() << "no shared LLVM library is installed";
  EXPECT_EQ(await(start_child("llvm", {*other}, {"NORN_CACHE_DIR="})), 0) << "Norn first";
  const Strings preloading{"NORN_CACHE_DIR=", "LD_PRELOAD=" + *other,
                           "ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0"};
  EXPECT_EQ(await(start_child("llvm", {*other}, preloading)), 0) << *other << " first";
}

enum Outcome { kFromCache = 0, kWrong = 1, kCompiled = 10 };

const bool kUsesTheCache = register_child("cache", [](const Strings& target) -> int {
  if (target[0] != "cpu") driver();
  Statistics statistics;
  if (!runs_right(Device::parse(target[0]), 2, 100, {.cpu = target[1]}, &statistics)) return kWrong;
  return statistics.compiled > 0 ? kCompiled : statistics.cache_hits > 0 ? kFromCache : kWrong;
});

TEST_P(Compiled, TheDiskCacheSurvivesRacesAndDamage) {
  namespace files = std::filesystem;
  const TemporaryFolder folder;
  const auto start = [&](const std::string& processor = "", const std::string& below = "") {
    return start_child("cache", {to_string(device()), processor}, {"NORN_CACHE_DIR=" + folder.path().string() + below});
  };
  std::vector<pid_t> racers(8);
  for (pid_t& racer : racers) racer = start();
  std::set<int> outcomes{kFromCache};
  for (const pid_t racer : racers) outcomes.insert(await(racer));
  EXPECT_EQ(outcomes, (std::set<int>{kFromCache, kCompiled}));
  EXPECT_EQ(await(start()), kFromCache);

  const std::vector<files::path> entries(files::directory_iterator(folder.path()), {});
  ASSERT_EQ(entries.size(), 1);
  EXPECT_EQ(files::status(entries[0]).permissions() & (files::perms::group_all | files::perms::others_all),
            files::perms::none);
  const std::string sound = read_file(entries[0]);
  std::string flipped = sound;
  flipped[sound.size() / 2] ^= 1;
  for (const std::string& damaged : {sound.substr(0, sound.size() / 2), flipped, std::string()}) {
    std::ofstream(entries[0], std::ios::binary) << damaged;
    EXPECT_EQ(await(start()), kCompiled);
  }
  EXPECT_EQ(await(start()), kFromCache);
  EXPECT_EQ(await(start("", "/" + entries[0].filename().string() + "/unwritable")), kCompiled);

  if (on_cuda() || processor_levels().empty()) return;
  EXPECT_EQ(await(start(processor_levels()[0])), kCompiled);
  // A sound entry under another key's name is foreign.
  for (const auto& entry : files::directory_iterator(folder.path()))
    std::ofstream(entry.path(), std::ios::binary) << sound;
  EXPECT_EQ(await(start(processor_levels()[0])), kCompiled);
}

const bool kChurns = register_child("churn", [](const Strings& target) {
  if (target[0] != "cpu") driver();
  const Device device = Device::parse(target[0]);
  const auto adding = [&](int amount) {
    return build(fmt::format("input x: i32[8]\ny = x + {}\noutput y", amount), device);
  };
  const auto expect_adds = [](const Program& program, int amount) {
    EXPECT_EQ(run(program, {Array(i32, {8})})[0][7], amount);
  };
  const Program held = adding(1);
  expect_adds(held, 1);
  const int count = std::stoi(target[1]);
  std::int64_t halfway = 0;
  for (int amount = 2; amount <= count; ++amount) {
    expect_adds(adding(amount), amount);
    if (amount == count / 2) halfway = process_bytes("VmRSS");
  }
  // A sanitizer holds on to what is freed.
  EXPECT_TRUE(kSanitized || process_bytes("VmRSS") - halfway < 2 << 20)
      << process_bytes("VmRSS") - halfway << " bytes more";
  expect_adds(held, 1);
  EXPECT_EQ(held.statistics().compiled, 1);
  for (const auto& [amount, compiled] : {std::pair{count, 0}, {count - 8, 1}}) {
    const Program again = adding(amount);
    expect_adds(again, amount);
    EXPECT_EQ(again.statistics().compiled, compiled);
  }
  return testing::Test::HasFailure();
});

TEST_P(Compiled, AFullCacheEvictsButAHeldProgramStillRuns) {
  // The GPU's compiler takes ten times as long, and gets a fifth of the fusions.
  const Strings target{to_string(device()), on_cuda() ? "40" : "200"};
  EXPECT_EQ(await(start_child("churn", target, {"NORN_CACHE_DIR=", "NORN_CACHE_MEMORY_ENTRIES=8"})), 0);
}

const bool kSimulates = register_child("paths", [](const Strings&) {
  const Array price = run(build(workload("monte_carlo"), Device::cpu()), {1'000'000'000})[0];
  // Black and Scholes give 10.9864; the standard error is 0.0005.
  EXPECT_NEAR(price[0], 10.9864, 0.003);
  EXPECT_TRUE(kSanitized || process_bytes("VmHWM") < 200'000'000) << process_bytes("VmHWM");
  return testing::Test::HasFailure();
});

TEST(Guest, ABillionPathsFitInLittleMemory) { EXPECT_EQ(await(start_child("paths", {})), 0); }

}  // namespace
}  // namespace norn::test

// The C API, as a host sees it.
#include <norn/norn.h>

#include <thread>

#include "capi/host.h"

namespace host {
namespace {

// y = x + 1 on 4 elements, through a temporary.
struct CApiCall : testing::Test {
  norn_status run(const norn_run_options* options = nullptr) {
    const norn_argument arguments[] = {argument(input)};
    return norn_run(program.get(), arguments, 1, &output, 1, options);
  }

  Program program = compile("dim n\ninput x: f32[n]\ny = segment_boundary(x * 2) / 2 + 1\noutput y");
  std::vector<float> x{1, 2, 3, 4}, y{0, 0, 0, 0};
  const std::vector<float> untouched = y, expected{2, 3, 4, 5};
  Sizes shape{4};
  DLTensor input = tensor(x.data(), shape), output = tensor(y.data(), shape);
};

TEST(CApi, HonoursOffsetsStridesScalarsAndBools) {
  const Program program = compile(
      "dim r, c\ninput x: f32[r, c]\nscalar gain: f64\nscalar least: i32\nscalar flip: bool\n"
      "y = x * gain\nbig = (x > least) ^ flip\noutput y, big");
  float x[] = {-1, -1, 1, 2, 3, 4, 5, 6};
  std::vector<float> y(6);
  std::vector<uint8_t> big(7, 9);
  Sizes shape{2, 3}, strides{1, 2};
  DLTensor input = tensor(x, shape);
  input.byte_offset = 2 * sizeof(float);
  input.strides = strides.data();
  DLTensor outputs[] = {tensor(y.data(), shape), tensor(big.data(), shape, {NORN_DL_BOOL, 8, 1})};
  outputs[1].byte_offset = 1;
  const norn_argument arguments[] = {
      argument(input), {NORN_FLOAT, {.f64 = 0.5}}, {NORN_INT, {.i64 = 3}}, {NORN_UINT, {.u64 = 1}}};
  ASSERT_EQ(norn_run(program.get(), arguments, 4, outputs, 2, nullptr), NORN_OK) << norn_last_error();
  EXPECT_EQ(y, (std::vector<float>{0.5, 1.5, 2.5, 1, 2, 3}));
  EXPECT_EQ(big, (std::vector<uint8_t>{9, 1, 1, 0, 1, 0, 0}));
}

TEST(CApi, TellsTheSignatureTheShapesAndThePlan) {
  const Program program = compile(
      "dim n, k\nrequire n % 2 == 0\ninput x: bf16[n]\nscalar p: f64\nupdate x = x + 1\n"
      "a = bernoulli([n, k], p)\nb = iota(2 * k)\noutput a, b");
  const norn_signature* signature = nullptr;
  ASSERT_EQ(norn_get_signature(program.get(), &signature), NORN_OK);
  ASSERT_EQ(signature->parameter_count, 3);
  const norn_entry& x = *signature->parameters[0];
  EXPECT_STREQ(x.name, "x");
  EXPECT_TRUE(x.updated && x.type_code == kDLBfloat && x.type_bits == 16 && x.device_type == kDLCPU && x.rank == 1);
  EXPECT_EQ(signature->parameters[1]->kind, NORN_ENTRY_SCALAR);
  EXPECT_EQ(signature->parameters[2]->kind, NORN_ENTRY_DIM);
  ASSERT_EQ(signature->output_count, 2);
  EXPECT_EQ(signature->outputs[0]->type_code, 6);
  EXPECT_STREQ(signature->outputs[0]->shape[1], "k");
  EXPECT_EQ(signature->requirement_count, 1);
  EXPECT_EQ(signature->positions, 1);

  Sizes shape{6}, sizes(3);
  const DLTensor input = tensor(nullptr, shape, {kDLBfloat, 16, 1});
  const norn_argument arguments[] = {argument(input), {NORN_FLOAT, {.f64 = 0.5}}, {NORN_INT, {.i64 = 5}}};
  EXPECT_REFUSED(norn_output_shapes(program.get(), arguments, 3, sizes.data(), 2), NORN_ERROR_ARGUMENT, "room for 2");
  ASSERT_EQ(norn_output_shapes(program.get(), arguments, 3, sizes.data(), 3), NORN_OK) << norn_last_error();
  EXPECT_EQ(sizes, (Sizes{6, 5, 10}));

  const char* text = nullptr;
  ASSERT_EQ(norn_explain(program.get(), NORN_FORMAT_JSON, &text), NORN_OK);
  EXPECT_TRUE(std::strstr(text, "\"segments\""));
  EXPECT_REFUSED(norn_explain(program.get(), 3, &text), NORN_ERROR_ARGUMENT, "format");
  EXPECT_STREQ(norn_version(), norn::version());
}

TEST(CApi, DrawsTheBitsOfTheCppApiFromAGeneratorOrAState) {
  const char* text = "y = normal([5])\noutput y";
  norn::Generator reference(7, 8);
  const norn::Tensor drawn = norn::compile(norn::parse(text)).run({}, {.generator = &reference})[0];
  const std::vector<float> expected(drawn.data<float>(), drawn.data<float>() + 5);

  const Program program = compile(text);
  std::vector<float> y(5);
  Sizes shape{5};
  const DLTensor output = tensor(y.data(), shape);
  EXPECT_REFUSED(norn_run(program.get(), nullptr, 0, &output, 1, nullptr), NORN_ERROR_ARGUMENT, "generator");

  norn_run_options options{sizeof options};
  EXPECT_REFUSED(norn_generator_create(7, 3, &options.generator), NORN_ERROR_ARGUMENT, "multiple of 4");
  ASSERT_EQ(norn_generator_create(1, 0, &options.generator), NORN_OK);
  EXPECT_EQ(norn_generator_set(options.generator, 7, 8), NORN_OK);
  EXPECT_EQ(norn_generator_set(options.generator, 9, 1), NORN_ERROR_ARGUMENT);
  EXPECT_EQ(norn_run(program.get(), nullptr, 0, &output, 1, &options), NORN_OK);
  EXPECT_EQ(y, expected);

  y.assign(5, 0);
  const norn_random_state state{sizeof state, 7, 8};
  options.random_state = &state;
  EXPECT_EQ(norn_run(program.get(), nullptr, 0, &output, 1, &options), NORN_OK);
  EXPECT_EQ(y, expected);
  uint64_t seed = 0, offset = 0;
  EXPECT_EQ(norn_generator_get(options.generator, &seed, &offset), NORN_OK);
  EXPECT_EQ(std::pair(seed, offset), (std::pair<uint64_t, uint64_t>(7, 12)));
  norn_generator_free(options.generator);
}

TEST(CApi, KeepsALastErrorForEachThread) {
  norn_program* program = nullptr;
  norn_compile_options options{.size = sizeof options, .file = "mine.norn"};
  EXPECT_REFUSED(norn_compile("y = (", 5, &options, &program), NORN_ERROR_SYNTAX, "mine.norn:1:");
  EXPECT_EQ(program, nullptr);
  std::thread([] {
    EXPECT_STREQ(norn_last_error(), "");
    EXPECT_REFUSED(norn_compile("", 0, nullptr, nullptr), NORN_ERROR_ARGUMENT, "'program' must not be null");
  }).join();
  EXPECT_TRUE(std::strstr(norn_last_error(), "mine.norn"));
  options.device = "abacus";
  EXPECT_REFUSED(norn_compile("", 0, &options, &program), NORN_ERROR_ARGUMENT, "abacus");
  norn_program_free(nullptr);
  norn_generator_free(nullptr);
}

TEST(CApi, LogsThroughTheHookAndStopsItsExceptions) {
  std::string topics;
  norn_compile_options options{sizeof options};
  options.log = [](void* user, const char* topic, const char*) { *static_cast<std::string*>(user) += topic; };
  options.log_user = &topics;
  const std::string text = "y = iota(3)\noutput y";
  compile(text, &options);
  EXPECT_NE(topics.find("segments"), std::string::npos);

  options.log = [](void*, const char*, const char*) { throw 1; };
  norn_program* program = nullptr;
  EXPECT_REFUSED(norn_compile(text.data(), text.size(), &options, &program), NORN_ERROR_CALLBACK, "log hook");
}

TEST_F(CApiCall, RefusesBadTensorsAndWritesNothing) {
  const DLTensor good = input;
  const auto refuses = [&](const char* words) {
    EXPECT_REFUSED(run(), NORN_ERROR_ARGUMENT, words);
    input = good;
  };
  input.dtype.lanes = 4, refuses("4 lanes");
  input.dtype = {kDLComplex, 64, 1}, refuses("type code 5");
  input.dtype = {kDLInt, 32, 1}, refuses("must have dtype f32");
  input.device.device_type = kDLMetal, refuses("device type 8");
  input.device.device_type = kDLCUDA, refuses("is on cuda:0");
  input.ndim = 17, refuses("rank 17");
  input.ndim = -1, refuses("rank -1");
  input.shape = nullptr, refuses("null shape");
  input.data = nullptr, input.byte_offset = 64, refuses("null pointer");

  const norn_argument unknown{9}, null{NORN_TENSOR}, fine = argument(input);
  EXPECT_REFUSED(norn_run(program.get(), &unknown, 1, &output, 1, nullptr), NORN_ERROR_ARGUMENT, "unknown kind 9");
  EXPECT_REFUSED(norn_run(program.get(), &null, 1, &output, 1, nullptr), NORN_ERROR_ARGUMENT, "null DLTensor");
  EXPECT_REFUSED(norn_run(program.get(), &fine, 2, &output, 1, nullptr), NORN_ERROR_ARGUMENT, "got 2");
  EXPECT_REFUSED(norn_run(program.get(), &fine, 1, nullptr, 0, nullptr), NORN_ERROR_ARGUMENT, "got 0");
  EXPECT_REFUSED(norn_run(nullptr, &fine, 1, &output, 1, nullptr), NORN_ERROR_ARGUMENT, "'program'");
  EXPECT_EQ(y, untouched);
}

TEST_F(CApiCall, ReadsOptionsOfOlderAndNewerReleases) {
  struct {
    norn_run_options known;
    uint64_t future;
  } options{};
  EXPECT_REFUSED(run(&options.known), NORN_ERROR_ARGUMENT, "sizeof(norn_run_options)");
  options.known.size = sizeof options;
  EXPECT_EQ(run(&options.known), NORN_OK);
  options.future = 1;
  EXPECT_REFUSED(run(&options.known), NORN_ERROR_ARGUMENT, "does not have");
  options.known = {.size = sizeof options.known, .flags = 64};
  EXPECT_REFUSED(run(&options.known), NORN_ERROR_ARGUMENT, "flags 0x40");
  options.known.size = offsetof(norn_run_options, flags);
  EXPECT_EQ(run(&options.known), NORN_OK);

  norn_statistics statistics{.size = offsetof(norn_statistics, copies), .copies = -1};
  ASSERT_EQ(norn_get_statistics(program.get(), &statistics), NORN_OK);
  EXPECT_EQ(statistics.launches, 4);
  EXPECT_EQ(statistics.copies, -1);
}

TEST_F(CApiCall, PreparesAndRunsInTheCallersWorkspace) {
  alignas(64) char workspace[256];
  norn_run_options options{.size = sizeof options, .workspace = workspace, .flags = NORN_RUN_NO_COMPILE};
  options.allocate = [](void*, size_t, int32_t, int32_t, void*) -> void* { return nullptr; };
  const norn_argument arguments[] = {argument(input)};
  ASSERT_EQ(norn_workspace_bytes(program.get(), arguments, 1, &output, 1, &options.workspace_bytes), NORN_OK);
  ASSERT_TRUE(options.workspace_bytes >= 16 && options.workspace_bytes <= sizeof workspace);
  EXPECT_REFUSED(run(&options), NORN_ERROR_ARGUMENT, "norn_prepare");
  ASSERT_EQ(norn_prepare(program.get(), arguments, 1, &output, 1), NORN_OK);
  EXPECT_EQ(run(&options), NORN_OK) << norn_last_error();
  EXPECT_EQ(y, expected);
}

TEST_F(CApiCall, PreparesOnTheHostsThreadsWithTheOptionsOfItsRuns) {
  int64_t tasks = 0;
  norn_run_options options{.size = sizeof options, .parallel_for_user = &tasks, .flags = NORN_RUN_NO_COMPILE};
  options.parallel_for = [](void* user, int64_t count, norn_task task, void* context) {
    *static_cast<int64_t*>(user) += count;
    for (int64_t i = 0; i < count; ++i) task(context, i);
  };
  const norn_argument arguments[] = {argument(input)};
  ASSERT_EQ(norn_prepare_with(program.get(), arguments, 1, &output, 1, &options), NORN_OK) << norn_last_error();
  EXPECT_EQ(tasks, 2);
  EXPECT_EQ(y, untouched);
  EXPECT_EQ(run(&options), NORN_OK) << norn_last_error();
  EXPECT_EQ(y, expected);
  options.threads = -1;
  EXPECT_REFUSED(norn_prepare_with(program.get(), arguments, 1, &output, 1, &options), NORN_ERROR_ARGUMENT, "threads");
}

TEST_F(CApiCall, TakesMemoryFromTheHookAndSurvivesItsFailure) {
  struct Heap {
    int calls = 0, live = 0;
  } heap;
  norn_run_options options{.size = sizeof options, .allocator_user = &heap};
  options.allocate = [](void* user, size_t bytes, int32_t, int32_t, void*) -> void* {
    Heap& own = *static_cast<Heap*>(user);
    if (++own.calls == 1) return nullptr;
    ++own.live;
    return std::aligned_alloc(64, (bytes + 63) / 64 * 64);
  };
  options.deallocate = [](void* user, void* data, size_t, int32_t, int32_t, void*) {
    --static_cast<Heap*>(user)->live;
    std::free(data);
  };
  EXPECT_REFUSED(run(&options), NORN_ERROR_MEMORY, "cannot allocate");
  EXPECT_EQ(y, untouched);
  EXPECT_EQ(run(&options), NORN_OK);
  EXPECT_EQ(y, expected);
  EXPECT_EQ(std::pair(heap.calls, heap.live), std::pair(2, 0));
}

TEST_F(CApiCall, RunsOnTheHostsOpenMpThreads) {
  static int regions;
  regions = 0;
  const auto gomp_parallel = +[](void (*body)(void*), void* data, unsigned, unsigned) {
    ++regions;
    const std::jthread first(body, data), second(body, data);
    body(data);
  };
  x.assign(1 << 20, 3), y.assign(1 << 20, 0), shape[0] = 1 << 20;
  input.data = x.data(), output.data = y.data();
  const norn_run_options options{.size = sizeof options,
                                 .parallel_for = norn_openmp_parallel_for,
                                 .parallel_for_user = reinterpret_cast<void*>(gomp_parallel),
                                 .threads = 3};
  ASSERT_EQ(run(&options), NORN_OK) << norn_last_error();
  EXPECT_GE(regions, 2);
  EXPECT_TRUE(y == std::vector<float>(1 << 20, 4));
}

}  // namespace
}  // namespace host

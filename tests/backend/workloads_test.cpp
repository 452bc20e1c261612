// The benchmark suite: one segment each, the interpreter's bits, and the budgets of the CUDA kernels.
#include <cstring>
#include <map>

#include "backend/cubin.h"
#include "backend/fixture.h"

namespace norn::test {
namespace {

struct Workload {
  std::string name;
  DimValues suite{{"R", 4096}, {"C", 1024}};
  /// Small enough for the interpreter and the stand-in: once with the suite's kernels, and once odd.
  std::vector<DimValues> quick{{{"R", 136}, {"C", 1024}}, {{"R", 37}, {"C", 1023}}};
  int draws = 0;
  int launches = 1;
};

Workload drawing(const std::string& name) { return {.name = name, .draws = 1}; }

const Workload kWorkloads[] = {
    drawing("uniform"),
    drawing("normal"),
    drawing("dropout"),
    drawing("bias_gelu_dropout"),
    drawing("dropout_add_layer_norm"),
    {"softmax_dropout",
     {{"B", 8}, {"N", 8}, {"S", 256}},
     {{{"B", 2}, {"N", 1}, {"S", 256}}, {{"B", 3}, {"N", 2}, {"S", 37}}},
     1},
    {"monte_carlo", {{"paths", 4194304}}, {{{"paths", 262144}}, {{"paths", 10007}}}, 1, 2},
    {"gumbel_argmax", {{"B", 128}, {"V", 32768}}, {{{"B", 4}, {"V", 32768}}, {{"B", 33}, {"V", 1001}}}, 1, 2},
    {"softmax"},
    {"rms_norm"},
    {.name = "layer_norm_backward", .launches = 2},
    {.name = "column_sum", .launches = 2},
    {"transpose_add", {{"R", 2048}, {"C", 2048}}, {{{"R", 256}, {"C", 192}}, {{"R", 131}, {"C", 67}}}},
    {"adam"},
    {"tiny", {{"N", 64}}, {{{"N", 64}}, {{"N", 63}}}, 1},
};

std::string text_in(const Workload& job, DType dtype) {
  const std::string name = to_string(dtype), text = replaced(workload(job.name), "f32", name);
  return replaced(replaced(text, "([R, C])", "([R, C], dtype=" + name + ")"), "([paths])",
                  "([paths], dtype=" + name + ")");
}

TEST_P(Compiled, WorkloadsAreOneSegmentAndEqualTheInterpreter) {
  for (const Workload& job : kWorkloads) {
    EXPECT_EQ(schedules(program(workload(job.name))).size(), 1) << job.name;
    std::vector<DimValues> calls = job.quick;
    if (on_cuda() && !is_slow()) calls.push_back(job.suite);
    expect_like_interpreter(workload(job.name), calls);
    expect_like_interpreter(text_in(job, bf16), {job.quick[0]});
  }
}

TEST_P(Compiled, TheMainWorkloadIsOneLaunchAtFullSize) {
  const std::string text = workload("dropout_add_layer_norm");
  const Program tested = program(text), reference = build(text, Device::reference());
  const Call call = random_call(reference, {{"R", 4096}, {"C", 1024}}, 1);
  EXPECT_SAME(run(reference, call)[0], run(tested, call)[0]);
  EXPECT_EQ(tested.statistics().launches, 1);
}

TEST_P(Compiled, WorkloadsNeedNoMemoryButTheirPartials) {
  for (const Workload& job : kWorkloads) {
    const Program tested = program(workload(job.name));
    // A temporary of one byte an element would take 4 MiB.
    const std::size_t most = job.launches == 1 ? 0 : 3 << 20;
    EXPECT_LE(tested.workspace_bytes(placeholders(tested, job.suite)), most) << job.name;
  }
}

TEST(Processors, AllGiveTheInterpretersBitsOnTheWorkloads) {
  const Strings levels = processor_levels();
  if (levels.empty()) GTEST_SKIP() << "the host has none of the named levels of instructions";
  for (const Workload& job : kWorkloads) {
    const Program reference = build(workload(job.name), Device::reference());
    const Call call = random_call(reference, job.quick[1], 1, {.values = true});
    const Results expected = run(reference, call);
    for (const std::string& level : levels) {
      const Program tested = build(workload(job.name), Device::cpu(), {.cpu = level});
      EXPECT_SAME(tested.signature(), expected, run(tested, call)) << job.name << " for " << level;
    }
  }
}

TEST_F(Cuda, WorkloadsHaveNoStackFrameAndOnlyExactInstructions) {
  for (const Workload& job : kWorkloads) {
    for (const DType dtype : {f32, bf16}) {
      SCOPED_TRACE(job.name + " in " + to_string(dtype));
      const Program tested = build(text_in(job, dtype), Device::cuda());
      const std::vector<Argument> arguments = placeholders(tested, job.suite);
      const auto frames = kernel_attribute(tested.emit(Stage::cubin, arguments, "sm_90"), kFrameSize);
      EXPECT_FALSE(frames.empty());
      EXPECT_EQ(frames, std::vector<std::uint32_t>(frames.size())) << "bytes of spills and stack";
      const std::string ptx = tested.emit(Stage::ptx, arguments, "sm_90");
      EXPECT_TRUE(mentions(ptx, {".target sm_90", "st.global"}));
      for (const char* loose :
           {".approx", ".ftz", "\tadd.f", "\tsub.f", "\tmul.f", "\tadd.bf", "\tsub.bf", "\tmul.bf"}) {
        EXPECT_EQ(ptx.find(loose), std::string::npos) << loose;
      }
    }
  }
}

const bool kEmitsWithoutADriver = register_child("emit", [](const Strings& architectures) {
  for (const Workload& job : std::span(kWorkloads).first(5)) {
    const Program tested = build(text_in(job, job.name == "dropout" ? bf16 : f32), Device::cuda());
    const std::vector<Argument> arguments = placeholders(tested, job.suite);
    for (const std::string& architecture : architectures) {
      EXPECT_TRUE(mentions(tested.emit(Stage::cuda, arguments, architecture), {"__global__"}));
      EXPECT_TRUE(mentions(tested.emit(Stage::ptx, arguments, architecture), {".target " + architecture}));
      EXPECT_TRUE(tested.emit(Stage::cubin, arguments, architecture).starts_with(ELFMAG));
    }
  }
  EXPECT_TRUE(refuses(Error::Kind::device, {"driver", "no-such-driver"}, [] { describe(Device::cuda()); }));
  Generator generator;
  EXPECT_TRUE(refuses(Error::Kind::device, {"driver"},
                      [&] { build(workload("uniform"), Device::cuda()).run({2, 2}, {.generator = &generator}); }));
  EXPECT_EQ(generator.offset(), 0);
  return testing::Test::HasFailure();
});

TEST_F(Cuda, CompilesForOldAndNewArchitecturesWithoutADriver) {
  const TemporaryFolder empty;
  const Strings architectures{"sm_75", "sm_90", NORN_NEWEST_ARCHITECTURE};
  EXPECT_EQ(
      await(start_child("emit", architectures, {"NORN_CUDA_DRIVER=" + (empty.path() / "no-such-driver").string()})), 0);
}

/// The most that a workload's kernels may take on sm_90.
struct Budget {
  int registers;     ///< For each thread. A GPU hands them out in eights, so fewer gain nothing.
  int instructions;  ///< Of PTX, for each element.
};

/// In f32 and in bf16.
const std::map<std::string, std::array<Budget, 2>> kBudgets = {
    {"uniform", {{{32, 26}, {32, 30}}}},
    {"normal", {{{32, 43}, {32, 44}}}},
    {"dropout", {{{32, 28}, {32, 30}}}},
    {"bias_gelu_dropout", {{{32, 62}, {40, 71}}}},
    {"dropout_add_layer_norm", {{{80, 46}, {72, 62}}}},
    {"softmax_dropout", {{{32, 75}, {32, 91}}}},
    {"monte_carlo", {{{48, 87}, {48, 108}}}},
    {"gumbel_argmax", {{{64, 91}, {64, 93}}}},
    {"softmax", {{{64, 36}, {64, 39}}}},
    {"rms_norm", {{{64, 16}, {64, 21}}}},
    {"layer_norm_backward", {{{216, 35}, {232, 66}}}},
    {"column_sum", {{{40, 9}, {40, 11}}}},
    {"transpose_add", {{{32, 15}, {32, 20}}}},
    {"adam", {{{32, 34}, {56, 74}}}},
    {"tiny", {{{32, 965}, {32, 1209}}}},  // Most of its threads have no element.
};

/// One run at the suite's sizes on the stand-in, and what it counts.
class Budgets : public StandIn, public testing::WithParamInterface<std::tuple<int, DType>> {
 protected:
  static constexpr double kSector = 32, kSmall = 64 << 10;

  static double executed(const char* prefix) { return NORN_DRIVER(norn_sim_count_instructions)(prefix); }
  static double bytes_of(const Tensor& tensor) { return tensor.view().element_count() * size_of(tensor.view().dtype); }
  static double large_bytes(const std::vector<Tensor>& tensors) {
    double total = 0;
    for (const Tensor& tensor : tensors) total += bytes_of(tensor) < kSmall ? 0 : bytes_of(tensor);
    return total;
  }
  /// A small tensor stays in the cache, so it counts once.
  static double sectors(const Tensor& tensor) {
    std::uint64_t read = 0, written = 0;
    NORN_DRIVER(norn_sim_count_sectors)(reinterpret_cast<std::uint64_t>(tensor.data()), &read, &written);
    return bytes_of(tensor) < kSmall ? std::ceil(bytes_of(tensor) / kSector) : read + written;
  }
};

TEST_P(Budgets, Hold) {
  const Workload& job = kWorkloads[std::get<0>(GetParam())];
  const DType dtype = std::get<1>(GetParam());
  const Program tested = build(text_in(job, dtype), Device::cuda());
  std::vector<Argument> arguments = placeholders(tested, job.suite);
  std::vector<Tensor> inputs, outputs;
  for (Argument& argument : arguments) {
    if (argument.kind != Argument::Kind::tensor) continue;
    const Array zeros(argument.tensor.dtype, Sizes(argument.tensor.shape().begin(), argument.tensor.shape().end()));
    argument = inputs.emplace_back(Tensor::copy_of(zeros.view(), Device::cuda()));
  }
  const std::size_t partials = tested.workspace_bytes(arguments);
  const Tensor workspace(u8, {static_cast<std::int64_t>(partials)}, Device::cuda());
  Generator generator;
  NORN_DRIVER(norn_sim_reset_counters)();
  outputs =
      tested.run(arguments, {.generator = &generator, .workspace = workspace.data(), .workspace_bytes = partials});
  synchronize(Device::cuda());

  EXPECT_GE(counters().launches, 1);
  EXPECT_LE(counters().launches, job.launches);
  EXPECT_GE(counters().largest_blocks, job.name == "tiny" ? 1 : 128);

  double least = std::min(sectors(workspace), bytes_of(workspace) < kSmall ? kInfinity : 0),
         requested = sectors(workspace);
  for (const auto* tensors : {&inputs, &outputs}) {
    for (const Tensor& tensor : *tensors) {
      least += std::ceil(bytes_of(tensor) / kSector);
      requested += sectors(tensor);
    }
  }
  const bool sums_columns = job.name == "layer_norm_backward" || job.name == "column_sum";
  EXPECT_GE(requested / least, 1);
  EXPECT_LE(requested / least, sums_columns ? 1.2 : 1.05);

  const double elements = job.name == "tiny" ? 64 : 4194304;
  if (dtype == f32) {
    EXPECT_GE(16 * (executed("ld.global.v4") + executed("ld.global.nc.v4")), large_bytes(inputs));
    EXPECT_GE(16 * executed("st.global.v4"), large_bytes(outputs));
  }
  if (job.draws > 0 && job.name != "tiny") {
    // A Philox block has 20 wide products, less those that its first rounds share. Addresses take a few more.
    const double blocks = (executed("mul.wide.u32") + executed("mul.hi.u32")) / 20;
    EXPECT_GE(blocks / elements, 0.25 * 0.7);
    EXPECT_LE(blocks / elements, 0.25 * 1.1);
  }

  // The manual's table of counts.
  const int registers =
      std::ranges::max(kernel_attribute(tested.emit(Stage::cubin, arguments, "sm_90"), kRegisterCount));
  const double instructions = counters().instructions / elements;
  RecordProperty("registers", registers);
  RecordProperty("instructions", std::to_string(instructions));
  RecordProperty("sectors", std::to_string(requested / least));
  if (std::string_view(NORN_TOOLKIT_VERSION) != "13.0") {
    GTEST_SKIP() << "the budgets of registers and instructions are for CUDA 13.0";
  }
  const Budget& budget = kBudgets.at(job.name)[dtype == bf16];
  EXPECT_LE(registers, budget.registers);
  EXPECT_LE(instructions, budget.instructions);
}

INSTANTIATE_TEST_SUITE_P(, Budgets,
                         testing::Combine(testing::Range<int>(0, std::size(kWorkloads)), testing::Values(f32, bf16)),
                         [](const auto& each) {
                           return kWorkloads[std::get<0>(each.param)].name + "_" + to_string(std::get<1>(each.param));
                         });

}  // namespace
}  // namespace norn::test

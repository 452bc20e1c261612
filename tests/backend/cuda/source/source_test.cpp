// The CUDA that `emit` shows: what it says to a reader, and that it is the code which runs.
#include <fmt/format.h>
#include <gtest/gtest.h>
#include <norn/norn.h>

#include <regex>

#include "backend/cuda/identifiers.h"
#include "backend/cuda/toolkit.h"

namespace norn::cuda {
namespace {

const std::string kBlock = R"(dim R, C
input x: f32[R, C]
input residual: f32[R, C]
input weight: f32[C]
noisy = dropout(x, 0.1) + residual
y = layer_norm(noisy, weight)
output y)";

/// For a call in which every dim is 1000.
std::string emit(const std::string& text, Stage stage) {
  const Program program = compile(parse(text), {.device = Device::cuda()});
  std::vector<Argument> arguments;
  for (const Signature::Entry& entry : program.signature().parameters) {
    const std::vector<std::int64_t> sizes(entry.shape.size(), 1000);
    const bool is_tensor = entry.kind == Signature::Entry::Kind::tensor;
    arguments.push_back(is_tensor ? Argument(TensorView(nullptr, entry.dtype, sizes)) : Argument(1000));
  }
  return program.emit(stage, arguments, "sm_90");
}

int count(const std::string& text, const std::string& part) {
  int found = 0;
  for (std::size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++found;
  return found;
}

/// Only the names of shared arrays reach the PTX.
void expect_to_be_the_code_that_runs(const std::string& text) {
  const auto without_names = [](const std::string& ptx) {
    return std::regex_replace(ptx, std::regex(R"(_ZZ\w+)"), "array");
  };
  EXPECT_EQ(without_names(compile(emit(text, Stage::cuda), 90).ptx), without_names(emit(text, Stage::ptx))) << text;
}

TEST(Source, HasTheFusionsNamesItsLinesAndTheSchedulesDecisions) {
  const std::string source = emit(kBlock, Stage::cuda);
  for (const char* part :
       {"u64 residual_at,  // the address of residual: f32[R, C]", "i32 R_minus_1,  // R - 1",
        "const auto residual = load", "const f32 noisy_0 = ", "const f32 y_3 = ", "// dropout, line 5",
        "// layer_norm, line 6", "f32 noisy_kept[32];", "const f32 layer_norm_variance = ",
        "// The schedule is whole_rows, here for R = 1000, C = 1000.", "//   a row is for: a warp",
        "// Pass 1 of 3: reduce each row to layer_norm_sum.", "// Pass 3 of 3: store y."}) {
    EXPECT_GE(count(source, part), 1) << part << "\n" << source;
  }
}

TEST(Source, HasEachGeneratorAndFunctionOnceForAllItsKernels) {
  const std::string source = emit(R"(dim N
    input x: f32[N]
    a = segment_boundary(exp(x) * uniform([N]) + uniform([N], key=fold_in(threefry_key(N), 1)))
    y = exp(exp(a) * uniform([N])) + uniform([N], key=threefry_key(N))
    output y)",
                                  Stage::cuda);
  EXPECT_EQ(count(source, "__global__"), 2);
  for (const char* definition :
       {"Pack<f32, 4> exp_f32(f32 x_0", "> philox(u32 counter0", "> threefry(u32 counter_high"}) {
    EXPECT_EQ(count(source, definition), 1) << definition;
  }
  // Philox's first multiplier stands in its ten rounds, for each half of the product, and nowhere else.
  EXPECT_EQ(count(source, "0xd2511f53"), 20);
}

TEST(Source, IsTheCodeThatRuns) {
  expect_to_be_the_code_that_runs(kBlock);
  expect_to_be_the_code_that_runs("dim R, C\ninput x: bf16[R, C]\ny = argmax(sin(x) + normal([R, C]), 0)\noutput y");
}

TEST(Source, CompilesWhateverTheFusionCallsItsValues) {
  const std::string long_name(255, 'n');
  const std::vector<std::string> names{
      "int",     "threadIdx",        "NULL",   "IF",   "__device__",        "_", "x",   "x_0", "x_at", "row",
      "load",    "exp_f32",          "philox", "Pack", "cudaStreamDefault", "f", "v12", "u3",  "_9",   "CUDART_VERSION",
      long_name, long_name.substr(1)};
  std::string text = "dim while\ninput for: f32[while]\nscalar class: f32\n", last = "(for * class + uniform([while]))";
  for (const std::string& name : names) {
    text += fmt::format("{} = exp({})\n", name, last);
    last = name;
  }
  expect_to_be_the_code_that_runs(text + "return = " + last + " / sum(int)\noutput return, x");
}

TEST(Identifiers, RecallTheirNames) {
  EXPECT_EQ(identifier("hidden_state"), "hidden_state");
  EXPECT_EQ(identifier("(R + 15) // 16"), "R_plus_15_over_16");
  EXPECT_EQ(identifier("4 * C"), "v4_times_C");
  EXPECT_EQ(identifier("__global__"), "global");
  EXPECT_EQ(identifier("float"), "float_");
  EXPECT_EQ(identifier("*/\n"), "times_over");
}

TEST(Identifiers, NeverHideOneAnotherAndAreFreeAgainAfterTheirScope) {
  using Names = std::vector<std::string>;
  Scopes scopes;
  EXPECT_EQ(scopes.declare("x_1"), Names{"x_1"});
  scopes.open();
  EXPECT_EQ(scopes.declare("x", 2), (Names{"x2_0", "x2_1"}));
  EXPECT_EQ(scopes.declare("column"), Names{"column"});
  scopes.close();
  EXPECT_EQ(scopes.declare("column"), Names{"column"});
  EXPECT_EQ(scopes.declare("f3"), Names{"f3"});
  EXPECT_EQ(scopes.declare("f3"), Names{"f32_"});
}

}  // namespace
}  // namespace norn::cuda

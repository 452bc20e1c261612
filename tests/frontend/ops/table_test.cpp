// The table of operations: the parameters that it takes from the public headers, and their account in the manual.
#include "frontend/ops/table.h"

#include <gtest/gtest.h>

#include <fstream>
#include <sstream>

#include "frontend/ops/parameters.h"

namespace norn::ops {
namespace {

using Parameters = std::vector<Operation::Parameter>;

std::string spelled(const Arg& argument) {
  if (argument.absent()) return "";
  if (const auto* dtype = argument.as<DType>()) return to_string(*dtype);
  if (const auto* text = argument.as<std::string>()) return '"' + *text + '"';
  return argument.as<Arg::List>() ? "[]" : spelling(*argument.as<Value>());
}

/// "x, axis=-1, weight=", where a bare `=` marks what may be left out.
std::string spelled(const Parameters& parameters) {
  std::string text;
  for (const auto& [name, fallback] : parameters) {
    text.append(text.empty() ? "" : ", ").append(name);
    if (fallback) text += "=" + spelled(*fallback);
  }
  return text;
}

/// The part of the language's manual that lists the operations.
std::string manual() {
  std::ifstream file(NORN_SOURCE_DIR "/docs/language.md");
  const std::string text{std::istreambuf_iterator<char>(file), {}};
  const std::size_t start = text.find("\n## Operations\n");
  return text.substr(start, text.find("\n## ", start + 1) - start);
}

TEST(Parameters, TakeTheirNamesAndDefaultsFromADeclaration) {
  EXPECT_EQ(spelled(read_parameters("Fusion& fusion")), "");
  EXPECT_EQ(spelled(read_parameters("const Value& x, int axis = -1, const Value& eps = 0.25, bool keep = true")),
            "x, axis=-1, eps=0.25, keep=true");
  EXPECT_EQ(spelled(read_parameters(R"(DType dtype = f32, std::string_view combine = "set")")),
            R"(dtype=f32, combine="set")");
  EXPECT_EQ(spelled(read_parameters("const Value& bias = {}, const Dims& steps = {}, const std::vector<int>& a = {}")),
            "bias=, steps=[], a=[]");
  EXPECT_EQ(spelled(read_parameters("Fusion& fusion, const Dims& shape, const DrawOptions& options = {}")),
            "shape, key=, whole=[], origin=[]");
}

TEST(Parameters, RefuseADefaultThatTextCannotHave) {
  EXPECT_THROW(read_parameters("int axis = kLastAxis"), Error);
  EXPECT_THROW(read_parameters("const Value& eps = 1e-5f"), Error);
}

// Stored text names these parameters, so a header can add to them, but neither rename one nor change its default.
TEST(Table, KeepsTheReleasedParameters) {
  const std::string drawn = ", key=, whole=[], origin=[]";
  const std::pair<const char*, std::string> released[] = {
      {"neg abs sign floor ceil round trunc reciprocal sqrt rsqrt exp exp2 expm1 log log2 log1p sin cos tanh sigmoid "
       "erf erfc erfinv isnan isinf isfinite logical_not bitwise_not relu silu segment_boundary",
       "x"},
      {"add sub mul div floor_div mod trunc_div rem pow maximum minimum atan2 eq ne lt le gt ge logical_and "
       "logical_or bitwise_and bitwise_or bitwise_xor shift_left shift_right",
       "a, b"},
      {"sum prod max min any all mean logsumexp", "x, axes=, keepdims=false"},
      {"fma", "a, b, c"},
      {"where", "c, a, b"},
      {"clamp", "x, low=, high="},
      {"cast bitcast", "x, dtype"},
      {"full", "shape, value, dtype=f32"},
      {"iota", "n, dtype=i64"},
      {"reshape broadcast_to", "x, shape"},
      {"permute", "x, axes"},
      {"transpose", "x, a, b"},
      {"squeeze unsqueeze flip", "x, axis"},
      {"slice", "x, axis, start, stop, step=1"},
      {"pad", "x, axis, before, after, value=0"},
      {"concat", "values, axis"},
      {"take take_along_axis", "x, indices, axis"},
      {"var", "x, axes=, keepdims=false, correction=0"},
      {"argmax argmin", "x, axis=, keepdims=false"},
      {"gelu", "x, approximate=false"},
      {"softmax log_softmax", "x, axis=-1"},
      {"layer_norm", "x, weight=, bias=, eps=1e-05"},
      {"rms_norm", "x, weight=, eps=1e-05"},
      {"gelu_backward", "grad, x, approximate=false"},
      {"softmax_backward log_softmax_backward", "grad, y, axis=-1"},
      {"layer_norm_backward rms_norm_backward", "grad, x, weight=, eps=1e-05"},
      {"random_bits", "shape, dtype=u32" + drawn},
      {"uniform", "shape, dtype=f32, low=0, high=1" + drawn},
      {"normal", "shape, dtype=f32, mean=0, std=1" + drawn},
      {"truncated_normal", "shape, low, high, dtype=f32" + drawn},
      {"exponential gumbel", "shape, dtype=f32" + drawn},
      {"bernoulli", "shape, p" + drawn},
      {"randint", "shape, low, high, dtype=i64" + drawn},
      {"categorical", "logits" + drawn},
      {"dropout", "x, p" + drawn},
      {"philox_key", "seed, offset=0"},
      {"threefry_key", "seed"},
      {"torch_cuda_key", "seed, offset, threads"},
      {"next_key", ""},
      {"fold_in", "key, data"},
      {"split", "key, count=2"},
      {"key_data", "key"},
      {"wrap_key", "data"},
      {"on_device device_copy", "x, device"}};
  for (const auto& [names, parameters] : released) {
    std::istringstream stream(names);
    for (std::string name; stream >> name;) {
      ASSERT_NE(find_operation(name), nullptr) << name;
      const std::string now = spelled(find_operation(name)->parameters);
      EXPECT_TRUE(now == parameters || now.starts_with(parameters + ", ")) << name << "(" << now << ")";
    }
  }
}

TEST(Table, TheManualListsEveryOperation) {
  const std::string text = manual();
  for (const Operation& operation : operations()) {
    const std::string start = "`" + std::string(operation.name);
    EXPECT_TRUE(text.find(start + "`") != std::string::npos || text.find(start + "(") != std::string::npos)
        << "docs/language.md lacks " << operation.name << " under \"Operations\"";
  }
}

}  // namespace
}  // namespace norn::ops

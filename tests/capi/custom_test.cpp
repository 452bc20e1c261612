// Custom operations through the C API: their callbacks, signatures, derivatives and data.
#include <algorithm>

#include "capi/operations.h"

namespace host {
namespace {

using Floats = std::vector<float>;

constexpr const char* kLikeOperand = "(x: f32[n]) -> (y: f32[n])";
const std::string kVector = "dim N\ninput x: f32[N]\n";

float& at(const DLTensor& vector, int64_t i) { return static_cast<float*>(vector.data)[i * vector.strides[0]]; }

Body each_element(const std::function<float(float)>& function) {
  return [=](const norn_call& call) {
    for (int64_t i = 0; i < call.inputs[0].shape[0]; ++i) at(call.outputs[0], i) = function(at(call.inputs[0], i));
    return 0;
  };
}

int32_t never_run(const norn_call&) { return 1; }

/// Runs a program from one vector to one of the same size.
norn_status run(const Program& program, Floats x, Floats& y) {
  Sizes shape{static_cast<int64_t>(x.size())};
  y.resize(x.size());
  const DLTensor input = tensor(x.data(), shape), output = tensor(y.data(), shape);
  const norn_argument given = argument(input);
  return norn_run(program.get(), &given, 1, &output, 1, nullptr);
}

Floats result_of(const Program& program, const Floats& x) {
  Floats y;
  EXPECT_EQ(run(program, x, y), NORN_OK) << norn_last_error();
  return y;
}

struct CApiCustom : testing::TestWithParam<const char*> {
  Program program(const std::string& text) const { return operations.program(kVector + text, GetParam()); }
  Operations operations;
};
INSTANTIATE_TEST_SUITE_P(On, CApiCustom, testing::Values("reference", "cpu"),
                         [](const auto& test) { return test.param; });

TEST_P(CApiCustom, GetsStridedOperandsAndResultsOfTheSignaturesSizes) {
  const char* signature = "(x: f32[n], gain: f32[]) -> (pairs: f32[n // 2], count: i64[])";
  operations.add({.name = "pool", .signature = signature}, [](const norn_call& call) {
    EXPECT_TRUE(call.size == sizeof call && call.input_count == 2 && call.output_count == 2);
    EXPECT_TRUE(call.device_type == kDLCPU && call.inputs[1].ndim == 0 && call.outputs[1].dtype.code == kDLInt);
    const float gain = *static_cast<float*>(call.inputs[1].data);
    for (int64_t i = 0; i < call.outputs[0].shape[0]; ++i)
      at(call.outputs[0], i) = gain * at(call.inputs[0], 2 * i) + at(call.inputs[0], 2 * i + 1);
    *static_cast<int64_t*>(call.outputs[1].data) = call.inputs[0].shape[0];
    return 0;
  });
  const Program tested = program("y, count = pool(x, 10.0)\nz = count + 1\noutput y, z");
  Floats x{5, 4, 3, 2, 1}, y(3);
  int64_t z = 0;
  Sizes five{5}, two{2}, backwards{-1}, none;
  DLTensor input = tensor(&x.back(), five);
  DLTensor outputs[] = {tensor(y.data(), two), tensor(&z, none, {kDLInt, 64, 1})};
  input.strides = backwards.data();
  outputs[0].strides = two.data();
  const norn_argument given = argument(input);
  ASSERT_EQ(norn_run(tested.get(), &given, 1, outputs, 2, nullptr), NORN_OK) << norn_last_error();
  EXPECT_EQ(y, (Floats{12, 0, 34}));
  EXPECT_EQ(z, 6);
}

TEST_P(CApiCustom, FailsTheRunWithItsOwnMessage) {
  Body behaviour;
  operations.add({.name = "fragile", .signature = kLikeOperand},
                 [&](const norn_call& call) { return behaviour(call); });
  const Program tested = program("y = fragile(x)\noutput y");
  Floats y;
  behaviour = [](const norn_call& call) { return std::snprintf(call.error, call.error_size, "out of {handles}"); };
  EXPECT_REFUSED(run(tested, {1}, y), NORN_ERROR_CALLBACK, "'fragile' failed: out of {handles}");
  behaviour = [](const norn_call&) { return -7; };
  EXPECT_REFUSED(run(tested, {1}, y), NORN_ERROR_CALLBACK, "'fragile' failed: its callback returned -7");
  behaviour = [](const norn_call& call) { return std::fill_n(call.error, call.error_size, 'x'), 1; };
  EXPECT_REFUSED(run(tested, {1}, y), NORN_ERROR_CALLBACK, "failed: xxxx");
  EXPECT_TRUE(std::string_view(norn_last_error()).ends_with("xxxx"));
  behaviour = [](const norn_call&) -> int32_t { throw std::runtime_error("thrown"); };
  EXPECT_REFUSED(run(tested, {1}, y), NORN_ERROR_CALLBACK, "'fragile' failed: thrown");
  behaviour = each_element([](float x) { return -x; });
  EXPECT_EQ(result_of(tested, {1}), Floats{-1});
}

TEST_P(CApiCustom, KeepsEveryCallWithEffectsInOrder) {
  float ticks = 0;
  operations.add({.name = "tick", .signature = "() -> (t: f32[1])", .flags = NORN_OPERATION_NONDETERMINISTIC},
                 [&](const norn_call& call) { return at(call.outputs[0], 0) = ++ticks, 0; });
  operations.add({.name = "skip", .signature = "(x: f32[n]) -> ()", .flags = NORN_OPERATION_NONDETERMINISTIC},
                 [&](const norn_call& call) { return ticks += at(call.inputs[0], 0), 0; });
  EXPECT_EQ(result_of(program("a = tick()\nskip(x)\nb = tick()\ny = b * 10 + a\noutput y"), {5}), Floats{71});
}

TEST_P(CApiCustom, HasADerivativeOfAnyOrderAndWithinLoops) {
  const char* derivative =
      "fn ratio(a, b) { return a / b }\n\nfn backward(x, y, dy) {\n  return dy * 3 * ratio(y, x)\n}\n";
  operations.add({.name = "cube", .signature = kLikeOperand, .derivative = derivative},
                 each_element([](float x) { return x * x * x; }));
  EXPECT_EQ(result_of(program("y = grad(sum(cube(x)), x)\noutput y"), {1, 2}), (Floats{3, 12}));
  EXPECT_EQ(result_of(program("y = grad(sum(grad(sum(cube(x)), x)), x)\noutput y"), {1, 2}), (Floats{6, 12}));
  const Program twice = program("fn step(t, a) { return cube(a) }\ny = grad(sum(loop(2, step, [x])), x)\noutput y");
  EXPECT_EQ(result_of(twice, {1, 2}), (Floats{9, 9 * 256}));
}

TEST_P(CApiCustom, ADerivativeCallsOtherOperationsAndPassesOverIntegers) {
  operations.add({.name = "square",
                  .signature = "(x: f32[n], unused: i64[]) -> (y: f32[n], zero: i64[])",
                  .derivative = "fn backward(x, unused, y, zero, dy, dzero) { return twice(x) * dy, 0 }"},
                 [](const norn_call& call) {
                   *static_cast<int64_t*>(call.outputs[1].data) = 0;
                   return each_element([](float x) { return x * x; })(call);
                 });
  operations.add({.name = "twice", .signature = kLikeOperand}, each_element([](float x) { return 2 * x; }));
  EXPECT_EQ(result_of(program("s, zero = square(x, N)\ny = grad(sum(s * 5), x)\noutput y"), {1, 3}), (Floats{10, 30}));
}

TEST_P(CApiCustom, EachRunChecksWhatTheSignatureRequires) {
  operations.add({.name = "even", .signature = "(x: f32[n]) -> (y: f32[n])\nrequire n % 2 == 0"},
                 each_element([](float x) { return x + 1; }));
  operations.add({.name = "four", .signature = "(x: f32[4]) -> (y: f32[4])"}, never_run);
  const Program tested = program("y = even(x)\noutput y");
  Floats y;
  EXPECT_EQ(result_of(tested, {1, 2}), (Floats{2, 3}));
  EXPECT_REFUSED(run(tested, {1, 2, 3}, y), NORN_ERROR_ARGUMENT, "N % 2 == 0 is required (from the signature of even)");
  EXPECT_REFUSED(run(program("y = four(x)\noutput y"), {1, 2}, y), NORN_ERROR_ARGUMENT,
                 "N == 4 is required (from four");
}

TEST(CApiSignature, TakesAnyTypeAndLeadingAxesThatAgree) {
  const Operations operations;
  const char* signature = "(x: T[..., n], w: T[..., max(n, 2), 3]) -> (y: T[..., n + 1])";
  operations.add({.name = "op", .signature = signature}, never_run);
  const auto text = [](const std::string& x, const std::string& w) {
    return "dim B\ninput x: " + x + "\ninput w: " + w + "\ny = op(x, w)\noutput y";
  };
  const Program program = operations.program(text("bf16[B, 7, 4]", "bf16[B, 7, 4, 3]"));
  const norn_signature* own = nullptr;
  ASSERT_EQ(norn_get_signature(program.get(), &own), NORN_OK);
  const norn_entry& y = *own->outputs[0];
  EXPECT_EQ(y.type_code, kDLBfloat);
  EXPECT_EQ(std::vector<std::string>(y.shape, y.shape + y.rank), (std::vector<std::string>{"B", "7", "5"}));
  EXPECT_EQ(operations.try_compile(text("i8[1]", "i8[2, 3]")), NORN_OK) << norn_last_error();

  const auto refuses = [&](const std::string& refused, const char* words) {
    EXPECT_REFUSED(operations.try_compile(refused), NORN_ERROR_FUSION, words);
  };
  refuses(text("f32[4]", "f16[4, 3]"), "operand 'w' must have dtype f32, but has f16\n");
  refuses(text("f32[]", "f32[4, 3]"), "operand 'x' must have rank 1 or more, but has rank 0");
  refuses(text("f32[B, 4]", "f32[4, 3]"), "operand 'w' must have rank 3, but has rank 2");
  refuses(text("f32[4]", "f32[5, 3]"), "axis 0 of operand 'w' has 5 elements, but its size in the signature has 4");
  refuses(text("f32[2, 4]", "f32[1, 4, 3]"), "axis 0 of operand 'w' has 1 elements");
  refuses(kVector + "y = op(x)\noutput y", "<text>:3:5: op: it takes 2 operands, but got 1");
}

TEST(CApiDerivative, IsRefusedByGradWhenItIsMissingOrWrong) {
  const auto refuses = [](const char* derivative, const char* words) {
    const Operations operations;
    operations.add({.name = "op", .signature = kLikeOperand, .derivative = derivative}, never_run);
    EXPECT_REFUSED(operations.try_compile(kVector + "y = grad(sum(op(x)), x)\noutput y"), NORN_ERROR_FUSION, words);
  };
  refuses(nullptr, "op on line 3 has no derivative");
  refuses("fn d(x, y, dy) { return dz }", "<derivative of op>:1:25: unknown name 'dz'\n");
  refuses("fn d(x, y, dy) { return dy, dy }", "gives 2 values for 1 operands");
  refuses("fn d(x, y, dy) { }", "gives 0 values for 1 operands");
  refuses("fn d(x, y, dy) { return f32 }", "a gradient must be");
  refuses("fn d(x, y, dy) { return dy[None] }", "value 1 of the derivative of op");
  refuses("fn d(x, y, dy) { return grad(sum(op(x) * dy), x) }", "it needs itself");
}

struct CApiRegistry : testing::Test {
  norn_status add() const { return norn_registry_add(operations.registry, &operation); }

  int releases = 0;
  Operations operations;
  const norn_operation good{.size = sizeof good,
                            .name = "one",
                            .signature = kLikeOperand,
                            .on_cpu = [](void*, const norn_call* call) { return at(call->outputs[0], 0) = 1, 0; },
                            .user = &releases,
                            .release = [](void* user) { ++*static_cast<int*>(user); }};
  norn_operation operation = good;
};

TEST_F(CApiRegistry, ReleasesDataOnceItsLastUserIsFreed) {
  std::string name = "one", signature = kLikeOperand;
  operation.name = name.c_str(), operation.signature = signature.c_str();
  operation.derivative = "fn d(x, y, dy) { return 0 }";
  ASSERT_EQ(add(), NORN_OK) << norn_last_error();
  std::ranges::fill(name, '?'), std::ranges::fill(signature, '?');
  Program user = operations.program(kVector + "y = one(x)\noutput y");
  const Program other = operations.program(kVector + "y = x + 1\noutput y");
  norn_registry_free(std::exchange(operations.registry, nullptr));
  EXPECT_EQ(result_of(user, {5}), Floats{1});
  EXPECT_EQ(releases, 0);
  user.reset();
  EXPECT_EQ(releases, 1);
}

TEST_F(CApiRegistry, RefusesABadOperationAndLeavesItsDataAlone) {
  const auto refuses = [&](norn_status status, const char* words) {
    EXPECT_REFUSED(add(), status, words);
    operation = good;
  };
  EXPECT_REFUSED(norn_registry_create(nullptr), NORN_ERROR_ARGUMENT, "'registry' must not be null");
  EXPECT_REFUSED(norn_registry_add(nullptr, &good), NORN_ERROR_ARGUMENT, "'registry' must not be null");
  EXPECT_REFUSED(norn_registry_add(operations.registry, nullptr), NORN_ERROR_ARGUMENT, "'operation' must not be null");
  operation.size = 0, refuses(NORN_ERROR_ARGUMENT, "sizeof(norn_operation)");
  operation.flags = 2, refuses(NORN_ERROR_ARGUMENT, "flags 0x2");
  operation.name = nullptr, refuses(NORN_ERROR_ARGUMENT, "has no name");
  operation.signature = nullptr, refuses(NORN_ERROR_ARGUMENT, "'one' has no signature");
  operation.name = "two words", refuses(NORN_ERROR_FUSION, "two words");
  operation.name = "output", refuses(NORN_ERROR_FUSION, "'output' begins a statement");
  operation.on_cpu = nullptr, refuses(NORN_ERROR_FUSION, "'one' has no callback");

  for (const auto& [signature, words] : std::initializer_list<std::pair<const char*, const char*>>{
           {"", "<signature of one>:1:1: expected '('"},
           {"(x: f32[n])", "expected '->' and the results"},
           {"(x: f32[n) -> ()", "unknown name 'n'"},
           {"(x: float32[n]) -> ()", "unknown type 'float32'"},
           {"(x: f32[n]) -> (x: f32[n])", "'x' names two tensors"},
           {"(x: f32[n]) -> (y: f32[m])", "unknown name 'm'"},
           {"(x: f32[n]) -> (y: T[n])", "no operand has the type 'T'"},
           {"(x: f32[n]) -> (y: f32[..., n])", "no operand has '...'"},
           {"(x: f32[n]) -> () x", "expected the end of the line"},
           {"(x: f32[n]) -> ()\ndim m", "expected 'require'"}}) {
    operation.signature = signature, refuses(NORN_ERROR_SYNTAX, words);
  }
  operation.derivative = "", refuses(NORN_ERROR_SYNTAX, "<derivative of one>:1:1: expected 'fn'");
  operation.derivative = "fn d(x, dy) { return dy }", refuses(NORN_ERROR_SYNTAX, "'d' must have 3 parameters");

  ASSERT_EQ(add(), NORN_OK) << norn_last_error();
  refuses(NORN_ERROR_FUSION, "'one' is already registered");
  EXPECT_EQ(releases, 0);
}

TEST_F(CApiRegistry, ReadsOnlyTheStatedSizeOfAStruct) {
  operation.flags = 2;
  operation.size = offsetof(norn_operation, flags);
  ASSERT_EQ(add(), NORN_OK) << norn_last_error();

  const std::string text = kVector + "y = one(x)\noutput y";
  constexpr size_t kReleasedSize = 56;
  static_assert(offsetof(norn_compile_options, registry) == kReleasedSize);
  const norn_compile_options older{.size = kReleasedSize, .registry = operations.registry};
  norn_program* program = nullptr;
  EXPECT_REFUSED(norn_compile(text.data(), text.size(), &older, &program), NORN_ERROR_SYNTAX,
                 "unknown operation 'one'");
  EXPECT_EQ(result_of(compile(kVector + "y = x + 1\noutput y", &older), {1}), Floats{2});
}

TEST_F(CApiRegistry, SaysWhenADeviceHasNoCallback) {
  std::swap(operation.on_cpu, operation.on_cuda);
  ASSERT_EQ(add(), NORN_OK) << norn_last_error();
  Floats y;
  EXPECT_REFUSED(run(operations.program(kVector + "y = one(x)\noutput y", "reference"), {1}, y), NORN_ERROR_CALLBACK,
                 "one: the interpreter needs a cpu callback");
}

}  // namespace
}  // namespace host

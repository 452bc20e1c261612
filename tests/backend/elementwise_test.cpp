// Each elementwise operation and every conversion against the interpreter, on special and random values.
#include "backend/fixture.h"
#include "harness/functions.h"

namespace norn::test {
namespace {

constexpr int kRandomValues = 3001;

/// Operand 0 or 1 of every pair of special values, and then random ones.
Array operand(DType dtype, int which) {
  const std::vector<std::uint64_t>& special = special_bits(dtype);
  Random random(which);
  const std::int64_t pairs = std::ssize(special) * std::ssize(special);
  Array array = random_array(dtype, {pairs + kRandomValues}, random, Fill::wild);
  for (std::int64_t i = 0; i < pairs; ++i)
    array.set_bits(i, special[which == 0 ? i / special.size() : i % special.size()]);
  return array;
}

/// Every pattern of a narrow float, or for a wider one each of those, each tie between two, and the neighbours of the
/// ties.
Array around_narrow(DType narrow, DType dtype) {
  std::vector<std::uint64_t> patterns;
  for (std::uint64_t bits = 0; bits < std::uint64_t{1} << 8 * size_of(narrow); ++bits) {
    const double value = decode(bits, narrow), next = decode(bits + 1, narrow);
    patterns.push_back(dtype == narrow ? bits : encode(value, dtype));
    if (size_of(dtype) < 4 || !std::isfinite(value)) continue;
    const double step = !std::isfinite(next) ? value - decode(bits - 1, narrow) : next - value;
    const std::uint64_t tie = encode(value + step / 2, dtype);
    patterns.insert(patterns.end(), {tie - 1, tie, tie + 1});
  }
  return Array::of_bits(dtype, patterns);
}

/// The host's own processor and, since they convert and round by other instructions, the older ones.
Strings processors(Device device) {
  Strings all = device == Device::cpu() ? processor_levels() : Strings{};
  if (!all.empty()) all.pop_back();
  all.emplace_back();
  return all;
}

/// Evaluates the expressions of the vectors a, b and c in one fusion.
void expect_expressions(Device device, const Strings& expressions, const std::vector<Operand>& operands) {
  std::string text = "dim N\n";
  for (std::size_t i = 0; i < operands.size(); ++i) {
    text += fmt::format("input {}: {}[N]\n", "abc"[i], to_string(operands[i].array.dtype));
  }
  for (std::size_t i = 0; i < expressions.size(); ++i)
    text += fmt::format("y{0} = {1}\noutput y{0}\n", i, expressions[i]);
  const Results expected = run(build(text, Device::reference()), Call{operands});
  for (const std::string& processor : processors(device)) {
    const Results actual = run(build(text, device, {.cpu = processor}), Call{operands});
    for (std::size_t i = 0; i < expressions.size(); ++i) {
      EXPECT_SAME(expected[i], actual[i])
          << expressions[i] << " of " << to_string(operands[0].array.dtype) << " " << processor;
    }
  }
}

Strings applied(const Strings& names, const std::string& arguments) {
  Strings calls;
  for (const std::string& name : names) calls.push_back(name + arguments);
  return calls;
}

Strings operator+(Strings first, const Strings& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

const Strings kOfEveryType =
    applied({"add", "mul", "maximum", "minimum", "eq", "ne", "lt", "le", "gt", "ge", "logical_and", "logical_or"},
            "(a, b)") +
    Strings{"abs(a)", "sign(a)", "logical_not(a)", "where(a > c, b, c)", "clamp(a, b, c)"};
const Strings kOfNumbers = applied({"sub", "floor_div", "mod", "trunc_div", "rem", "pow"}, "(a, b)") +
                           Strings{"neg(a)", "relu(a)", "fma(a, b, c)", "a * b + c", "a // 7", "a % 8"};

TEST_P(Compiled, IntegerOperations) {
  const Strings bitwise{"a & b", "a | b", "a ^ b", "~a"};
  expect_expressions(device(), kOfEveryType + bitwise, {operand(boolean, 0), operand(boolean, 1), operand(boolean, 2)});
  for (const DType dtype : kIntegerTypes) {
    expect_expressions(device(), kOfEveryType + kOfNumbers + bitwise + Strings{"a << b", "a >> b", "a / b"},
                       {operand(dtype, 0), operand(dtype, 1), operand(dtype, 2)});
  }
}

TEST_P(Compiled, FloatOperations) {
  const Strings exact =
      applied({"floor", "ceil", "round", "trunc", "reciprocal", "sqrt", "rsqrt", "isnan", "isinf", "isfinite"}, "(a)");
  for (const DType dtype : {f8e4m3, f16, bf16, f32, f64}) {
    expect_expressions(device(), kOfEveryType + kOfNumbers + exact + Strings{"a / b"},
                       {operand(dtype, 0), operand(dtype, 1), operand(dtype, 2)});
  }
}

TEST_P(Compiled, ElementaryFunctions) {
  const Strings functions = applied(elementary_functions(1), "(a)") + applied(elementary_functions(2), "(a, b)") +
                            Strings{"silu(a)",
                                    "softplus(a)",
                                    "gelu(a)",
                                    "gelu(a, approximate=true)",
                                    "gelu_backward(b, a)",
                                    "gelu_backward(b, a, approximate=true)"};
  for (const DType dtype : {bf16, f32, f64})
    expect_expressions(device(), functions, {operand(dtype, 0), operand(dtype, 1)});
}

TEST_P(Compiled, EveryCast) {
  for (const DType from : kTypes) {
    Strings casts;
    for (const DType to : kTypes) {
      casts.push_back(fmt::format("cast(a, {})", to_string(to)));
      if (size_of(from) == size_of(to) && from != boolean && to != boolean) casts.push_back("bit" + casts.back());
    }
    expect_expressions(device(), casts, {operand(from, 1)});
  }
}

TEST_P(BackEnd, ConvertsEveryNarrowFloatAndEveryTieBetweenTwo) {
  for (const DType narrow : {f16, bf16, f8e4m3, f8e5m2}) {
    for (const auto& [from, to] :
         {std::pair{narrow, f32}, {narrow, f64}, {f32, narrow}, {f64, narrow}, {narrow, narrow == f16 ? bf16 : f16}}) {
      const Array source = around_narrow(narrow, from), expected(to, source.shape, source.numbers());
      const std::string text =
          fmt::format("dim N\ninput x: {}[N]\ny = cast(x, {})\noutput y", to_string(from), to_string(to));
      for (const std::string& processor : processors(device())) {
        EXPECT_SAME(expected, run(program(text, {.cpu = processor}), {source})[0]) << text << "\n" << processor;
      }
    }
  }
}

TEST_P(BackEnd, RoundsAfterEachOperation) {
  // The product is 1 - 2^-26, which rounds to 1: a fused multiply-add would give -2^-26.
  const Program product = program("input a: f32[1]\ninput b: f32[1]\ny = a * b - 1\noutput y");
  EXPECT_SAME(Array(f32, {1}), run(product, {Array(f32, {1}, {1 + 0x1p-13}), Array(f32, {1}, {1 - 0x1p-13})})[0]);
  const Program halves = program("input a: bf16[2]\ny = a + 256 - 256\noutput y");
  EXPECT_SAME(Array(bf16, {2}, {0, 4}), run(halves, {Array(bf16, {2}, {1, 3})})[0]);
}

TEST_P(BackEnd, SignedIntegersCompareWithU64ByValue) {
  const std::vector<std::int64_t> signed_values{INT64_MIN, -1, 0, 1, INT64_MAX};
  const std::vector<std::uint64_t> unsigned_values{0, 1, INT64_MAX, std::uint64_t{1} << 63, UINT64_MAX};
  const auto six = [](const char* a, const char* b) {
    return fmt::format(
        "({0} == {1}) + 2 * ({0} != {1}) + 4 * ({0} < {1}) + 8 * ({0} <= {1}) + 16 * ({0} > {1}) + 32 * ({0} >= {1})",
        a, b);
  };
  const auto expected = [](auto a, auto b) {
    return std::cmp_equal(a, b) ? 1 + 8 + 32 : std::cmp_less(a, b) ? 2 + 4 + 8 : 2 + 16 + 32;
  };
  const auto expect_by_value = [&](const std::string& declarations, const auto& operands_of) {
    const Program tested = program(fmt::format("{}\nforward = {}\nbackward = {}\noutput forward, backward",
                                               declarations, six("s", "u"), six("u", "s")));
    for (const std::int64_t s : signed_values) {
      for (const std::uint64_t u : unsigned_values) {
        const Results results = run(tested, operands_of(s, u));
        EXPECT_EQ(results[0][0], expected(s, u)) << s << " and " << u << " in\n" << declarations;
        EXPECT_EQ(results[1][0], expected(u, s)) << u << " and " << s << " in\n" << declarations;
      }
    }
  };
  const auto tensor = [](DType dtype, auto value) {
    return Array::of_bits(dtype, {static_cast<std::uint64_t>(value)});
  };
  expect_by_value("input s: i64[1]\ninput u: u64[1]",
                  [&](auto s, auto u) { return Call{{tensor(i64, s), tensor(u64, u)}}; });
  expect_by_value("scalar s: i64\ninput u: u64[1]", [&](auto s, auto u) { return Call{{s, tensor(u64, u)}}; });
  expect_by_value("input s: i64[1]\nscalar u: u64", [&](auto s, auto u) { return Call{{tensor(i64, s), u}}; });
  expect_by_value("scalar s: i64\nscalar u: u64", [&](auto s, auto u) { return Call{{s, u}}; });
}

}  // namespace
}  // namespace norn::test

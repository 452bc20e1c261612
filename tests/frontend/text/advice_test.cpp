// What errors say about names that are misspelt, or come from NumPy and PyTorch.
#include "frontend/text/advice.h"

#include <gtest/gtest.h>

#include <sstream>

#include "frontend/ops/table.h"

namespace norn::text {
namespace {

const std::string kOperands = R"(dim n
input x: f32[n, n, n, n]
input indices: i64[n, n, n]
input mask: bool[n]
scalar value: f32
a, b, bins, p, q, weight, low, high = [x, x, x, x, value, value, value, value]
)";

/// The end of the error's first line, from its last semicolon on, or nothing.
std::string advice_for(const std::string& expression) {
  try {
    parse(kOperands + "y = " + expression);
  } catch (const Error& error) {
    const std::string message = error.what(), line = message.substr(0, message.find('\n'));
    return line.substr(std::min(line.rfind(';'), line.size()));
  }
  return "no error";
}

TEST(Advice, NamesTheOperationForAForeignName) {
  const std::pair<const char*, std::string> cases[] = {{"topk", "top_k"},
                                                       {"cat", "concat"},
                                                       {"concatenate", "concat"},
                                                       {"arange", "iota"},
                                                       {"gather", "take_along_axis"},
                                                       {"clip", "clamp"},
                                                       {"randn", "normal"},
                                                       {"index_put_", "scatter"},
                                                       {"arctan2", "atan2"},
                                                       {"stddev", "std"},
                                                       {"add_", "add"}};
  for (const auto& [foreign, ours] : cases)
    EXPECT_EQ(advice_for(foreign + std::string("(x)")), "; did you mean '" + ours + "'?");
  EXPECT_EQ(advice_for("index_add(x)"), R"(; write it as in `scatter(x, indices, values, axis, combine="add")`)");
  EXPECT_EQ(advice_for("log10(x)"), "; write it as in `log(x) / log(10)`");
}

TEST(Advice, NamesTheParameterForAForeignKeyword) {
  const std::pair<const char*, std::string> cases[] = {{"sum(x, dim=0)", "axes"},
                                                       {"softmax(x, dim=0)", "axis"},
                                                       {"flip(x, dims=0)", "axis"},
                                                       {"argmax(x, axes=0)", "axis"},
                                                       {"max(x, keepdim=true)", "keepdims"},
                                                       {"std(x, ddof=1)", "correction"},
                                                       {"clamp(x, min=0)", "low"},
                                                       {"roll(x, shifts=1)", "shift"},
                                                       {"one_hot(indices, num_classes=3)", "count"}};
  for (const auto& [call, ours] : cases) EXPECT_EQ(advice_for(call), "; did you mean '" + ours + "'?") << call;
  EXPECT_EQ(advice_for("exp(x, dim=0)"), "");
}

TEST(Advice, ExplainsAWordThatMeansSomethingElseHere) {
  EXPECT_EQ(advice_for("split(x, 2)"), "; for the parts of a tensor, write x[:n] and x[n:]");
  EXPECT_EQ(advice_for("split(count=2, key=next_key())"), "no error");
  EXPECT_EQ(advice_for("sum(x, axis=None)"),
            "; leave the argument out, or for all axes of a scan or sort, reshape to [-1]");
  EXPECT_EQ(advice_for("scatter(x, 0, indices, x)"), "; PyTorch's is `scatter_along_axis(x, indices, values, axis)`");
  EXPECT_EQ(advice_for("sort(x, stable=true)"), "; every sort is stable");
  EXPECT_EQ(advice_for("digitize(x, bins)"), "; write it as in `searchsorted(bins, x, right=true)`");
}

TEST(Advice, ShowsTheWayOutOfAFirstMistake) {
  EXPECT_EQ(advice_for("1\ninput z: f32[rows]"), "; declare it with `dim rows`");
  EXPECT_EQ(advice_for("cast(x, float32)"), "; did you mean 'f32'?");
  EXPECT_EQ(advice_for("iota(value)"), "; a size that each call gives is declared with `dim`");
  EXPECT_EQ(advice_for("x[value:]"), "; for n elements from a computed position, write x[start + iota(n)]");
  EXPECT_EQ(advice_for("top_k(x, 2)\noutput y"), "; name its items, as in `a, b = ...`");
  EXPECT_EQ(advice_for("randint(0, 2, [3])"), "; write `randint([n], low, high)`");
  EXPECT_EQ(advice_for("randint([1], 2, [3])"), "no error");
}

TEST(Advice, CorrectsSlips) {
  const std::pair<const char*, std::string> cases[] = {{"sofmax(x)", "softmax"},
                                                       {"softma(x)", "softmax"},
                                                       {"epx(x)", "exp"},
                                                       {"LayerNorm(x)", "layer_norm"},
                                                       {"logsoftmax(x)", "log_softmax"},
                                                       {"sqrtt(x)", "sqrt"},
                                                       {"indeces", "indices"},
                                                       {"X", "x"},
                                                       {"PI", "pi"}};
  for (const auto& [typed, meant] : cases) EXPECT_EQ(advice_for(typed), "; did you mean '" + meant + "'?") << typed;
}

TEST(Advice, MakesNoWildGuess) {
  const std::string_view known[] = {"sqrt", "tanh", "lgamma", "layer1"};
  for (const char* name : {"sort", "tan", "gamma", "layer2"}) EXPECT_EQ(suggestion(name, known), "") << name;
  for (const std::string name :
       {"selu", "prelu", "sinc", "erfcx", "expm", "mode", "det", "fft", "svd", "igamma", "softmin", "nanmax", "isin",
        "diag", "cov", "exp10", "unique", "nonzero", "batch_norm"})
    EXPECT_EQ(advice_for(name + "(x)"), "") << name;
  EXPECT_EQ(advice_for("z"), "");
}

TEST(Advice, TranslatesOnlyWhatIsMissingAndOnlyIntoWhatExists) {
  for (const auto& [foreign, ours] : translated_operations()) {
    std::istringstream names{std::string(foreign)};
    for (std::string name; names >> name;)
      EXPECT_EQ(ops::find_operation(name), nullptr) << name << " needs no translation";
    if (ours == "shape" || ops::find_operation(ours)) continue;
    // Vectors suit the scatters, and the other operations want more axes.
    const std::string vectors = "dim n\ninput x: f32[n]\ninput indices: i64[n]\nvalues, axis = [x, 0]\n";
    EXPECT_NO_THROW(parse((ours.starts_with("scatter") ? vectors : kOperands) + "y = " + std::string(ours))) << ours;
  }
}

}  // namespace
}  // namespace norn::text

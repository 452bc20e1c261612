// The names that other libraries use, and the test for a slip in typing.
#include "frontend/text/advice.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "frontend/text/lexer.h"
#include "support/dtype.h"

namespace norn::text {
namespace {

constexpr Translation kOperations[] = {
    // Elementwise.
    {"absolute fabs", "abs"},
    {"subtract", "sub"},
    {"multiply", "mul"},
    {"divide true_divide", "div"},
    {"negative", "neg"},
    {"floor_divide", "floor_div"},
    {"remainder", "mod"},
    {"fmod", "rem"},
    {"power float_power", "pow"},
    {"rint around", "round"},
    {"fix", "trunc"},
    {"sgn", "sign"},
    {"clip", "clamp"},
    {"arcsin", "asin"},
    {"arccos", "acos"},
    {"arctan", "atan"},
    {"arctan2", "atan2"},
    {"arcsinh", "asinh"},
    {"arccosh", "acosh"},
    {"arctanh", "atanh"},
    {"gammaln loggamma", "lgamma"},
    {"psi", "digamma"},
    {"expit", "sigmoid"},
    {"swish", "silu"},
    {"ln", "log"},
    {"equal", "eq"},
    {"not_equal", "ne"},
    {"less", "lt"},
    {"less_equal", "le"},
    {"greater", "gt"},
    {"greater_equal", "ge"},
    {"invert bitwise_invert", "bitwise_not"},
    {"left_shift bitwise_left_shift", "shift_left"},
    {"right_shift bitwise_right_shift", "shift_right"},
    {"astype to type_as half float double short int long", "cast"},
    {"square", "x * x"},
    {"log10", "log(x) / log(10)"},
    {"hypot", "sqrt(a * a + b * b)"},
    {"frac", "x - trunc(x)"},
    {"erfcinv", "erfinv(1 - x)"},
    {"deg2rad radians", "x * (pi / 180)"},
    {"rad2deg degrees", "x * (180 / pi)"},
    {"logit", "log(x) - log1p(-x)"},
    {"logsigmoid log_sigmoid", "-softplus(-x)"},
    {"logaddexp", "logsumexp(stack([a, b]), 0)"},
    {"logical_xor", "cast(a, bool) ^ cast(b, bool)"},
    {"isposinf", "x == inf"},
    {"isneginf", "x == -inf"},
    {"clamp_min", "maximum(x, low)"},
    {"clamp_max", "minimum(x, high)"},
    {"fmax", "where(isnan(b) | (a > b), a, b)"},
    {"fmin", "where(isnan(b) | (a < b), a, b)"},
    {"masked_fill", "where(mask, value, x)"},
    {"nan_to_num", "where(isnan(x), 0, x)"},
    {"lerp", "a + weight * (b - a)"},
    {"leaky_relu", "where(x > 0, x, 0.01 * x)"},
    {"rrelu", "where(x > 0, x, x * uniform(shape(x), low=low, high=high))"},
    {"elu", "where(x > 0, x, expm1(x))"},
    {"relu6", "clamp(x, 0, 6)"},
    {"mish", "x * tanh(softplus(x))"},
    // Factories.
    {"array asarray as_tensor constant", "tensor"},
    {"arange range", "iota"},
    {"zeros", "full([n], 0)"},
    {"ones", "full([n], 1)"},
    {"zeros_like", "full(shape(x), 0)"},
    {"ones_like", "full(shape(x), 1)"},
    {"full_like", "full(shape(x), value)"},
    {"eye identity", "one_hot(iota(n), n)"},
    {"linspace", "low + (high - low) * iota(n) / (n - 1)"},
    {"tril", "where(iota(n)[:, None] >= iota(n), x, 0)"},
    {"triu", "where(iota(n)[:, None] <= iota(n), x, 0)"},
    // Views and indexing.
    {"cat concatenate append hstack vstack", "concat"},
    {"view unflatten", "reshape"},
    {"flatten ravel", "reshape(x, [-1])"},
    {"size", "shape"},
    {"len", "shape(x)[0]"},
    {"numel", "shape(reshape(x, [-1]))[0]"},
    {"expand", "broadcast_to"},
    {"expand_as", "broadcast_to(x, shape(a))"},
    {"expand_dims", "unsqueeze"},
    {"swapaxes swapdims", "transpose"},
    {"moveaxis movedim permute_dims", "permute"},
    {"fliplr flipud", "flip"},
    {"tile repeat", "take(x, iota(2 * n) % n, 0)"},
    {"repeat_interleave", "take(x, iota(2 * n) // 2, 0)"},
    {"narrow chunk array_split tensor_split hsplit vsplit", "slice"},
    {"unbind unstack", "x[0]"},
    {"unfold sliding_window_view", "windows"},
    {"gather take_along_dim", "take_along_axis"},
    {"index_select embedding", "take"},
    {"diff", "x[..., 1:] - x[..., :-1]"},
    // Reductions.
    {"amax", "max"},
    {"amin", "min"},
    {"average", "mean"},
    {"variance", "var"},
    {"stddev stdev", "std"},
    {"norm vector_norm", "sqrt(sum(x * x))"},
    {"count_nonzero", "sum(x != 0)"},
    {"nansum", "sum(where(isnan(x), 0, x))"},
    // Scans, sorts and scatters.
    {"cumulative_sum", "cumsum"},
    {"cumulative_prod", "cumprod"},
    {"topk", "top_k"},
    {"kthvalue partition msort", "sort"},
    {"argpartition", "argsort"},
    {"median", "quantile(x, 0.5)"},
    {"percentile", "quantile(x, q / 100)"},
    {"bucketize", "searchsorted(bins, x)"},
    {"digitize", "searchsorted(bins, x, right=true)"},
    {"index_put index_copy index_fill put", "scatter"},
    {"put_along_axis", "scatter_along_axis"},
    {"index_add add_at segment_sum", R"(scatter(x, indices, values, axis, combine="add"))"},
    {"index_reduce segment_max", R"(scatter(x, indices, values, axis, combine="max"))"},
    {"scatter_add", R"(scatter_along_axis(x, indices, values, axis, combine="add"))"},
    {"scatter_reduce", R"(scatter_along_axis(x, indices, values, axis, combine="max"))"},
    {"bincount histogram histc", R"(scatter(full([n], 0, i64), indices, 1, 0, combine="add"))"},
    // Layers and products.
    {"dot mm bmm mv einsum tensordot", "matmul"},
    {"addmm", "linear"},
    {"outer", "a[:, None] * b"},
    {"conv1d conv2d conv3d convolution", "conv"},
    {"scaled_dot_product_attention sdpa", "attention"},
    {"max_pool1d", "max(windows(x, -1, 2, step=2), -1)"},
    {"avg_pool1d", "mean(windows(x, -1, 2, step=2), -1)"},
    {"max_pool2d", "max(windows(windows(x, 2, 2, step=2), 3, 2, step=2), [-2, -1])"},
    {"avg_pool2d", "mean(windows(windows(x, 2, 2, step=2), 3, 2, step=2), [-2, -1])"},
    {"mse_loss", "mean((a - b) ** 2)"},
    {"cross_entropy", "-mean(take_along_axis(log_softmax(x), unsqueeze(indices, -1), -1))"},
    // Draws.
    {"rand random", "uniform"},
    {"randn standard_normal", "normal"},
    {"rand_like", "uniform(shape(x))"},
    {"randn_like", "normal(shape(x))"},
    {"integers", "randint"},
    {"trunc_normal", "truncated_normal"},
    {"multinomial", "choice"},
    {"randperm", "permutation"},
    {"shuffle", "take(x, permutation(n), 0)"},
    {"standard_gamma", "gamma"},
    {"chisquare chi2", "chi_square"},
    {"standard_t", "student_t"},
    {"standard_cauchy", "cauchy"},
    {"lognormal log_normal", "exp(normal([n]))"},
    {"negative_binomial", "poisson(shape(p), gamma(shape(p), n) * (1 - p) / p)"},
    {"stochastic_round", "stochastic_cast"},
    {"manual_seed default_rng", "philox_key"},
    {"PRNGKey", "threefry_key"},
};

/// The first whose name the operation has is the one that counts.
constexpr Translation kKeywords[] = {
    {"dim dims dimension axes", "axis"},
    {"dim dims dimension", "axes"},
    {"dim0 axis1", "a"},
    {"dim1 axis2", "b"},
    {"keepdim", "keepdims"},
    {"ddof unbiased", "correction"},
    {"input a array", "x"},
    {"tensors arrays src source data", "values"},
    {"index", "indices"},
    {"size sizes newshape", "shape"},
    {"shifts", "shift"},
    {"num_classes num", "count"},
    {"min a_min minval", "low"},
    {"max a_max maxval", "high"},
    {"loc", "mean"},
    {"scale", "std"},
    {"generator rng", "key"},
    {"alpha a", "concentration"},
    {"alpha concentration1", "a"},
    {"beta concentration0", "b"},
    {"lam lambda", "rate"},
    {"n total_count num_samples size", "count"},
    {"prob probs", "p"},
    {"p probs", "weights"},
    {"replacement", "replace"},
    {"reduce accumulate", "combine"},
    {"side", "right"},
    {"attn_mask", "mask"},
    {"is_causal", "causal"},
    {"dropout_p", "dropout"},
    {"fill_value constant_values", "value"},
};

/// What other libraries ask for with a keyword that has no counterpart.
constexpr Translation kRemarks[] = {
    {"stable kind", "every sort is stable"},
    {"largest", "for the smallest, negate the operand"},
    {"sorted", "the result is always sorted"},
};

/// Among shorter names, one changed letter gives another word as often as not: `sort` and `sqrt`, `tan` and `tanh`.
constexpr std::size_t kLettersForOneSlip = 5;
constexpr std::size_t kLettersForTwoSlips = 8;

bool covers(const Translation& translation, std::string_view name) {
  return fmt::format(" {} ", translation.foreign).find(fmt::format(" {} ", name)) != std::string::npos;
}

/// In lower case, and without underscores.
std::string plain(std::string_view name) {
  std::string result;
  for (const char c : name) {
    if (c != '_') result += c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  }
  return result;
}

/// Insertions, deletions, changes and swaps of neighbours.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> older(b.size() + 1), old(b.size() + 1), row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (std::size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + (a[i - 1] != b[j - 1])});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

/// Whether `typed`, which is `distance` edits from `meant`, is more likely a slip than a name of its own.
bool is_slip(std::string_view typed, std::string_view meant, std::size_t distance) {
  if (distance == 0) return true;
  // The start of a longer name is judged by its own length: `isin` is no slip for `isinf`.
  const std::size_t letters = meant.starts_with(typed) ? typed.size() : std::max(typed.size(), meant.size());
  if (distance > (letters < kLettersForTwoSlips ? 1 : 2)) return false;
  if (letters > 2 && std::ranges::is_permutation(typed, meant)) return true;
  // Prefixes, suffixes and numbers make families: `gamma` and `lgamma`, `erfcx` and `erfc`, `layer1` and `layer2`.
  const bool has_suffix = typed.starts_with(meant) && !meant.ends_with(typed.back());
  const auto differing = std::ranges::mismatch(typed, meant).in1;
  const bool has_other_number = differing != typed.end() && *differing >= '0' && *differing <= '9';
  return letters >= kLettersForOneSlip && differing != typed.begin() && !has_suffix && !has_other_number;
}

std::string did_you_mean(std::string_view name) { return fmt::format("; did you mean '{}'?", name); }

}  // namespace

std::span<const Translation> translated_operations() { return kOperations; }

std::string suggestion(std::string_view name, Names known) {
  if (name.size() > 64) return {};
  const std::string typed = plain(name);
  std::vector<std::pair<std::size_t, std::string_view>> slips;
  for (const std::string_view candidate : known) {
    const std::string meant = plain(candidate);
    if (std::max(typed.size(), meant.size()) - std::min(typed.size(), meant.size()) > 2) continue;
    const std::size_t distance = edit_distance(typed, meant);
    if (is_slip(typed, meant, distance)) slips.emplace_back(distance, candidate);
  }
  return slips.empty() ? "" : did_you_mean(std::ranges::min(slips).second);
}

std::string type_advice(std::string_view name) {
  std::vector<std::string> types;
  for (int i = 0; i < kDTypeCount; ++i) types.push_back(to_string(static_cast<DType>(i)));
  // NumPy's names, such as float32 and uint8, are ours with more letters.
  std::string shortened(name.substr(0, name.starts_with("bf") ? 2 : 1));
  shortened += name.substr(std::min(name.find_first_of("0123456789"), name.size()));
  if (name.starts_with("float8_")) shortened = "f8" + std::string(name.substr(7, 4));
  const std::vector<std::string_view> known(types.begin(), types.end());
  return suggestion(std::ranges::count(types, shortened) > 0 ? shortened : name, known);
}

std::string operation_advice(std::string_view name, Names known) {
  // PyTorch's names for working in place end in an underscore.
  if (name.ends_with('_')) name.remove_suffix(1);
  for (const Translation& translation : kOperations) {
    if (!covers(translation, name)) continue;
    if (std::ranges::all_of(translation.ours, is_word)) return did_you_mean(translation.ours);
    return fmt::format("; write it as in `{}`", translation.ours);
  }
  return suggestion(name, known);
}

std::string keyword_advice(std::string_view name, Names parameters) {
  for (const Translation& translation : kKeywords) {
    if (covers(translation, name) && std::ranges::count(parameters, translation.ours) > 0)
      return did_you_mean(translation.ours);
  }
  for (const Translation& remark : kRemarks) {
    if (covers(remark, name)) return fmt::format("; {}", remark.ours);
  }
  return suggestion(name, parameters);
}

}  // namespace norn::text

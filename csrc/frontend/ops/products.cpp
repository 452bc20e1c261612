// Matrix products and convolution, which are views around the primitive `contract`.
#include <algorithm>
#include <numeric>

#include "frontend/ops/matrices.h"
#include "frontend/ops/promote.h"

namespace norn {

using namespace ops;

namespace {

/// As PyTorch's conv1d to conv3d.
constexpr int kMostConvolvedAxes = 3;

struct ProductTypes {
  /// What the primitive takes.
  DType operands;
  DType result;
};

ProductTypes product_types(const Builder& b, const Named& left, const Named& right, std::optional<DType> wanted = {}) {
  const DType first = b.dtype(left.value), second = b.dtype(right.value);
  const DType common = promote(first, second);
  const bool are_bytes = is_integer(common) && byte_width(first) == 1 && byte_width(second) == 1;
  const DType result = wanted.value_or(are_bytes ? i32 : common);
  if (wanted == boolean) refuse("dtype must be a type of numbers, but is bool");
  if (result == boolean) {
    refuse("expected numbers, but {} and {} have type bool; cast one to count the pairs that are both true",
           b.describe(left.value, left.role), b.describe(right.value, right.role));
  }
  if (is_float(common) || is_float(result)) return {common == f64 || result == f64 ? f64 : f32, result};
  // The low bits of a sum of products depend on the operands' low bits alone, and not on their signs.
  if (byte_width(common) == 8 || byte_width(result) == 8) return {i64, result};
  return {first == i8 && second == i8 ? i8 : i32, result};
}

/// [..., M, K] times [..., K, N], not yet rounded. The leading axes of both broadcast to `batch`.
Value multiply(Builder& b, const Value& left, const Value& right, const Shape& batch, DType dtype) {
  const Shape from = b.shape(left), to = b.shape(right);
  const Expr &rows = from.end()[-2], &depth = from.back(), &columns = to.back();

  // The innermost batch axes along which the right operand stays the same become more rows of one product.
  Shape outer = batch, right_outer(to.begin(), to.end() - 2);
  Expr all_rows = rows;
  while (!outer.empty() && (right_outer.empty() || right_outer.back() == 1)) {
    all_rows = outer.back() * all_rows;
    outer.pop_back();
    if (!right_outer.empty()) right_outer.pop_back();
  }
  const Shape right_matrix(to.end() - 2, to.end());
  const Value whole_left = b.expand(b.convert(left, dtype), joined(batch, {rows, depth}));
  const Value first = b.view(whole_left, joined(outer, {all_rows, depth}));
  const Value own_right = b.view(b.convert(right, dtype), joined(right_outer, right_matrix));
  const Value second = b.expand(own_right, joined(outer, right_matrix));
  const Value product = b.emit({.op = Op::contract,
                                .dtype = dtype == i8 ? i32 : dtype,
                                .shape = joined(outer, {all_rows, columns}),
                                .operands = {Builder::node(first), Builder::node(second)}});
  return b.view(product, joined(batch, {rows, columns}));
}

/// `multiply`, where a vector on the left is a row, one on the right is a column, and the result lacks that axis.
Value multiply_any_rank(Builder& b, const Value& left, const Value& right, const Shape& batch, DType dtype) {
  const bool is_row = b.rank(left) == 1, is_column = b.rank(right) == 1;
  Shape shape = batch;
  if (!is_row) shape.push_back(b.shape(left).end()[-2]);
  if (!is_column) shape.push_back(b.shape(right).back());
  const Value first = is_row ? unsqueeze(left, 0) : left, second = is_column ? unsqueeze(right, 1) : right;
  return b.view(multiply(b, first, second, batch, dtype), shape);
}

/// A setting of `conv` for each of `count` axes, from one for each, one for all, or none.
template <class T>
std::vector<T> for_each_axis(const std::vector<T>& given, std::string_view role, int count, const T& fallback) {
  if (given.size() <= 1) return std::vector<T>(count, given.empty() ? fallback : given[0]);
  if (given.size() != count) refuse("{} has {} entries, but the weight has {} spatial axes", role, given.size(), count);
  return given;
}

struct Geometry {
  std::vector<int> stride;
  Dims padding;
  std::vector<int> dilation;
};

/// From x [..., channels, spatial...] to [..., channels, offset in the window..., position...].
Value patches_of(Builder& b, const Named& x, const Named& weight, const Geometry& geometry) {
  const int count = static_cast<int>(geometry.stride.size()), first = b.rank(x.value) - count;
  Value patches = x.value;
  for (int i = 0; i < count; ++i) {
    const int stride = geometry.stride[i], dilation = geometry.dilation[i];
    if (stride < 1) refuse("stride must be at least 1, but is {}", stride);
    if (dilation < 1) refuse("dilation must be at least 1, but is {}", dilation);
    const Expr size = b.shape(weight.value)[2 + i], padding = b.size(geometry.padding[i], "padding");
    const std::string kernel = fmt::format("axis {} of {}", 2 + i, b.describe(weight.value, weight.role));
    b.require({1, Relation::le, size}, kernel + " must not be empty");
    b.require({(size - 1) * dilation + 1, Relation::le, b.shape(x.value)[first + i] + 2 * padding},
              fmt::format("{}, dilated, must fit into axis {} of {}, padded", kernel, first + i,
                          b.describe(x.value, x.role)));
    patches = pad(patches, first + i, b.dim(padding), b.dim(padding));
    patches = windows(patches, first + i, b.dim(size), stride, dilation);
  }
  std::vector<int> order(b.rank(patches));
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + first, order.begin() + first + count, order.end());
  return permute(patches, order);
}

}  // namespace

template <int>
Value matmul(const Value& a, const Value& b, std::optional<DType> dtype) {
  return build("matmul", {a, b, dtype ? Arg(*dtype) : Arg()}, [&](Builder& in) {
    const Named left{a, "the left operand"}, right{b, "the right operand"};
    for (const Named& operand : {left, right}) require_rank(in, operand, 1, "a vector or a matrix");
    const ProductTypes types = product_types(in, left, right, dtype);
    same_size(in, left, -1, right, in.rank(b) == 1 ? -1 : -2);
    const Shape batch = common_batch(in, {left, right}, 2);
    return in.convert(multiply_any_rank(in, a, b, batch, types.operands), types.result);
  });
}
template Value matmul(const Value&, const Value&, std::optional<DType>);

template <int>
Value linear(const Value& x, const Value& weight, const Value& bias) {
  return build("linear", {x, weight, bias}, [&](Builder& b) {
    const Named rows{x, "x"}, matrix{weight, "the weight"};
    require_rank(b, rows, 1, "[..., inputs]");
    if (b.rank(weight) != 2)
      refuse("{} must be [outputs, inputs], but has rank {}", b.titled(weight, "the weight"), b.rank(weight));
    const ProductTypes types = product_types(b, rows, matrix);
    same_size(b, rows, -1, matrix, -1);
    const Value wide = multiply_any_rank(b, x, transpose(weight, 0, 1), common_batch(b, {rows}, 2), types.operands);
    const Value product = b.convert(wide, types.result);
    if (bias.empty()) return product;

    b.fit(bias, b.shape(product), "the bias");
    const Value terms[] = {product, bias};
    const DType dtype = promote(b, terms, Tier::tensor), working = compute_type(dtype);
    const Value unrounded = b.convert(is_narrow_float(types.result) ? wide : product, working);
    return b.convert(b.apply(Op::add, {unrounded, b.convert(bias, working)}), dtype);
  });
}
template Value linear(const Value&, const Value&, const Value&);

template <int>
Value conv(const Value& x, const Value& weight, const std::vector<int>& stride, const Dims& padding,
           const std::vector<int>& dilation, const Dim& groups) {
  return build("conv", {x, weight, stride, padding, dilation, groups}, [&](Builder& b) {
    const std::string image = b.describe(x, "x"), filters = b.describe(weight, "the weight");
    const int count = b.rank(weight) - 2, channel_axis = b.rank(x) - count - 1;
    if (count < 1 || count > kMostConvolvedAxes) {
      refuse("{} must be [outputs, inputs / groups] and 1 to {} spatial axes, but has rank {}", filters,
             kMostConvolvedAxes, b.rank(weight));
    }
    if (channel_axis != 0 && channel_axis != 1) {
      refuse("{} has rank {}, so {} must have that too, or one less without a batch, but has rank {}", filters,
             b.rank(weight), image, b.rank(x));
    }
    const ProductTypes types = product_types(b, {x, "x"}, {weight, "the weight"});
    const Shape from = b.shape(x), kernel = b.shape(weight), batch(from.begin(), from.begin() + channel_axis);
    const Expr group_count = b.integer(groups, "groups");
    b.require({1, Relation::le, group_count}, "groups must be at least 1");
    b.unify(from[channel_axis], group_count * kernel[1], [&] {
      return std::pair(fmt::format("axis {} of {}", channel_axis, image),
                       fmt::format("axis 1 of {}{}", filters, group_count == 1 ? "" : " over all groups"));
    });
    const Expr outputs = exact_quotient(b, kernel[0], group_count, "groups must divide axis 0 of " + filters);

    const Geometry geometry{for_each_axis(stride, "stride", count, 1), for_each_axis(padding, "padding", count, Dim(0)),
                            for_each_axis(dilation, "dilation", count, 1)};
    const Value patches = patches_of(b, {x, "x"}, {weight, "the weight"}, geometry);
    const Shape all = b.shape(patches), positions(all.end() - count, all.end());
    const Expr depth = sym::product(std::span(kernel).subspan(1));
    const Value left = b.view(weight, {group_count, outputs, depth});
    const Value right = b.view(patches, joined(batch, {group_count, depth, sym::product(positions)}));
    const Value product = multiply(b, left, right, joined(batch, {group_count}), types.operands);
    return b.convert(b.view(product, joined(joined(batch, {kernel[0]}), positions)), types.result);
  });
}
template Value conv(const Value&, const Value&, const std::vector<int>&, const Dims&, const std::vector<int>&,
                    const Dim&);

}  // namespace norn

// Host arrays, with conversions that owe nothing to the library's.
#include "harness/array.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>

namespace norn::test {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

int width(DType dtype) { return 8 * static_cast<int>(size_of(dtype)); }
std::uint64_t mask(DType dtype) { return dtype == boolean ? 1 : ~std::uint64_t{0} >> (64 - width(dtype)); }
int fraction_bits(DType dtype) { return dtype == f16 ? 10 : dtype == bf16 ? 7 : dtype == f32 ? 23 : 52; }
int least_exponent(DType half) { return half == f16 ? -14 : -126; }

std::uint64_t encode_half(double value, DType half) {
  const int fraction = fraction_bits(half);
  const std::uint64_t sign = std::signbit(value) ? 0x8000 : 0, infinity = 0x7fff >> fraction << fraction;
  if (!std::isfinite(value)) return sign | infinity | std::uint64_t{std::isnan(value)} << (fraction - 1);
  const int exponent = std::max(std::ilogb(value), least_exponent(half));
  const auto digits = static_cast<std::uint64_t>(std::nearbyint(std::ldexp(std::abs(value), fraction - exponent)));
  return sign | std::min(infinity, (static_cast<std::uint64_t>(exponent - least_exponent(half)) << fraction) + digits);
}

double decode_half(std::uint64_t bits, DType half) {
  const int fraction = fraction_bits(half), field = static_cast<int>((bits & 0x7fff) >> fraction);
  const int digits = static_cast<int>(bits) & ((1 << fraction) - 1);
  const double sign = bits & 0x8000 ? -1 : 1;
  if (field == 0x7fff >> fraction) return digits ? std::nan("") : sign * kInfinity;
  return sign *
         std::ldexp(digits + (field ? 1 << fraction : 0), std::max(field - 1, 0) + least_exponent(half) - fraction);
}

std::vector<std::uint64_t> find_special_bits(DType dtype) {
  std::vector<std::uint64_t> all;
  const std::uint64_t sign = std::uint64_t{1} << (width(dtype) - 1);
  if (is_float(dtype)) {
    const std::uint64_t infinity = encode(kInfinity, dtype), normal = std::uint64_t{1} << fraction_bits(dtype);
    all = {0, 1, normal - 1, normal, infinity - 1, infinity, infinity + 1, infinity + normal / 2};
    for (const double number : {1.5, 2., 2.5, 3., 255.5, 65520., 88.75, 104., 709.9, 1e-8, 1e22, std::numbers::pi}) {
      all.push_back(encode(number, dtype));
    }
    for (const double edge : {0.5, 1., 0x1p7, 0x1p15, 0x1p23, 0x1p31, 0x1p32, 0x1p52, 0x1p63, 0x1p64}) {
      all.insert(all.end(), {encode(edge, dtype) - 1, encode(edge, dtype)});
    }
    for (std::size_t i = all.size(); i-- > 0;) all.push_back(all[i] | sign);
  } else {
    all = {0, 2, 3, 100, 65519, 65520, sign - 1, sign};
    for (const int power : {0, 3, 4, 5, 6, 7, 8, 15, 16, 24, 31, 32, 53}) {
      all.insert(all.end(), {(std::uint64_t{1} << power) - 1, std::uint64_t{1} << power});
    }
    // Just above a tie of bf16, f16 or f32, which a detour through a wider float would round the wrong way.
    for (const int digits : {8, 11, 24}) all.push_back(sign / 2 + (sign / 2 >> digits) + 1);
    for (std::size_t i = all.size(); i-- > 0;) all.push_back(-all[i]);
  }
  for (std::uint64_t& bits : all) bits &= mask(dtype);
  std::ranges::sort(all);
  all.erase(std::unique(all.begin(), all.end()), all.end());
  return all;
}

std::uint64_t random_bits(DType dtype, Random& random, Fill fill) {
  if (dtype == boolean) return random.below(2);
  if (fill == Fill::small) return encode(random.between(is_float(dtype) || is_signed(dtype) ? -4 : 0, 6), dtype);
  if (fill != Fill::ordinary && random.percent(fill == Fill::wild ? 35 : 2)) return random.pick(special_bits(dtype));
  if (fill == Fill::wild && random.percent(50)) return random.next() & mask(dtype);
  if (!is_float(dtype)) return encode(random.between(is_signed(dtype) ? -100 : 0, 100), dtype);
  return encode(6 * random.unit() - 3, dtype);
}

}  // namespace

std::uint64_t encode(double value, DType dtype) {
  if (dtype == f64) return std::bit_cast<std::uint64_t>(value);
  if (dtype == f32) return std::bit_cast<std::uint32_t>(static_cast<float>(value));
  if (is_float(dtype)) return encode_half(value, dtype);
  if (dtype == boolean) return value != 0;
  return (value < 0 ? -static_cast<std::uint64_t>(-value) : static_cast<std::uint64_t>(value)) & mask(dtype);
}

double decode(std::uint64_t bits, DType dtype) {
  if (dtype == f64) return std::bit_cast<double>(bits);
  if (dtype == f32) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  if (is_float(dtype)) return decode_half(bits, dtype);
  const bool negative = is_signed(dtype) && bits >> (width(dtype) - 1);
  return negative ? -static_cast<double>(-bits & mask(dtype)) : static_cast<double>(bits);
}

Array::Array(DType type, Sizes sizes) : dtype(type), shape(std::move(sizes)) {
  std::size_t total = size_of(dtype);
  for (const std::int64_t size : shape) total *= size;
  bytes.resize(total);
}

Array::Array(DType type, Sizes sizes, const Numbers& numbers) : Array(type, std::move(sizes)) {
  for (std::int64_t i = 0; i < count(); ++i) set(i, numbers[i % numbers.size()]);
}

Array Array::of_bits(DType type, const std::vector<std::uint64_t>& patterns) {
  Array array(type, {std::ssize(patterns)});
  for (std::size_t i = 0; i < patterns.size(); ++i) array.set_bits(i, patterns[i]);
  return array;
}

Array Array::counting(DType type, Sizes sizes) {
  Array array(type, std::move(sizes));
  for (std::int64_t i = 0; i < array.count(); ++i) array.set(i, i);
  return array;
}

Array Array::copy_of(const TensorView& view, Stream stream) {
  Array array(view.dtype, Sizes(view.shape().begin(), view.shape().end()));
  std::copy_n(Tensor::copy_of(view, Device::cpu(), stream).data<char>(), array.bytes.size(), array.bytes.data());
  return array;
}

std::uint64_t Array::bits(std::int64_t i) const {
  std::uint64_t pattern = 0;
  const std::size_t size = size_of(dtype);
  std::memcpy(&pattern, &bytes.at(i * size), size);
  return pattern;
}

void Array::set_bits(std::int64_t i, std::uint64_t pattern) {
  const std::size_t size = size_of(dtype);
  std::memcpy(&bytes.at(i * size), &pattern, size);
}

Numbers Array::numbers() const {
  Numbers all(count());
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = (*this)[i];
  return all;
}

Array Array::part(std::int64_t first, std::int64_t rows) const {
  Sizes sizes = shape;
  sizes[0] = rows;
  Array result(dtype, sizes);
  std::copy_n(bytes.begin() + first * (std::ssize(bytes) / shape[0]), result.bytes.size(), result.bytes.begin());
  return result;
}

const std::vector<std::uint64_t>& special_bits(DType dtype) {
  static const auto table = [] {
    std::vector<std::vector<std::uint64_t>> all;
    for (const DType each : kTypes) all.push_back(find_special_bits(each));
    return all;
  }();
  return table[static_cast<int>(dtype)];
}

Array random_array(DType dtype, const Sizes& shape, Random& random, Fill fill) {
  Array array(dtype, shape);
  for (std::int64_t i = 0, count = array.count(); i < count; ++i) array.set_bits(i, random_bits(dtype, random, fill));
  return array;
}

std::string difference(const Array& expected, const Array& actual) {
  const auto type = [](const Array& array) { return fmt::format("{}{}", to_string(array.dtype), array.shape); };
  if (expected.dtype != actual.dtype || expected.shape != actual.shape) {
    return fmt::format("expected {}, but got {}", type(expected), type(actual));
  }
  if (expected.bytes == actual.bytes) return {};
  std::int64_t first = 0, wrong = 0;
  for (std::int64_t i = expected.count(); i-- > 0;) {
    if (expected.bits(i) == actual.bits(i) || (std::isnan(expected[i]) && std::isnan(actual[i]))) continue;
    first = i;
    ++wrong;
  }
  if (wrong == 0) return {};
  return fmt::format("{} elements of {} differ; number {} should be {} ({:#x}), but is {} ({:#x})", wrong,
                     type(expected), first, expected[first], expected.bits(first), actual[first], actual.bits(first));
}

}  // namespace norn::test

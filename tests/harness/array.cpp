// Host arrays, with conversions that owe nothing to the library's.
#include "harness/array.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <map>
#include <numbers>

namespace norn::test {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

int width(DType dtype) { return 8 * static_cast<int>(size_of(dtype)); }
std::uint64_t mask(DType dtype) { return dtype == boolean ? 1 : ~std::uint64_t{0} >> (64 - width(dtype)); }
int fraction_bits(DType dtype) {
  static const std::map<DType, int> bits{{f8e5m2, 2}, {f8e4m3, 3}, {bf16, 7}, {f16, 10}, {f32, 23}, {f64, 52}};
  return bits.at(dtype);
}
int least_exponent(DType narrow) { return narrow == bf16 ? -126 : narrow == f8e4m3 ? -6 : -14; }

/// What too large a magnitude gives: infinity, or the greatest number of the type that has none. NaNs lie above it.
std::uint64_t overflow_bits(DType narrow) {
  return narrow == f8e4m3 ? 0x7e : mask(narrow) / 2 >> fraction_bits(narrow) << fraction_bits(narrow);
}

std::uint64_t encode_narrow(double value, DType narrow) {
  const int fraction = fraction_bits(narrow);
  const std::uint64_t sign = std::signbit(value) ? mask(narrow) / 2 + 1 : 0, overflow = overflow_bits(narrow);
  if (std::isnan(value)) return sign | overflow | (width(narrow) == 8 ? 3 : std::uint64_t{1} << (fraction - 1));
  if (std::isinf(value)) return sign | overflow;
  const int exponent = std::max(std::ilogb(value), least_exponent(narrow));
  const auto digits = static_cast<std::uint64_t>(std::nearbyint(std::ldexp(std::abs(value), fraction - exponent)));
  return sign |
         std::min(overflow, (static_cast<std::uint64_t>(exponent - least_exponent(narrow)) << fraction) + digits);
}

double decode_narrow(std::uint64_t bits, DType narrow) {
  const std::uint64_t magnitude = bits & mask(narrow) / 2;
  const int fraction = fraction_bits(narrow), field = static_cast<int>(magnitude >> fraction);
  const int digits = static_cast<int>(bits) & ((1 << fraction) - 1);
  const double sign = magnitude == bits ? 1 : -1;
  if (magnitude > overflow_bits(narrow)) return std::nan("");
  if (magnitude == overflow_bits(narrow) && narrow != f8e4m3) return sign * kInfinity;
  return sign *
         std::ldexp(digits + (field ? 1 << fraction : 0), std::max(field - 1, 0) + least_exponent(narrow) - fraction);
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
    // Just above a tie of a float type, which a detour through a wider float would round the wrong way.
    for (const int digits : {3, 4, 8, 11, 24}) all.push_back(sign / 2 + (sign / 2 >> digits) + 1);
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
  if (is_float(dtype)) return encode_narrow(value, dtype);
  if (dtype == boolean) return value != 0;
  return (value < 0 ? -static_cast<std::uint64_t>(-value) : static_cast<std::uint64_t>(value)) & mask(dtype);
}

double decode(std::uint64_t bits, DType dtype) {
  if (dtype == f64) return std::bit_cast<double>(bits);
  if (dtype == f32) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  if (is_float(dtype)) return decode_narrow(bits, dtype);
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

// Row-major values on the host: how tests state arguments and compare results.
#pragma once

#include <norn/tensor.h>

#include <array>
#include <string>
#include <vector>

#include "harness/random.h"

namespace norn::test {

using Sizes = std::vector<std::int64_t>;
using Numbers = std::vector<double>;

inline constexpr std::array kTypes{boolean, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64, f8e4m3, f8e5m2};
inline constexpr std::array kIntegerTypes{i8, i16, i32, i64, u8, u16, u32, u64};
/// The floats of 16 bits or more.
inline constexpr std::array kFloatTypes{f16, bf16, f32, f64};
inline constexpr std::array kEightBitFloatTypes{f8e4m3, f8e5m2};

inline bool is_float(DType dtype) { return dtype >= f16; }
inline bool is_signed(DType dtype) { return dtype >= i8 && dtype <= i64; }
inline bool is_integer(DType dtype) { return dtype >= i8 && dtype <= u64; }

/// The bits of the float nearest to `value`, with ties to even, or of the integer that it truncates to.
std::uint64_t encode(double value, DType dtype);
double decode(std::uint64_t bits, DType dtype);

struct Array {
  Array() = default;
  /// Zeros.
  Array(DType type, Sizes sizes);
  /// `numbers`, repeated until the array is full.
  Array(DType type, Sizes sizes, const Numbers& numbers);
  static Array of_bits(DType type, const std::vector<std::uint64_t>& patterns);
  /// 0, 1, 2, ...
  static Array counting(DType type, Sizes sizes);
  static Array copy_of(const TensorView& view, Stream stream = nullptr);

  std::int64_t count() const { return static_cast<std::int64_t>(bytes.size() / size_of(dtype)); }
  std::uint64_t bits(std::int64_t i) const;
  void set_bits(std::int64_t i, std::uint64_t pattern);
  double operator[](std::int64_t i) const { return decode(bits(i), dtype); }
  void set(std::int64_t i, double value) { set_bits(i, encode(value, dtype)); }
  Numbers numbers() const;
  /// `rows` entries of the first axis, from `first` on.
  Array part(std::int64_t first, std::int64_t rows) const;
  TensorView view() const { return {bytes.data(), dtype, shape}; }

  DType dtype = f32;
  Sizes shape;
  std::vector<char> bytes;
};

enum class Fill : std::uint8_t {
  ordinary,   ///< Finite numbers of moderate size, whose sums depend on their order.
  small,      ///< A few small integers, which tie and serve as indices.
  sprinkled,  ///< Ordinary numbers with a special value here and there.
  wild,       ///< Special values, any bit patterns and ordinary numbers.
};

/// The type's zeros, limits, infinities, NaNs, denormals, and the numbers at which conversions change their course.
const std::vector<std::uint64_t>& special_bits(DType dtype);
Array random_array(DType dtype, const Sizes& shape, Random& random, Fill fill = Fill::ordinary);

/// Empty when the types, the shapes and all bits are equal, but for a NaN's sign and payload.
std::string difference(const Array& expected, const Array& actual);

}  // namespace norn::test

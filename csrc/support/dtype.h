// Facts about element types.
#pragma once

#include <norn/types.h>

namespace norn {

/// One element of any type: its bit pattern, zero-extended. A bool is 0 or 1.
using Bits = std::uint64_t;

inline constexpr int kDTypeCount = static_cast<int>(f8e5m2) + 1;

inline constexpr int kByteWidths[kDTypeCount] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 1, 1};
constexpr int byte_width(DType t) { return kByteWidths[static_cast<int>(t)]; }
constexpr int bit_width(DType t) { return 8 * byte_width(t); }

constexpr bool is_signed(DType t) { return t >= i8 && t <= i64; }
constexpr bool is_unsigned(DType t) { return t >= u8 && t <= u64; }
constexpr bool is_integer(DType t) { return is_signed(t) || is_unsigned(t); }
constexpr bool is_float(DType t) { return t != boolean && !is_integer(t); }
/// Whether it is a float of 8 or 16 bits. These are only stored: they compute as f32.
constexpr bool is_narrow_float(DType t) { return is_float(t) && byte_width(t) < byte_width(f32); }

/// The stored bits of a float's significand.
constexpr int fraction_bits(DType t) {
  switch (t) {
    case f8e5m2: return 2;
    case f8e4m3: return 3;
    case bf16: return 7;
    case f16: return 10;
    default: return t == f32 ? 23 : 52;
  }
}
/// The least normal number of a float type is 2 to this power.
constexpr int least_exponent(DType t) { return 2 - (1 << (bit_width(t) - fraction_bits(t) - 2)); }
/// The greatest finite number of a float type. Above it comes infinity, but in f8e4m3, which has none, NaN.
constexpr Bits greatest_float(DType t) {
  const Bits all_but_sign = (Bits{1} << (bit_width(t) - 1)) - 1;
  return all_but_sign - (t == f8e4m3 ? 1 : Bits{1} << fraction_bits(t));
}

constexpr DType unsigned_type(int bytes) { return bytes == 1 ? u8 : bytes == 2 ? u16 : bytes == 4 ? u32 : u64; }
constexpr DType signed_type(int bytes) { return bytes == 1 ? i8 : bytes == 2 ? i16 : bytes == 4 ? i32 : i64; }

/// The low bits of `bits` that an element of `t` holds.
constexpr Bits truncate(Bits bits, DType t) { return bits & (t == boolean ? 1 : ~Bits{0} >> (64 - bit_width(t))); }

/// The value of an integer or bool element; a u64 wraps.
constexpr std::int64_t to_int64(Bits bits, DType t) {
  const int unused = is_signed(t) ? 64 - bit_width(t) : 0;
  return static_cast<std::int64_t>(bits << unused) >> unused;
}

}  // namespace norn

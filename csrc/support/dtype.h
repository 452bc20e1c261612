// Facts about element types.
#pragma once

#include <norn/types.h>

namespace norn {

/// One element of any type: its bit pattern, zero-extended. A bool is 0 or 1.
using Bits = std::uint64_t;

inline constexpr int kDTypeCount = 13;

constexpr bool is_float(DType t) { return t >= f16; }
constexpr bool is_half(DType t) { return t == f16 || t == bf16; }
constexpr bool is_signed(DType t) { return t >= i8 && t <= i64; }
constexpr bool is_unsigned(DType t) { return t >= u8 && t <= u64; }
constexpr bool is_integer(DType t) { return is_signed(t) || is_unsigned(t); }

inline constexpr int kByteWidths[kDTypeCount] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8};
constexpr int byte_width(DType t) { return kByteWidths[static_cast<int>(t)]; }
constexpr int bit_width(DType t) { return 8 * byte_width(t); }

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

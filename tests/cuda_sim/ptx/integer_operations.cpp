// PTX's integer, bit and predicate instructions. One function serves every width, through Mode::extend.
#include <bit>

#include "ptx/operations.h"

namespace sim {
namespace {

u32 low(u64 value) { return static_cast<u32>(value); }
int64_t as_signed(u64 value) { return static_cast<int64_t>(value); }
u64 ones(u64 count) { return count >= 64 ? ~u64{0} : (u64{1} << count) - 1; }
bool less(u64 a, u64 b, const Mode& m) { return ((a & m.mask) ^ m.sign) < ((b & m.mask) ^ m.sign); }
bool is_negative(u64 a, const Mode& m) { return (a & m.sign) != 0; }
u64 minimum(u64 a, u64 b, const Mode& m) { return less(a, b, m) ? a : b; }
u64 maximum(u64 a, u64 b, const Mode& m) { return less(a, b, m) ? b : a; }
u64 pair(u64 lower, u64 upper) { return (lower & 0xffff) | upper << 16; }
u64 clamp_to_s32(u64 value) { return std::clamp<int64_t>(as_signed(value), INT32_MIN, INT32_MAX); }

u64 multiply_high_64(u64 a, u64 b, const Mode& m) {
  const u64 high = static_cast<u64>(static_cast<__uint128_t>(a) * b >> 64);
  return high - (is_negative(a, m) ? b : 0) - (is_negative(b, m) ? a : 0);
}

u64 extend_24(u64 value, const Mode& m) { return ((value & 0xffffff) ^ m.sign >> 8) - (m.sign >> 8); }

// The ISA leaves division by zero to the machine.
u64 divide(u64 a, u64 b, const Mode& m) {
  if (b == 0) return ~u64{0};
  if (!m.sign) return a / b;
  return as_signed(b) == -1 ? -a : as_signed(a) / as_signed(b);
}

u64 remainder(u64 a, u64 b, const Mode& m) { return b == 0 ? ~u64{0} : a - divide(a, b, m) * b; }

u64 shift_right(u64 a, u64 count, const Mode& m) {
  const u64 fill = is_negative(a, m) ? ~u64{0} : 0;
  return (count > 63 ? 0 : (m.extend(a) ^ fill) >> (count & 63)) ^ fill;
}

u64 funnel_count(u64 count, const Mode& m) { return m.option ? std::min(low(count), 32u) : count & 31; }

u64 extract_field(u64 a, u64 position, u64 length, const Mode& m) {
  if (length == 0) return 0;
  const u64 field = shift_right(a, position, m) & ones(length);
  return m.sign && length < 64 && field >> (length - 1) ? field | ~ones(length) : field;
}

u64 insert_field(u64 field, u64 base, u64 position, u64 length) {
  if (position > 63) return base;
  const u64 mask = ones(length) << position;
  return (base & ~mask) | (field << position & mask);
}

u64 find_top_bit(u64 a, const Mode& m) {
  const u64 bits = (is_negative(a, m) ? ~a : a) & m.mask;
  if (bits == 0) return 0xffffffff;
  const int position = 63 - std::countl_zero(bits);
  return m.option ? m.type.bits - 1 - position : position;
}

u64 reverse_bits(u64 a, const Mode& m) {
  a = __builtin_bswap64(a);
  a = (a & 0x0f0f0f0f0f0f0f0f) << 4 | (a >> 4 & 0x0f0f0f0f0f0f0f0f);
  a = (a & 0x3333333333333333) << 2 | (a >> 2 & 0x3333333333333333);
  a = (a & 0x5555555555555555) << 1 | (a >> 1 & 0x5555555555555555);
  return a >> (64 - m.type.bits);
}

u64 permute(u64 a, u64 b, u64 selectors) {
  const u64 bytes = low(a) | b << 32;
  const auto pick = [&](int index) {
    const u64 selector = selectors >> 4 * index, byte = bytes >> 8 * (selector & 7) & 255;
    return (selector & 8 ? -(byte >> 7) & 255 : byte) << 8 * index;
  };
  return pick(0) | pick(1) | pick(2) | pick(3);
}

u64 look_up(u64 a, u64 b, u64 c, u64 table) {
  u64 result = 0;
  for (int row = 0; row < 8; ++row) {
    result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c) & -(table >> row & 1);
  }
  return result;
}

// The `terms` equal parts of a, by as many of b's low bytes. The opcode's first type, Mode::result, tells whether a's
// parts have signs.
u64 dot_with_bytes(u64 a, u64 b, int terms, const Mode& m) {
  const auto part = [](u64 word, int index, int bits, Type type) {
    const u64 sign = type.kind == Type::kSigned ? u64{1} << (bits - 1) : 0;
    return ((word >> bits * index & ones(bits)) ^ sign) - sign;
  };
  u64 sum = 0;
  for (int i = 0; i < terms; ++i) sum += part(a, i, 32 / terms, m.result) * part(b, i, 8, m.type);
  return sum;
}

Operation multiplication(Opcode& opcode, const Mode& mode, size_t sources) {
  const int part = opcode.take_one_of({"lo", "hi", "wide"}), bits = mode.type.bits;
  if (part < 0 || (part == 2 && bits == 64)) return {};
  if (opcode.name.ends_with("24")) {
    if (part == 0) return {LANES(extend_24(a, m) * extend_24(b, m) + c), sources};
    return {LANES((extend_24(a, m) * extend_24(b, m) >> 16) + c), sources};
  }
  if (part == 0) return {bits == 64 ? LANES(a * b + c) : LANES(low(a) * low(b) + c), sources};
  if (part == 2) return {LANES(m.extend(a) * m.extend(b) + c), sources};
  if (bits == 64) return {LANES(multiply_high_64(a, b, m) + c), sources};
  return {LANES((m.extend(a) * m.extend(b) >> m.type.bits) + c), sources};
}

Operation packed_operation(std::string_view name) {
  if (name == "add") return {LANES(pair(a + b, (a >> 16) + (b >> 16))), 2};
  if (name == "min") return {LANES(pair(minimum(a, b, m), minimum(a >> 16, b >> 16, m))), 2};
  if (name == "max") return {LANES(pair(maximum(a, b, m), maximum(a >> 16, b >> 16, m))), 2};
  return {};
}

Operation bit_operation(Opcode& opcode, Mode& mode) {
  const std::string_view name = opcode.name;
  if (name == "and") return {LANES(a & b), 2};
  if (name == "or") return {LANES(a | b), 2};
  if (name == "xor") return {LANES(a ^ b), 2};
  if (name == "not") return {LANES(~a), 1};
  if (name == "cnot") return {LANES((a & m.mask) == 0), 1};
  if (name == "lop3") return {LANES(look_up(a, b, c, d)), 4};
  if (name == "shl") return {LANES((b & 0xffffffc0) != 0 ? 0 : a << (b & 63)), 2};
  if (name == "shr") return {LANES(shift_right(a, b & 0xffffffff, m)), 2};
  if (name == "popc") return {LANES(std::popcount(a & m.mask)), 1};
  if (name == "clz") return {LANES(std::countl_zero(a & m.mask) - (64 - m.type.bits)), 1};
  if (name == "brev") return {LANES(reverse_bits(a, m)), 1};
  if (name == "bfe") return {LANES(extract_field(a, b & 255, c & 255, m)), 3};
  if (name == "bfi") return {LANES(insert_field(a, b, c & 255, d & 255)), 4};
  if (name == "prmt") return {LANES(permute(a, b, c)), 3};
  if (name == "bfind") {
    mode.option = opcode.take("shiftamt");
    return {LANES(find_top_bit(a, m)), 1};
  }
  const int clamps = opcode.take_one_of({"wrap", "clamp"});
  if (clamps < 0) return {};
  mode.option = clamps;
  if (name == "shf" && opcode.take("l")) return {LANES((low(a) | b << 32) << funnel_count(c, m) >> 32), 3};
  if (name == "shf" && opcode.take("r")) return {LANES((low(a) | b << 32) >> funnel_count(c, m)), 3};
  if (name == "bmsk") return {LANES(ones(funnel_count(b, m)) << funnel_count(a, m)), 2};
  if (name == "szext") return {LANES(extract_field(a, 0, funnel_count(b, m), m)), 2};
  return {};
}

}  // namespace

Operation integer_operation(Opcode& opcode, Mode& mode) {
  const std::string_view name = opcode.name;
  if (mode.type.packed) return packed_operation(name);
  if (mode.sign == 0x80000000 && (name == "add" || name == "sub") && opcode.take("sat")) {
    if (name == "add") return {LANES(clamp_to_s32(m.extend(a) + m.extend(b))), 2};
    return {LANES(clamp_to_s32(m.extend(a) - m.extend(b))), 2};
  }
  if (name == "add") return {LANES(a + b), 2};
  if (name == "sub") return {LANES(a - b), 2};
  if (name == "mul" || name == "mul24") return multiplication(opcode, mode, 2);
  if (name == "mad" || name == "mad24") return multiplication(opcode, mode, 3);
  if (name == "dp4a") return {LANES(dot_with_bytes(a, b, 4, m) + c), 3};
  if (name == "dp2a" && opcode.take("lo")) return {LANES(dot_with_bytes(a, b, 2, m) + c), 3};
  if (name == "dp2a" && opcode.take("hi")) return {LANES(dot_with_bytes(a, b >> 16, 2, m) + c), 3};
  if (name == "div") return {LANES(divide(m.extend(a), m.extend(b), m)), 2};
  if (name == "rem") return {LANES(remainder(m.extend(a), m.extend(b), m)), 2};
  if (name == "neg") return {LANES(-a), 1};
  if (name == "abs") return {LANES(is_negative(a, m) ? -a : a), 1};
  if (name == "min") return {LANES(minimum(a, b, m)), 2};
  if (name == "max") return {LANES(maximum(a, b, m)), 2};
  if (name == "sad") return {LANES(maximum(a, b, m) - minimum(a, b, m) + c), 3};
  return bit_operation(opcode, mode);
}

}  // namespace sim

// Conversions between PTX's number formats, exact in every rounding mode.
#include "ptx/numbers.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace sim {
namespace {

int fraction_bits(Type type) {
  if (type.kind == Type::kBrainFloat) return 7;
  return type.bits == 16 ? 10 : type.bits == 32 ? 23 : 52;
}

u64 sign_bit(Type type) { return u64{1} << (type.bits - 1); }
u64 infinity(Type type) { return sign_bit(type) - (u64{1} << fraction_bits(type)); }

// Rounds magnitude * 2^exponent.
u64 round_scaled(bool negative, u64 magnitude, int exponent, Type type, Rounding rounding) {
  const u64 sign = negative ? sign_bit(type) : 0;
  if (magnitude == 0) return sign;
  const int fraction = fraction_bits(type), bias = (1 << (type.bits - fraction - 2)) - 1;
  const int top = std::max(exponent + 63 - std::countl_zero(magnitude), 1 - bias);
  const int dropped = top - fraction - exponent;
  const bool away = rounding == (negative ? Rounding::kDown : Rounding::kUp);
  u64 kept;
  if (dropped <= 0) {
    kept = magnitude << -dropped;
  } else if (dropped >= 64) {  // only a double's 53 bits get here, so less than half is dropped
    kept = away;
  } else {
    const u64 half = u64{1} << (dropped - 1), rest = magnitude & (2 * half - 1);
    kept = magnitude >> dropped;
    kept += rounding == Rounding::kNearest ? rest + (kept & 1) > half : away && rest != 0;
  }
  // The leading one of `kept` adds itself to the exponent field, and so does a carry out of the fraction.
  const u64 bits = (static_cast<u64>(top + bias - 1) << fraction) + kept;
  if (bits < infinity(type)) return sign | bits;
  return sign | (infinity(type) - (rounding == Rounding::kNearest || away ? 0 : 1));
}

double round_to_integer(double value, Rounding rounding) {
  switch (rounding) {
    case Rounding::kNearest: return std::nearbyint(value);
    case Rounding::kTowardZero: return std::trunc(value);
    case Rounding::kDown: return std::floor(value);
    default: return std::ceil(value);
  }
}

u64 largest(Type type) { return type.mask() - type.sign(); }

u64 float_to_integer(double value, Type from, Type to) {
  if (std::isnan(value)) return from.bits == 64 || to.bits == 64 ? sign_bit(to) : 0;
  if (value >= static_cast<double>(largest(to))) return largest(to);
  if (value <= -static_cast<double>(to.sign())) return -to.sign();
  return value < 0 ? static_cast<u64>(static_cast<int64_t>(value)) : static_cast<u64>(value);
}

}  // namespace

double decode(u64 bits, Type type) {
  if (type.bits == 64) return std::bit_cast<double>(bits);
  if (type.bits == 32) return std::bit_cast<float>(static_cast<u32>(bits));
  if (type.kind == Type::kBrainFloat) return std::bit_cast<float>(static_cast<u32>(bits << 16));
  const u64 exponent = bits >> 10 & 31, fraction = bits & 1023;
  if (exponent == 31 && fraction != 0) return std::bit_cast<double>(~u64{0} >> 1);
  const double magnitude = exponent == 0    ? static_cast<double>(fraction) * 0x1p-24
                           : exponent == 31 ? HUGE_VAL
                                            : std::bit_cast<double>((exponent + 1008) << 52 | fraction << 42);
  return bits & 0x8000 ? -magnitude : magnitude;
}

u64 encode(double value, Type type, Rounding rounding) {
  const u64 bits = std::bit_cast<u64>(value);
  if (type.bits == 64) return bits;
  if (std::isnan(value)) return sign_bit(type) - 1;
  if (std::isinf(value)) return infinity(type) | (value < 0 ? sign_bit(type) : 0);
  const int exponent = static_cast<int>(bits >> 52 & 2047);
  const u64 magnitude = (bits & ((u64{1} << 52) - 1)) | u64{exponent != 0} << 52;
  return round_scaled(bits >> 63, magnitude, std::max(exponent, 1) - 1075, type, rounding);
}

u64 flush_subnormal(u64 bits, Type type) { return bits & infinity(type) ? bits : bits & sign_bit(type); }

u64 finish(double value, Type type, Rounding rounding, bool saturate, bool flush) {
  if (saturate) value = value > 0 ? std::min(value, 1.0) : 0.0;
  const u64 bits = encode(value, type, rounding);
  return flush ? flush_subnormal(bits, type) : bits;
}

double fma_to_odd(double a, double b, double c) {
  const double product = a * b, sum = product + c, from_c = sum - product;
  const double error = (product - (sum - from_c)) + (c - from_c);
  if (!std::isfinite(sum) || error == 0 || std::bit_cast<u64>(sum) & 1) return sum;
  return std::nextafter(sum, std::copysign(HUGE_VAL, error));
}

u64 convert(u64 bits, const Mode& mode) {
  const Type from = mode.type, to = mode.result;
  if (from.is_float()) {
    double value = decode(mode.flush && from.bits == 32 ? flush_subnormal(bits, from) : bits, from);
    if (mode.option) value = round_to_integer(value, mode.rounding);
    if (!to.is_float()) return float_to_integer(value, from, to);
    return finish(value, to, mode.rounding, mode.saturate, mode.flush && to.bits == 32);
  }
  const u64 value = mode.extend(bits);
  const bool negative = mode.sign && value >> 63;
  if (!to.is_float()) return negative ? -std::min(-value, to.sign()) : std::min(value, largest(to));
  if (mode.saturate) return encode(negative || value == 0 ? 0 : 1, to, mode.rounding);
  return round_scaled(negative, negative ? -value : value, 0, to, mode.rounding);
}

}  // namespace sim

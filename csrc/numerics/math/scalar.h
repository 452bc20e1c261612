// The value type on which generic numeric code runs on the host, and the contract for such code.
//
// A generic function is `template <template <class> class V, class T> V<T> f(V<T> x)`. V is Scalar here and
// lower::Traced in a kernel, where a value is a vector of lanes and a call records instructions. T is bool, float,
// double, or a 32- or 64-bit integer. Generic code uses only what this file offers, finds it by argument-dependent
// lookup, and never branches on a value.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>

namespace norn::math {

template <class T>
struct Scalar {
  T value{};
  Scalar() = default;
  Scalar(T constant) : value(constant) {}

  // Integers wrap. `/` is for floats, and `/` and `%` for unsigned integers with a divisor that is never zero.
  friend Scalar operator+(Scalar a, Scalar b) { return static_cast<T>(a.wrapping() + b.wrapping()); }
  friend Scalar operator-(Scalar a, Scalar b) { return static_cast<T>(a.wrapping() - b.wrapping()); }
  friend Scalar operator*(Scalar a, Scalar b) { return static_cast<T>(a.wrapping() * b.wrapping()); }
  friend Scalar operator-(Scalar a) { return static_cast<T>(-a.wrapping()); }
  friend Scalar operator/(Scalar a, Scalar b) { return a.value / b.value; }
  friend Scalar operator%(Scalar a, Scalar b) { return a.value % b.value; }
  friend Scalar operator&(Scalar a, Scalar b) { return static_cast<T>(a.value & b.value); }
  friend Scalar operator|(Scalar a, Scalar b) { return static_cast<T>(a.value | b.value); }
  friend Scalar operator^(Scalar a, Scalar b) { return static_cast<T>(a.value ^ b.value); }
  friend Scalar operator~(Scalar a) { return static_cast<T>(~a.value); }
  friend Scalar operator!(Scalar a) { return !a.value; }
  // The count must be below the width in every lane. `>>` is arithmetic on signed types.
  friend Scalar operator<<(Scalar a, Scalar b) { return static_cast<T>(a.wrapping() << b.value); }
  friend Scalar operator>>(Scalar a, Scalar b) { return static_cast<T>(a.value >> b.value); }

  friend Scalar<bool> operator==(Scalar a, Scalar b) { return a.value == b.value; }
  friend Scalar<bool> operator!=(Scalar a, Scalar b) { return a.value != b.value; }
  friend Scalar<bool> operator<(Scalar a, Scalar b) { return a.value < b.value; }
  friend Scalar<bool> operator<=(Scalar a, Scalar b) { return a.value <= b.value; }
  friend Scalar<bool> operator>(Scalar a, Scalar b) { return a.value > b.value; }
  friend Scalar<bool> operator>=(Scalar a, Scalar b) { return a.value >= b.value; }

  friend Scalar select(Scalar<bool> c, Scalar a, Scalar b) { return c.value ? a : b; }
  /// `a < b ? a : b` and `a > b ? a : b`, so a NaN in `b` comes through. One instruction on x86.
  friend Scalar lesser(Scalar a, Scalar b) { return a.value < b.value ? a : b; }
  friend Scalar greater(Scalar a, Scalar b) { return a.value > b.value ? a : b; }

  // Floats only. `round` goes to even.
  friend Scalar fma(Scalar a, Scalar b, Scalar c) { return std::fma(a.value, b.value, c.value); }
  friend Scalar sqrt(Scalar a) { return std::sqrt(a.value); }
  friend Scalar abs(Scalar a) { return std::fabs(a.value); }
  friend Scalar floor(Scalar a) { return std::floor(a.value); }
  friend Scalar trunc(Scalar a) { return std::trunc(a.value); }
  friend Scalar round(Scalar a) { return std::rint(a.value); }

  /// The upper half of an unsigned product.
  friend Scalar mul_high(Scalar a, Scalar b) {
    return static_cast<T>(static_cast<__uint128_t>(a.value) * b.value >> (8 * sizeof(T)));
  }

 private:
  auto wrapping() const {
    if constexpr (std::is_integral_v<T>) {
      return static_cast<std::make_unsigned_t<T>>(value);
    } else {
      return value;
    }
  }
};

/// As static_cast, rounding to nearest even. A float must fit an integer target in every lane.
template <class To, class From>
Scalar<To> convert(Scalar<From> x) {
  return static_cast<To>(x.value);
}

template <class To, class From>
Scalar<To> reinterpret(Scalar<From> x) {
  return std::bit_cast<To>(x.value);
}

/// `select(condition, slow(), usual)`, where `slow` runs only if some lane needs it, and then on all lanes.
template <class T, class Slow>
Scalar<T> rarely(Scalar<bool> condition, Slow slow, Scalar<T> usual) {
  return condition.value ? slow() : usual;
}

/// Replaces `state` by `step(state)`, `count` times, as a loop.
template <class T, std::size_t N, class Step>
std::array<Scalar<T>, N> repeat(int count, std::array<Scalar<T>, N> state, Step step) {
  for (int i = 0; i < count; ++i) state = step(state);
  return state;
}

/// Calls `step(state, turn)` for each turn from 0 to below `most`, an int32_t. That changes the state, and says which
/// lanes go on. The loop ends when none does, so further steps must leave a lane that has stopped as it is.
/// In a kernel each part of the state keeps the lanes that it starts with, and a constant gets the most of them.
template <class T, std::size_t N, class Step>
std::array<Scalar<T>, N> repeat_while(int most, std::array<Scalar<T>, N> state, Step step) {
  for (int turn = 0; turn < most; ++turn) {
    if (!step(state, Scalar<std::int32_t>(turn)).value) break;
  }
  return state;
}

}  // namespace norn::math

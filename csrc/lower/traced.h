// The value type on which generic numeric code writes kernel IR. numerics/math/scalar.h has the contract.
#pragma once

#include <array>

#include "kernel/builder.h"
#include "numerics/math/scalar.h"

namespace norn::lower {

using namespace kernel;

template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) return boolean;
  if constexpr (std::is_floating_point_v<T>) return sizeof(T) == 4 ? f32 : f64;
  return std::is_signed_v<T> ? signed_type(sizeof(T)) : unsigned_type(sizeof(T));
}

/// A value, or a constant that has not met a builder yet.
struct Operand {
  Value value;
  DType dtype = boolean;
  Bits bits = 0;

  Value in(Builder& builder) const { return value ? value : builder.constant(dtype, bits); }
};

/// Records `op`, or computes it when every operand is a constant without a builder.
Operand trace(graph::Op op, DType result, std::initializer_list<Operand> operands);

template <class T>
struct Traced : Operand {
  using Op = graph::Op;
  Traced(T constant = {}) : Operand{{}, dtype_of<T>()} {
    if constexpr (std::is_floating_point_v<T>) {
      bits = std::bit_cast<std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>(constant);
    } else {
      bits = truncate(static_cast<Bits>(constant), dtype);
    }
  }
  explicit Traced(Value x) : Operand{x, dtype_of<T>()} {}
  explicit Traced(const Operand& x) : Operand(x) {}
  static Traced of(Op op, std::initializer_list<Operand> operands) {
    return Traced(trace(op, dtype_of<T>(), operands));
  }

  friend Traced operator+(Traced a, Traced b) { return of(Op::add, {a, b}); }
  friend Traced operator-(Traced a, Traced b) { return of(Op::sub, {a, b}); }
  friend Traced operator*(Traced a, Traced b) { return of(Op::mul, {a, b}); }
  friend Traced operator-(Traced a) { return of(Op::neg, {a}); }
  friend Traced operator/(Traced a, Traced b) { return of(Op::div, {a, b}); }
  friend Traced operator%(Traced a, Traced b) { return of(Op::rem, {a, b}); }
  friend Traced operator&(Traced a, Traced b) { return of(Op::bit_and, {a, b}); }
  friend Traced operator|(Traced a, Traced b) { return of(Op::bit_or, {a, b}); }
  friend Traced operator^(Traced a, Traced b) { return of(Op::bit_xor, {a, b}); }
  friend Traced operator~(Traced a) { return of(Op::bit_not, {a}); }
  friend Traced operator!(Traced a) { return of(Op::bit_not, {a}); }
  friend Traced operator<<(Traced a, Traced b) { return of(Op::shift_left, {a, b}); }
  friend Traced operator>>(Traced a, Traced b) { return of(Op::shift_right, {a, b}); }

  friend Traced<bool> operator==(Traced a, Traced b) { return Traced<bool>::of(Op::eq, {a, b}); }
  friend Traced<bool> operator!=(Traced a, Traced b) { return Traced<bool>::of(Op::ne, {a, b}); }
  friend Traced<bool> operator<(Traced a, Traced b) { return Traced<bool>::of(Op::lt, {a, b}); }
  friend Traced<bool> operator<=(Traced a, Traced b) { return Traced<bool>::of(Op::le, {a, b}); }
  friend Traced<bool> operator>(Traced a, Traced b) { return b < a; }
  friend Traced<bool> operator>=(Traced a, Traced b) { return b <= a; }

  friend Traced select(Traced<bool> c, Traced a, Traced b) { return of(Op::select, {c, a, b}); }
  friend Traced lesser(Traced a, Traced b) {
    return a.value || b.value ? of(Op::minimum, {a, b}) : select(a < b, a, b);
  }
  friend Traced greater(Traced a, Traced b) {
    return a.value || b.value ? of(Op::maximum, {a, b}) : select(a > b, a, b);
  }
  friend Traced fma(Traced a, Traced b, Traced c) { return of(Op::fma, {a, b, c}); }
  friend Traced sqrt(Traced a) { return of(Op::sqrt, {a}); }
  friend Traced abs(Traced a) { return of(Op::abs, {a}); }
  friend Traced floor(Traced a) { return of(Op::floor, {a}); }
  friend Traced trunc(Traced a) { return of(Op::trunc, {a}); }
  friend Traced round(Traced a) { return of(Op::round, {a}); }
  friend Traced mul_high(Traced a, Traced b) { return of(Op::mul_high, {a, b}); }
};

template <class To, class From>
Traced<To> convert(Traced<From> x) {
  return Traced<To>::of(graph::Op::cast, {x});
}

template <class To, class From>
Traced<To> reinterpret(Traced<From> x) {
  return Traced<To>::of(graph::Op::bitcast, {x});
}

Value trace_rarely(Value condition, const std::function<Operand()>& slow, const Operand& usual);

template <class T, class Slow>
Traced<T> rarely(Traced<bool> condition, Slow slow, Traced<T> usual) {
  if (!condition.value) return condition.bits ? slow() : usual;
  return Traced<T>(trace_rarely(condition.value, [&] { return Operand(slow()); }, usual));
}

/// The most lanes that one of `operands` has.
int widest(std::span<const Operand> operands);
/// `step` gives the lanes that go on, or nothing for all.
void trace_repeat(int most, std::vector<Operand>& state, const std::function<Value(Value turn)>& step);

template <class T, std::size_t N, class Step>
std::array<Traced<T>, N> repeat_while(int most, std::array<Traced<T>, N> state, Step step) {
  std::vector<Operand> operands(state.begin(), state.end());
  const auto read = [&] {
    for (std::size_t i = 0; i < N; ++i) state[i] = Traced<T>(operands[i]);
  };
  trace_repeat(most, operands, [&](Value turn) {
    read();
    const Traced<bool> goes_on = step(state, Traced<std::int32_t>(turn));
    operands.assign(state.begin(), state.end());
    return goes_on.value;
  });
  read();
  return state;
}

/// `step` must keep to the lanes that the widest of `first` has.
template <class T, std::size_t N, class Step>
std::array<Traced<T>, N> repeat(int count, std::array<Traced<T>, N> first, Step step) {
  const int lanes = widest(std::vector<Operand>(first.begin(), first.end()));
  for (Traced<T>& x : first) x.value = x.value ? broadcast(x.value, lanes) : x.value;
  return repeat_while(count, first, [&](std::array<Traced<T>, N>& state, Traced<std::int32_t>) {
    state = step(state);
    return Traced<bool>(true);
  });
}

}  // namespace norn::lower

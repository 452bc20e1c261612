// Expands the graph's elementwise operations into those that hardware has, with every edge case made explicit.
#include "graph/evaluate.h"
#include "lower/operations.h"
#include "lower/traced.h"
#include "numerics/math/convert.h"
#include "numerics/math/elementary.h"
#include "numerics/random/functions.h"
#include "numerics/random/rounding.h"

namespace norn::lower {
namespace {

using graph::Op;
using Word = Traced<std::uint32_t>;

// `dtype` has 32 or 64 bits.
template <class Function>
Value for_integer(DType dtype, Function function) {
  if (is_signed(dtype)) return dtype == i32 ? function(std::int32_t{}).value : function(std::int64_t{}).value;
  return dtype == u32 ? function(std::uint32_t{}).value : function(std::uint64_t{}).value;
}

DType at_least_32_bits(DType dtype) { return byte_width(dtype) >= 4 ? dtype : i32; }

bool converts(const Target& target, DType narrow) {
  return (narrow == f16 && target.converts_f16) || (narrow == bf16 && target.converts_bf16);
}

// Nothing unless `x` is the result of `op`.
Value operand_of(Value x, Op op, int number) {
  const Instruction& source = x.instruction();
  return source.code == Code::arithmetic && source.op == op ? Value{x.builder, source.operands[number]} : Value{};
}

Value from_narrow_float(Value x, DType narrow, const Target& target) {
  if (narrow == f16 && target.converts_f16) return x.builder->pure({Code::widen, f32, x.lanes(), {x.id}, Bits(f16)});
  if (byte_width(narrow) == 1 && target.converts_f16) {
    const Value half = math::f8_to_f16(Traced<std::uint16_t>(convert(x, u16)), narrow).value;
    const Traced<float> scaled(from_narrow_float(half, f16, target));
    return (math::f8_scale(narrow) == 1 ? scaled : scaled * math::f8_scale(narrow)).value;
  }
  // A bf16 that was just rounded is still the upper half of a word.
  if (const Value shifted = operand_of(x, Op::cast, 0); narrow == bf16 && shifted && shifted.dtype() == u32) {
    if (const Value count = operand_of(shifted, Op::shift_right, 1); count && count.constant() == 16) {
      return reinterpret(operand_of(shifted, Op::shift_right, 0) & 0xFFFF0000, f32);
    }
  }
  return math::narrow_to_f32(Word(convert(x, u32)), narrow).value;
}

Value to_narrow_float(Value x, DType narrow, const Target& target) {
  const auto to_odd = [&](auto type) { return math::to_f32_odd(Traced<decltype(type)>(x)); };
  if (x.dtype() == f64) x = to_odd(double{}).value;
  if (x.dtype() != f32) x = byte_width(x.dtype()) < 4 ? convert(x, f32) : for_integer(x.dtype(), to_odd);
  if (converts(target, narrow)) return x.builder->pure({Code::narrow, u16, x.lanes(), {x.id}, Bits(narrow)});
  return convert(math::f32_to_narrow(Traced<float>(x), narrow).value, storage_type(narrow));
}

Value to_integer(Value x, DType result) {
  const Value wide = for_integer(at_least_32_bits(result), [&](auto to) {
    using To = decltype(to);
    return x.dtype() == f32 ? math::saturate<To>(Traced<float>(x)) : math::saturate<To>(Traced<double>(x));
  });
  if (byte_width(result) >= 4) return wide;
  const std::int64_t highest = (std::int64_t{1} << (bit_width(result) - is_signed(result))) - 1;
  return convert(lesser(greater(wide, wide.like(is_signed(result) ? -highest - 1 : 0)), wide.like(highest)), result);
}

Value cast(Value x, DType source, DType result, const Target& target) {
  if (source == result) return x;
  if (is_narrow_float(source)) x = from_narrow_float(x, source, target);
  if (is_narrow_float(result)) return to_narrow_float(x, result, target);
  return is_float(x.dtype()) && is_integer(result) ? to_integer(x, result) : convert(x, result);
}

Value bitcast(Value x, DType source, DType result) {
  if (!is_float(source)) return reinterpret(x, storage_type(result));
  const Value bits = reinterpret(x, unsigned_type(byte_width(source)));
  const auto pattern = [&](double number) {
    return x.builder->constant(bits.dtype(), graph::from_double(number, source));
  };
  const Value is_nan = (bits & ~pattern(-0.0)) > pattern(std::numeric_limits<double>::infinity());
  return reinterpret(select(is_nan, pattern(std::numeric_limits<double>::quiet_NaN()), bits), storage_type(result));
}

Value stochastic_cast(Value word, Value x, DType result) {
  const Value bits = x.dtype() == f32 ? random::round_randomly(Traced<float>(x), Word(word), result).value
                                      : random::round_randomly(Traced<double>(x), Word(word), result).value;
  return reinterpret(convert(bits, unsigned_type(byte_width(result))), storage_type(result));
}

Value float_extreme(Op op, Value a, Value b) {
  const bool maximum = op == Op::maximum;
  if (a.constant()) std::swap(a, b);
  if (const auto bound = b.constant()) {
    // A tie goes to the constant, which is wrong only for the zero that loses.
    const double number = graph::to_double(*bound, b.dtype());
    if (!std::isnan(number) && (number != 0 || std::signbit(number) != maximum)) {
      return select(maximum ? a <= b : b <= a, b, a);
    }
  }
  // The two orders differ only for zeros of both signs, and for NaN.
  const DType word = unsigned_type(byte_width(a.dtype()));
  const Value first = reinterpret(binary(op, a, b), word), second = reinterpret(binary(op, b, a), word);
  if (!maximum) return reinterpret(first | second, a.dtype());
  const Value differing_sign = (first ^ second) & a.builder->constant(word, graph::from_double(-0.0, a.dtype()));
  return reinterpret((first | second) ^ differing_sign, a.dtype());
}

Value integer_division(Op op, Value a, Value b) {
  const Value by_zero = b == 0;
  if (!is_signed(a.dtype())) return select(by_zero, a.like(0), binary(op, a, select(by_zero, b.like(1), b)));
  const Value by_minus_one = b == -1;
  const Value result = binary(op, a, select(by_zero | by_minus_one, b.like(1), b));
  return op == Op::rem ? result : select(by_zero, a.like(0), select(by_minus_one, -a, result));
}

Value shift(Op op, Value a, Value count) {
  const int width = bit_width(a.dtype());
  const Value in_range = reinterpret(count, unsigned_type(width / 8)) < width;
  const Value shifted = binary(op, a, select(in_range, count, count.like(width - 1)));
  return op == Op::shift_right && is_signed(a.dtype()) ? shifted : select(in_range, shifted, a.like(0));
}

Value integer_power(Value base, Value exponent) {
  const DType wide = at_least_32_bits(base.dtype());
  const auto power = [&](auto type) {
    using T = Traced<decltype(type)>;
    return math::integer_pow(T(convert(base, wide)), T(convert(exponent, wide)));
  };
  return convert(for_integer(wide, power), base.dtype());
}

/// Records the instructions of an elementary function. One of a single operand ignores `b`.
using Elementary = Value (*)(Value a, Value b);

/// The template of numerics/ that computes `op` on floats of type T, or null when `op` is no such function.
template <class T>
Elementary elementary(Op op) {
#define NORN_CASE(name, arity, cost, call)         \
  case Op::name:                                   \
    return [](Value a, Value b) {                  \
      [[maybe_unused]] const Traced<T> x(a), y(b); \
      return (call).value;                         \
    };
  switch (op) {
    NORN_ELEMENTARY_FUNCTIONS(NORN_CASE)
    // The list lacks these two, which also take integers.
    case Op::pow: return [](Value a, Value b) { return math::pow(Traced<T>(a), Traced<T>(b)).value; };
    case Op::rem: return [](Value a, Value b) { return math::fmod(Traced<T>(a), Traced<T>(b)).value; };
    default: return nullptr;
  }
#undef NORN_CASE
}

}  // namespace

std::vector<Value> apply(const Target& target, const std::string& name, const std::vector<NamedValue>& arguments,
                         const RoutineBody& body) {
  if (target.calls_routines) return arguments[0].value.builder->call(name, arguments, body);
  std::vector<Value> values;
  values.reserve(arguments.size());
  for (const NamedValue& argument : arguments) values.push_back(argument.value);
  return body(values);
}

Value lower_short_nan_bf16(Value x) { return convert(math::f32_to_bf16(Traced<float>(x), true).value, u16); }

Value lower_elementwise(Op op, DType source, DType result, std::vector<Value> operands, const Target& target) {
  if (op == Op::cast) return cast(operands[0], source, result, target);
  if (op == Op::bitcast) return bitcast(operands[0], source, result);
  if (op == Op::stochastic_cast) return stochastic_cast(operands[0], operands[1], result);
  const int lanes = std::max(operands.front().lanes(), operands.back().lanes());
  const Value a = broadcast(operands.front(), lanes), b = broadcast(operands.back(), lanes);

  if (source == f32 || source == f64) {
    if (op == Op::minimum || op == Op::maximum) {
      return source == f32 && target.has_extreme ? extreme(op, a, b) : float_extreme(op, a, b);
    }
    if (const Elementary function = source == f32 ? elementary<float>(op) : elementary<double>(op)) {
      std::vector<NamedValue> arguments{{"x", a}, {"y", b}};
      arguments.resize(operands.size());
      const auto body = [&](const std::vector<Value>& in) { return std::vector{function(in.front(), in.back())}; };
      return apply(target, std::string(info(op).name) + "_" + to_string(source), arguments, body)[0];
    }
  } else if (source == boolean && (op == Op::lt || op == Op::le)) {
    return op == Op::lt ? ~a & b : ~a | b;
  } else if (source == boolean && (op == Op::eq || op == Op::ne)) {
    return op == Op::ne ? a ^ b : ~(a ^ b);
  } else if (op == Op::div || op == Op::rem) {
    return integer_division(op, a, b);
  } else if (op == Op::shift_left || op == Op::shift_right) {
    return shift(op, a, b);
  } else if (op == Op::pow) {
    return integer_power(a, b);
  } else if (op == Op::abs) {
    return is_signed(source) ? greater(a, -a) : a;
  }
  return a.builder->arithmetic(op, storage_type(result), std::move(operands));
}

Value identity_of(Builder& builder, Op op, DType dtype) {
  if (op == Op::add || op == Op::mul)
    return builder.constant(dtype, graph::from_double(op == Op::add ? -0.0 : 1, dtype));
  if (is_float(dtype)) {
    const double infinity = std::numeric_limits<double>::infinity();
    return builder.constant(dtype, graph::from_double(op == Op::minimum ? infinity : -infinity, dtype));
  }
  const Bits least = is_signed(dtype) ? Bits{1} << (bit_width(dtype) - 1) : 0;
  return builder.constant(dtype, op == Op::minimum ? ~least : least);
}

}  // namespace norn::lower

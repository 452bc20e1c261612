// One small function for each elementwise primitive and dtype.
#include "graph/evaluate.h"

#include <algorithm>
#include <charconv>

#include "numerics/math/convert.h"
#include "numerics/math/elementary.h"
#include "numerics/random/philox.h"
#include "numerics/random/rounding.h"
#include "support/error.h"

namespace norn::graph {
namespace {

using math::Scalar;

/// An element as it is computed with: an integer or bool in 64 bits, and a narrow float as a float.
template <DType kType>
auto load(Bits bits) {
  const auto word = static_cast<std::uint32_t>(bits);
  if constexpr (kType == f64) {
    return std::bit_cast<double>(bits);
  } else if constexpr (kType == f32) {
    return std::bit_cast<float>(word);
  } else if constexpr (is_narrow_float(kType)) {
    return math::narrow_to_f32<Scalar>(word, kType).value;
  } else if constexpr (kType == u64) {
    return bits;
  } else {
    return to_int64(bits, kType);
  }
}

template <class T>
Bits to_narrow_float(T x, DType dtype) {
  Scalar<float> narrow;
  if constexpr (std::is_same_v<T, float>) {
    narrow = x;
  } else {
    narrow = math::to_f32_odd(Scalar<T>(x));
  }
  return math::f32_to_narrow(narrow, dtype).value;
}

Bits to_integer(Scalar<double> x, DType dtype) {
  const Bits all = truncate(~Bits{0}, dtype);
  if (is_unsigned(dtype)) return std::min(math::saturate<std::uint64_t>(x).value, all);
  const auto most = static_cast<std::int64_t>(all / 2);
  return std::clamp(math::saturate<std::int64_t>(x).value, -most - 1, most) & all;
}

/// `x` converted as `cast` does.
template <DType kType, class T>
Bits store(T x) {
  if constexpr (kType == f64) {
    return std::bit_cast<Bits>(static_cast<double>(x));
  } else if constexpr (kType == f32) {
    return std::bit_cast<std::uint32_t>(static_cast<float>(x));
  } else if constexpr (is_narrow_float(kType)) {
    return to_narrow_float(x, kType);
  } else if constexpr (kType == boolean) {
    return x != 0;
  } else if constexpr (std::is_floating_point_v<T>) {
    return to_integer(x, kType);
  } else {
    return truncate(static_cast<Bits>(x), kType);
  }
}

/// Calls `function` with the dtype as a template argument.
template <int kIndex = 0, class Function>
Evaluator for_dtype(DType dtype, Function function) {
  if constexpr (kIndex + 1 < kDTypeCount) {
    if (static_cast<int>(dtype) != kIndex) return for_dtype<kIndex + 1>(dtype, function);
  }
  return function.template operator()<static_cast<DType>(kIndex)>();
}

template <DType kFrom>
Evaluator cast_from(DType result) {
  return for_dtype(
      result, []<DType kTo>() -> Evaluator { return [](Bits a, Bits, Bits) { return store<kTo>(load<kFrom>(a)); }; });
}

template <DType kFrom>
Evaluator stochastic_cast_from(DType result) {
  return for_dtype(result, []<DType kTo>() -> Evaluator {
    if constexpr (is_float(kTo) && byte_width(kTo) < byte_width(kFrom)) {
      return [](Bits word, Bits x, Bits) -> Bits {
        return random::round_randomly(Scalar(load<kFrom>(x)), Scalar(static_cast<std::uint32_t>(word)), kTo).value;
      };
    }
    return nullptr;
  });
}

template <DType kType>
Bits bitcast(Bits a, Bits, Bits) {
  if constexpr (is_float(kType)) {
    if (std::isnan(load<kType>(a))) return store<kType>(std::numeric_limits<float>::quiet_NaN());
  }
  return a;
}

// In an expression, x, y and z are the operands' values, and a, b and c their bits.
#define NORN_EVALUATOR(op, ...)                                                            \
  case Op::op:                                                                             \
    return [](Bits a, Bits b, Bits c) -> Bits {                                            \
      [[maybe_unused]] const T x = load<kType>(a), y = load<kType>(b), z = load<kType>(c); \
      return __VA_ARGS__;                                                                  \
    }
#define NORN_VALUE(op, ...) NORN_EVALUATOR(op, store<kType>(__VA_ARGS__))
#define NORN_FUNCTION(op, arity, cost, call)                                   \
  case Op::op:                                                                 \
    return [](Bits a, Bits b, Bits) -> Bits {                                  \
      [[maybe_unused]] const Scalar<T> x = load<kType>(a), y = load<kType>(b); \
      return store<kType>((call).value);                                       \
    };

template <DType kType>
Evaluator float_evaluator(Op op) {
  using T = decltype(load<kType>(0));
  switch (op) {
    NORN_VALUE(add, x + y);
    NORN_VALUE(sub, x - y);
    NORN_VALUE(mul, x * y);
    NORN_VALUE(div, x / y);
    NORN_VALUE(neg, -x);
    NORN_VALUE(abs, std::fabs(x));
    // Equal operands differ at most in the sign of zero.
    NORN_EVALUATOR(minimum, x == y ? a | b : x < y || std::isnan(x) ? a : b);
    NORN_EVALUATOR(maximum, x == y ? a & b : x > y || std::isnan(x) ? a : b);
    NORN_VALUE(rem, math::fmod<Scalar, T>(x, y).value);
    NORN_VALUE(pow, math::pow<Scalar, T>(x, y).value);
    NORN_VALUE(fma, std::fma(x, y, z));
    NORN_VALUE(sqrt, std::sqrt(x));
    NORN_VALUE(floor, std::floor(x));
    NORN_VALUE(ceil, std::ceil(x));
    NORN_VALUE(round, std::rint(x));
    NORN_VALUE(trunc, std::trunc(x));
    NORN_EVALUATOR(bernoulli_threshold, random::bernoulli_threshold(static_cast<float>(x)));
    NORN_ELEMENTARY_FUNCTIONS(NORN_FUNCTION)
    default: return nullptr;
  }
}

/// Sums and products are formed on the bits, which wrap.
template <DType kType>
Evaluator integer_evaluator(Op op) {
  using T = decltype(load<kType>(0));
  static constexpr Bits kWidth = bit_width(kType);
  static constexpr bool kSigned = is_signed(kType);
  switch (op) {
    NORN_VALUE(add, a + b);
    NORN_VALUE(sub, a - b);
    NORN_VALUE(mul, a * b);
    NORN_VALUE(neg, -a);
    NORN_VALUE(abs, x > 0 ? a : -a);
    NORN_VALUE(minimum, std::min(x, y));
    NORN_VALUE(maximum, std::max(x, y));
    NORN_VALUE(div, y == 0 ? 0 : kSigned && y == T(-1) ? -a : static_cast<Bits>(x / y));
    NORN_VALUE(rem, y == 0 || (kSigned && y == T(-1)) ? 0 : x % y);
    NORN_VALUE(pow, math::integer_pow<Scalar, T>(x, y).value);
    NORN_VALUE(bit_and, a & b);
    NORN_VALUE(bit_or, a | b);
    NORN_VALUE(bit_xor, a ^ b);
    NORN_EVALUATOR(bit_not, truncate(~a, kType));
    NORN_VALUE(shift_left, b < kWidth ? a << b : 0);
    NORN_VALUE(shift_right, b < kWidth ? x >> b : kSigned ? x >> 63 : 0);
    NORN_VALUE(mul_high, static_cast<Bits>(static_cast<__uint128_t>(a) * b >> kWidth));
    default: return nullptr;
  }
}

template <DType kType>
Evaluator typed_evaluator(Op op, DType result) {
  using T = decltype(load<kType>(0));
  switch (op) {
    NORN_EVALUATOR(eq, x == y);
    NORN_EVALUATOR(ne, x != y);
    NORN_EVALUATOR(lt, x < y);
    NORN_EVALUATOR(le, x <= y);
    case Op::cast: return cast_from<kType>(result);
    case Op::bitcast: return bitcast<kType>;
    default: break;
  }
  if constexpr (is_narrow_float(kType)) {
    return nullptr;
  } else if constexpr (is_float(kType)) {
    return op == Op::stochastic_cast ? stochastic_cast_from<kType>(result) : float_evaluator<kType>(op);
  } else {
    return integer_evaluator<kType>(op);
  }
}

#undef NORN_FUNCTION
#undef NORN_VALUE
#undef NORN_EVALUATOR

}  // namespace

Evaluator evaluator(Op op, DType operand, DType result) {
  if (op == Op::select) return [](Bits condition, Bits a, Bits b) { return condition ? a : b; };
  const Evaluator found = for_dtype(operand, [&]<DType kType>() { return typed_evaluator<kType>(op, result); });
  if (!found) fail(Error::Kind::internal, "internal error: no elementwise {} on {}", info(op).name, to_string(operand));
  return found;
}

Bits from_double(double value, DType dtype) { return cast_from<f64>(dtype)(std::bit_cast<Bits>(value), 0, 0); }

double to_double(Bits bits, DType dtype) { return std::bit_cast<double>(evaluator(Op::cast, dtype, f64)(bits, 0, 0)); }

std::string format_element(Bits bits, DType dtype) {
  if (dtype == boolean) return bits ? "true" : "false";
  if (is_unsigned(dtype)) return fmt::format("{}", bits);
  if (is_signed(dtype)) return fmt::format("{}", to_int64(bits, dtype));
  const double value = to_double(bits, dtype);
  if (std::isnan(value)) return "nan";
  if (dtype == f64 || std::isinf(value)) return fmt::format("{}", value);
  // Text is read as a double and then narrowed, so that is the way back that must hold.
  for (int digits = 0;; ++digits) {
    const std::string text = fmt::format("{:.{}e}", value, digits);
    double read = 0;
    std::from_chars(text.data(), text.data() + text.size(), read);
    if (from_double(read, dtype) == bits) return fmt::format("{}", read);
  }
}

}  // namespace norn::graph

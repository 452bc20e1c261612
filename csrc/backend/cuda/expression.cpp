// Literals and arithmetic in CUDA C++.
#include "backend/cuda/expression.h"

#include <fmt/format.h>

#include <cmath>
#include <optional>
#include <vector>

#include "graph/evaluate.h"
#include "support/error.h"

namespace norn::cuda {
namespace {

using fmt::format;
using graph::Op;
using Form = Expression::Form;

Expression reinterpret(const Expression& x, DType from, DType to) {
  if (to == f32) return call("__uint_as_float", f32, {&x, 1});
  if (to == f64) return call("__longlong_as_double", f64, {&x, 1});
  if (from == f32) return call("__float_as_uint", u32, {&x, 1});
  return from == f64 ? call("__double_as_longlong", i64, {&x, 1}) : x;
}

Expression number(std::string text, DType dtype) {
  const Form form = text.starts_with('-') ? Form::prefix : Form::primary;
  return {std::move(text), dtype, form};
}

Expression integer_literal(Bits bits, DType dtype) {
  // Larger ones are masks and multipliers, which read better in hexadecimal.
  constexpr std::int64_t kLargestDecimal = 65536;
  const std::int64_t value = to_int64(bits, dtype);
  const bool is_wide = byte_width(dtype) == 8;
  if (value < (is_signed(dtype) ? -kLargestDecimal : 0) || value > kLargestDecimal) {
    return number(format("{:#x}{}", bits, is_wide ? "ull" : "u"), is_wide ? u64 : u32).as(dtype);
  }
  if (byte_width(dtype) < 4) return number(std::to_string(value), i32).as(dtype);
  return number(format("{}{}{}", value, is_signed(dtype) ? "" : "u", is_wide ? "ll" : ""), dtype);
}

Expression float_literal(Bits bits, DType dtype) {
  const double value = graph::to_double(bits, dtype);
  const bool is_normal = dtype == f32 ? std::isnormal(static_cast<float>(value)) : std::isnormal(value);
  if (!is_normal && value != 0) {
    const DType word = unsigned_type(byte_width(dtype));
    return reinterpret(integer_literal(bits, word), word, dtype);
  }
  // Decimals are for the few digits that people write. Hexadecimal needs no trust in the compiler's rounding.
  constexpr int kMostDecimalLength = 10;
  std::string text = graph::format_element(bits, dtype);
  if (text.size() > kMostDecimalLength) {
    text = format("{:a}", value);
  } else if (text.find_first_of(".e") == std::string::npos) {
    text += ".0";
  }
  return number(dtype == f32 ? text + "f" : text, dtype);
}

/// Sums and products chain to the left, as they are read. Everything else gets brackets.
Expression infix(const Expression& a, const char* symbol, const Expression& b, Form form, DType type) {
  const Form left = form == Form::other ? Form::prefix : std::min(form, Form::sum);
  const Form right = form == Form::other ? Form::prefix : static_cast<Form>(static_cast<int>(form) - 1);
  return {format("{} {} {}", a.within(left), symbol, b.within(right)), type, form};
}

Expression prefix(const char* symbol, const Expression& x, DType type) {
  return {symbol + x.within(Form::primary), type, Form::prefix};
}

Expression conditional(const Expression& condition, const Expression& a, const Expression& b) {
  return {format("{} ? {} : {}", condition.within(Form::comparison), a.within(Form::sum), b.within(Form::sum)), a.type,
          Form::other};
}

/// C++ leaves signed overflow undefined, also where it promotes a narrow unsigned type, so these are done in words.
/// Nothing for another operation.
std::optional<Expression> wrapping(Op op, DType dtype, const Expression& a, const Expression& b) {
  const DType word = byte_width(dtype) == 8 ? u64 : u32;
  const Expression left = b.type == word ? a : a.as(word);
  switch (op) {
    case Op::add: return infix(left, "+", b, Form::sum, word);
    case Op::sub: return infix(left, "-", b, Form::sum, word);
    case Op::mul: return infix(left, "*", b, Form::product, word);
    case Op::neg: return prefix("-", a.as(word), word);
    case Op::shift_left: return infix(a.as(word), "<<", b.as(dtype), Form::other, word);
    default: return std::nullopt;
  }
}

}  // namespace

Expression Expression::as(DType wanted) const {
  return type == wanted ? *this : Expression{format("{}({})", to_string(wanted), text), wanted};
}

Expression literal(Bits bits, DType dtype) {
  if (dtype == boolean) return {bits ? "true" : "false", boolean};
  return is_float(dtype) ? float_literal(bits, dtype) : integer_literal(bits, dtype);
}

Expression call(std::string_view function, DType result, std::span<const Expression> operands) {
  std::string list;
  for (const Expression& operand : operands) list += (list.empty() ? "" : ", ") + operand.text;
  return {format("{}({})", function, list), result};
}

Expression arithmetic(Op op, DType source, DType result, std::span<const Expression> operands) {
  if (is_integer(source)) {
    if (auto wrapped = wrapping(op, source, operands.front(), operands.back())) return std::move(*wrapped);
  }
  std::vector<Expression> exact;
  for (const Expression& operand : operands.subspan(op == Op::select ? 1 : 0)) exact.push_back(operand.as(source));
  const Expression &a = exact.front(), &b = exact.back();
  // C++ computes with narrow integers as int. With bools it does too, but the result is 0 or 1.
  const DType promoted = is_integer(source) && byte_width(source) < 4 ? i32 : source;
  const auto intrinsic = [&](const char* for_32_bits, const char* for_64_bits) {
    return call(byte_width(source) == 4 ? for_32_bits : for_64_bits, source, exact);
  };
  const auto compare = [&](const char* symbol) { return infix(a, symbol, b, Form::comparison, boolean); };
  switch (op) {
    case Op::add: return infix(a, "+", b, Form::sum, source);
    case Op::sub: return infix(a, "-", b, Form::sum, source);
    case Op::mul: return infix(a, "*", b, Form::product, source);
    case Op::neg: return prefix("-", a, source);
    case Op::div: return infix(a, "/", b, Form::product, promoted);
    case Op::rem: return infix(a, "%", b, Form::product, promoted);
    case Op::minimum: return conditional(compare("<"), a, b);
    case Op::maximum: return conditional(compare(">"), a, b);
    case Op::abs: return intrinsic("fabsf", "fabs");
    case Op::fma: return intrinsic("__fmaf_rn", "__fma_rn");
    case Op::sqrt: return intrinsic("__fsqrt_rn", "__dsqrt_rn");
    case Op::floor: return intrinsic("floorf", "floor");
    case Op::ceil: return intrinsic("ceilf", "ceil");
    case Op::round: return intrinsic("rintf", "rint");
    case Op::trunc: return intrinsic("truncf", "trunc");
    case Op::mul_high: return intrinsic("__umulhi", "__umul64hi");
    case Op::bit_and: return infix(a, "&", b, Form::other, promoted);
    case Op::bit_or: return infix(a, "|", b, Form::other, promoted);
    case Op::bit_xor: return infix(a, "^", b, Form::other, promoted);
    case Op::bit_not: return prefix(source == boolean ? "!" : "~", a, promoted);
    case Op::shift_right: return infix(a, ">>", b, Form::other, promoted);
    case Op::eq: return compare("==");
    case Op::ne: return compare("!=");
    case Op::lt: return compare("<");
    case Op::le: return compare("<=");
    case Op::select: return conditional(operands[0], a, b);
    case Op::cast: return a.as(result);
    case Op::bitcast: return reinterpret(a, source, result);
    default: fail(Error::Kind::internal, "internal error: no CUDA instruction for {}", info(op).name);
  }
}

}  // namespace norn::cuda

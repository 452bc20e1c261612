// PyTorch's promotion rules, extended to all the unsigned types.
#include "frontend/ops/promote.h"

#include <algorithm>

namespace norn::ops {

Tier tier(const Builder& b, const Value& value) {
  if (Access::kind(value) == Kind::tensor) return b.rank(value) > 0 ? Tier::tensor : Tier::rank_zero;
  return has_node(value) || is_symbolic(Access::dim(value)) ? Tier::scalar : Tier::literal;
}

Tier highest_tier(const Builder& b, std::span<const Value> values) {
  Tier result = Tier::literal;
  for (const Value& value : values) result = std::max(result, tier(b, value));
  return result;
}

DType promote(DType a, DType b) {
  if (a == b) return a;
  if (category(a) != category(b)) return category(a) > category(b) ? a : b;
  if (is_float(a)) return byte_width(a) == byte_width(b) ? f32 : byte_width(a) > byte_width(b) ? a : b;
  if (is_signed(a) == is_signed(b)) return std::max(a, b);
  const DType with_sign = is_signed(a) ? a : b, without = is_signed(a) ? b : a;
  if (without == u64) refuse("no type holds both u64 and {}; use `cast`", to_string(with_sign));
  return std::max(with_sign, signed_type(2 * byte_width(without)));
}

DType promote(const Builder& b, std::span<const Value> operands, Tier highest, Category least) {
  Category wanted = least;
  for (const Value& operand : operands) wanted = std::max(wanted, category(b.dtype(operand)));
  Tier deciding = Tier::literal;
  for (const Value& operand : operands) {
    if (category(b.dtype(operand)) == wanted) deciding = std::max(deciding, tier(b, operand));
  }
  std::optional<DType> result;
  for (const Value& operand : operands) {
    const DType own = b.dtype(operand);
    if (category(own) != wanted || tier(b, operand) != deciding) continue;
    result = !result ? own : deciding == Tier::literal ? std::max(*result, own) : promote(*result, own);
  }
  // Literals and scalars that lift tensors to another category give that category's default type.
  if (deciding <= Tier::scalar && highest > Tier::scalar && wanted != Category::boolean) {
    return wanted == Category::real ? f32 : result == u64 ? u64 : i64;
  }
  return result.value_or(wanted == Category::real ? f64 : i64);
}

DType float_type(const Builder& b, const std::vector<Value>& operands) {
  return promote(b, operands, highest_tier(b, operands), Category::real);
}

bool fits(Integer value, DType dtype) {
  const Integer count = Integer{1} << (dtype == boolean ? 1 : bit_width(dtype));
  return is_signed(dtype) ? value >= -count / 2 && value < count / 2 : value >= 0 && value < count;
}

Value with_tier(const Builder& b, const Value& result, Tier highest) {
  if (highest != Tier::literal) return highest == Tier::scalar ? Access::with_kind(result, Kind::scalar) : result;
  const Bits bits = b.constant_bits(result).value();
  switch (b.dtype(result)) {
    case boolean: return bits != 0;
    case f64: return std::bit_cast<double>(bits);
    case u64: return bits;
    default: return static_cast<std::int64_t>(bits);
  }
}

Value elementwise(std::string_view name, Typing typing, Operands operands,
                  const std::function<Value(Builder&, Operands)>& body, std::initializer_list<Arg> extra) {
  using enum Typing::Takes;
  std::vector<Arg> arguments(operands.begin(), operands.end());
  arguments.insert(arguments.end(), extra);
  return build(name, std::move(arguments), [&](Builder& b) {
    const Tier highest = highest_tier(b, operands);
    const DType dtype = promote(b, operands, highest, typing.takes == floats ? Category::real : Category::boolean);
    const bool refused_bool = dtype == boolean && (typing.takes == numbers || typing.takes == integers);
    if (refused_bool || (is_float(dtype) && (typing.takes == bits || typing.takes == integers))) {
      const Value& culprit =
          *std::ranges::find(operands, category(dtype), [&](const Value& v) { return category(b.dtype(v)); });
      refuse("expected {}, but {} has type {}", typing.takes == numbers ? "numbers" : "integers",
             b.describe(culprit, "an operand"), to_string(culprit.dtype()));
    }
    DType working = compute_type(dtype);
    for (const Value& operand : operands) {
      const auto literal = integer_literal(operand);
      if (!typing.exact || !literal || !is_integer(dtype) || fits(*literal, dtype)) continue;
      // A shift count that is out of range stays so when it wraps to 64 bits.
      if (typing.takes != integers && (dtype == u64 || !fits(*literal, i64))) {
        refuse("no type holds both {} and {}", spelling(operand), to_string(dtype));
      }
      if (dtype != u64) working = i64;
    }
    std::vector<Value> converted;
    for (const Value& operand : operands) {
      converted.push_back(b.convert(b.rank(operand) > 0 ? b.convert(operand, dtype) : operand, working));
    }
    const Value result = body(b, converted);
    return with_tier(b, b.dtype(result) == boolean ? result : b.convert(result, dtype), highest);
  });
}

}  // namespace norn::ops

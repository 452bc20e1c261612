// Type promotion, and the frame that every elementwise operation shares.
#pragma once

#include "frontend/ops/builder.h"

namespace norn::ops {

enum class Category : std::uint8_t { boolean, integer, real };
/// Within a category, the operands of the highest tier decide the type.
enum class Tier : std::uint8_t { literal, scalar, rank_zero, tensor };

constexpr Category category(DType t) {
  return is_float(t) ? Category::real : is_integer(t) ? Category::integer : Category::boolean;
}
/// The type in which an operation with a result of type `t` computes.
constexpr DType compute_type(DType t) { return is_narrow_float(t) ? f32 : t; }

Tier tier(const Builder& b, const Value& value);
Tier highest_tier(const Builder& b, std::span<const Value> values);
/// The type of an operation on two tensors.
DType promote(DType a, DType b);
/// The type of a result of at least the category `least`. `highest` is the highest tier among all the operands, of
/// which some, such as a condition, may not be in `operands`.
DType promote(const Builder& b, std::span<const Value> operands, Tier highest, Category least = Category::boolean);
/// The type of a float function of tensors.
DType float_type(const Builder& b, const std::vector<Value>& operands);
/// Whether the integer or bool type `dtype` holds `value`.
bool fits(Integer value, DType dtype);
/// `result` as a literal or a scalar, when its operands' highest tier was that.
Value with_tier(const Builder& b, const Value& result, Tier highest);

/// What an elementwise operation takes, and how it treats an integer literal that the result's type cannot hold.
struct Typing {
  enum class Takes : std::uint8_t { any, numbers, bits, integers, floats };
  Takes takes = Takes::any;
  /// Computes with the literal's own value and wraps the result, where wrapping the literal would give another.
  bool exact = false;
};

using Operands = const std::vector<Value>&;
/// Promotes the operands, gives them to `body` in the type to compute in, and rounds what it returns, unless that is a
/// bool. `extra` are the call's arguments after the operands.
Value elementwise(std::string_view name, Typing typing, Operands operands,
                  const std::function<Value(Builder&, Operands)>& body, std::initializer_list<Arg> extra = {});

}  // namespace norn::ops

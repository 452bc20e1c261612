// Conversions of arguments, with the messages for those that do not fit.
#include "frontend/ops/argument.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "frontend/ops/limits.h"
#include "support/dtype.h"

namespace norn::ops {
namespace {

bool fits_i64(Integer value) { return value >= INT64_MIN && value <= INT64_MAX; }

Value truth_of(const Arg::Conditions& conditions) {
  constexpr Value (*kComparisons[])(const Value&, const Value&) = {eq, ne, lt, le, gt, ge};
  Value result;
  for (const Condition& condition : conditions) {
    const Value holds = kComparisons[static_cast<int>(condition.relation)](condition.left, condition.right);
    result = result.empty() ? holds : result & holds;
  }
  return result;
}

bool has_float(const Arg& argument) {
  if (const auto* list = argument.as<Arg::List>()) return std::ranges::any_of(*list, has_float);
  return argument.as<Value>() && is_float(argument.as<Value>()->dtype());
}

}  // namespace

Arg Arg::of(Integer integer) {
  if (fits_i64(integer)) return static_cast<std::int64_t>(integer);
  if (integer > 0 && integer <= UINT64_MAX) return static_cast<std::uint64_t>(integer);
  return Wide{integer};
}

Arg Arg::of(const Nested& nested) {
  if (!nested.is_list) return nested.value;
  Arg result = List();
  for (const Nested& item : nested.items) std::get<List>(result.content).push_back(of(item));
  return result;
}

bool Arg::holds_only_numbers() const {
  if (const auto* list = as<List>()) return std::ranges::all_of(*list, &Arg::holds_only_numbers);
  return as<Wide>() || as<Conditions>() || (as<Value>() && Access::kind(*as<Value>()) != Kind::tensor);
}

bool Arg::absent() const { return (as<Value>() && as<Value>()->empty()) || (as<Key>() && as<Key>()->empty()); }

std::optional<Integer> Arg::integer() const {
  if (const auto* wide = as<Wide>()) return wide->value;
  return as<Value>() ? integer_literal(*as<Value>()) : std::nullopt;
}

std::optional<Dim> Arg::dim() const {
  if (const auto number = integer(); number && fits_i64(*number)) return Dim(static_cast<std::int64_t>(*number));
  if (as<Value>() && Access::kind(*as<Value>()) == Kind::dim) return Access::dim(*as<Value>());
  return std::nullopt;
}

std::string Arg::description() const {
  if (absent()) return "nothing";
  if (const auto number = integer()) return fmt::format("the integer {}", *number);
  if (const auto* dtype = as<DType>()) return "the type " + to_string(*dtype);
  if (const auto* list = as<List>()) return fmt::format("a list of {}", list->size());
  if (as<Key>()) return "a key";
  if (as<std::string>()) return "a string";
  if (as<Conditions>()) return "a comparison of dims";
  const Value& value = *as<Value>();
  if (!has_node(value)) return spelling(value);
  return fmt::format("a {} of type {}", Access::kind(value) == Kind::scalar ? "scalar" : "tensor",
                     to_string(value.dtype()));
}

void refuse_argument(const Arg& argument, std::string_view role, std::string_view expected) {
  refuse("{} must be {}, but is {}", role, expected, argument.description());
}

Value to_value(const Arg& argument, Fusion& fusion, std::string_view role, DType real) {
  if (argument.as<Arg::List>() && argument.holds_only_numbers()) {
    const bool widens = real != f32 && has_float(argument);
    return tensor(fusion, to_nested(argument, fusion, role), widens ? std::optional(real) : std::nullopt);
  }
  if (argument.as<Arg::Wide>()) refuse_argument(argument, role, "within the range of i64 or u64");
  const auto* conditions = argument.as<Arg::Conditions>();
  if (!conditions && !argument.as<Value>()) refuse_argument(argument, role, "a tensor or a number");
  Value value = conditions ? truth_of(*conditions) : *argument.as<Value>();
  Access::fusion(value) = Access::builder(fusion);
  return value;
}

DType listed_float_type(std::span<const Arg> arguments) {
  const auto is_double = [](const Arg& argument) {
    if (const auto* list = argument.as<Arg::List>()) return listed_float_type(*list) == f64;
    if (const auto* dtype = argument.as<DType>()) return *dtype == f64;
    const Value* value = argument.as<Value>();
    return value && Access::kind(*value) == Kind::tensor && value->dtype() == f64;
  };
  return std::ranges::any_of(arguments, is_double) ? f64 : f32;
}

Nested to_nested(const Arg& argument, Fusion& fusion, std::string_view role) {
  const auto* list = argument.as<Arg::List>();
  if (!list) return to_value(argument, fusion, role);
  std::vector<Nested> items;
  for (const Arg& item : *list) items.push_back(to_nested(item, fusion, "each item"));
  return items;
}

Dim to_dim(const Arg& argument, std::string_view role) {
  if (const auto dim = argument.dim()) return *dim;
  if (argument.integer()) refuse_argument(argument, role, "within the range of i64");
  const bool is_scalar = argument.as<Value>() && Access::kind(*argument.as<Value>()) == Kind::scalar;
  refuse("{} must be an integer expression of dims, but is {}{}", role, argument.description(),
         is_scalar ? "; a size that each call gives is declared with `dim`" : "");
}

Dims to_dims(const Arg& argument, std::string_view role) {
  if (const auto dim = argument.dim()) return {*dim};
  const auto* list = argument.as<Arg::List>();
  if (!list) refuse_argument(argument, role, "a list of sizes");
  const std::string each = fmt::format("each size in {}", role);
  Dims result;
  for (const Arg& item : *list) result.push_back(to_dim(item, each));
  return result;
}

std::int64_t to_integer(const Arg& argument, std::string_view role) {
  if (const auto dim = argument.dim(); dim && dim->constant()) return *dim->constant();
  refuse_argument(argument, role, argument.integer() ? "within the range of i64" : "a constant integer");
}

DType to_dtype(const Arg& argument, std::string_view role) {
  if (!argument.as<DType>()) refuse_argument(argument, role, "a type such as f32");
  return *argument.as<DType>();
}

std::string spelling(const Value& value) {
  if (Access::kind(value) == Kind::dim) return to_string(Access::dim(value));
  if (Access::kind(value) == Kind::boolean) return Access::bits(value) ? "true" : "false";
  if (const auto integer = integer_literal(value)) return fmt::format("{}", *integer);
  const auto number = std::bit_cast<double>(Access::bits(value));
  if (std::isnan(number)) return "nan";
  const std::string text = fmt::format("{}", number);
  return text.find_first_of(".ei") == std::string::npos ? text + ".0" : text;
}

std::optional<Arg> built_in_word(std::string_view word) {
  if (word == "true" || word == "false") return Arg(word == "true");
  if (word == "inf") return Arg(std::numeric_limits<double>::infinity());
  if (word == "nan") return Arg(std::numeric_limits<double>::quiet_NaN());
  if (word == "pi") return Arg(std::numbers::pi);
  for (int i = 0; i < kDTypeCount; ++i) {
    if (word == to_string(static_cast<DType>(i))) return Arg(static_cast<DType>(i));
  }
  return std::nullopt;
}

void check_name(std::string_view name) {
  const auto is_letter = [](char c) { return c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  if (name.size() > kMaxNameLength) refuse("a name has {} characters; the limit is {}", name.size(), kMaxNameLength);
  if (name.empty() || !is_letter(name[0]) ||
      !std::ranges::all_of(name, [&](char c) { return is_letter(c) || (c >= '0' && c <= '9'); })) {
    refuse("'{}' is no identifier: a name has ASCII letters, digits and '_', and starts with no digit", name);
  }
  if (std::ranges::count(kReservedWords, name) > 0) refuse("'{}' is a reserved word and cannot be a name", name);
}

}  // namespace norn::ops

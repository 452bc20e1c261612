// Follows the tensors that are f32 by default through the calls that built a fusion.
#include "frontend/ops/lost_precision.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "frontend/ops/promote.h"

namespace norn::ops {
namespace {

/// What is known of a result, should it be an f32 tensor.
struct Origin {
  /// No float tensor and no `dtype` argument chose its type.
  bool by_default = false;
  /// The first call on the way to it that rounded an operand, and that operand.
  const Statement* rounding = nullptr;
  const Value* rounded = nullptr;
};

std::vector<const Value*> operands_of(const Statement& call) {
  std::vector<const Value*> operands;
  for (const Arg& argument : call.arguments) {
    const auto* list = argument.as<Arg::List>();
    for (const Arg& item : list ? std::span(*list) : std::span(&argument, 1)) {
      if (item.as<Value>() && !item.absent()) operands.push_back(item.as<Value>());
    }
  }
  return operands;
}

std::optional<DType> dtype_argument(const Statement& call) {
  for (const Arg& argument : call.arguments) {
    if (argument.as<DType>()) return *argument.as<DType>();
  }
  return std::nullopt;
}

class Tracer {
 public:
  explicit Tracer(const Builder& b) : b_(b), origins_(b.script.results.size()) {}

  std::vector<std::string> run() {
    for (const Statement& call : b_.script.statements) {
      if (call.form != Statement::Form::call || call.result_count == 0) continue;
      const std::vector<const Value*> operands = operands_of(call);
      for (const Value* operand : operands) {
        if (origin(*operand).rounding && widens(call, operands, *operand)) warn(origin(*operand), call);
      }
      std::fill_n(origins_.begin() + call.first_result, call.result_count, trace(call, operands));
    }
    return std::move(warnings_);
  }

 private:
  bool is_tensor(const Value& value, DType dtype) const {
    return Access::kind(value) == Kind::tensor && b_.dtype(value) == dtype;
  }

  Origin origin(const Value& value) const {
    return is_tensor(value, f32) && Access::id(value) >= 0 ? origins_[Access::id(value)] : Origin{};
  }

  bool widens(const Statement& call, const std::vector<const Value*>& operands, const Value& narrow) const {
    if (const auto dtype = dtype_argument(call)) return dtype == f64;
    // Only q, k and v choose the type of an attention.
    const std::span deciding(operands.data(), call.text == "attention" ? 3 : operands.size());
    return std::ranges::any_of(
        deciding, [&](const Value* other) { return is_tensor(*other, f64) && tier(b_, *other) >= tier(b_, narrow); });
  }

  /// Whether it is an f64, or a literal that f32 does not hold.
  bool is_fine_grained(const Value& value) const {
    const auto number = number_of(value);
    if (!number) return b_.dtype(value) == f64;
    return std::isfinite(*number) && static_cast<float>(*number) != *number;
  }

  /// Such a call's shape rule chooses the types of its results.
  bool is_custom(const Statement& call) const {
    const Script::Result& result = b_.script.results[call.first_result];
    return result.begin < result.end && b_.graph()[result.end - 1].op == Op::result;
  }

  Origin trace(const Statement& call, const std::vector<const Value*>& operands) const {
    if (is_custom(call)) return {};
    // The script does not tell whether the f32 of `full` was given or left out.
    if (dtype_argument(call) && call.text != "full") return {};
    Origin result{.by_default = true};
    bool has_float_tensor = false;
    for (const Value* operand : operands) {
      const auto has_type = [&](DType dtype) { return is_tensor(*operand, dtype); };
      if (std::ranges::none_of(std::array{f32, f16, bf16, f8e4m3, f8e5m2}, has_type)) continue;
      if (!origin(*operand).by_default) return {};
      if (!result.rounding) result = origin(*operand);
      has_float_tensor = true;
    }
    for (const Value* operand : operands) {
      // Beside a float tensor, an integer one may be an index.
      const bool is_lifted = !has_float_tensor && tier(b_, *operand) > Tier::scalar && is_integer(b_.dtype(*operand));
      const bool is_better = !result.rounding || (result.rounding == &call && is_fine_grained(*operand));
      if (is_better && (is_lifted || is_fine_grained(*operand))) result = {true, &call, operand};
    }
    return result;
  }

  void warn(const Origin& cause, const Statement& widening) {
    if (!reported_.insert(cause.rounding).second) return;
    const Value& operand = *cause.rounded;
    const std::string& operation = cause.rounding->text;
    const std::string remedy =
        operation == "full" ? "give full the dtype f64" : "cast the numbers that " + operation + " takes to f64";
    warnings_.push_back(
        fmt::format("{} passes through f32 in {}, and {} then widens it to f64; {} to keep its precision",
                    has_node(operand) ? b_.describe(operand, "an operand") : spelling(operand), title(*cause.rounding),
                    title(widening), remedy));
  }

  std::string title(const Statement& call) const {
    const std::string& name = b_.script.results[call.first_result].name;
    return name.empty() ? call.text : fmt::format("{} ('{}')", call.text, name);
  }

  const Builder& b_;
  /// By the id of a result.
  std::vector<Origin> origins_;
  std::set<const Statement*> reported_;
  std::vector<std::string> warnings_;
};

}  // namespace

std::vector<std::string> lost_precision(const Builder& b) { return Tracer(b).run(); }

}  // namespace norn::ops

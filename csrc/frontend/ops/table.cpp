// One row for each operation. Its C++ declaration gives the parameters' names and defaults, and by their types says how
// each argument is converted.
#include "frontend/ops/table.h"

#include <norn/random.h>

#include <algorithm>
#include <climits>
#include <tuple>

#include "declared_parameters.h"
#include "frontend/ops/parameters.h"
#include "graph/elementary.h"

namespace norn::ops {
namespace {

template <class T>
using As = std::type_identity<T>;

/// Hands out a call's arguments in order, each as the type asked for.
class Reader {
 public:
  Reader(Fusion& fusion, const Operation& operation, std::span<const Arg> arguments)
      : fusion_(fusion), operation_(operation), arguments_(arguments) {}

  std::reference_wrapper<Fusion> read(As<Fusion>) { return fusion_; }
  Value read(As<Value>) { return convert(&Reader::value); }
  Dim read(As<Dim>) { return convert(&Reader::dim); }
  Dims read(As<Dims>) { return convert(&Reader::dims); }
  DType read(As<DType>) { return convert(&Reader::dtype); }
  std::int64_t read(As<std::int64_t>) { return convert(&Reader::integer); }
  int read(As<int>) { return convert(&Reader::small); }
  bool read(As<bool>) { return convert(&Reader::flag); }
  Key read(As<Key>) { return convert(&Reader::key); }
  std::string_view read(As<std::string_view>) { return convert(&Reader::text); }
  std::vector<int> read(As<std::vector<int>>) { return convert(&Reader::axes); }
  std::vector<Value> read(As<std::vector<Value>>) { return convert(&Reader::values); }
  Nested read(As<Nested>) { return convert(&Reader::nested); }
  Axes read(As<Axes>) { return skip_absent() ? Axes() : Axes(convert(&Reader::axes)); }
  std::optional<int> read(As<std::optional<int>>) {
    return skip_absent() ? std::optional<int>() : convert(&Reader::small);
  }
  std::optional<DType> read(As<std::optional<DType>>) {
    return skip_absent() ? std::optional<DType>() : convert(&Reader::dtype);
  }
  DrawOptions read(As<DrawOptions>) { return {read(As<Key>()), read(As<Dims>()), read(As<Dims>())}; }

 private:
  template <class T>
  T convert(T (Reader::*conversion)(const Arg&)) {
    role_ = operation_.parameters[next_].name;
    try {
      return (this->*conversion)(arguments_[next_++]);
    } catch (const Error& error) {
      refuse("{}: {}", operation_.name, error.what());
    }
  }

  bool skip_absent() { return arguments_[next_].absent() && ++next_ > 0; }
  Value value(const Arg& argument) { return operand(argument, role_); }
  Nested nested(const Arg& argument) { return to_nested(argument, fusion_, role_); }
  Dim dim(const Arg& argument) { return to_dim(argument, role_); }
  Dims dims(const Arg& argument) { return to_dims(argument, role_); }
  DType dtype(const Arg& argument) { return to_dtype(argument, role_); }
  std::int64_t integer(const Arg& argument) { return to_integer(argument, role_); }

  Value operand(const Arg& argument, std::string_view role) {
    return to_value(argument, fusion_, role, argument.as<Arg::List>() ? listed_float_type(arguments_) : f32);
  }

  int small(const Arg& argument) {
    const std::int64_t number = integer(argument);
    if (number < INT_MIN || number > INT_MAX) refuse_argument(argument, role_, "a small integer");
    return static_cast<int>(number);
  }

  bool flag(const Arg& argument) {
    const Value* given = argument.as<Value>();
    if (!given || Access::kind(*given) != Kind::boolean) refuse_argument(argument, role_, "true or false");
    return Access::bits(*given) != 0;
  }

  Key key(const Arg& argument) {
    if (!argument.absent() && !argument.as<Key>()) refuse_argument(argument, role_, "a key");
    return argument.absent() ? Key() : *argument.as<Key>();
  }

  std::string_view text(const Arg& argument) {
    if (!argument.as<std::string>()) refuse_argument(argument, role_, "a string in quotes");
    return *argument.as<std::string>();
  }

  std::vector<int> axes(const Arg& argument) {
    if (!argument.as<Arg::List>()) return {small(argument)};
    std::vector<int> result;
    for (const Arg& item : *argument.as<Arg::List>()) result.push_back(small(item));
    return result;
  }

  std::vector<Value> values(const Arg& argument) {
    if (!argument.as<Arg::List>()) refuse_argument(argument, role_, "a list of tensors");
    std::vector<Value> result;
    for (const Arg& item : *argument.as<Arg::List>()) result.push_back(operand(item, "each item"));
    return result;
  }

  Fusion& fusion_;
  const Operation& operation_;
  std::span<const Arg> arguments_;
  std::size_t next_ = 0;
  std::string_view role_;
};

template <class Result, class... Parameters>
Operation row(std::string_view name, Result (*function)(Parameters...), std::string_view parameters) {
  return {name, read_parameters(parameters),
          [function](Fusion& fusion, const Operation& self, std::span<const Arg> arguments) {
            Reader reader(fusion, self, arguments);
            // Braces evaluate from left to right.
            std::tuple<decltype(reader.read(As<std::remove_cvref_t<Parameters>>()))...> converted{
                reader.read(As<std::remove_cvref_t<Parameters>>())...};
            return Arg(std::apply(function, converted));
          }};
}

/// A list of shares is f64, since a long line has more positions than f32 has numbers below 1.
Operation quantile_row() {
  Operation operation = row("quantile", quantile<>, NORN_PARAMETERS_quantile);
  operation.invoke = [plain = operation.invoke](Fusion& fusion, const Operation& self, std::span<const Arg> given) {
    const auto* shares = given[1].as<Arg::List>();
    if (!shares) return plain(fusion, self, given);
    for (const Arg& share : *shares) {
      const auto number = share.as<Value>() ? number_of(*share.as<Value>()) : std::nullopt;
      if (number && !(*number >= 0 && *number <= 1)) refuse("quantile: q must be in [0, 1]; got {}", *number);
    }
    return plain(fusion, self, std::array{given[0], Arg(to_value(given[1], fusion, "q", f64)), given[2]});
  };
  return operation;
}

/// By one value, or by a list of them.
Operation grad_row() {
  const auto invoke = [](Fusion& fusion, const Operation& self, std::span<const Arg> arguments) {
    Reader reader(fusion, self, arguments);
    const Value y = reader.read(As<Value>());
    if (!arguments[1].as<Arg::List>()) {
      const Value x = reader.read(As<Value>());
      return Arg(grad(y, x, reader.read(As<Value>())));
    }
    const std::vector<Value> xs = reader.read(As<std::vector<Value>>());
    return Arg(grad(y, xs, reader.read(As<Value>())));
  };
  return {"grad", read_parameters(NORN_PARAMETERS_grad), invoke};
}

// These types pick an operation from among overloads for dims.
using Unary = Value (*)(const Value&);
using Binary = Value (*)(const Value&, const Value&);
using Reduction = Value (*)(const Value&, const Axes&, bool);

// cmake/parameters.cmake copies each NORN_PARAMETERS_ macro from the function's declaration in include/norn/.
#define NORN_ROW(name) row(#name, name, NORN_PARAMETERS_##name)
#define NORN_OVERLOADED_ROW(name, Type) row(#name, static_cast<Type>(name), NORN_PARAMETERS_##name)
#define NORN_YIELDING_ROW(name) row(#name, name<>, NORN_PARAMETERS_##name)
#define NORN_FUNCTION_ROW(name, ...) NORN_ROW(name),
#define NORN_YIELDING_FUNCTION_ROW(name, ...) NORN_YIELDING_ROW(name),

std::vector<Operation> make_table() {
  std::vector<Operation> table = {
      // Arithmetic.
      NORN_ROW(add), NORN_ROW(sub), NORN_ROW(mul), NORN_ROW(div), NORN_OVERLOADED_ROW(floor_div, Binary), NORN_ROW(mod),
      NORN_ROW(trunc_div), NORN_ROW(rem), NORN_ROW(pow), NORN_ROW(maximum), NORN_ROW(minimum), NORN_ROW(fma),
      // Functions of one operand.
      NORN_ROW(neg), NORN_ROW(abs), NORN_ROW(sign), NORN_OVERLOADED_ROW(floor, Unary), NORN_OVERLOADED_ROW(ceil, Unary),
      NORN_ROW(round), NORN_ROW(trunc), NORN_ROW(reciprocal), NORN_ROW(sqrt), NORN_ROW(rsqrt),
      // Logic and bits.
      NORN_ROW(eq), NORN_ROW(ne), NORN_ROW(lt), NORN_ROW(le), NORN_ROW(gt), NORN_ROW(ge), NORN_ROW(isnan),
      NORN_ROW(isinf), NORN_ROW(isfinite), NORN_ROW(logical_and), NORN_ROW(logical_or), NORN_ROW(logical_not),
      NORN_ROW(bitwise_and), NORN_ROW(bitwise_or), NORN_ROW(bitwise_xor), NORN_ROW(bitwise_not), NORN_ROW(shift_left),
      NORN_ROW(shift_right),
      // Choice, type and factories.
      NORN_ROW(where), NORN_ROW(cast), NORN_ROW(bitcast), NORN_ROW(full), NORN_ROW(iota), NORN_YIELDING_ROW(tensor),
      NORN_YIELDING_ROW(one_hot),
      // Views and indexing.
      NORN_ROW(reshape), NORN_ROW(permute), NORN_ROW(transpose), NORN_ROW(broadcast_to), NORN_ROW(squeeze),
      NORN_ROW(unsqueeze), NORN_ROW(slice), NORN_ROW(flip), NORN_ROW(pad), NORN_ROW(concat), NORN_YIELDING_ROW(windows),
      NORN_YIELDING_ROW(stack), NORN_YIELDING_ROW(roll), NORN_ROW(take), NORN_ROW(take_along_axis),
      // Reductions.
      NORN_ROW(sum), NORN_ROW(prod), NORN_OVERLOADED_ROW(max, Reduction), NORN_OVERLOADED_ROW(min, Reduction),
      NORN_ROW(any), NORN_ROW(all), NORN_ROW(mean), NORN_ROW(logsumexp), NORN_ROW(var), NORN_ROW(argmax),
      NORN_ROW(argmin),
      // Scans, sorts and scatters.
      NORN_YIELDING_ROW(cumsum), NORN_YIELDING_ROW(cumprod), NORN_YIELDING_ROW(cummax), NORN_YIELDING_ROW(cummin),
      NORN_YIELDING_ROW(sort), NORN_YIELDING_ROW(argsort), NORN_YIELDING_ROW(top_k), NORN_YIELDING_ROW(searchsorted),
      quantile_row(), NORN_YIELDING_ROW(scatter), NORN_YIELDING_ROW(scatter_along_axis),
      // Layers.
      NORN_ROW(relu), NORN_ROW(silu), NORN_ROW(gelu), NORN_ROW(softmax), NORN_ROW(log_softmax), NORN_ROW(layer_norm),
      NORN_ROW(rms_norm), NORN_ROW(gelu_backward), NORN_ROW(softmax_backward), NORN_ROW(log_softmax_backward),
      NORN_ROW(layer_norm_backward), NORN_ROW(rms_norm_backward), NORN_YIELDING_ROW(softplus),
      // Products.
      NORN_YIELDING_ROW(matmul), NORN_YIELDING_ROW(linear), NORN_YIELDING_ROW(attention), NORN_YIELDING_ROW(conv),
      // Draws.
      NORN_ROW(random_bits), NORN_ROW(uniform), NORN_ROW(normal), NORN_ROW(truncated_normal), NORN_ROW(exponential),
      NORN_ROW(gumbel), NORN_ROW(bernoulli), NORN_ROW(randint), NORN_ROW(categorical), NORN_ROW(dropout),
      NORN_YIELDING_ROW(laplace), NORN_YIELDING_ROW(logistic), NORN_YIELDING_ROW(cauchy), NORN_YIELDING_ROW(gamma),
      NORN_YIELDING_ROW(beta), NORN_YIELDING_ROW(chi_square), NORN_YIELDING_ROW(student_t), NORN_YIELDING_ROW(poisson),
      NORN_YIELDING_ROW(binomial), NORN_YIELDING_ROW(geometric), NORN_YIELDING_ROW(dirichlet),
      NORN_YIELDING_ROW(permutation), NORN_YIELDING_ROW(choice), NORN_YIELDING_ROW(stochastic_cast),
      // Keys.
      NORN_ROW(philox_key), NORN_ROW(threefry_key), NORN_ROW(torch_cuda_key), NORN_ROW(next_key), NORN_ROW(fold_in),
      NORN_ROW(split), NORN_ROW(key_data), NORN_ROW(wrap_key),
      // Gradients.
      grad_row(), NORN_YIELDING_ROW(stop_gradient),
      // Placement.
      NORN_ROW(segment_boundary), NORN_ROW(on_device), NORN_ROW(device_copy),
      // Text can name `high` alone, where C++ passes {} for `low`.
      row("clamp", clamp, "Value x, Value low = {}, Value high = {}"),
      // In C++, `std` is a namespace.
      row("std", stddev<>, NORN_PARAMETERS_stddev),
      // exp, log, atan2 and the other elementary functions.
      NORN_RELEASED_FUNCTIONS(NORN_FUNCTION_ROW) NORN_YIELDING_FUNCTIONS(NORN_YIELDING_FUNCTION_ROW)};
  std::ranges::sort(table, {}, &Operation::name);
  return table;
}

#undef NORN_YIELDING_FUNCTION_ROW
#undef NORN_FUNCTION_ROW
#undef NORN_YIELDING_ROW
#undef NORN_OVERLOADED_ROW
#undef NORN_ROW

}  // namespace

std::span<const Operation> operations() {
  static const std::vector<Operation> table = make_table();
  return table;
}

const Operation* find_operation(std::string_view name) {
  const auto table = operations();
  const auto found = std::ranges::lower_bound(table, name, {}, &Operation::name);
  return found != table.end() && found->name == name ? &*found : nullptr;
}

}  // namespace norn::ops

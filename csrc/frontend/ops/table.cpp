// One row for each operation. Its C++ signature says how each argument is converted.
#include "frontend/ops/table.h"

#include <norn/random.h>

#include <algorithm>
#include <climits>
#include <tuple>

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
  Axes read(As<Axes>) { return skip_absent() ? Axes() : Axes(convert(&Reader::axes)); }
  std::optional<int> read(As<std::optional<int>>) {
    return skip_absent() ? std::optional<int>() : convert(&Reader::small);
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
  Value value(const Arg& argument) { return to_value(argument, fusion_, role_); }
  Dim dim(const Arg& argument) { return to_dim(argument, role_); }
  Dims dims(const Arg& argument) { return to_dims(argument, role_); }
  DType dtype(const Arg& argument) { return to_dtype(argument, role_); }
  std::int64_t integer(const Arg& argument) { return to_integer(argument, role_); }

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
    for (const Arg& item : *argument.as<Arg::List>()) result.push_back(to_value(item, fusion_, "each item"));
    return result;
  }

  Fusion& fusion_;
  const Operation& operation_;
  std::span<const Arg> arguments_;
  std::size_t next_ = 0;
  std::string_view role_;
};

Arg read_default(std::string_view text) {
  if (text.empty()) return {};
  if (text == "[]") return Arg::List();
  if (text == "1e-5") return 1e-5;
  if (const auto word = built_in_word(text)) return *word;
  return std::stoi(std::string(text));
}

/// Reads "x, axis=-1, weight=". A bare `=` marks an argument that may be left out.
std::vector<Operation::Parameter> read_parameters(std::string_view text) {
  std::vector<Operation::Parameter> result;
  while (!text.empty()) {
    const std::string_view item = text.substr(0, text.find(','));
    text.remove_prefix(std::min(item.size() + 2, text.size()));
    const std::size_t equals = item.find('=');
    result.push_back({item.substr(0, equals)});
    if (equals != std::string_view::npos) result.back().fallback = read_default(item.substr(equals + 1));
  }
  return result;
}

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

// These types pick an operation from among overloads for dims.
using Unary = Value (*)(const Value&);
using Binary = Value (*)(const Value&, const Value&);
using Reduction = Value (*)(const Value&, const Axes&, bool);

std::vector<Operation> make_table() {
  std::vector<Operation> table;
#define NORN_ROW(name, parameters) table.push_back(row(#name, name, parameters))
#define NORN_DRAW(name, parameters) NORN_ROW(name, parameters ", key=, whole=[], origin=[]")
#define NAMED(name) {#name, name}
  constexpr std::pair<const char*, Unary> kUnary[] = {NAMED(neg),
                                                      NAMED(abs),
                                                      NAMED(sign),
                                                      NAMED(floor),
                                                      NAMED(ceil),
                                                      NAMED(round),
                                                      NAMED(trunc),
                                                      NAMED(reciprocal),
                                                      NAMED(sqrt),
                                                      NAMED(rsqrt),
                                                      NAMED(exp),
                                                      NAMED(exp2),
                                                      NAMED(expm1),
                                                      NAMED(log),
                                                      NAMED(log2),
                                                      NAMED(log1p),
                                                      NAMED(sin),
                                                      NAMED(cos),
                                                      NAMED(tanh),
                                                      NAMED(sigmoid),
                                                      NAMED(erf),
                                                      NAMED(erfc),
                                                      NAMED(erfinv),
                                                      NAMED(isnan),
                                                      NAMED(isinf),
                                                      NAMED(isfinite),
                                                      NAMED(logical_not),
                                                      NAMED(bitwise_not),
                                                      NAMED(relu),
                                                      NAMED(silu),
                                                      NAMED(segment_boundary)};
  constexpr std::pair<const char*, Binary> kBinary[] = {
      NAMED(add),         NAMED(sub),        NAMED(mul),         NAMED(div),         NAMED(floor_div),
      NAMED(mod),         NAMED(trunc_div),  NAMED(rem),         NAMED(pow),         NAMED(maximum),
      NAMED(minimum),     NAMED(atan2),      NAMED(eq),          NAMED(ne),          NAMED(lt),
      NAMED(le),          NAMED(gt),         NAMED(ge),          NAMED(logical_and), NAMED(logical_or),
      NAMED(bitwise_and), NAMED(bitwise_or), NAMED(bitwise_xor), NAMED(shift_left),  NAMED(shift_right)};
  constexpr std::pair<const char*, Reduction> kReductions[] = {NAMED(sum), NAMED(prod), NAMED(max),  NAMED(min),
                                                               NAMED(any), NAMED(all),  NAMED(mean), NAMED(logsumexp)};
  for (const auto& [name, function] : kUnary) table.push_back(row(name, function, "x"));
  for (const auto& [name, function] : kBinary) table.push_back(row(name, function, "a, b"));
  for (const auto& [name, function] : kReductions) table.push_back(row(name, function, "x, axes=, keepdims=false"));

  NORN_ROW(fma, "a, b, c");
  NORN_ROW(where, "c, a, b");
  NORN_ROW(clamp, "x, low=, high=");
  NORN_ROW(cast, "x, dtype");
  NORN_ROW(bitcast, "x, dtype");
  NORN_ROW(full, "shape, value, dtype=f32");
  NORN_ROW(iota, "n, dtype=i64");

  NORN_ROW(reshape, "x, shape");
  NORN_ROW(permute, "x, axes");
  NORN_ROW(transpose, "x, a, b");
  NORN_ROW(broadcast_to, "x, shape");
  NORN_ROW(squeeze, "x, axis");
  NORN_ROW(unsqueeze, "x, axis");
  NORN_ROW(slice, "x, axis, start, stop, step=1");
  NORN_ROW(flip, "x, axis");
  NORN_ROW(pad, "x, axis, before, after, value=0");
  NORN_ROW(concat, "values, axis");
  NORN_ROW(take, "x, indices, axis");
  NORN_ROW(take_along_axis, "x, indices, axis");

  NORN_ROW(var, "x, axes=, keepdims=false, correction=0");
  NORN_ROW(argmax, "x, axis=, keepdims=false");
  NORN_ROW(argmin, "x, axis=, keepdims=false");
  NORN_ROW(gelu, "x, approximate=false");
  NORN_ROW(softmax, "x, axis=-1");
  NORN_ROW(log_softmax, "x, axis=-1");
  NORN_ROW(layer_norm, "x, weight=, bias=, eps=1e-5");
  NORN_ROW(rms_norm, "x, weight=, eps=1e-5");
  NORN_ROW(gelu_backward, "grad, x, approximate=false");
  NORN_ROW(softmax_backward, "grad, y, axis=-1");
  NORN_ROW(log_softmax_backward, "grad, y, axis=-1");
  NORN_ROW(layer_norm_backward, "grad, x, weight=, eps=1e-5");
  NORN_ROW(rms_norm_backward, "grad, x, weight=, eps=1e-5");

  NORN_DRAW(random_bits, "shape, dtype=u32");
  NORN_DRAW(uniform, "shape, dtype=f32, low=0, high=1");
  NORN_DRAW(normal, "shape, dtype=f32, mean=0, std=1");
  NORN_DRAW(truncated_normal, "shape, low, high, dtype=f32");
  NORN_DRAW(exponential, "shape, dtype=f32");
  NORN_DRAW(gumbel, "shape, dtype=f32");
  NORN_DRAW(bernoulli, "shape, p");
  NORN_DRAW(randint, "shape, low, high, dtype=i64");
  NORN_DRAW(categorical, "logits");
  NORN_DRAW(dropout, "x, p");

  NORN_ROW(philox_key, "seed, offset=0");
  NORN_ROW(threefry_key, "seed");
  NORN_ROW(torch_cuda_key, "seed, offset, threads");
  NORN_ROW(next_key, "");
  NORN_ROW(fold_in, "key, data");
  NORN_ROW(split, "key, count=2");
  NORN_ROW(key_data, "key");
  NORN_ROW(wrap_key, "data");

  NORN_ROW(on_device, "x, device");
  NORN_ROW(device_copy, "x, device");
#undef NAMED
#undef NORN_DRAW
#undef NORN_ROW
  std::ranges::sort(table, {}, &Operation::name);
  return table;
}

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

// A graph of tensor operations under construction, and the handles to its parts.
#pragma once

#include <norn/types.h>

#include <bit>
#include <concepts>
#include <memory>
#include <optional>
#include <vector>

/// Marks a function that came after release 0.1, so that programs may have their own of that name. C++ prefers theirs
/// to a template. Its address is that of `matmul<>`. Not part of the API.
#define NORN_YIELDS template <int = 0>

namespace norn {

class Fusion;
class Key;
class Registry;
struct Axes;
struct DrawOptions;
namespace ops {
class Builder;
struct Access;

/// What C++ would silently turn into an axis or a count, and into a flag. Not part of the API.
template <class T>
concept NotAnInteger = std::floating_point<T> || std::same_as<T, bool>;
template <class T>
concept NotAFlag = std::floating_point<T> || std::is_pointer_v<T>;
}  // namespace ops

/// A size: an integer, or an exact expression of a fusion's dims.
class NORN_API Dim {
 public:
  Dim() = default;
  Dim(std::integral auto value) : constant_(static_cast<std::int64_t>(value)) {}
  /// Its value, when that is an integer which depends on no dim.
  std::optional<std::int64_t> constant() const;

 private:
  friend struct ops::Access;
  struct Data;
  std::int64_t constant_ = 0;
  std::shared_ptr<const Data> data_;
};

/// A shape, outermost axis first.
using Dims = std::vector<Dim>;

NORN_API Dim operator+(const Dim& a, const Dim& b);
NORN_API Dim operator-(const Dim& a, const Dim& b);
NORN_API Dim operator-(const Dim& a);
NORN_API Dim operator*(const Dim& a, const Dim& b);
/// The exact rational. It becomes a size through `floor`, `ceil` or a proof that it divides.
/// A divisor that can be positive is required to be.
NORN_API Dim operator/(const Dim& a, const Dim& b);
/// Python's `%`.
NORN_API Dim operator%(const Dim& a, const Dim& b);
NORN_YIELDS
Dim& operator+=(Dim& a, const Dim& b) { return a = a + b; }
NORN_YIELDS
Dim& operator-=(Dim& a, const Dim& b) { return a = a - b; }
NORN_YIELDS
Dim& operator*=(Dim& a, const Dim& b) { return a = a * b; }
NORN_YIELDS
Dim& operator/=(Dim& a, const Dim& b) { return a = a / b; }
NORN_YIELDS
Dim& operator%=(Dim& a, const Dim& b) { return a = a % b; }
/// Python's `//`.
NORN_API Dim floor_div(const Dim& a, const Dim& b);
NORN_API Dim floor(const Dim& a);
NORN_API Dim ceil(const Dim& a);
NORN_API Dim min(const Dim& a, const Dim& b);
NORN_API Dim max(const Dim& a, const Dim& b);
/// The expression in the text format.
NORN_API std::string to_string(const Dim& dim);

/// A comparison of dims, for `Fusion::require`.
struct Condition {
  enum class Relation : std::uint8_t { eq, ne, lt, le, gt, ge };
  Relation relation = Relation::eq;
  Dim left, right;
};

inline Condition operator==(const Dim& a, const Dim& b) { return {Condition::Relation::eq, a, b}; }
inline Condition operator!=(const Dim& a, const Dim& b) { return {Condition::Relation::ne, a, b}; }
inline Condition operator<(const Dim& a, const Dim& b) { return {Condition::Relation::lt, a, b}; }
inline Condition operator<=(const Dim& a, const Dim& b) { return {Condition::Relation::le, a, b}; }
inline Condition operator>(const Dim& a, const Dim& b) { return {Condition::Relation::gt, a, b}; }
inline Condition operator>=(const Dim& a, const Dim& b) { return {Condition::Relation::ge, a, b}; }

/// A tensor or a scalar of one fusion, a dim, or a literal. `Value()` is an optional operand that is left out.
class NORN_API Value {
 public:
  Value() = default;
  template <std::integral T>
  Value(T value)
      : kind_(std::same_as<T, bool>           ? Kind::boolean
              : value > T{0} || value == T{0} ? Kind::natural
                                              : Kind::negative),
        bits_(static_cast<std::uint64_t>(value)) {}
  Value(std::floating_point auto value)
      : kind_(Kind::real), bits_(std::bit_cast<std::uint64_t>(static_cast<double>(value))) {}
  /// An i64 scalar, or an f64 one for a quotient.
  Value(const Dim& dim);

  bool empty() const { return kind_ == Kind::none; }
  /// The type that it has as an output.
  DType dtype() const;
  Dims shape() const;
  int rank() const;

 private:
  friend struct ops::Access;
  enum class Kind : std::uint8_t { none, boolean, natural, negative, real, dim, scalar, tensor };
  Kind kind_ = Kind::none;
  std::int32_t id_ = -1;
  std::uint64_t bits_ = 0;
  std::weak_ptr<ops::Builder> fusion_;
  Dim dim_;

  // Calls such as `softmax(x, 0.7)` and `gelu(x, "none")` do not compile. These are friends, which only a call can
  // find, because an overload in the namespace would stop `&softmax` from naming one function.
  friend void transpose(const Value&, ops::NotAnInteger auto axis, int) = delete;
  friend void transpose(const Value&, int, ops::NotAnInteger auto axis) = delete;
  friend void squeeze(const Value&, ops::NotAnInteger auto axis) = delete;
  friend void unsqueeze(const Value&, ops::NotAnInteger auto axis) = delete;
  friend void slice(const Value&, ops::NotAnInteger auto axis, const Dim&, const Dim&, std::int64_t = 1) = delete;
  friend void slice(const Value&, int, const Dim&, const Dim&, ops::NotAnInteger auto step) = delete;
  friend void flip(const Value&, ops::NotAnInteger auto axis) = delete;
  friend void pad(const Value&, ops::NotAnInteger auto axis, const auto&...) = delete;
  friend void concat(const std::vector<Value>&, ops::NotAnInteger auto axis) = delete;
  friend void stack(const std::vector<Value>&, ops::NotAnInteger auto axis) = delete;
  friend void windows(const Value&, ops::NotAnInteger auto axis, const auto&...) = delete;
  friend void windows(const Value&, int, const Dim&, ops::NotAnInteger auto step, std::int64_t = 1) = delete;
  friend void windows(const Value&, int, const Dim&, std::int64_t, ops::NotAnInteger auto dilation) = delete;
  friend void take(const Value&, const Value&, ops::NotAnInteger auto axis) = delete;
  friend void take_along_axis(const Value&, const Value&, ops::NotAnInteger auto axis) = delete;
  friend void cumsum(const Value&, ops::NotAnInteger auto axis) = delete;
  friend void cumprod(const Value&, ops::NotAnInteger auto axis) = delete;
  friend void cummax(const Value&, ops::NotAnInteger auto axis) = delete;
  friend void cummin(const Value&, ops::NotAnInteger auto axis) = delete;
  friend void sort(const Value&, ops::NotAnInteger auto axis, bool = false) = delete;
  friend void argsort(const Value&, ops::NotAnInteger auto axis, bool = false) = delete;
  friend void top_k(const Value&, const Dim&, ops::NotAnInteger auto axis) = delete;
  friend void quantile(const Value&, const Value&, ops::NotAnInteger auto axis) = delete;
  friend void scatter(const Value&, const Value&, const Value&, ops::NotAnInteger auto axis, const auto&...) = delete;
  friend void scatter_along_axis(const Value&, const Value&, const Value&, ops::NotAnInteger auto axis,
                                 const auto&...) = delete;
  friend void argmax(const Value&, ops::NotAnInteger auto axis, bool = false) = delete;
  friend void argmin(const Value&, ops::NotAnInteger auto axis, bool = false) = delete;
  friend void softmax(const Value&, ops::NotAnInteger auto axis) = delete;
  friend void log_softmax(const Value&, ops::NotAnInteger auto axis) = delete;
  friend void softmax_backward(const Value&, const Value&, ops::NotAnInteger auto axis) = delete;
  friend void log_softmax_backward(const Value&, const Value&, ops::NotAnInteger auto axis) = delete;
  friend void sum(const Value&, const Axes&, ops::NotAFlag auto keepdims) = delete;
  friend void prod(const Value&, const Axes&, ops::NotAFlag auto keepdims) = delete;
  friend void max(const Value&, const Axes&, ops::NotAFlag auto keepdims) = delete;
  friend void min(const Value&, const Axes&, ops::NotAFlag auto keepdims) = delete;
  friend void any(const Value&, const Axes&, ops::NotAFlag auto keepdims) = delete;
  friend void all(const Value&, const Axes&, ops::NotAFlag auto keepdims) = delete;
  friend void mean(const Value&, const Axes&, ops::NotAFlag auto keepdims) = delete;
  friend void logsumexp(const Value&, const Axes&, ops::NotAFlag auto keepdims) = delete;
  friend void var(const Value&, const Axes&, ops::NotAFlag auto keepdims, const auto&...) = delete;
  friend void stddev(const Value&, const Axes&, ops::NotAFlag auto keepdims, const auto&...) = delete;
  friend void argmax(const Value&, std::optional<int>, ops::NotAFlag auto keepdims) = delete;
  friend void argmin(const Value&, std::optional<int>, ops::NotAFlag auto keepdims) = delete;
  friend void sort(const Value&, int, ops::NotAFlag auto descending) = delete;
  friend void argsort(const Value&, int, ops::NotAFlag auto descending) = delete;
  friend void searchsorted(const Value&, const Value&, ops::NotAFlag auto right) = delete;
  friend void choice(const Value&, const Dim&, ops::NotAFlag auto replace) = delete;
  friend void gelu(const Value&, ops::NotAFlag auto approximate) = delete;
  friend void gelu_backward(const Value&, const Value&, ops::NotAFlag auto approximate) = delete;
  friend void attention(const Value&, const Value&, const Value&, const Value&, ops::NotAFlag auto causal,
                        const auto&...) = delete;
};

/// A random key of one fusion, or a batch of them. It has no arithmetic. `Key()` stands for the generator.
class Key {
 public:
  bool empty() const { return index_ < 0; }

 private:
  friend struct ops::Access;
  std::int32_t index_ = -1;
  std::int32_t id_ = -1;
  std::weak_ptr<ops::Builder> fusion_;

  friend void split(const Key&, ops::NotAnInteger auto count) = delete;

  // The draws of random.h, with the key after the required arguments: `uniform(f, {n}, key)`.
  // Only an unqualified call finds a friend, so `&uniform` still names one function. They yield, as templates.
  template <class Options = DrawOptions>
  friend Value random_bits(Fusion& fusion, const Dims& shape, const Key& key, DType dtype = u32) {
    return random_bits(fusion, shape, dtype, Options{key, {}, {}});
  }
  template <class Options = DrawOptions>
  friend Value uniform(Fusion& fusion, const Dims& shape, const Key& key, DType dtype = f32, const Value& low = 0,
                       const Value& high = 1) {
    return uniform(fusion, shape, dtype, low, high, Options{key, {}, {}});
  }
  template <class Options = DrawOptions>
  friend Value normal(Fusion& fusion, const Dims& shape, const Key& key, DType dtype = f32, const Value& mean = 0,
                      const Value& std = 1) {
    return normal(fusion, shape, dtype, mean, std, Options{key, {}, {}});
  }
  template <class Options = DrawOptions>
  friend Value truncated_normal(Fusion& fusion, const Dims& shape, const Value& low, const Value& high, const Key& key,
                                DType dtype = f32) {
    return truncated_normal(fusion, shape, low, high, dtype, Options{key, {}, {}});
  }
  template <class Options = DrawOptions>
  friend Value exponential(Fusion& fusion, const Dims& shape, const Key& key, DType dtype = f32) {
    return exponential(fusion, shape, dtype, Options{key, {}, {}});
  }
  template <class Options = DrawOptions>
  friend Value gumbel(Fusion& fusion, const Dims& shape, const Key& key, DType dtype = f32) {
    return gumbel(fusion, shape, dtype, Options{key, {}, {}});
  }
  template <class Options = DrawOptions>
  friend Value bernoulli(Fusion& fusion, const Dims& shape, const Value& p, const Key& key) {
    return bernoulli(fusion, shape, p, Options{key, {}, {}});
  }
  template <class Options = DrawOptions>
  friend Value randint(Fusion& fusion, const Dims& shape, const Value& low, const Value& high, const Key& key,
                       DType dtype = i64) {
    return randint(fusion, shape, low, high, dtype, Options{key, {}, {}});
  }
  template <class Options = DrawOptions>
  friend Value categorical(const Value& logits, const Key& key) {
    return categorical(logits, Options{key, {}, {}});
  }
  template <class Options = DrawOptions>
  friend Value dropout(const Value& x, const Value& p, const Key& key) {
    return dropout(x, p, Options{key, {}, {}});
  }
  template <class Options = DrawOptions>
  friend Value laplace(Fusion& fusion, const Dims& shape, const Key& key, DType dtype = f32) {
    return laplace(fusion, shape, dtype, Options{key, {}, {}});
  }
  template <class Options = DrawOptions>
  friend Value logistic(Fusion& fusion, const Dims& shape, const Key& key, DType dtype = f32) {
    return logistic(fusion, shape, dtype, Options{key, {}, {}});
  }
  template <class Options = DrawOptions>
  friend Value cauchy(Fusion& fusion, const Dims& shape, const Key& key, DType dtype = f32) {
    return cauchy(fusion, shape, dtype, Options{key, {}, {}});
  }
  template <class Options = DrawOptions>
  friend Value gamma(Fusion& fusion, const Dims& shape, const Value& concentration, const Key& key, DType dtype = f32) {
    return gamma(fusion, shape, concentration, dtype, Options{key, {}, {}});
  }
  template <class Options = DrawOptions>
  friend Value beta(Fusion& fusion, const Dims& shape, const Value& a, const Value& b, const Key& key,
                    DType dtype = f32) {
    return beta(fusion, shape, a, b, dtype, Options{key, {}, {}});
  }
  template <class Options = DrawOptions>
  friend Value chi_square(Fusion& fusion, const Dims& shape, const Value& df, const Key& key, DType dtype = f32) {
    return chi_square(fusion, shape, df, dtype, Options{key, {}, {}});
  }
  template <class Options = DrawOptions>
  friend Value student_t(Fusion& fusion, const Dims& shape, const Value& df, const Key& key, DType dtype = f32) {
    return student_t(fusion, shape, df, dtype, Options{key, {}, {}});
  }
  template <class Options = DrawOptions>
  friend Value poisson(Fusion& fusion, const Dims& shape, const Value& rate, const Key& key, DType dtype = i64) {
    return poisson(fusion, shape, rate, dtype, Options{key, {}, {}});
  }
  template <class Options = DrawOptions>
  friend Value binomial(Fusion& fusion, const Dims& shape, const Value& count, const Value& p, const Key& key,
                        DType dtype = i64) {
    return binomial(fusion, shape, count, p, dtype, Options{key, {}, {}});
  }
  template <class Options = DrawOptions>
  friend Value geometric(Fusion& fusion, const Dims& shape, const Value& p, const Key& key, DType dtype = i64) {
    return geometric(fusion, shape, p, dtype, Options{key, {}, {}});
  }
  template <class Options = DrawOptions>
  friend Value dirichlet(const Value& concentration, const Key& key, DType dtype = f32) {
    return dirichlet(concentration, dtype, Options{key, {}, {}});
  }
  template <class Options = DrawOptions>
  friend Value permutation(Fusion& fusion, const Dim& n, const Key& key) {
    return permutation(fusion, n, Options{key, {}, {}});
  }
  template <class Options = DrawOptions>
  friend Value choice(const Value& weights, const Dim& count, const Key& key, bool replace = true) {
    return choice(weights, count, replace, Options{key, {}, {}});
  }
  template <class Options = DrawOptions>
  friend Value stochastic_cast(const Value& x, DType dtype, const Key& key) {
    return stochastic_cast(x, dtype, Options{key, {}, {}});
  }
};

/// A graph of operations. One thread at a time may build it, and a call that throws leaves it as it was.
/// Names are identifiers, and each names one thing.
class NORN_API Fusion {
 public:
  Fusion();
  Fusion(Fusion&&) noexcept = default;
  Fusion& operator=(Fusion&&) noexcept = default;

  /// Declares a size in [min, max] that each call fixes.
  Dim dim(std::string_view name, std::int64_t min = 0, std::optional<std::int64_t> max = {});
  /// Refuses the calls whose dims break `condition`.
  void require(const Condition& condition);
  /// Declares a tensor argument. `device` is "cpu", "cpu/pinned", "cuda", "cuda:N", or empty to leave it open.
  Value input(std::string_view name, DType dtype, const Dims& shape, std::string_view device = {});
  /// Declares a number that each call passes by value.
  Value scalar(std::string_view name, DType dtype);
  /// Makes `value` the next result.
  void output(std::string_view name, const Value& value);
  /// Writes `value` into the caller's tensor `input`. Every read in the fusion still sees the old contents.
  void update(const Value& input, const Value& value);

 private:
  friend struct ops::Access;
  std::shared_ptr<ops::Builder> builder_;
};

struct ParseOptions {
  /// The name that error messages give the text.
  std::string file = "<text>";
  /// The custom operations that the text may call.
  const Registry* registry = nullptr;
};

/// Reads the text format.
NORN_API Fusion parse(std::string_view text, const ParseOptions& options = {});
/// Text that parses to the same fusion.
NORN_API std::string to_string(const Fusion& fusion);

}  // namespace norn

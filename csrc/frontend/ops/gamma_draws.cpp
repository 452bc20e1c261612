// The distributions that are made of gamma variates. A released stream never changes, so neither may a step here.
#include <cmath>
#include <numbers>

#include "frontend/ops/source.h"

namespace norn {

using namespace ops;
using random::Distribution;
using random::kSecondLayer;

namespace {

/// Sums of variates stay far below the greatest f32.
constexpr double kMostConcentration = 1e30;
/// In this unit a decay is finite for every positive concentration, subnormal ones too.
constexpr double kDecayUnit = 0x1p64;

/// A gamma variate, as base * exp(-decay * kDecayUnit). The two parts cannot underflow as their product does.
///
/// At a concentration of 1 it is an exponential wait. Below, it is a variate of the concentration plus 1, which decays
/// by the wait over the concentration.
struct Variate {
  Value base, decay;
};

/// A concentration of 0 gives an infinite decay.
Variate variate(Builder& b, const Source& source, const Value& concentration) {
  const DType dtype = b.dtype(concentration);
  const Value is_small = concentration < 1, is_one = concentration == 1, no_decay = b.convert(0, dtype);
  const auto sample = [&](const Value& raised) { return b.as("base", source.sample(Distribution::gamma, {raised})); };
  if (b.constant_bits(is_small | is_one) == 0) return {sample(concentration), no_decay};
  const Value wait = source.draw(Distribution::fine_exponential, dtype);
  if (b.constant_bits(is_one) == 1) return {wait, no_decay};

  // A NaN spares the attempts.
  const Value sampled = sample(where(is_small, concentration + 1, where(is_one, NAN, concentration)));
  const Value decay = where(is_small, wait / (abs(concentration) * kDecayUnit), 0);
  return {where(is_one, wait, sampled), b.as("decay", decay)};
}

Value decayed(Builder& b, const Value& base, const Value& decay) {
  const Value factor = b.apply(Op::stream_exp2, {decay * (-std::numbers::log2e * kDecayUnit)});
  return b.constant_bits(factor == 1) == 1 ? base : base * factor;
}

/// It is NaN where a tensor's element is wrong.
Value positive_parameter(Builder& b, const Source& source, const Value& given, const char* name, DType dtype) {
  const DType wide = compute_type(dtype);
  const Value value = source.parameter(given, name, wide);
  check_parameter(b, given, wide,
                  fmt::format("{} must be in (0, {}] as an {}", name, kMostConcentration, to_string(wide)),
                  [](const Value& x) { return (x > 0) & (x <= kMostConcentration); });
  return where((value >= 0) & (value <= kMostConcentration), value, NAN);
}

Value gamma_of(Builder& b, const Source& source, const Value& concentration) {
  const auto [base, decay] = variate(b, source, concentration);
  return decayed(b, base, decay);
}

}  // namespace

template <int>
Value gamma(Fusion& fusion, const Dims& shape, const Value& concentration, DType dtype, const DrawOptions& options) {
  const auto body = [&](Builder& b, const Source& source) {
    const Value x = gamma_of(b, source, positive_parameter(b, source, concentration, "concentration", dtype));
    return b.with_barrier(x, concentration, "concentration");
  };
  return shaped_draw("gamma", fusion, shape, {concentration, dtype}, dtype, Category::real, options, body);
}
template Value gamma(Fusion&, const Dims&, const Value&, DType, const DrawOptions&);

template <int>
Value chi_square(Fusion& fusion, const Dims& shape, const Value& df, DType dtype, const DrawOptions& options) {
  const auto body = [&](Builder& b, const Source& source) {
    return b.with_barrier(gamma_of(b, source, positive_parameter(b, source, df, "df", dtype) * 0.5) * 2, df, "df");
  };
  return shaped_draw("chi_square", fusion, shape, {df, dtype}, dtype, Category::real, options, body);
}
template Value chi_square(Fusion&, const Dims&, const Value&, DType, const DrawOptions&);

template <int>
Value student_t(Fusion& fusion, const Dims& shape, const Value& df, DType dtype, const DrawOptions& options) {
  const auto body = [&](Builder& b, const Source& source) {
    const Value freedom = positive_parameter(b, source, df, "df", dtype);
    // Half of the least float would be 0.
    const Value half = where(freedom * 0.5 > 0, freedom * 0.5, where(freedom > 0, freedom, NAN));
    const auto [base, decay] = variate(b, source, half);
    const Value z = source.in_layer(kSecondLayer).draw(Distribution::normal, b.dtype(half));
    const Value t = z * sqrt(half) / sqrt(base), divisor = decayed(b, b.convert(1, b.dtype(half)), decay * 0.5);
    // The divisor may have underflowed, and a normal may be 0.
    return b.with_barrier(b.constant_bits(divisor) ? t : where(t == 0, t, t / divisor), df, "df");
  };
  return shaped_draw("student_t", fusion, shape, {df, dtype}, dtype, Category::real, options, body);
}
template Value student_t(Fusion&, const Dims&, const Value&, DType, const DrawOptions&);

template <int>
Value beta(Fusion& fusion, const Dims& shape, const Value& a, const Value& b, DType dtype, const DrawOptions& options) {
  const auto body = [&](Builder& builder, const Source& source) {
    const Variate first = variate(builder, source, positive_parameter(builder, source, a, "a", dtype));
    const Variate second =
        variate(builder, source.in_layer(kSecondLayer), positive_parameter(builder, source, b, "b", dtype));
    // Only their ratio counts, so the one that decays less does not decay.
    const Value least = minimum(first.decay, second.decay);
    const Value x = decayed(builder, first.base, first.decay - least);
    const Value y = decayed(builder, second.base, second.decay - least);
    return builder.with_barrier(builder.with_barrier(x / (x + y), a, "a"), b, "b");
  };
  return shaped_draw("beta", fusion, shape, {a, b, dtype}, dtype, Category::real, options, body);
}
template Value beta(Fusion&, const Dims&, const Value&, const Value&, DType, const DrawOptions&);

template <int>
Value dirichlet(const Value& concentration, DType dtype, const DrawOptions& options) {
  return build_draw("dirichlet", {concentration, dtype}, options, [&](Builder& b) {
    check_dtype(dtype, Category::real);
    const Source source(b, options, b.shape(concentration), true);
    source.require_rows(concentration, "concentration");
    const auto [base, decay] = variate(b, source, positive_parameter(b, source, concentration, "concentration", dtype));
    const Value x = decayed(b, base, decay - min(decay, -1, true));
    return b.convert(b.with_barrier(x / sum(x, -1, true), concentration, "concentration"), dtype);
  });
}
template Value dirichlet(const Value&, DType, const DrawOptions&);

}  // namespace norn

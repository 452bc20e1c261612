// The distributions of counts. A released stream never changes, so neither may a step here.
#include <cmath>

#include "frontend/ops/source.h"

namespace norn {

using namespace ops;
using random::Distribution;

namespace {

/// A count in `dtype`, from an f64 that is NaN for a wrong parameter.
Value converted(Builder& b, const Value& count, DType dtype) {
  return b.convert(is_float(dtype) ? count : where(isnan(count), is_signed(dtype) ? -1 : INFINITY, count), dtype);
}

/// The same of a sampler's count, which is below 2^51.
Value converted_sample(Builder& b, const Value& count, DType dtype) {
  if (dtype != i64) return converted(b, count, dtype);
  // AVX2 converts to 64-bit integers one lane at a time, but this sum has the integer in its low bits.
  constexpr double kShifter = 0x1.8p52;
  return bitcast(where(isnan(count), -1, count) + kShifter, i64) - std::bit_cast<std::int64_t>(kShifter);
}

Category category_of_count(DType dtype) { return is_float(dtype) ? Category::real : Category::integer; }

Value is_within_limit(const Value& events) { return (events >= 0) & (events <= random::kMostEvents); }

}  // namespace

template <int>
Value poisson(Fusion& fusion, const Dims& shape, const Value& rate, DType dtype, const DrawOptions& options) {
  const auto body = [&](Builder& b, const Source& source) {
    const Value mean = source.parameter(rate, "rate", f64);
    check_parameter(b, rate, f64, fmt::format("rate must be in [0, {:g}]", random::kMostEvents), is_within_limit);
    return b.with_barrier(converted_sample(b, source.sample(Distribution::poisson, {mean}), dtype), rate, "rate");
  };
  return shaped_draw("poisson", fusion, shape, {rate, dtype}, dtype, category_of_count(dtype), options, body);
}
template Value poisson(Fusion&, const Dims&, const Value&, DType, const DrawOptions&);

template <int>
Value binomial(Fusion& fusion, const Dims& shape, const Value& count, const Value& p, DType dtype,
               const DrawOptions& options) {
  const auto body = [&](Builder& b, const Source& source) {
    const Value trials = source.parameter(count, "count", f64);
    check_parameter(b, count, f64, fmt::format("count must be a whole number in [0, {:g}]", random::kMostEvents),
                    [](const Value& x) { return is_within_limit(x) & (floor(x) == x); });
    check_parameter(b, p, f64, "p must be in [0, 1]", [](const Value& x) { return (x >= 0) & (x <= 1); });
    const Value successes = source.sample(Distribution::binomial, {trials, source.parameter(p, "p", f64)});
    return b.with_barrier(b.with_barrier(converted_sample(b, successes, dtype), count, "count"), p, "p");
  };
  return shaped_draw("binomial", fusion, shape, {count, p, dtype}, dtype, category_of_count(dtype), options, body);
}
template Value binomial(Fusion&, const Dims&, const Value&, const Value&, DType, const DrawOptions&);

template <int>
Value geometric(Fusion& fusion, const Dims& shape, const Value& p, DType dtype, const DrawOptions& options) {
  const auto body = [&](Builder& b, const Source& source) {
    const Value chance = source.parameter(p, "p", f64);
    check_parameter(b, p, f64, "p must be in (0, 1]", [](const Value& x) { return (x > 0) & (x <= 1); });
    // Each trial uses up so much of an exponential wait.
    const Value at_ends = where(chance == 1, INFINITY, where(chance == 0, abs(chance), NAN));
    const Value hazard = where((chance > 0) & (chance < 1), b.apply(Op::stream_hazard, {chance}), at_ends);
    const Value trials = floor(source.draw(Distribution::fine_exponential, f64) / hazard) + 1;
    return b.with_barrier(converted(b, trials, dtype), p, "p");
  };
  return shaped_draw("geometric", fusion, shape, {p, dtype}, dtype, category_of_count(dtype), options, body);
}
template Value geometric(Fusion&, const Dims&, const Value&, DType, const DrawOptions&);

}  // namespace norn

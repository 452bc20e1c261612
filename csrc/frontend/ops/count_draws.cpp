// The distributions of counts. A released stream never changes, so neither may a step here.
#include "frontend/ops/source.h"

namespace norn {

using namespace ops;
using random::Distribution;

namespace {

/// `body` gives the count as an f64, or NaN for a wrong parameter. `is_bounded` promises that it is below 2^51.
Value count_draw(std::string_view name, Fusion& fusion, const Dims& shape, std::vector<Arg> arguments, DType dtype,
                 bool is_bounded, const DrawOptions& options,
                 const std::function<Value(Builder&, const Source&)>& body) {
  const auto convertible = [&](Builder& b, const Source& source) {
    Value count = body(b, source);
    if (is_float(dtype)) return count;
    // The cast that follows saturates.
    Value marked = where(isnan(count), is_signed(dtype) ? -1 : INFINITY, count);
    if (dtype != i64 || !is_bounded) return marked;
    // AVX2 converts to 64-bit integers one lane at a time, but this sum has the integer in its low bits.
    constexpr double kShifter = 0x1.8p52;
    return bitcast(marked + kShifter, i64) - std::bit_cast<std::int64_t>(kShifter);
  };
  const Category wanted = is_float(dtype) ? Category::real : Category::integer;
  return shaped_draw(name, fusion, shape, std::move(arguments), dtype, wanted, options, convertible);
}

Value is_within_limit(const Value& events) { return (events >= 0) & (events <= random::kMostEvents); }

}  // namespace

template <int>
Value poisson(Fusion& fusion, const Dims& shape, const Value& rate, DType dtype, const DrawOptions& options) {
  const auto body = [&](Builder& b, const Source& source) {
    const Value mean = source.parameter(rate, "rate", f64);
    b.check(is_within_limit(mean), fmt::format("rate must be in [0, {:g}]", random::kMostEvents), {rate});
    return b.with_barrier(source.sample(Distribution::poisson, {mean}), rate, "rate");
  };
  return count_draw("poisson", fusion, shape, {rate, dtype}, dtype, /*is_bounded=*/true, options, body);
}
template Value poisson(Fusion&, const Dims&, const Value&, DType, const DrawOptions&);

template <int>
Value binomial(Fusion& fusion, const Dims& shape, const Value& count, const Value& p, DType dtype,
               const DrawOptions& options) {
  const auto body = [&](Builder& b, const Source& source) {
    const Value trials = source.parameter(count, "count", f64);
    b.check(is_within_limit(trials) & (floor(trials) == trials),
            fmt::format("count must be a whole number in [0, {:g}]", random::kMostEvents), {count});
    check_probability(b, p);
    const Value successes = source.sample(Distribution::binomial, {trials, source.parameter(p, "p", f64)});
    return b.with_barrier(b.with_barrier(successes, count, "count"), p, "p");
  };
  return count_draw("binomial", fusion, shape, {count, p, dtype}, dtype, /*is_bounded=*/true, options, body);
}
template Value binomial(Fusion&, const Dims&, const Value&, const Value&, DType, const DrawOptions&);

template <int>
Value geometric(Fusion& fusion, const Dims& shape, const Value& p, DType dtype, const DrawOptions& options) {
  const auto body = [&](Builder& b, const Source& source) {
    const Value chance = source.parameter(p, "p", f64);
    b.check((chance > 0) & (chance <= 1), "p must be in (0, 1]", {p});
    // Each trial uses up so much of an exponential wait.
    const Value at_ends = where(chance == 1, INFINITY, where(chance == 0, abs(chance), NAN));
    const Value hazard = where((chance > 0) & (chance < 1), b.apply(Op::stream_hazard, {chance}), at_ends);
    return b.with_barrier(floor(source.draw(Distribution::fine_exponential, f64) / hazard) + 1, p, "p");
  };
  return count_draw("geometric", fusion, shape, {p, dtype}, dtype, /*is_bounded=*/false, options, body);
}
template Value geometric(Fusion&, const Dims&, const Value&, DType, const DrawOptions&);

}  // namespace norn

// The distributions that take one primitive draw or two. A released stream never changes, so neither may a step here.
#include <norn/random.h>

#include <numbers>

#include "frontend/ops/source.h"

namespace norn {

using namespace ops;
using random::Algorithm;
using random::Distribution;

namespace {

/// A finite f32 rounded towards minus infinity.
Value round_down(Builder& b, const Value& x, DType dtype, bool nonnegative) {
  if (dtype == bf16) {
    const Value bits = bitcast(x, u32);
    return bitcast(cast((nonnegative ? bits : bits + (cast(cast(bits, i32) >> 31, u32) >> 16)) >> 16, u16), bf16);
  }
  const Value nearest = b.convert(x, dtype);
  const Value too_high = nearest > x;
  return nonnegative ? bitcast(bitcast(nearest, unsigned_type(byte_width(dtype))) - too_high, dtype)
                     : where(too_high, below(b, nearest), nearest);
}

/// `u` moved from [0, 1) to [low, high), whose type is that of the result.
Value scaled(Builder& b, const Value& u, const Value& low, const Value& high) {
  const DType dtype = b.dtype(low), wide = compute_type(dtype);
  const Value start = b.convert(low, wide), span = b.convert(high, wide) - start;
  const bool standard =
      b.constant_bits(start) == 0 && b.constant_bits(span == 1) == 1 && b.constant_bits(high == 1) == 1;
  Value value = u;
  if (!standard) {
    const Value top = b.convert(below(b, high), wide);
    value = minimum(fma(u, span, start), top);
  }
  return is_narrow_float(dtype) ? round_down(b, value, dtype, standard) : value;
}

void check_probability(Builder& b, const Value& p) {
  check_parameter(b, p, f64, "p must be in [0, 1]", [](const Value& exact) {
    const Value nonnegative = exact >= 0;
    return nonnegative & (exact <= 1);
  });
}

void check_uniform_range(Builder& b, const Value& low, const Value& high, DType dtype) {
  const DType wide = compute_type(dtype);
  const Value from = b.convert(low, dtype), to = b.convert(high, dtype);
  b.check(from < to, "low must be below high once both are rounded to " + to_string(dtype), {low, high});
  const Value start = b.convert(from, wide);
  b.check(isfinite(b.convert(to, wide) - start), "high - low must be finite", {from, to});
}

/// What a truncated normal keeps, in the type that it is computed in.
struct Truncation {
  /// The outermost values of the draw's type that lie strictly between the bounds.
  Value least, most;
  /// The error function at the bounds.
  Value from, to;
};

Truncation truncation(Builder& b, const Value& low, const Value& high, DType dtype) {
  const DType wide = compute_type(dtype);
  const auto mass = [&](const Value& bound) {
    return b.convert(b.apply(Op::stream_erf, {b.convert(bound, f64) / std::numbers::sqrt2}), wide);
  };
  return {b.convert(-below(b, -b.convert(low, dtype)), wide), b.convert(below(b, b.convert(high, dtype)), wide),
          mass(low), mass(high)};
}

void check_truncation(Builder& b, const Value& low, const Value& high, DType dtype) {
  const auto [least, most, from, to] = truncation(b, low, high, dtype);
  b.check(least <= most, fmt::format("some {} value must lie strictly between low and high", to_string(dtype)),
          {low, high});
  b.check(from < to, fmt::format("low and high are too close or too far out for {}", to_string(compute_type(dtype))),
          {low, high});
}

void check_integer_range(Builder& b, const Value& low, const Value& high, DType dtype) {
  const std::uint64_t most = ~std::uint64_t{0} >> (64 - bit_width(dtype) + is_signed(dtype));
  const std::int64_t least = is_signed(dtype) ? ~static_cast<std::int64_t>(most) : 0;
  const std::string within = " must be within the range of " + to_string(dtype);
  for (const Value& from : known_numbers(b, low)) b.check(from >= least, "low" + within, {from});
  if (dtype != u64) {
    for (const Value& to : known_numbers(b, high)) b.check(to <= most + 1, "high - 1" + within, {to});
  }
  for (const auto& [from, to] : known_pairs(b, low, high)) {
    b.check(from < to, "low must be below high", {from, to});
    const Value start = b.convert(from, u64);
    b.check(b.convert(to, u64) != start, "high - low must be below 2 ** 64", {from, to});
  }
}

Value successes(Builder& b, const Source& source, const Value& probability) {
  const Value p = source.parameter(probability, "p", f32);
  if (source.algorithm() == Algorithm::threefry) return source.draw(Distribution::unit, f32) < p;
  // Philox's unit can be 1, which is not below a p of 1.
  const Value certain = p == 1;
  if (!b.on_host(p)) {
    const Value bound = where(certain, 2, p);
    return source.draw(Distribution::unit, f32) < bound;
  }
  const Value threshold = b.apply(Op::bernoulli_threshold, {where(p < 1, p, 0)}, u32);
  const Value result = source.draw(Distribution::bits, u32) < threshold;
  return b.constant_bits(certain) == 0 ? result : result | certain;
}

/// The upper bits of the product of `span` and a number that has twice its bits or more.
Value philox_below(Builder& b, const Source& source, const Value& span, DType dtype) {
  if (byte_width(dtype) < 8) return b.apply(Op::mul_high, {source.draw(Distribution::bits, u64), span});
  const Value carried = b.apply(Op::mul_high, {source.draw(Distribution::wide_low, u64), span});
  const Value high = source.draw(Distribution::wide_high, u64);
  const Value carry = high * span + carried < carried;
  return b.apply(Op::mul_high, {high, span}) + carry;
}

/// JAX's two draws, each reduced modulo `span`.
Value threefry_below(Builder& b, const Source& source, const Value& exact_span, DType dtype) {
  const DType word = byte_width(dtype) == 8 ? u64 : u32;
  const Value span = b.convert(exact_span, word);
  const Value root = b.convert(std::uint64_t{1} << (bit_width(word) / 2), word) % span;
  const Value multiplier = root * root % span;
  const Value first = source.child(0).draw(Distribution::bits, word) % span * multiplier;
  const Value second = source.child(1).draw(Distribution::bits, word);
  const Value result = (first + second % span) % span;
  // A span of 2^32 wraps to 0.
  const Value everything = span == 0;
  return b.convert(b.constant_bits(everything) == 0 ? result : where(everything, second, result), u64);
}

Value plain_draw(std::string_view name, Distribution distribution, Fusion& fusion, const Dims& shape, DType dtype,
                 const DrawOptions& options) {
  return shaped_draw(name, fusion, shape, {dtype}, dtype, Category::real, options,
                     [&](Builder&, const Source& source) { return source.draw(distribution, compute_type(dtype)); });
}

}  // namespace

Value random_bits(Fusion& fusion, const Dims& shape, DType dtype, const DrawOptions& options) {
  return shaped_draw("random_bits", fusion, shape, {dtype}, dtype, Category::integer, options,
                     [&](Builder&, const Source& source) {
                       return source.draw(Distribution::bits, byte_width(dtype) == 8 ? u64 : u32);
                     });
}

Value uniform(Fusion& fusion, const Dims& shape, DType dtype, const Value& low, const Value& high,
              const DrawOptions& options) {
  return shaped_draw("uniform", fusion, shape, {dtype, low, high}, dtype, Category::real, options,
                     [&](Builder& b, const Source& source) {
                       const Value from = source.parameter(low, "low", dtype),
                                   to = source.parameter(high, "high", dtype);
                       for (const auto& [start, end] : known_pairs(b, low, high))
                         check_uniform_range(b, start, end, dtype);
                       const Value u = source.draw(Distribution::uniform, compute_type(dtype));
                       return b.with_derivative(scaled(b, u, from, to), {from, to, u}, [](const Backward& step) {
                         step.give(0, step.cotangent * (1 - step.input(2)));
                         step.give(1, step.cotangent * step.input(2));
                       });
                     });
}

Value normal(Fusion& fusion, const Dims& shape, DType dtype, const Value& mean, const Value& std,
             const DrawOptions& options) {
  return shaped_draw("normal", fusion, shape, {dtype, mean, std}, dtype, Category::real, options,
                     [&](Builder& b, const Source& source) {
                       const DType wide = compute_type(dtype);
                       const Value centre = source.parameter(mean, "mean", wide),
                                   spread = source.parameter(std, "std", wide);
                       check_parameter(b, mean, wide, "mean must not be NaN", [](const Value& x) { return eq(x, x); });
                       check_parameter(b, std, f64, "std must be at least 0", [](const Value& x) { return x >= 0; });
                       // Even with 0 and 1 this is no identity: it turns a draw of -0 into +0.
                       return fma(source.draw(Distribution::normal, wide), spread, centre);
                     });
}

Value truncated_normal(Fusion& fusion, const Dims& shape, const Value& low, const Value& high, DType dtype,
                       const DrawOptions& options) {
  return shaped_draw("truncated_normal", fusion, shape, {low, high, dtype}, dtype, Category::real, options,
                     [&](Builder& b, const Source& source) {
                       const DType wide = compute_type(dtype);
                       source.check_fit(low, "low");
                       source.check_fit(high, "high");
                       for (const auto& [start, end] : known_pairs(b, low, high))
                         check_truncation(b, start, end, dtype);
                       const auto [least, most, from, to] = truncation(b, low, high, dtype);
                       const Value edge = below(b, b.convert(1, wide));
                       const Value u = maximum(scaled(b, source.draw(Distribution::uniform, wide), from, to), -edge);
                       const Value x = clamp(b.apply(Op::stream_erfinv, {u}) * std::numbers::sqrt2, least, most);
                       return b.with_barrier(b.with_barrier(x, low, "low"), high, "high");
                     });
}

Value exponential(Fusion& fusion, const Dims& shape, DType dtype, const DrawOptions& options) {
  return plain_draw("exponential", Distribution::exponential, fusion, shape, dtype, options);
}

Value gumbel(Fusion& fusion, const Dims& shape, DType dtype, const DrawOptions& options) {
  return plain_draw("gumbel", Distribution::gumbel, fusion, shape, dtype, options);
}

template <int>
Value laplace(Fusion& fusion, const Dims& shape, DType dtype, const DrawOptions& options) {
  return plain_draw("laplace", Distribution::laplace, fusion, shape, dtype, options);
}
template Value laplace(Fusion&, const Dims&, DType, const DrawOptions&);

template <int>
Value logistic(Fusion& fusion, const Dims& shape, DType dtype, const DrawOptions& options) {
  return plain_draw("logistic", Distribution::logistic, fusion, shape, dtype, options);
}
template Value logistic(Fusion&, const Dims&, DType, const DrawOptions&);

template <int>
Value cauchy(Fusion& fusion, const Dims& shape, DType dtype, const DrawOptions& options) {
  return plain_draw("cauchy", Distribution::cauchy, fusion, shape, dtype, options);
}
template Value cauchy(Fusion&, const Dims&, DType, const DrawOptions&);

Value bernoulli(Fusion& fusion, const Dims& shape, const Value& p, const DrawOptions& options) {
  return shaped_draw("bernoulli", fusion, shape, {p}, boolean, Category::boolean, options,
                     [&](Builder& b, const Source& source) {
                       check_probability(b, p);
                       return b.with_barrier(successes(b, source, p), p, "p");
                     });
}

Value randint(Fusion& fusion, const Dims& shape, const Value& low, const Value& high, DType dtype,
              const DrawOptions& options) {
  return shaped_draw("randint", fusion, shape, {low, high, dtype}, dtype, Category::integer, options,
                     [&](Builder& b, const Source& source) {
                       check_integer(b, low, "low");
                       check_integer(b, high, "high");
                       const Value start = source.parameter(low, "low", u64),
                                   span = source.parameter(high, "high", u64) - start;
                       check_integer_range(b, low, high, dtype);
                       return start + (source.algorithm() == Algorithm::threefry ? threefry_below : philox_below)(
                                          b, source, span, dtype);
                     });
}

Value categorical(const Value& logits, const DrawOptions& options) {
  return build_draw("categorical", {logits}, options, [&](Builder& b) {
    const DType wide = compute_type(float_type(b, {logits}));
    const Source source(b, options, b.shape(logits), true);
    check_has_categories(b, logits, "logits", source.key().batch.size());
    const Value scores = b.convert(logits, wide);
    return b.with_barrier(argmax(scores + source.draw(Distribution::gumbel, wide), -1), logits, "logits");
  });
}

Value dropout(const Value& x, const Value& p, const DrawOptions& options) {
  return build_draw("dropout", {x, p}, options, [&](Builder& b) {
    const DType dtype = is_float(x.dtype()) ? x.dtype() : f32;
    const Source source(b, options, b.shape(x), true);
    check_probability(b, p);
    const Value keep = 1 - source.parameter(p, "p", f64);
    const Value scale = b.convert(1 / keep, compute_type(dtype));
    const Value mask = b.as("keeps", successes(b, source, keep));
    const Value scaled = b.as("scaled", b.convert(x, compute_type(dtype)) * scale);
    return b.convert(b.as("result", b.with_barrier(where(mask, scaled, 0), p, "p")), dtype);
  });
}

template <int>
Value stochastic_cast(const Value& x, DType dtype, const DrawOptions& options) {
  return build_draw("stochastic_cast", {x, dtype}, options, [&](Builder& b) {
    check_dtype(dtype, Category::real);
    const DType own = b.dtype(x);
    if (!is_float(own)) refuse("{} must be a float, but has type {}", b.titled(x, "x"), to_string(own));
    const Source source(b, options, b.shape(x), true);
    if (own == dtype || byte_width(own) < byte_width(dtype)) return b.convert(x, dtype);

    const Value wide = b.convert(x, compute_type(own));
    const Value rounded = b.apply(Op::stochastic_cast, {source.draw(Distribution::bits, u32), wide}, dtype);
    return b.with_derivative(rounded, {wide}, [](const Backward& step) { step.give(0, step.cotangent); });
  });
}
template Value stochastic_cast(const Value&, DType, const DrawOptions&);

}  // namespace norn

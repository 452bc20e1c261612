// PTX's floating-point instructions, comparisons and conversions.
#include <bit>
#include <cmath>

#include "ptx/numbers.h"
#include "ptx/operations.h"

namespace sim {
namespace {

float f32(u64 bits) { return std::bit_cast<float>(static_cast<u32>(bits)); }
double f64(u64 bits) { return std::bit_cast<double>(bits); }
u64 bits_of(double value) { return std::bit_cast<u64>(value); }

// Single precision has one NaN; double precision keeps payloads.
u64 bits_of(float value) { return std::isnan(value) ? 0x7fffffff : std::bit_cast<u32>(value); }

double operand(u64 bits, const Mode& m) { return decode(m.flush ? flush_subnormal(bits, m.type) : bits, m.type); }

// A double has over twice the precision of the narrow types, so that rounding twice changes no basic operation.
[[gnu::noinline]] u64 through_double(double (*function)(double, double, double), u64 a, u64 b, u64 c, const Mode& m) {
  const auto element = [&](int shift) {
    const double value = function(operand(a >> shift, m), operand(b >> shift, m), operand(c >> shift, m));
    return finish(value, m.type, m.rounding, m.saturate, m.flush) << shift;
  };
  return m.type.packed ? element(0) | element(16) : element(0);
}

template <class Function>
Operation general(size_t sources, Function) {
  return {LANES(through_double(Function{}, a, b, c, m)), sources, true};
}

template <class Function>
Operation arithmetic(size_t sources, const Mode& mode, Function function) {
  if (mode.type.bits == 16 || mode.flush || mode.saturate) return general(sources, function);
  if (mode.type.bits == 32) return {LANES(bits_of(Function{}(f32(a), f32(b), f32(c)))), sources, true};
  return {LANES(bits_of(Function{}(f64(a), f64(b), f64(c)))), sources, true};
}

// A function of x, y and z that serves float and double.
#define FORMULA(...) []<class T>(T x, [[maybe_unused]] T y, [[maybe_unused]] T z) -> T { return __VA_ARGS__; }

template <class T>
T smaller(T x, T y) {
  return std::isnan(x) || y < x || (y == x && std::signbit(y)) ? y : x;
}

template <class T>
T larger(T x, T y) {
  return std::isnan(x) || y > x || (y == x && std::signbit(x)) ? y : x;
}

// Hardware's bits are not specified for these, only their error, so the correctly rounded value stands in.
Operation approximation(std::string_view name) {
  if (name == "div") return general(2, FORMULA(x / y));
  if (name == "rcp") return general(1, FORMULA(1 / x));
  if (name == "sqrt") return general(1, FORMULA(std::sqrt(x)));
  if (name == "rsqrt") return general(1, FORMULA(1 / std::sqrt(x)));
  if (name == "sin") return general(1, FORMULA(std::sin(x)));
  if (name == "cos") return general(1, FORMULA(std::cos(x)));
  if (name == "ex2") return general(1, FORMULA(std::exp2(x)));
  if (name == "lg2") return general(1, FORMULA(std::log2(x)));
  if (name == "tanh") return general(1, FORMULA(std::tanh(x)));
  return {};
}

// A set of the outcomes of a comparison.
constexpr u64 kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8;

template <class T>
u64 compare(T x, T y, const Mode& m) {
  const u64 outcome = x < y ? kLess : x == y ? kEqual : x > y ? kGreater : kUnordered;
  return (outcome & m.option) != 0;
}

u64 test_class(u64 bits, const Mode& m) {
  const int kind = m.type.bits == 32 ? std::fpclassify(f32(bits)) : std::fpclassify(f64(bits));
  // The ISA counts zeros as normal.
  const bool answers[] = {kind != FP_NAN && kind != FP_INFINITE, kind == FP_INFINITE, kind != FP_NAN, kind == FP_NAN,
                          kind == FP_NORMAL || kind == FP_ZERO,  kind == FP_SUBNORMAL};
  return answers[m.option];
}

bool take_rounding(Opcode& opcode, Mode& mode, std::initializer_list<std::string_view> names) {
  const int index = opcode.take_one_of(names);
  if (index >= 0) mode.rounding = static_cast<Rounding>(index);
  return index >= 0;
}

}  // namespace

Operation float_operation(Opcode& opcode, Mode& mode) {
  const std::string_view name = opcode.name;
  if (name == "copysign") return {LANES((b & m.mask >> 1) | (a & ~(m.mask >> 1))), 2};
  if (name == "testp") {
    const int test = opcode.take_one_of({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
    mode.option = test;
    return test < 0 ? Operation{} : Operation{LANES(test_class(a, m)), 1};
  }
  mode.flush = opcode.take("ftz");
  if (opcode.take("approx") || (name == "div" && opcode.take("full"))) return approximation(name);
  if (name == "neg") return arithmetic(1, mode, FORMULA(-x));
  if (name == "abs") return arithmetic(1, mode, FORMULA(std::fabs(x)));
  if (name == "min" || name == "max") {
    if (!opcode.take("NaN")) {
      return name == "min" ? arithmetic(2, mode, FORMULA(smaller(x, y))) : arithmetic(2, mode, FORMULA(larger(x, y)));
    }
    if (name == "min") return arithmetic(2, mode, FORMULA(std::isunordered(x, y) ? x + y : smaller(x, y)));
    return arithmetic(2, mode, FORMULA(std::isunordered(x, y) ? x + y : larger(x, y)));
  }
  mode.saturate = opcode.take("sat");
  const bool rounds = mode.type.bits == 16 ? opcode.take("rn") : take_rounding(opcode, mode, {"rn", "rz", "rm", "rp"});
  if (name == "add") return arithmetic(2, mode, FORMULA(x + y));
  if (name == "sub") return arithmetic(2, mode, FORMULA(x - y));
  if (name == "mul") return arithmetic(2, mode, FORMULA(x * y));
  if (!rounds) return {};
  if (name == "div") return arithmetic(2, mode, FORMULA(x / y));
  if (name == "rcp") return arithmetic(1, mode, FORMULA(1 / x));
  if (name == "sqrt") return arithmetic(1, mode, FORMULA(std::sqrt(x)));
  if (name != "fma" && name != "mad") return {};
  if (mode.type.bits == 16) return general(3, FORMULA(fma_to_odd(x, y, z)));
  if (mode.type.bits == 32 && (mode.flush || mode.saturate)) {
    return general(3, FORMULA(std::fma(static_cast<float>(x), static_cast<float>(y), static_cast<float>(z))));
  }
  return arithmetic(3, mode, FORMULA(std::fma(x, y, z)));
}

Operation comparison(Opcode& opcode, Mode& mode) {
  // Each list is in the order of its sets of outcomes.
  int outcomes = 1 + opcode.take_one_of({"lt", "eq", "le", "gt", "ne", "ge"});
  if (outcomes == 0 && mode.type.is_float()) {
    const int index = opcode.take_one_of({"num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"});
    if (index >= 0) outcomes = 7 + index;
  } else if (outcomes == 0 && !mode.sign) {
    outcomes = 1 + opcode.take_one_of({"lo", "eq", "ls", "hi", "ne", "hs"});
  }
  if (outcomes == 0) return {};
  mode.option = outcomes;
  if (!mode.type.is_float()) return {LANES(compare((a & m.mask) ^ m.sign, (b & m.mask) ^ m.sign, m)), 2};
  mode.flush = opcode.take("ftz");
  if (mode.type.bits == 16 || mode.flush) return {LANES(compare(operand(a, m), operand(b, m), m)), 2};
  return {mode.type.bits == 32 ? LANES(compare(f32(a), f32(b), m)) : LANES(compare(f64(a), f64(b), m)), 2};
}

Operation conversion(Opcode& opcode, Mode& mode) {
  const Type from = mode.type, to = mode.result;
  if (from.packed || from.kind == Type::kBits || to.kind == Type::kBits) return {};
  mode.saturate = opcode.take("sat");
  if (!from.is_float() && !to.is_float()) {
    if (mode.saturate) return {LANES(convert(a, m)), 1};
    // The result extends by its own type into a wider register.
    return {LANES(((m.extend(a) & m.result.mask()) ^ m.result.sign()) - m.result.sign()), 1};
  }
  mode.flush = opcode.take("ftz");
  mode.option = from.is_float() && take_rounding(opcode, mode, {"rni", "rzi", "rmi", "rpi"});
  const bool rounds = !mode.option && to.is_float() && take_rounding(opcode, mode, {"rn", "rz", "rm", "rp"});
  if (!mode.option && !rounds && (!from.is_float() || !to.is_float() || to.bits < from.bits)) return {};
  if (to.packed) return {LANES(convert(a, m) << 16 | convert(b, m)), 2};
  if (!mode.saturate && !mode.flush && !mode.option) {
    if (from.kind == Type::kBrainFloat && to.bits == 32) return {LANES(a << 16), 1};
    if (!from.is_float() && from.bits < 64 && to.bits == 32) {
      return {LANES(bits_of(static_cast<float>(static_cast<int64_t>(m.extend(a))))), 1, true};
    }
  }
  return {LANES(convert(a, m)), 1};
}

}  // namespace sim

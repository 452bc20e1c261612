// The steps that write keys and draws.
#include <algorithm>

#include "fuzz/writer.h"

namespace norn::test {

std::string Writer::key_word(const Shape& batch) {
  const DType dtype = random_.pick({u64, i64, i32, u32});
  if (!batch.empty() || random_.percent(20)) return input(dtype, batch, "word").text;
  return random_.percent(40) ? scalar(dtype) : std::to_string(random_.next() >> random_.pick({0, 1, 60}));
}

KeyTerm Writer::key(const Shape& shape) {
  for (const KeyTerm& known : keys_) {
    const bool suits = std::ranges::mismatch(known.batch, shape).in1 == known.batch.end();
    if (suits && random_.percent(40)) return known;
  }
  KeyTerm key{draft_.fresh("k")};
  if (!shape.empty() && random_.percent(25))
    key.batch.assign(shape.begin(), shape.begin() + random_.between(1, shape.size()));
  const bool folds_batch = random_.percent(50);
  const Shape seeds = folds_batch ? Shape{} : key.batch;
  std::string text = "next_key()";
  if (random_.percent(45)) {
    text = call("threefry_key", {key_word(seeds)});
  } else if (!seeds.empty() || random_.percent(65)) {
    text = call("philox_key", {key_word(seeds), random_.percent(25) ? input(u64, {}, "word").text
                                                                    : random_.pick({"0", "8", "0x3fffffffc"})});
  }
  if (seeds != key.batch)
    text = call("fold_in",
                {text, random_.percent(50) && key.batch.size() == 1 ? call("iota", key.batch) : key_word(key.batch)});
  while (random_.percent(20)) text = call("fold_in", {text, key_word({})});
  if (random_.percent(12)) text = call("wrap_key", {draft_.define(call("key_data", {text})).text});
  if (random_.percent(15)) {
    keys_.push_back({draft_.fresh("k"), key.batch});
    draft_.add(fmt::format("{}, {} = split({}, 2)", keys_.back().name, key.name, text));
  } else {
    draft_.add(key.name + " = " + text);
  }
  return keys_.emplace_back(key);
}

std::string Writer::chance(const Shape& shape) {
  if (random_.percent(25)) return scalar(f64, "chance");
  return random_.percent(20) ? partner(shape).text : random_.pick({"0.1", "0.5", "0.9", "0.3", "0", "1"});
}

std::string Writer::positive(const Shape& shape) {
  const std::string size = random_.pick({"0.01", "0.7", "1.0", "9.0", "40.0", "3e9"});
  if (random_.percent(60)) return size;
  // Some tensors keep their wrong elements.
  const std::string given = as(partner(shape), f32);
  return fmt::format("({} * {})", size, random_.percent(70) ? call("abs", {given}) : given);
}

std::pair<std::string, Strings> Writer::of_operand(const Term& x) {
  const std::string weights = random_.percent(80) ? call("abs", {as(x, f32)}) : x.text;
  switch (random_.below(9)) {
    case 0:
    case 1: return {"categorical", {x.text}};
    case 2: return {"dirichlet", {weights, "dtype=" + to_string(float_type())}};
    case 3: return {"choice", {weights, random_.pick({"1", "2", "70"}), "replace=" + truth()}};
    case 4: return {"stochastic_cast", {as(x, float_type()), to_string(float_type())}};
    default: return {"dropout", {x.text, chance(x.shape)}};
  }
}

std::pair<std::string, Strings> Writer::distribution(int kind, const Shape& own, const Shape& result) {
  const std::string shape = list(own), real = "dtype=" + to_string(float_type());
  const DType whole = random_.pick(kIntegerTypes);
  const bool plain = random_.percent(55), from_tensor = random_.percent(30);
  const auto parameter = [&](const char* literal) { return from_tensor ? partner(result).text : literal; };
  switch (kind) {
    case 0:
    case 1:
      return {"uniform", plain ? Strings{shape, real} : Strings{shape, real, "low=" + parameter("-3"), "high=0.7"}};
    case 2:
    case 3:
      return {"normal", plain ? Strings{shape, real}
                              : Strings{shape, real, "mean=" + operand(result, false), "std=" + parameter("2.5")}};
    case 4: return {random_.pick({"exponential", "gumbel", "laplace", "logistic", "cauchy"}), {shape, real}};
    case 5: return {"truncated_normal", {shape, parameter("-2"), "1", real}};
    case 6: return {"bernoulli", {shape, chance(result)}};
    case 7: return {"random_bits", {shape, "dtype=" + to_string(whole)}};
    case 8: return {random_.pick({"gamma", "chi_square", "student_t"}), {shape, positive(result), real}};
    case 9: return {"beta", {shape, positive(result), positive(result), real}};
    case 10: {
      const std::string dtype = plain ? "dtype=i64" : from_tensor ? real : "dtype=" + to_string(whole);
      if (random_.percent(20)) return {"geometric", {shape, from_tensor ? partner(result).text : "0.01", dtype}};
      if (random_.percent(50)) return {"poisson", {shape, positive(result), dtype}};
      return {"binomial", {shape, call("floor", {positive(result)}), chance(result), dtype}};
    }
    default: {
      const std::string low = from_tensor ? as(partner(result), whole) : is_signed(whole) ? "-5" : "3";
      return {"randint",
              {shape, low, size_of(whole) == 8 && plain ? "30000000000" : "100", "dtype=" + to_string(whole)}};
    }
  }
}

void Writer::draw() {
  const bool has_operand = !draft_.values.empty();
  const Term x = has_operand ? recent() : Term{.shape = draft_.base};
  constexpr int kDistributions = 12;
  const int kind = random_.below(has_operand ? kDistributions + 6 : kDistributions);
  const bool has_shape = kind < kDistributions;
  const Shape shape = has_shape && random_.percent(30) ? narrowed(x.shape) : x.shape;
  Shape own = shape;
  Strings options;
  if (kind < 4 && random_.percent(15)) {
    options.push_back("key=" + call("torch_cuda_key", {key_word({}), "8", random_.pick({"256", "512", "270336"})}));
  } else if (random_.percent(40)) {
    const KeyTerm chosen = key(shape);
    own.erase(own.begin(), own.begin() + chosen.batch.size());
    options.push_back("key=" + chosen.name);
  }
  const bool has_key = !options.empty();
  bool is_far = false;
  if (!own.empty() && random_.percent(15)) {
    is_far = random_.percent(30);
    Shape whole, origin;
    for (const std::string& size : own) {
      origin.push_back(origin.empty() && is_far ? "5000000000" : random_.pick({"0", "0", "1", "4", "6"}));
      whole.push_back(fmt::format("({}) + {} + {}", size, origin.back(), random_.pick({0, 0, 1, 4})));
    }
    options.insert(options.end(), {"whole=" + list(whole), "origin=" + list(origin)});
  }
  auto [name, arguments] = has_shape ? distribution(kind, own, shape) : of_operand(x);
  // The key may be Threefry's, whose permutation sorts the whole, and no memory holds that of a far origin.
  if (has_shape && own.size() == 1 && kind >= 4 && random_.percent(15) && !(has_key && is_far))
    std::tie(name, arguments) = std::pair("permutation", own);
  arguments.insert(arguments.end(), options.begin(), options.end());
  const Term drawn = draft_.define(call(name, arguments));
  if (has_shape && has_operand && random_.percent(60)) draft_.define(call("add", {x.text, drawn.text}));
}

}  // namespace norn::test

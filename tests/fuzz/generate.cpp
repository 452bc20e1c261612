// Writes random fusions. Each choice stands in a statement of its own or in braces, so that a seed means one fusion
// whatever order a compiler gives to a call's arguments.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "fuzz/draft.h"

namespace norn::test {
namespace {

using Strings = std::vector<std::string>;

const Strings kUnary{"neg",  "abs",  "sign", "floor",   "ceil",  "round", "trunc",    "reciprocal",  "sqrt", "rsqrt",
                     "exp",  "exp2", "log",  "expm1",   "log2",  "log1p", "sin",      "cos",         "tanh", "erf",
                     "erfc", "relu", "silu", "sigmoid", "isnan", "isinf", "isfinite", "logical_not", "gelu", "erfinv"};
const Strings kBinary{"div",     "floor_div", "mod",   "trunc_div",   "rem",        "pow",
                      "maximum", "minimum",   "atan2", "eq",          "ne",         "lt",
                      "le",      "gt",        "ge",    "logical_and", "logical_or", "gelu_backward"};
const Strings kBitwise{"bitwise_and", "bitwise_or", "bitwise_xor", "shift_left", "shift_right"};
const Strings kReductions{"sum", "sum", "sum", "sum", "prod", "max", "min", "any", "all", "mean", "logsumexp", "var"};
const Strings kLiterals{"0",   "1",    "2",    "3",   "-1",  "7",    "0.5", "-2.5",
                        "0.1", "1e-3", "-0.0", "inf", "nan", "true", "300"};

std::string call(std::string_view name, const Strings& arguments) {
  return fmt::format("{}({})", name, fmt::join(arguments, ", "));
}

struct KeyTerm {
  std::string name;
  Shape batch;
};

class Writer {
 public:
  Writer(std::uint64_t seed, int gpus, const std::function<void(const Case&)>& before_probe)
      : random_(seed, "graph"), draft_(seed, random_, before_probe) {
    if (gpus > 0 && Random(seed, "placed").percent(30)) places_ = {"cpu", "cpu", "cuda", "cuda:0"};
    if (gpus > 1 && !places_.empty()) places_.insert(places_.end(), 2, "cuda:1");
    usual_ = random_.percent(70) ? random_.pick({f32, f32, f32, f32, f16, bf16, f64}) : random_.pick(kTypes);
  }

  Case write(int more_steps) {
    static constexpr std::pair<int, void (Writer::*)()> kSteps[] = {
        {10, &Writer::unary},   {14, &Writer::arithmetic}, {7, &Writer::binary},  {3, &Writer::bitwise},
        {5, &Writer::ternary},  {5, &Writer::conversion},  {2, &Writer::factory}, {8, &Writer::rearrange},
        {6, &Writer::resize},   {3, &Writer::gather},      {8, &Writer::reduce},  {5, &Writer::normalise},
        {3, &Writer::siblings}, {5, &Writer::layer},       {13, &Writer::draw},   {3, &Writer::boundary}};
    if (random_.percent(90)) {
      input(usual_, draft_.base);
    } else {
      attempt(random_.percent(70) ? &Writer::draw : &Writer::factory);
    }
    const int steps = more_steps + (random_.percent(4) ? random_.between(8, 20) : random_.between(1, 4));
    for (int done = 0, tries = 0; (done < steps || draft_.values.empty()) && tries < 100 + 4 * more_steps; ++tries) {
      if (draft_.values.empty()) input(usual_, draft_.base);
      int lot = random_.below(100);
      done += attempt(std::ranges::find_if(kSteps, [&](const auto& step) { return (lot -= step.first) < 0; })->second);
      if (!places_.empty() && random_.percent(50)) attempt(&Writer::place);
    }
    while (random_.percent(15)) attempt(&Writer::update);
    choose_outputs();
    return draft_.trial;
  }

 private:
  bool attempt(void (Writer::*step)()) {
    const auto before = std::tuple(draft_, keys_, updated_);
    try {
      (this->*step)();
      return true;
    } catch (const Draft::Refused&) {
      std::tie(draft_, keys_, updated_) = before;
      return false;
    }
  }

  // Operands.

  DType some_type() { return random_.percent(75) ? usual_ : random_.pick(kTypes); }
  DType float_type() { return is_float(usual_) && random_.percent(60) ? usual_ : random_.pick(kFloatTypes); }
  std::string number(int low, int high) { return std::to_string(random_.between(low, high)); }
  std::string truth() { return random_.pick({"true", "false"}); }
  std::string some_size() {
    return draft_.base.empty() || random_.percent(60) ? number(1, 4) : random_.pick(draft_.base);
  }

  Term input(DType dtype, const Shape& shape, std::string_view stem = "x") {
    const Term term{draft_.fresh(stem), dtype, shape};
    const std::string place = !places_.empty() && random_.percent(30) ? " on \"" + random_.pick(places_) + '"' : "";
    draft_.add(fmt::format("input {}: {}{}{}", term.text, to_string(dtype), list(shape), place));
    if (stem == "x") draft_.values.push_back(term);
    return term;
  }

  std::string scalar(DType dtype, std::string_view stem = "s") {
    std::string name = draft_.fresh(stem);
    draft_.add(fmt::format("scalar {}: {}", name, to_string(dtype)));
    return name;
  }

  /// Mostly the latest value, so that chains form.
  Term recent(int least_rank = 0) {
    const Term term = random_.percent(60) ? draft_.values.back() : random_.pick(draft_.values);
    if (term.rank() < least_rank) throw Draft::Refused{};
    return term;
  }

  Shape narrowed(Shape shape) {
    if (random_.percent(55)) return shape;
    shape.erase(shape.begin(), shape.begin() + random_.below(shape.size() + 1));
    for (std::string& size : shape) size = random_.percent(30) ? "1" : size;
    return shape;
  }

  /// A tensor that broadcasts to `shape`, or sometimes `shape` to it.
  Term partner(const Shape& shape, bool may_widen = false) {
    std::vector<Term> known;
    for (const Term& term : draft_.values) {
      if (fits(term.shape, shape) || (may_widen && fits(shape, term.shape))) known.push_back(term);
    }
    if (random_.below(known.size() + 1) > 0 && random_.percent(75)) return random_.pick(known);
    const DType dtype = some_type();
    return input(dtype, narrowed(shape));
  }

  std::string operand(const Shape& shape, bool may_widen = true) {
    if (random_.percent(80)) return partner(shape, may_widen).text;
    if (random_.percent(25)) return scalar(random_.percent(50) ? f64 : random_.pick(kTypes));
    return random_.percent(15) ? "(" + some_size() + ")" : random_.pick(kLiterals);
  }

  static std::string as(const Term& term, DType dtype) {
    return term.dtype == dtype ? term.text : call("cast", {term.text, to_string(dtype)});
  }
  std::string as_integer(const Term& term) {
    return as(term, is_integer(term.dtype) ? term.dtype : random_.pick(kIntegerTypes));
  }
  std::string axis_of(const Term& term) { return number(-term.rank(), term.rank() - 1); }
  /// The last axis, the leading ones, or any.
  std::string axes_of(const Term& term) {
    if (term.rank() > 0 && random_.percent(35)) return "-1";
    const bool leading = random_.percent(35);
    std::vector<int> axes;
    for (const int axis : random_.permutation(term.rank())) {
      if (leading ? axis == 0 || axis + 1 < term.rank() : axes.empty() || random_.percent(45)) axes.push_back(axis);
    }
    return list(axes);
  }

  // Elementwise steps.

  void unary() {
    const Term x = recent();
    if (random_.percent(4)) return void(draft_.define(call("gelu", {x.text, "approximate=true"})));
    draft_.define(random_.percent(4) ? call("bitwise_not", {as_integer(x)}) : call(random_.pick(kUnary), {x.text}));
  }

  void combine(const std::string& name) {
    const Term x = recent();
    Strings operands{x.text, operand(x.shape)};
    if (random_.percent(40)) std::swap(operands[0], operands[1]);
    draft_.define(call(name, operands));
  }
  void arithmetic() { combine(random_.pick({"add", "add", "sub", "mul"})); }
  void binary() { combine(random_.pick(kBinary)); }

  void bitwise() {
    const Term x = recent();
    const Strings operands{as_integer(x), random_.percent(30) ? number(0, 70) : as_integer(partner(x.shape))};
    draft_.define(call(random_.pick(kBitwise), operands));
  }

  void ternary() {
    const Term x = recent();
    const std::string name = random_.pick({"where", "where", "fma", "clamp"});
    Strings operands{x.text, operand(x.shape), operand(x.shape, false)};
    if (name == "where" && x.dtype != boolean) operands[0] = call("gt", {x.text, operand(x.shape, false)});
    draft_.define(call(name, operands));
  }

  void conversion() {
    const Term x = recent();
    DType dtype = random_.pick(kTypes);
    const bool keeps_bits = x.dtype != boolean && random_.percent(25);
    while (keeps_bits && (dtype == boolean || size_of(dtype) != size_of(x.dtype))) dtype = random_.pick(kTypes);
    draft_.define(call(keeps_bits ? "bitcast" : "cast", {x.text, to_string(dtype)}));
  }

  void factory() {
    const std::string dtype = "dtype=" + to_string(some_type());
    if (random_.percent(40)) return void(draft_.define(call("full", {list(draft_.base), operand({}, false), dtype})));
    draft_.define(call("iota", {draft_.base.empty() ? some_size() : draft_.base.back(), dtype}));
  }

  // Views and indexing.

  void rearrange() {
    const Term x = recent();
    Shape shape = x.shape;
    const int at = random_.below(x.rank() + 1), kind = random_.below(x.rank() == 0 ? 2 : 9);
    const auto one = std::ranges::find(shape, "1");
    if (kind == 0 && one != shape.end()) {
      draft_.define(call("squeeze", {x.text, std::to_string(one - shape.begin())}));
    } else if (kind == 0) {
      draft_.define(call("unsqueeze", {x.text, std::to_string(at)}));
    } else if (kind == 1) {
      *(one == shape.end() ? shape.emplace(shape.begin()) : one) = some_size();
      draft_.define(call("broadcast_to", {x.text, list(shape)}));
    } else if (kind == 2) {
      draft_.define(call("permute", {x.text, list(random_.permutation(x.rank()))}));
    } else if (kind == 3) {
      draft_.define(call("transpose", {x.text, axis_of(x), "-1"}));
    } else if (kind == 4) {
      draft_.define(call("flip", {x.text, axis_of(x)}));
    } else if (kind == 5 && x.rank() > 1) {
      std::swap(shape[shape.size() - 2], shape.back());
      draft_.define(call("add", {x.text, call("transpose", {input(some_type(), shape).text, "-1", "-2"})}));
    } else if (kind == 6 && x.rank() > 1) {
      // Each shuffle puts another division into the index.
      std::string text = x.text;
      for (int count = random_.between(1, 4); count > 0; --count)
        text = call("reshape", {call("permute", {text, list(random_.permutation(x.rank()))}), list(shape)});
      draft_.define(text);
    } else {
      reshape(x);
    }
  }

  /// Merges two axes, splits one after padding it, or deals the same sizes out in another order.
  void reshape(const Term& x) {
    Shape shape = x.shape;
    const int at = random_.below(x.rank());
    std::string source = x.text;
    if (at + 1 < x.rank() && random_.percent(60)) {
      shape[at] = random_.percent(50) ? "-1" : fmt::format("({}) * ({})", shape[at], shape[at + 1]);
      shape.erase(shape.begin() + at + 1);
    } else if (x.rank() > 1 && random_.percent(50)) {
      std::swap(shape[at], shape[(at + 1) % x.rank()]);
    } else {
      const std::string window = random_.pick({"2", "3", "4", "7", "8"});
      const std::string windows = fmt::format("ceil(({}) / {})", shape[at], window);
      source =
          call("pad", {x.text, std::to_string(at), "0", fmt::format("{} * {} - ({})", windows, window, shape[at])});
      shape[at] = window;
      shape.insert(shape.begin() + at + random_.percent(25), windows);
    }
    draft_.define(call("reshape", {source, list(shape)}));
  }

  void resize() {
    const Term x = recent(1);
    const int at = random_.below(x.rank()), kind = random_.below(7);
    const std::string axis = std::to_string(at), size = "(" + x.shape[at] + ")";
    if (kind < 2) {
      draft_.define(call("slice", {x.text, axis, random_.pick<std::string>({"0", "1", "2", "4", "-3", size + " // 2"}),
                                   random_.pick<std::string>({size, size, "-1", "5", "1000000"}),
                                   random_.pick({"1", "1", "2", "3"})}));
    } else if (kind == 2) {
      draft_.define(call(
          "slice", {x.text, axis, random_.pick({"-1", "-2", "6"}), random_.pick({"0", "-1000000"}), number(-3, -1)}));
    } else if (kind < 5) {
      const Strings ends{number(0, 4), random_.percent(20) ? some_size() : number(0, 4)};
      draft_.define(call("pad", {x.text, axis, ends[0], ends[1], "value=" + operand({}, false)}));
    } else {
      Strings parts{x.text};
      do {
        Shape shape = x.shape;
        shape[at] = some_size();
        std::vector<Term> alike;
        std::ranges::copy_if(draft_.values, std::back_inserter(alike),
                             [&](const Term& t) { return t.shape == x.shape; });
        const Term part = random_.percent(50) ? random_.pick(alike) : input(some_type(), shape);
        parts.insert(parts.begin() + random_.below(parts.size() + 1), part.text);
      } while (random_.percent(30));
      draft_.define(call("concat", {list(parts), axis}));
    }
  }

  void gather() {
    const Term x = recent(1);
    const int at = random_.below(x.rank());
    const bool along = random_.percent(50);
    Shape shape = along ? x.shape : Shape(random_.below(3), "2");
    if (!shape.empty()) shape[along ? at : 0] = some_size();
    std::string indices;
    if (along && random_.percent(30)) {
      indices = call("argmax", {x.text, std::to_string(at), "keepdims=true"});
    } else if (random_.percent(25)) {
      indices = call("randint", {list(shape), "-1", fmt::format("({}) + 1", x.shape[at])});
    } else {
      indices = input(random_.percent(60) ? i64 : random_.pick(kIntegerTypes), shape, "index").text;
    }
    draft_.define(call(along ? "take_along_axis" : "take", {x.text, indices, std::to_string(at)}));
  }

  // Reductions.

  Term reduction(const Term& x, const std::string& axes, const std::string& keepdims) {
    const bool is_one_axis = axes.find(',') == std::string::npos && axes != "[]";
    if (is_one_axis && random_.percent(14)) {
      const std::string axis = axes[0] == '[' ? axes.substr(1, axes.size() - 2) : axes;
      return draft_.define(call(random_.pick({"argmax", "argmin"}), {x.text, axis, "keepdims=" + keepdims}));
    }
    const std::string name = random_.pick(kReductions);
    Strings arguments{x.text, axes, "keepdims=" + keepdims};
    if (name == "var" && random_.percent(50)) arguments.emplace_back("correction=1");
    return draft_.define(call(name, arguments));
  }

  void reduce() {
    const Term x = recent();
    if (random_.percent(12))
      return void(draft_.define(call(random_.pick({"sum", "sum", "max", "mean", "argmin"}), {x.text})));
    const std::string axes = axes_of(x);
    reduction(x, axes, truth());
  }

  /// Reductions whose results go back into the tensor, as in a norm or a softmax.
  void normalise() {
    Term x = recent(1);
    const std::string axes = axes_of(x);
    do {
      const Term summary = reduction(x, axes, "true");
      x = draft_.define(call(random_.pick({"sub", "sub", "mul", "div", "maximum"}), {x.text, summary.text}));
    } while (random_.percent(40));
  }

  /// Several reductions of one tensor, over the same axes or over rows and columns.
  void siblings() {
    const Term x = recent(1);
    std::string axes = axes_of(x);
    for (int count = random_.between(2, 3); count > 0; --count) {
      const Term source = random_.percent(40) ? draft_.define(call("mul", {x.text, operand(x.shape, false)})) : x;
      reduction(source, axes, truth());
      if (random_.percent(50)) axes = axes_of(x);
    }
  }

  void layer() {
    const Term x = recent(1);
    const auto weight = [&] { return input(float_type(), {x.shape.back()}).text; };
    const auto grad = [&] { return input(some_type(), x.shape).text; };
    const std::string axis = "axis=" + (random_.percent(65) ? "-1" : axis_of(x));
    switch (random_.below(9)) {
      case 0:
      case 1: draft_.define(call("softmax", {x.text, axis})); break;
      case 2: draft_.define(call("log_softmax", {x.text, axis})); break;
      case 3: draft_.define(call("layer_norm", {x.text, weight(), weight()})); break;
      case 4: draft_.define(call(random_.pick({"layer_norm", "rms_norm"}), {x.text, "eps=0.01"})); break;
      case 5: draft_.define(call("rms_norm", {x.text, weight()})); break;
      case 6: draft_.define(call("layer_norm_backward", {grad(), x.text, weight()}), 3); break;
      case 7: draft_.define(call("rms_norm_backward", {grad(), x.text, weight()}), 2); break;
      default: {
        const std::string name = random_.pick({"softmax_backward", "log_softmax_backward"});
        draft_.define(call(name, {grad(), x.text, axis}));
      }
    }
  }

  // Draws.

  /// A literal, a scalar, or a tensor of `batch`.
  std::string key_word(const Shape& batch) {
    const DType dtype = random_.pick({u64, i64, i32, u32});
    if (!batch.empty() || random_.percent(20)) return input(dtype, batch, "word").text;
    return random_.percent(40) ? scalar(dtype) : std::to_string(random_.next() >> random_.pick({0, 1, 60}));
  }

  /// A key whose batch is a prefix of `shape`.
  KeyTerm key(const Shape& shape) {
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

  std::string chance(const Shape& shape) {
    if (random_.percent(25)) return scalar(f64, "chance");
    return random_.percent(20) ? partner(shape).text : random_.pick({"0.1", "0.5", "0.9", "0.3", "0", "1"});
  }

  /// The draw's name, and its arguments before the key.
  std::pair<std::string, Strings> distribution(int kind, const Shape& own, const Shape& result) {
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
      case 4: return {random_.pick({"exponential", "gumbel"}), {shape, real}};
      case 5: return {"truncated_normal", {shape, parameter("-2"), "1", real}};
      case 6: return {"bernoulli", {shape, chance(result)}};
      case 7: return {"random_bits", {shape, "dtype=" + to_string(whole)}};
      default: {
        const std::string low = from_tensor ? as(partner(result), whole) : is_signed(whole) ? "-5" : "3";
        return {"randint",
                {shape, low, size_of(whole) == 8 && plain ? "30000000000" : "100", "dtype=" + to_string(whole)}};
      }
    }
  }

  void draw() {
    const bool has_operand = !draft_.values.empty();
    const Term x = has_operand ? recent() : Term{.shape = draft_.base};
    const int kind = random_.below(has_operand ? 13 : 9);
    const Shape shape = kind < 9 && random_.percent(30) ? narrowed(x.shape) : x.shape;
    Shape own = shape;
    Strings options;
    if (kind < 4 && random_.percent(15)) {
      options.push_back("key=" + call("torch_cuda_key", {key_word({}), "8", random_.pick({"256", "512", "270336"})}));
    } else if (random_.percent(40)) {
      const KeyTerm chosen = key(shape);
      own.erase(own.begin(), own.begin() + chosen.batch.size());
      options.push_back("key=" + chosen.name);
    }
    if (!own.empty() && random_.percent(15)) {
      Shape whole, origin;
      for (const std::string& size : own) {
        origin.push_back(origin.empty() && random_.percent(30) ? "5000000000"
                                                               : random_.pick({"0", "0", "1", "4", "6"}));
        whole.push_back(fmt::format("({}) + {} + {}", size, origin.back(), random_.pick({0, 0, 1, 4})));
      }
      options.insert(options.end(), {"whole=" + list(whole), "origin=" + list(origin)});
    }
    auto [name, arguments] = kind < 9    ? distribution(kind, own, shape)
                             : kind == 9 ? std::pair(std::string("categorical"), Strings{x.text})
                                         : std::pair(std::string("dropout"), Strings{x.text, chance(shape)});
    arguments.insert(arguments.end(), options.begin(), options.end());
    const Term drawn = draft_.define(call(name, arguments));
    if (kind < 9 && has_operand && random_.percent(60)) draft_.define(call("add", {x.text, drawn.text}));
  }

  // Placement and results.

  void boundary() { draft_.define(call("segment_boundary", {recent().text})); }

  void place() {
    const bool moves = random_.percent(30);
    const std::string where = moves && random_.percent(20) ? "cpu/pinned" : random_.pick(places_);
    draft_.define(call(moves ? "device_copy" : "on_device", {recent().text, '"' + where + '"'}));
  }

  void update() {
    const Term target = random_.pick(draft_.values);
    if (target.text[0] != 'x' || !updated_.insert(target.text).second) throw Draft::Refused{};
    Term value = fits(draft_.values.back().shape, target.shape) ? draft_.values.back() : partner(target.shape);
    if (target.rank() > 0 && random_.percent(25)) value = draft_.define(call("flip", {target.text, axis_of(target)}));
    if (random_.percent(40)) value = draft_.define(call("add", {target.text, value.text}));
    draft_.add(fmt::format("update {} = {}", target.text, as(value, target.dtype)));
    draft_.probe({});
  }

  /// Most values that nothing reads, and a few that something does.
  void choose_outputs() {
    std::map<std::string, int> mentions;
    for (const std::string& line : draft_.trial.lines) {
      for (const std::string& word : words_of(line)) ++mentions[word];
    }
    bool has_result = !updated_.empty();
    for (const Term& term : draft_.values) {
      const bool is_last = &term == &draft_.values.back();
      const int likelihood = is_last && !has_result     ? 100
                             : term.text[0] == 'x'      ? 1
                             : mentions[term.text] == 1 ? 93
                                                        : 12;
      if (!random_.percent(likelihood) || updated_.contains(term.text)) continue;
      draft_.add("output " + term.text);
      has_result = true;
    }
  }

  Random random_;
  Draft draft_;
  DType usual_ = f32;
  Strings places_;
  std::vector<KeyTerm> keys_;
  std::set<std::string> updated_;
};

}  // namespace

Case generate(std::uint64_t seed, int gpus, int more_steps, const std::function<void(const Case&)>& before_probe) {
  try {
    return Writer(seed, gpus, before_probe).write(more_steps);
  } catch (const Draft::Broken& broken) {
    return broken.trial;
  }
}

}  // namespace norn::test

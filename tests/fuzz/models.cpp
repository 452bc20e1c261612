// The steps that write the shapes of graph which whole models have: many pieces, long chains and many like branches.
#include <algorithm>

#include "fuzz/writer.h"

namespace norn::test {
namespace {

/// What a branch may do to its value `v`. `g` is its second input, `i` its number, and `c` a constant of its own.
const Strings kBranchSteps{"{v} - {rate} * {g}",
                           "{v} * {c} + {g}",
                           "{v} + normal({shape})",
                           "dropout({v}, 0.5)",
                           "{v} + uniform({shape}, key=fold_in({key}, {i}))",
                           "{v} * normal({shape}, key=philox_key({i}, 8))",
                           "{v} / (sqrt({g} * {g}) + {c})",
                           "{v} - max({v}, -1, keepdims=true)",
                           "{v} * sum({g} * {g})",
                           "{v} + sum({g}, 0)",
                           "softmax({v})",
                           "flip({v}, -1) + {i}",
                           "segment_boundary({v} + 1)"};

}  // namespace

std::string Writer::piece(const Term& x, int axis) {
  const std::string along = std::to_string(axis);
  Shape shape = x.shape;
  shape[axis] = random_.percent(10) ? "0" : some_size();
  switch (random_.below(9)) {
    case 0: return x.text;
    case 1: return call("slice", {x.text, along, number(0, 2), number(1, 5)});
    case 2: return call(random_.pick({"sum", "max", "argmin"}), {x.text, along, "keepdims=true"});
    case 3: return call("softmax", {input(float_type(), shape, "part").text});
    case 4: return call("uniform", {list(shape)});
    case 5: return call("full", {list(shape), number(0, 9), "dtype=" + to_string(x.dtype)});
    case 6: return call("add", {input(x.dtype, shape, "part").text, number(1, 3)});
    default: return input(x.dtype, shape, "part").text;
  }
}

void Writer::pieces() {
  Term x = recent(1);
  do {
    const int axis = random_.below(x.rank());
    Strings parts{x.text};
    for (int count = random_.percent(15) ? random_.between(10, 30) : random_.between(1, 7); count > 0; --count) {
      std::string part = random_.percent(10) ? random_.pick(parts) : piece(x, axis);
      if (random_.percent(10)) part = draft_.define(part).text;
      parts.insert(parts.begin() + random_.below(parts.size() + 1), part);
    }
    x = draft_.define(call("concat", {list(parts), std::to_string(axis)}));
  } while (random_.percent(25));
  if (random_.percent(15)) update_with(input(x.dtype, x.shape), x);
}

void Writer::shift_register() {
  const Term x = input(usual_, recent(1).shape);
  const int at = random_.below(x.rank());
  const std::string axis = std::to_string(at), size = "(" + x.shape[at] + ")";
  Strings parts;
  const int cuts = random_.between(1, 6);
  for (int i = 0; i <= cuts; ++i) {
    const std::string part = call("slice", {x.text, axis, std::to_string(i), i < cuts ? std::to_string(i + 1) : size});
    parts.push_back(random_.percent(30) ? call("add", {part, part}) : part);
  }
  std::rotate(parts.begin(), parts.begin() + random_.below(2), parts.end());
  update_with(x, draft_.define(call("concat", {list(parts), axis})));
}

void Writer::gather_chain() {
  const Term start = recent(1);
  const std::string axis = axis_of(start);
  Term x = input(i64, start.shape, "index");
  for (int count = random_.between(2, 9); count > 0; --count)
    x = draft_.define(call("take_along_axis", {x.text, x.text, axis}));
  draft_.define(call("take_along_axis", {start.text, x.text, axis}));
}

void Writer::stencil() {
  Term x = recent(1);
  const int at = random_.below(x.rank()), kind = random_.below(3);
  const std::string axis = std::to_string(at), size = "(" + x.shape[at] + ")";
  for (int count = random_.between(2, 5); count > 0; --count) {
    const std::string rest = call("slice", {x.text, axis, "1", size});
    std::string next = call("take", {x.text, fmt::format("(iota({0}) + 1) % {0}", size), axis});
    if (kind == 1) next = call("concat", {list({rest, call("slice", {x.text, axis, "0", "1"})}), axis});
    if (kind == 2) next = call("slice", {call("pad", {x.text, axis, "0", "1"}), axis, "1", size + " + 1"});
    x = draft_.define(call(random_.pick({"add", "sub", "maximum"}), {x.text, next}));
  }
}

void Writer::spread_draw() {
  const Term x = recent(1);
  Shape shape = x.shape;
  shape[random_.below(x.rank())] = "1";
  const std::string drawn = call(random_.pick({"uniform", "normal", "exponential"}), {list(narrowed(shape))});
  const Term spread = draft_.define(call(random_.pick({"gt", "mul"}), {drawn, x.text}));
  if (random_.percent(50)) reduction(spread, axes_of(spread), "false");
}

void Writer::branches() {
  Strings steps(random_.between(1, 3));
  for (std::string& step : steps) step = random_.pick(kBranchSteps);
  const DType dtype = float_type();
  const int rank = random_.between(1, 2);
  const bool updates = random_.percent(60), constants_differ = random_.percent(50);
  const std::string shared_key = key({}).name;
  std::string rate = scalar(f32);

  std::vector<std::pair<Term, Term>> inputs(random_.percent(15) ? random_.between(8, 20) : random_.between(2, 6));
  Strings norms;
  for (auto& [p, g] : inputs) {
    Shape shape(rank);
    for (std::string& size : shape) size = random_.percent(50) ? some_size() : number(0, rank == 1 ? 300 : 40);
    p = input(dtype, shape);
    g = input(dtype, shape, "grad");
    norms.push_back(fmt::format("sum({0} * {0})", g.text));
  }
  if (random_.percent(30)) rate = draft_.define(fmt::format("rsqrt({} + 1)", fmt::join(norms, " + "))).text;

  for (int i = 0; i < inputs.size(); ++i) {
    const auto& [p, g] = inputs[i];
    std::string value = p.text;
    for (const std::string& step : steps) {
      value = fmt::format(fmt::runtime(step), fmt::arg("v", "(" + value + ")"), fmt::arg("g", g.text), fmt::arg("i", i),
                          fmt::arg("c", constants_differ ? 0.5 * i : 0.25), fmt::arg("shape", list(p.shape)),
                          fmt::arg("key", shared_key), fmt::arg("rate", rate));
    }
    const Term result = draft_.define(value);
    if (updates) update_with(p, result);
  }
}

}  // namespace norn::test

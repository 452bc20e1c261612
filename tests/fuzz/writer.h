// Writes one random fusion. Each choice stands in a statement of its own or in braces, so that a seed means one fusion
// whatever order a compiler gives to a call's arguments.
#pragma once

#include <fmt/format.h>

#include <set>

#include "fuzz/draft.h"

namespace norn::test {

using Strings = std::vector<std::string>;

inline std::string call(std::string_view name, const Strings& arguments) {
  return fmt::format("{}({})", name, fmt::join(arguments, ", "));
}

struct KeyTerm {
  std::string name;
  Shape batch;
};

/// Both ends are included.
struct SizeRange {
  int least = 0, most = 0;
};

class Writer {
 public:
  Writer(std::uint64_t seed, int gpus, const std::function<void(const Case&)>& before_probe);
  Case write(int more_steps);

 private:
  bool attempt(void (Writer::*step)());
  bool attempt_any();

  // Operands.
  DType some_type();
  DType float_type();
  std::string number(int low, int high);
  std::string truth();
  std::string some_size();
  Term input(DType dtype, const Shape& shape, std::string_view stem = "x");
  std::string scalar(DType dtype, std::string_view stem = "s");
  /// Mostly the latest value, so that chains form.
  Term recent(int least_rank = 0);
  Shape narrowed(Shape shape);
  /// A tensor that broadcasts to `shape`, or sometimes `shape` to it.
  Term partner(const Shape& shape, bool may_widen = false);
  std::string operand(const Shape& shape, bool may_widen = true);
  static std::string as(const Term& term, DType dtype);
  std::string as_integer(const Term& term);
  std::string axis_of(const Term& term);
  /// The last axis, the leading ones, or any.
  std::string axes_of(const Term& term);

  // Elementwise steps, in operations.cpp.
  void unary();
  void combine(const std::string& name);
  void arithmetic();
  void binary();
  void bitwise();
  void ternary();
  void conversion();
  void factory();
  /// A matrix from nested lists. `dtype` is the keyword argument.
  void listed(const std::string& dtype);

  // Views and indexing, in operations.cpp.
  void rearrange();
  /// Merges two axes, splits one after padding it, or deals the same sizes out in another order.
  void reshape(const Term& x);
  void resize();
  void gather();

  // Rolls and strided slices, in stepping.cpp.
  /// Positions along an axis of `size`, from an iota. They may be out of range.
  std::string computed_positions(const std::string& size);
  void stepping();

  // Reductions, in operations.cpp.
  Term reduction(const Term& x, const std::string& axes, const std::string& keepdims);
  void reduce();
  /// Reductions whose results go back into the tensor, as in a norm or a softmax.
  void normalise();
  /// Several reductions of one tensor, over the same axes or over rows and columns.
  void siblings();
  void layer();

  // Products, in products.cpp.
  /// A constant or a new dim, which is now and then 0.
  std::string size_in(SizeRange range);
  /// Leading axes that broadcast to `batch`.
  Shape stretchable(Shape batch);
  /// An expression of this shape: a new input, as it is or through views and arithmetic.
  std::string factor(DType dtype, const Shape& shape);
  std::pair<DType, DType> factor_types();
  /// Any number of steps at each position of `y`.
  void epilogue(Term y);
  Term multiply(const std::string& left, const std::string& right);
  Term linear(const std::string& x, DType dtype, const std::string& inputs, const std::string& outputs);
  void product();
  void product_of_recent();
  std::string attention_mask(const Shape& scores);
  void attention();
  void windows();
  void convolution();

  // Scans, sorts, searches and scatters, in lines.cpp.
  struct Lines {
    Term x;
    int axis = 0;
  };
  /// A recent value, or a new one whose sizes reach one of the schedules.
  Lines lines();
  void scan();
  void sort();
  void search();
  void scatter();

  // Loops and gradients, in loops.cpp.
  /// Takes the statements from number `first` on out of the draft, all but the declarations, and gives them.
  Strings take_statements(std::size_t first);
  /// What a body returns for `carried`, from the values that it has made.
  std::string next_value(const Term& carried, const std::vector<Term>& made);
  void loop();
  void gradient();

  // Draws, in draws.cpp.
  /// A literal, a scalar, or a tensor of `batch`.
  std::string key_word(const Shape& batch);
  /// A key whose batch is a prefix of `shape`.
  KeyTerm key(const Shape& shape);
  std::string chance(const Shape& shape);
  /// A parameter of a sampler.
  std::string positive(const Shape& shape);
  /// A draw that takes its shape from `x`, with its arguments.
  std::pair<std::string, Strings> of_operand(const Term& x);
  /// The draw's name, and its arguments before the key.
  std::pair<std::string, Strings> distribution(int kind, const Shape& own, const Shape& result);
  void draw();

  // The shapes of whole models, in models.cpp.
  /// Something that can be joined to `x` along `axis`.
  std::string piece(const Term& x, int axis);
  /// Concatenations of many pieces, nested too.
  void pieces();
  /// An update by a concatenation of the input's own slices.
  void shift_register();
  void gather_chain();
  /// Steps that each combine a value with its neighbour.
  void stencil();
  /// A draw under a broadcast.
  void spread_draw();
  /// The same few statements over several inputs of different sizes, as an optimizer has them.
  void branches();

  // Segments, placement and results.
  void boundary();
  void custom();
  void place();
  void update();
  void update_with(const Term& target, const Term& value);
  /// Most values that nothing reads, and a few that something does.
  void choose_outputs();

  Random random_;
  Draft draft_;
  DType usual_ = f32;
  Strings places_;
  std::vector<KeyTerm> keys_;
  std::set<std::string> updated_;
};

}  // namespace norn::test

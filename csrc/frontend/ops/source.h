// What the draws are built from: a call's key and box, and the frame that they all share.
#pragma once

#include <norn/random.h>

#include "frontend/ops/keys.h"
#include "frontend/ops/promote.h"

namespace norn::ops {

/// The key and the box of one call.
class Source {
 public:
  /// With `of_operand`, `shape` is a tensor's, and begins with the key's batch.
  Source(Builder& b, const DrawOptions& options, Shape shape, bool of_operand = false);

  const KeyWords& key() const { return key_; }
  random::Algorithm algorithm() const { return key_.algorithm; }
  std::size_t own_rank() const { return shape_.size() - key_.batch.size(); }
  /// Along the last axis, the size of the whole and the box's position in it.
  const Expr& last_of_whole() const { return box_[own_rank() - 1]; }
  const Expr& last_of_origin() const { return box_.back(); }
  /// For a draw that works on whole rows of `operand`. Refuses a box that cuts them, and an operand that has none.
  void require_rows(const Value& operand, std::string_view role) const;

  // Other sources.

  /// The same box of another key with the same batch.
  Source with_key(KeyWords key) const;
  Source child(int number) const { return with_key(folded(b_, key_, number)); }
  /// The same key and box in another layer of the stream.
  Source in_layer(int layer) const;
  /// For a draw of rank 1: the first `count` elements of the whole.
  Source from_start(const Expr& count) const;

  /// Refuses a parameter that does not broadcast to the draw.
  void check_fit(const Value& value, std::string_view role) const { b_.fit(value, shape_, role); }
  /// A parameter that does, in `dtype`.
  Value parameter(const Value& value, std::string_view role, DType dtype) const;
  Value draw(random::Distribution distribution, DType dtype) const;
  /// A sampler's draw, which has the type of its parameters. Its attempts read the layers after this source's.
  Value sample(random::Distribution distribution, const std::vector<Value>& parameters) const;

 private:
  void place_box(const DrawOptions& options);
  graph::NodeId spread(const Value& word) const;
  Value emit(Op op, random::Distribution distribution, DType dtype, const std::vector<Value>& parameters) const;

  Builder& b_;
  KeyWords key_;
  Shape shape_;
  /// The whole, and then the origin.
  Shape box_;
  std::uint8_t layer_ = 0;
};

/// `build`, for an operation whose `arguments` are followed by the options.
Value build_draw(std::string_view name, std::vector<Arg> arguments, const DrawOptions& options,
                 const std::function<Value(Builder&)>& body, const Fusion* fusion = nullptr);

/// A draw whose first argument is its shape, and whose type is of the category `wanted`.
Value shaped_draw(std::string_view name, Fusion& fusion, const Dims& shape, std::vector<Arg> arguments, DType dtype,
                  Category wanted, const DrawOptions& options,
                  const std::function<Value(Builder&, const Source&)>& body);

/// Refuses a `dtype` of another category.
void check_dtype(DType dtype, Category wanted);
/// Refuses the operand of a draw over categories, if it has no axis after a batch of keys of this rank.
void check_has_categories(Builder& b, const Value& operand, std::string_view role, std::size_t batch_rank);
/// The numbers of a parameter that can be checked: itself if it is a literal or a scalar, or those in its list.
std::vector<Value> known_numbers(Builder& b, const Value& parameter);
/// Those that meet in one element, where one parameter is a single number or both are lists of one shape.
std::vector<std::pair<Value, Value>> known_pairs(Builder& b, const Value& first, const Value& second);
/// Refuses by `rule` a parameter with a known number for which, in `dtype`, `is_valid` is false.
void check_parameter(Builder& b, const Value& given, DType dtype, std::string_view rule,
                     const std::function<Value(const Value&)>& is_valid);
/// The next float below x.
Value below(Builder& b, const Value& x);

}  // namespace norn::ops

// The draws of several indices at once. A released stream never changes, so neither may a step here.
#include <cmath>
#include <utility>

#include "frontend/ops/loops.h"
#include "frontend/ops/source.h"

namespace norn {

using namespace ops;
using random::Algorithm;
using random::Distribution;

namespace {

/// Up to this length Philox sorts random words, which makes all orders equally likely. Beyond it a sort would cost
/// several times what the rotations do, and their table has over 250 rows and columns.
constexpr std::int64_t kLongestSorted = 1 << 16;
/// Two positions stay related only if they share a line in every second round, which has a chance of 1 / length^2.
constexpr std::uint64_t kRotations = 8;

/// Where the `positions` of a permutation of `length` go under a Feistel network. They are laid out as a table that is
/// about square, and whose last row may be short. The rounds take turns: one rotates each row by a random amount of its
/// own, and the next each column. Rows of even width make odd permutations as likely as even ones.
Value rotated(Builder& b, KeyWords key, const Value& length, const Value& positions) {
  key.batch.push_back(1);
  for (Value* word : {&key.first, &key.second}) *word = b.rank(*word) == 0 ? *word : b.view(*word, key.batch);
  const auto rotate = [&](std::uint64_t round, const Value& line, const Value& place, const Value& count) {
    // This data lies far from what a program would fold in.
    const Value word = folded(b, key, line + (std::uint64_t{1} << 62 | round << 32)).first;
    const Value moved = place + ((word >> 32) * (count & UINT32_MAX) >> 32);
    return where(moved < count, moved, moved - count);
  };

  const Value width = cast(ceil(sqrt(cast(length, f64)) * 0.5), u64) * 2;
  const Value full_rows = trunc_div(length, width), last_width = rem(length, width);
  Value row = trunc_div(positions, width), column = positions - row * width;
  for (std::uint64_t round = 0; round < kRotations; round += 2) {
    column = rotate(round, row, column, where(row < full_rows, width, last_width));
    row = rotate(round + 1, column, row, full_rows + (column < last_width));
  }
  return cast(row * width + column, i64);
}

/// The part of it that `box` holds, which has `count` elements.
Value philox_permutation(Builder& b, Fusion& fusion, const Source& box, const Expr& count) {
  const Expr& length = box.last_of_whole();
  const Expr& origin = box.last_of_origin();
  const auto positions = [&](const Expr& many) { return iota(fusion, b.dim(many)) + b.dim(origin); };
  const auto by_sorting = [&](const Expr& sorted, const Expr& many) {
    const Value order = argsort(box.from_start(sorted).draw(Distribution::bits, u64));
    return many == sorted && origin == 0 ? order : take(order, positions(many), -1);
  };
  const auto by_rotating = [&](const Expr& many) {
    return rotated(b, box.key(), b.convert(b.dim(length), u64), cast(positions(many), u64));
  };
  if (b.proves(length, Relation::le, kLongestSorted)) return by_sorting(length, count);
  if (b.proves(kLongestSorted, Relation::lt, length)) return by_rotating(count);

  // A call takes one way, and leaves the other no elements.
  const Expr room = kLongestSorted * sym::max(kLongestSorted + 1 - length, 0), from_sort = sym::min(count, room);
  return concat({by_sorting(sym::min(length, room), from_sort), by_rotating(count - from_sort)}, -1);
}

/// JAX sorts by 32-bit words again and again, until the rounds have drawn three times the bits of an index.
Expr threefry_rounds(const Expr& n) {
  constexpr std::int64_t kLongestForRounds[] = {1625, 2642245, UINT32_MAX};
  Expr rounds = 1;
  for (const std::int64_t longest : kLongestForRounds) rounds = rounds + sym::min(sym::floor_div(n, longest + 1), 1);
  return rounds;
}

/// All of it.
Value threefry_permutation(Builder& b, Fusion& fusion, const Source& box) {
  const Source source = box.from_start(box.last_of_whole());
  const Shape& batch = source.key().batch;
  Shape shape = batch;
  shape.push_back(source.last_of_whole());
  const Value in_order = b.expand(iota(fusion, b.dim(shape.back())), shape);
  const Value first_word = b.expand(source.key().first, batch), second_word = b.expand(source.key().second, batch);

  OpenLoop rounds(b, threefry_rounds(shape.back()));
  const int order = rounds.carry(in_order), first = rounds.carry(first_word), second = rounds.carry(second_word);
  const Source round = source.with_key({Algorithm::threefry, rounds.carried(first), rounds.carried(second), batch});
  rounds.next(order) =
      take_along_axis(rounds.carried(order), argsort(round.child(1).draw(Distribution::bits, u32)), -1);
  const KeyWords next = round.child(0).key();
  rounds.next(first) = next.first;
  rounds.next(second) = next.second;
  return last_of(b, rounds.close(), order);
}

/// A search for units in the running sum.
Value with_replacement(Builder& b, const DrawOptions& options, const Value& weights, const Expr& count) {
  Shape shape = b.shape(weights);
  const Expr categories = std::exchange(shape.back(), count);
  const Source source(b, options, shape, true);
  const Value sums = cumsum(weights, -1), total = slice(sums, -1, b.dim(categories - 1), b.dim(categories));
  const Value level = source.draw(Distribution::uniform, f64) * total;
  return searchsorted(sums, level, /*right=*/true);
}

/// A race: each category arrives after an exponential wait divided by its weight.
Value without_replacement(Builder& b, const DrawOptions& options, const Value& weights, const Expr& count) {
  const Source source(b, options, b.shape(weights), true);
  source.require_rows(weights, "weights");
  b.require({count, Relation::le, b.shape(weights).back()},
            "without replacement, count must be at most the size of the last axis of weights");
  const std::vector<Value> fastest = top_k(weights / source.draw(Distribution::fine_exponential, f64), b.dim(count));
  return where(fastest[0] > 0, fastest[1], -1);
}

}  // namespace

template <int>
Value permutation(Fusion& fusion, const Dim& n, const DrawOptions& options) {
  const auto body = [&](Builder& b) {
    const Expr length = b.size(n, "n");
    const Source box(b, options, {length});
    if (box.algorithm() == Algorithm::philox) return philox_permutation(b, fusion, box, length);
    const Value all = threefry_permutation(b, fusion, box);
    return options.whole.empty() ? all : take(all, iota(fusion, n) + b.dim(box.last_of_origin()), -1);
  };
  return build_draw("permutation", {n}, options, body, &fusion);
}
template Value permutation(Fusion&, const Dim&, const DrawOptions&);

template <int>
Value choice(const Value& weights, const Dim& count, bool replace, const DrawOptions& options) {
  return build_draw("choice", {weights, count, replace}, options, [&](Builder& b) {
    check_has_categories(b, weights, "weights", options.key.empty() ? 0 : words_of(b, options.key).batch.size());
    const auto is_valid = [](const Value& weight) { return (weight >= 0) & (weight < INFINITY); };
    check_parameter(b, weights, f64, "weights must be finite and not negative", is_valid);

    // Beside a greatest weight of 1, neither a sum nor a quotient leaves the range of f64.
    const Value wide = b.convert(weights, f64), greatest = max(where(is_valid(wide), wide, NAN), -1, true);
    const Value indices =
        (replace ? with_replacement : without_replacement)(b, options, wide / greatest, b.size(count, "count"));
    return b.with_barrier(where(greatest > 0, indices, -1), weights, "weights");
  });
}
template Value choice(const Value&, const Dim&, bool, const DrawOptions&);

}  // namespace norn

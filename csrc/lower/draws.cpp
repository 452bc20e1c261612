// Arranges the generators' blocks in lanes.
#include <numeric>

#include "lower/operations.h"
#include "lower/traced.h"
#include "numerics/random/philox.h"
#include "numerics/random/threefry.h"

namespace norn::lower {
namespace {

using random::Algorithm;
using Word = Traced<std::uint32_t>;
using Words = std::array<Value, 4>;

Value low(Value x) { return convert(x, u32); }
Value high(Value x) { return byte_width(x.dtype()) == 4 ? x.builder->constant(u32, 0) : low(x >> 32); }

// On a CPU, many lanes come back as u64 with a word in the low half of each.
Words philox_block(const Key& key, Value number, bool wide_lanes) {
  const Value tick = key[1] >> 2;
  const auto rounds = [&](auto type) {
    const auto word = [](Value x) { return Traced<decltype(type)>(convert(x, dtype_of<decltype(type)>())); };
    const auto words = random::philox_rounds<Traced, decltype(type)>(
        {word(low(tick)), word(high(tick)), word(sizeof(type) == 8 ? number : low(number)), word(high(number))},
        {word(low(key[0])), word(high(key[0]))});
    return Words{words[0].value, words[1].value, words[2].value, words[3].value};
  };
  return wide_lanes ? rounds(std::uint64_t{}) : rounds(std::uint32_t{});
}

std::array<Word, 2> threefry_block(const Key& key, Value number) {
  return random::threefry<Traced>({Word(high(number)), Word(low(number))}, {Word(low(key[0])), Word(low(key[1]))});
}

Value threefry_element(const DrawCall& call, Value number) {
  const std::array<Word, 2> block = threefry_block(call.key, number);
  switch (call.dtype) {
    case u32: return random::threefry_element<std::uint32_t>(call.draw.distribution, block).value;
    case u64: return random::threefry_element<std::uint64_t>(call.draw.distribution, block).value;
    case f32: return random::threefry_element<float>(call.draw.distribution, block).value;
    default: return random::threefry_element<double>(call.draw.distribution, block).value;
  }
}

template <class T>
std::vector<Value> values(const std::array<Traced<T>, 2>& pair) {
  return {pair[0].value, pair[1].value};
}

std::vector<Value> from_pair(const DrawCall& call, Value x, Value y) {
  if (call.dtype == u32) return {x, y};
  return values(random::philox_pair<float>(call.draw.distribution, Word(x), Word(y)));
}

std::vector<Value> from_quad(const DrawCall& call, const Words& w) {
  const std::array<Word, 4> words{Word(low(w[0])), Word(low(w[1])), Word(low(w[2])), Word(low(w[3]))};
  return call.dtype == u64 ? values(random::philox_quad<std::uint64_t>(call.draw.distribution, words))
                           : values(random::philox_quad<double>(call.draw.distribution, words));
}

Value interleave(Value a, Value b) {
  std::vector<int> picks(2 * static_cast<std::size_t>(a.lanes()));
  for (int i = 0; i < picks.size(); ++i) picks[i] = i % 2 * a.lanes() + i / 2;
  return shuffle({a, b}, picks);
}

// All elements of `count` consecutive blocks, in order.
Value whole_blocks(const DrawCall& call, Value first, int count) {
  Builder& builder = *first.builder;
  const int per_block = call.draw.per_block(call.dtype);
  const bool wide_lanes = !call.target.cuda && count > 1;
  // Blocks are dealt out over the 128-bit parts of a register, so that no word has to leave its part afterwards.
  const int parts = std::max(1, std::min(count, call.target.vector_bytes / 8) / 2);
  std::vector<int> block_in_lane(count), lane_of_block(count);
  for (int block = 0; block < count; ++block) {
    const int within = block % (2 * parts);
    lane_of_block[block] = per_block == 4 ? block - within + within % parts * 2 + within / parts : block;
    block_in_lane[lane_of_block[block]] = block;
  }
  const Value base = wide_lanes ? convert(first, u64) : first;
  Value numbers = base + builder.lane_list(base.dtype(), block_in_lane);
  if (wide_lanes && byte_width(first.dtype()) == 4) numbers = numbers & 0xFFFFFFFF;
  const Words w = philox_block(call.key, numbers, wide_lanes);

  if (per_block == 2) {
    const std::vector<Value> pair = from_quad(call, w);
    return interleave(pair[0], pair[1]);
  }
  const auto side_by_side = [&](Value a, Value b) {
    if (!wide_lanes) return interleave(a, b);
    return builder.pure({Code::split_lanes, u32, 2 * count, {((a & 0xFFFFFFFF) | b << 32).id}});
  };
  std::vector<int> picks(static_cast<std::size_t>(count) * per_block);
  for (int i = 0; i < picks.size(); ++i) picks[i] = i % 2 * 2 * count + 2 * lane_of_block[i / 4] + i % 4 / 2;
  return shuffle(from_pair(call, side_by_side(w[0], w[2]), side_by_side(w[1], w[3])), picks);
}

}  // namespace

Value draw_scattered(const DrawCall& call, Value number, Value slot) {
  if (call.draw.algorithm == Algorithm::threefry) return threefry_element(call, number);
  const int lanes = std::max({number.lanes(), call.key[0].lanes(), call.key[1].lanes()});
  const Words w = philox_block(call.key, number, !call.target.cuda && lanes > 1);
  const Value second_pair = (slot & 2) != 0;
  const std::vector<Value> pair =
      byte_width(call.dtype) == 8
          ? from_quad(call, w)
          : from_pair(call, select(second_pair, low(w[2]), low(w[0])), select(second_pair, low(w[3]), low(w[1])));
  return select((slot & 1) != 0, pair[1], pair[0]);
}

Value draw_consecutive(const DrawCall& call, Value first, int lanes, bool aligned) {
  const int per_block = call.draw.per_block(call.dtype);
  if (per_block == 1) return draw_scattered(call, first + first.builder->ramp(first.dtype(), lanes), first.like(0));
  const Value block = first >> per_block / 2;
  Value elements = whole_blocks(call, block, lanes / per_block);
  if (aligned) return elements;

  // One more block supplies what the shift brings in. On a CPU it runs in the scalar units, beside the vectors.
  Value next = whole_blocks(call, block + lanes / per_block, 1);
  for (int distance = per_block / 2; distance > 0; distance /= 2) {
    const auto shifted = [&](Value x, Value after) {
      std::vector<int> picks(x.lanes());
      std::iota(picks.begin(), picks.end(), distance);
      return select((first & distance) != 0, shuffle({x, after}, picks), x);
    };
    elements = shifted(elements, next);
    next = shifted(next, next);
  }
  return elements;
}

Key lower_fold_in(Algorithm algorithm, const Key& key, Value data) {
  const Value top_bit = data.like(1) << 63;
  if (algorithm == Algorithm::threefry) {
    const auto [first, second] = threefry_block(key, data & ~top_bit);
    return {convert(first.value, u64), convert(second.value, u64)};
  }
  const Words w = philox_block(key, data | top_bit, false);
  const auto join = [&](int i) { return convert(w[i], u64) | convert(w[i + 1], u64) << 32; };
  return {join(0), join(2) & ~std::int64_t{3}};
}

}  // namespace norn::lower

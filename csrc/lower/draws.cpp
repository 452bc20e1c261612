// Arranges the generators' blocks in lanes.
#include <bit>
#include <numeric>

#include "lower/operations.h"
#include "lower/traced.h"
#include "numerics/random/philox.h"
#include "numerics/random/threefry.h"

namespace norn::lower {
namespace {

using random::Algorithm;
using Word = Traced<std::uint32_t>;
using Values = std::vector<Value>;

Value low(Value x) { return convert(x, u32); }
Value high(Value x) { return byte_width(x.dtype()) == 4 ? x.builder->constant(u32, 0) : low(x >> 32); }

/// The high word of the counter for block `number` of a layer, which is a u32 or absent.
Value high_in_layer(Value number, Value layer) {
  return layer ? high(number) + (layer << (random::kLogLayerBlocks - 32)) : high(number);
}

Value layer_of(const DrawCall& call) { return call.key[0].builder->constant(u32, call.draw.layer); }

template <class T, std::size_t N>
Values values(const std::array<Traced<T>, N>& traced) {
  Values result;
  for (const Traced<T>& x : traced) result.push_back(x.value);
  return result;
}

/// Such as "philox_normal_f32".
std::string transform_name(const DrawCall& call, const char* generator) {
  return std::string(generator) + "_" + name(call.draw.distribution) + "_" + to_string(call.dtype);
}

/// Four words of the counter, and two of the key.
template <class U>
Values philox_rounds(const Values& in) {
  using T = Traced<U>;
  return values(random::philox_rounds<Traced, U>({T(in[0]), T(in[1]), T(in[2]), T(in[3])}, {T(in[4]), T(in[5])}));
}

/// The four words of block `number`. With `wide_lanes`, each is the low half of a u64.
Values philox_block(const Key& key, Value number, Value layer, bool wide_lanes, const Target& target) {
  const auto word = [&](Value x) { return convert(x, wide_lanes ? u64 : u32); };
  const Value tick = named("tick", key[1] >> 2);
  const std::vector<NamedValue> arguments{
      {"counter0", word(named("tick_low", low(tick)))},
      {"counter1", word(named("tick_high", high(tick)))},
      {"counter2", word(number)},
      {"counter3", word(high_in_layer(number, layer))},
      {"key0", word(named("seed_low", low(key[0])))},
      {"key1", word(named("seed_high", high(key[0])))},
  };
  return wide_lanes ? apply(target, "philox_in_wide_lanes", arguments, philox_rounds<std::uint64_t>)
                    : apply(target, "philox", arguments, philox_rounds<std::uint32_t>);
}

/// The two words of block `number`.
Values threefry_block(const Key& key, Value number, Value layer, const Target& target) {
  const std::vector<NamedValue> arguments{{"counter_high", high_in_layer(number, layer)},
                                          {"counter_low", low(number)},
                                          {"key_high", low(key[0])},
                                          {"key_low", low(key[1])}};
  return apply(target, "threefry", arguments, [](const Values& in) {
    return values(random::threefry<Traced>({Word(in[0]), Word(in[1])}, {Word(in[2]), Word(in[3])}));
  });
}

Value threefry_element(const DrawCall& call, Value number) {
  const Values block = threefry_block(call.key, number, layer_of(call), call.target);
  const auto transform = [&](const Values& in) -> Values {
    const std::array words{Word(in[0]), Word(in[1])};
    switch (call.dtype) {
      case u32: return {random::threefry_element<std::uint32_t>(call.draw.distribution, words).value};
      case u64: return {random::threefry_element<std::uint64_t>(call.draw.distribution, words).value};
      case f32: return {random::threefry_element<float>(call.draw.distribution, words).value};
      default: return {random::threefry_element<double>(call.draw.distribution, words).value};
    }
  };
  return apply(call.target, transform_name(call, "threefry"), {{"word0", block[0]}, {"word1", block[1]}}, transform)[0];
}

/// Two 32-bit elements, from half of a Philox block.
Values from_pair(const DrawCall& call, Value first, Value second) {
  if (call.dtype == u32) return {first, second};
  return apply(call.target, transform_name(call, "philox"), {{"word0", first}, {"word1", second}},
               [&](const Values& in) {
                 return values(random::philox_pair<float>(call.draw.distribution, Word(in[0]), Word(in[1])));
               });
}

/// Two 64-bit elements, from a whole one.
Values from_quad(const DrawCall& call, const Values& w) {
  const std::vector<NamedValue> arguments{
      {"word0", low(w[0])}, {"word1", low(w[1])}, {"word2", low(w[2])}, {"word3", low(w[3])}};
  return apply(call.target, transform_name(call, "philox"), arguments, [&](const Values& in) {
    const std::array words{Word(in[0]), Word(in[1]), Word(in[2]), Word(in[3])};
    return call.dtype == u64 ? values(random::philox_quad<std::uint64_t>(call.draw.distribution, words))
                             : values(random::philox_quad<double>(call.draw.distribution, words));
  });
}

Value interleave(Value a, Value b) {
  std::vector<int> picks(2 * static_cast<std::size_t>(a.lanes()));
  for (int i = 0; i < picks.size(); ++i) picks[i] = i % 2 * a.lanes() + i / 2;
  return shuffle({a, b}, picks);
}

/// A block for each lane.
Values scattered_philox_blocks(const Key& key, Value number, Value layer, const Target& target) {
  const int lanes = std::max({number.lanes(), key[0].lanes(), key[1].lanes()});
  return philox_block(key, number, layer, target.multiplies_in_wide_lanes && lanes > 1, target);
}

/// The same as u32, for many lanes. They go through the rounds in groups whose words fit the registers.
Values philox_blocks_in_groups(const DrawCall& call, Value number, Value layer) {
  constexpr int kRegistersOfWord = 2;
  const int lanes = std::max({number.lanes(), call.key[0].lanes(), call.key[1].lanes()});
  const int group = std::min(lanes, kRegistersOfWord * call.target.vector_bytes / byte_width(u64));
  std::array<Values, 4> parts;
  for (int first = 0; first < lanes; first += group) {
    const auto own = [&](Value x) { return x.lanes() == 1 ? x : slice(x, first, group); };
    const Values w = scattered_philox_blocks({own(call.key[0]), own(call.key[1])}, own(number), layer, call.target);
    for (std::size_t i = 0; i < parts.size(); ++i) parts[i].push_back(w[i]);
  }
  Values words;
  for (const Values& part : parts) words.push_back(low(concatenate(part)));
  return words;
}

// All elements of `count` consecutive blocks, in order.
Value whole_blocks(const DrawCall& call, Value first, int count) {
  Builder& builder = *first.builder;
  const int per_block = call.draw.per_block(call.dtype);
  const bool wide_lanes = call.target.multiplies_in_wide_lanes && count > 1;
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
  const Values w = philox_block(call.key, numbers, layer_of(call), wide_lanes, call.target);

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
  const Values w = scattered_philox_blocks(call.key, number, layer_of(call), call.target);
  const Value second_pair = (slot & 2) != 0;
  const std::vector<Value> pair =
      byte_width(call.dtype) == 8
          ? from_quad(call, w)
          : from_pair(call, select(second_pair, low(w[2]), low(w[0])), select(second_pair, low(w[3]), low(w[1])));
  return select((slot & 1) != 0, pair[1], pair[0]);
}

Value draw_numbered(const DrawCall& call, Value number) {
  const int per_block = call.draw.per_block(call.dtype);
  return draw_scattered(call, number >> std::countr_zero<unsigned>(per_block), number & (per_block - 1));
}

Value draw_consecutive(const DrawCall& call, Value first, int lanes, bool aligned) {
  const int per_block = call.draw.per_block(call.dtype);
  if (per_block == 1) return draw_scattered(call, first + first.builder->ramp(first.dtype(), lanes), first.like(0));
  const Value block = named("block", first >> std::countr_zero<unsigned>(per_block));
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

std::vector<Value> attempt_words(const DrawCall& call, Value number, Value attempt) {
  const Value layer = named("layer", layer_of(call) + convert(attempt, u32));
  if (call.draw.algorithm == Algorithm::philox) return philox_blocks_in_groups(call, number, layer);
  const Value first = convert(number, unsigned_type(byte_width(number.dtype()))) << 1;
  const Values front = threefry_block(call.key, first, layer, call.target);
  const Values back = threefry_block(call.key, first | 1, layer, call.target);
  return {front[0], front[1], back[0], back[1]};
}

Key lower_fold_in(Algorithm algorithm, const Key& key, Value data, const Target& target) {
  const Value top_bit = data.like(1) << 63;
  if (algorithm == Algorithm::threefry) {
    const Values block = threefry_block(key, data & ~top_bit, {}, target);
    return {convert(block[0], u64), convert(block[1], u64)};
  }
  const Values w = scattered_philox_blocks(key, data | top_bit, {}, target);
  const auto join = [&](int i) { return (convert(w[i], u64) & UINT32_MAX) | convert(w[i + 1], u64) << 32; };
  return {join(0), join(2) & ~std::int64_t{3}};
}

}  // namespace norn::lower

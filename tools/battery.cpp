// Runs one of TestU01's batteries on one of Norn's streams of words, for `./dev battery`.
#include <norn/norn.h>

#include <cstdio>
#include <functional>
#include <map>
#include <string>

extern "C" {
#include <bbattery.h>
#include <swrite.h>
#include <unif01.h>
}

namespace {

using namespace norn;

/// The words in one part of a stream. They fit the second cache level.
constexpr std::int64_t kWords = 1 << 16;
constexpr std::int64_t kWordsInBlock = 4;

/// Gives part `part` of an endless stream.
using Layout = std::function<Value(Fusion& f, bool threefry, const Value& seed, const Dim& part)>;

Key key_of(Fusion& f, bool threefry, const Value& seed) {
  return threefry ? threefry_key(f, seed) : philox_key(f, seed);
}

Value words_of(Fusion& f, const Key& key, std::int64_t count, const Dim& part) {
  return random_bits(f, {count}, u32, {.key = key, .whole = {(part + 1) * count}, .origin = {part * count}});
}

Value plain(Fusion& f, bool threefry, const Value& seed, const Dim& part) {
  return words_of(f, key_of(f, threefry, seed), kWords, part);
}

/// A word of each of 1024 split keys in turn.
Value split_keys(Fusion& f, bool threefry, const Value& seed, const Dim& part) {
  constexpr std::int64_t kKeys = 1024;
  const Key keys = fold_in(key_of(f, threefry, seed), iota(f, kKeys));
  return transpose(segment_boundary(words_of(f, keys, kWords / kKeys, part)), 0, 1);
}

/// The first block at each offset, which is what a generator's successive draws begin with.
Value offsets(Fusion& f, bool, const Value& seed, const Dim& part) {
  constexpr std::int64_t kOffsets = kWords / kWordsInBlock;
  return random_bits(f, {kWordsInBlock}, philox_key(f, seed, (iota(f, kOffsets) + part * kOffsets) * kWordsInBlock));
}

/// For each element in turn, the four words of its first attempts. Each attempt has a layer of 2^56 blocks.
Value attempts(Fusion& f, bool threefry, const Value& seed, const Dim& part) {
  constexpr std::int64_t kAttempts = 8, kPairs = kWords / 2 / kAttempts;
  const std::int64_t pairs_in_layer = std::int64_t{threefry ? 1 : 2} << 56;
  const DrawOptions box{key_of(f, threefry, seed), {kAttempts + 1, pairs_in_layer}, {1, part * kPairs}};
  const Value pairs = segment_boundary(random_bits(f, {kAttempts, kPairs}, u64, box));
  return transpose(reshape(pairs, {kAttempts, kPairs / 2, 2}), 0, 1);
}

class Words {
 public:
  Words(const Layout& layout, bool threefry, std::uint64_t seed) : program_(build(layout, threefry)), seed_(seed) {}

  std::uint32_t next() {
    if (taken_ == kWords) {
      words_ = program_.run({seed_, part_++}, {.threads = 1})[0];
      first_ = static_cast<const std::uint32_t*>(words_.data());
      taken_ = 0;
    }
    return first_[taken_++];
  }

 private:
  static Program build(const Layout& layout, bool threefry) {
    Fusion f;
    const Value seed = f.scalar("seed", u64);
    f.output("words", layout(f, threefry, seed, f.dim("part")));
    return compile(f);
  }

  Program program_;
  std::uint64_t seed_;
  std::int64_t part_ = 0, taken_ = kWords;
  Tensor words_;
  const std::uint32_t* first_ = nullptr;
};

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, std::pair<Layout, bool>> streams{
      {"philox_plain", {plain, false}},       {"threefry_plain", {plain, true}},
      {"philox_split", {split_keys, false}},  {"threefry_split", {split_keys, true}},
      {"philox_attempts", {attempts, false}}, {"threefry_attempts", {attempts, true}},
      {"philox_offsets", {offsets, false}}};
  const std::map<std::string, void (*)(unif01_Gen*)> batteries{{"small", bbattery_SmallCrush},
                                                               {"crush", bbattery_Crush}};
  if (argc != 4 || !batteries.contains(argv[1]) || !streams.contains(argv[3])) {
    std::fputs("usage: norn_battery small|crush SEED STREAM, where the streams are", stderr);
    for (const auto& stream : streams) std::fprintf(stderr, " %s", stream.first.c_str());
    std::fputs("\n", stderr);
    return 2;
  }
  // TestU01 passes no context to a generator.
  static Words words(streams.at(argv[3]).first, streams.at(argv[3]).second, std::stoull(argv[2]));
  swrite_Basic = FALSE;
  batteries.at(argv[1])(unif01_CreateExternGenBits(argv[3], [] { return words.next(); }));
} catch (const std::exception& error) {
  std::fprintf(stderr, "norn_battery: %s\n", error.what());
  return 1;
}

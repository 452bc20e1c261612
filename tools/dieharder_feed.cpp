// Writes random words to standard output until the reader stops, for tools/dieharder.sh.
#include <norn/norn.h>

#include <cstdio>
#include <string>

namespace {

using namespace norn;

constexpr std::int64_t kKeys = 1024, kWordsForKey = 64, kWords = kKeys * kWordsForKey;

// Part `part` of an endless stream: the words of one key, or a word of each of its first split keys in turn.
Program stream(bool threefry, bool interleaved) {
  Fusion f;
  const Value seed = f.scalar("seed", u64);
  const Dim part = f.dim("part");
  const Key key = threefry ? threefry_key(f, seed) : philox_key(f, seed);
  const auto words = [&](const Key& source, std::int64_t count) {
    return random_bits(f, {count}, u32, {.key = source, .whole = {(part + 1) * count}, .origin = {part * count}});
  };
  f.output("words",
           interleaved ? transpose(words(fold_in(key, iota(f, kKeys)), kWordsForKey), 0, 1) : words(key, kWords));
  return compile(f);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string algorithm = argc == 4 ? argv[1] : "", layout = argc == 4 ? argv[2] : "";
  if ((algorithm != "philox" && algorithm != "threefry") || (layout != "plain" && layout != "split")) {
    std::fputs("usage: norn_dieharder_feed philox|threefry plain|split SEED\n", stderr);
    return 2;
  }
  const Program program = stream(algorithm == "threefry", layout == "split");
  const std::uint64_t seed = std::stoull(argv[3]);
  for (std::int64_t part = 0;; ++part) {
    const Tensor words = program.run({seed, part}, {.threads = 1})[0];
    if (std::fwrite(words.data(), sizeof(std::uint32_t), kWords, stdout) != kWords) return 0;
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "norn_dieharder_feed: %s\n", error.what());
  return 1;
}

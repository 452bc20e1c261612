// The generators and their transforms against Random123, cuRAND, the known answers and the definitions.
#include "numerics/random/stream.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <sstream>

#if __has_include(<Random123/philox.h>)
#include <Random123/philox.h>
#include <Random123/threefry.h>
#define NORN_HAS_RANDOM123
#endif
#ifdef NORN_HAS_CURAND
#include <curand.h>
#endif

#include "numerics/math/oracle.h"
#include "numerics/random/philox.h"
#include "numerics/random/threefry.h"

namespace norn::random {
namespace {

using math::Scalar;
using std::uint32_t;
using std::uint64_t;
using Block = std::array<uint32_t, 4>;
using Pair = std::array<uint32_t, 2>;

Block run_philox(Block c, Pair k) {
  const auto words = philox_rounds<Scalar, uint32_t>({c[0], c[1], c[2], c[3]}, {k[0], k[1]});
  return {words[0].value, words[1].value, words[2].value, words[3].value};
}

Pair run_threefry(Pair c, Pair k) {
  const auto words = threefry<Scalar>({c[0], c[1]}, {k[0], k[1]});
  return {words[0].value, words[1].value};
}

double to_number(Bits bits, DType dtype) {
  return dtype == f32 ? std::bit_cast<float>(static_cast<uint32_t>(bits)) : std::bit_cast<double>(bits);
}

TEST(Generators, GiveRandom123sKnownAnswers) {
  EXPECT_EQ(run_philox({}, {}), (Block{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(run_philox({~0u, ~0u, ~0u, ~0u}, {~0u, ~0u}), (Block{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
  EXPECT_EQ(run_philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, {0xa4093822, 0x299f31d0}),
            (Block{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
  EXPECT_EQ(run_threefry({}, {}), (Pair{0x6b200159, 0x99ba4efe}));
  EXPECT_EQ(run_threefry({~0u, ~0u}, {~0u, ~0u}), (Pair{0x1cb996fc, 0xbb002be7}));
  EXPECT_EQ(run_threefry({0x243f6a88, 0x85a308d3}, {0x13198a2e, 0x03707344}), (Pair{0xc4923a9c, 0x483df7a0}));
}

TEST(Generators, EqualTheRandom123Library) {
#ifdef NORN_HAS_RANDOM123
  std::mt19937 engine(1);
  const auto next = [&] { return static_cast<uint32_t>(engine()); };
  for (int i = 0; i < 10000; ++i) {
    const Block c = {next(), next(), next(), next()};
    const Pair k = {next(), next()};
    ASSERT_TRUE(std::ranges::equal(run_philox(c, k), r123::Philox4x32()({{c[0], c[1], c[2], c[3]}}, {{k[0], k[1]}}).v));
    ASSERT_TRUE(
        std::ranges::equal(run_threefry({c[0], c[1]}, k), r123::Threefry2x32()({{c[0], c[1]}}, {{k[0], k[1]}}).v));
  }
#else
  GTEST_SKIP() << "Random123's headers are not installed";
#endif
}

TEST(Generators, EqualCurandsHostGenerator) {
#ifdef NORN_HAS_CURAND
  constexpr uint64_t kSeed = 0x0123456789ABCDEF;
  constexpr std::size_t kCount = 20000;
  const auto generate = [](auto fill) {
    curandGenerator_t generator = nullptr;
    ASSERT_EQ(curandCreateGeneratorHost(&generator, CURAND_RNG_PSEUDO_PHILOX4_32_10), CURAND_STATUS_SUCCESS);
    EXPECT_EQ(curandSetPseudoRandomGeneratorSeed(generator, kSeed), CURAND_STATUS_SUCCESS);
    EXPECT_EQ(fill(generator), CURAND_STATUS_SUCCESS);
    curandDestroyGenerator(generator);
  };
  std::vector<uint32_t> words(kCount);
  std::vector<float> units(kCount), normals(kCount);
  generate([&](curandGenerator_t g) { return curandGenerate(g, words.data(), kCount); });
  generate([&](curandGenerator_t g) { return curandGenerateUniform(g, units.data(), kCount); });
  generate([&](curandGenerator_t g) { return curandGenerateNormal(g, normals.data(), kCount, 0, 1); });
  for (std::size_t i = 0; i < kCount; ++i) {
    const auto ours = [&](Distribution d, DType dtype) { return element({Algorithm::philox, d}, dtype, kSeed, 0, i); };
    ASSERT_EQ(ours(Distribution::bits, u32), words[i]) << i;
    ASSERT_EQ(to_number(ours(Distribution::unit, f32), f32), units[i]) << i;
    ASSERT_NEAR(to_number(ours(Distribution::normal, f32), f32), normals[i], 4e-6) << i;
  }
#else
  GTEST_SKIP() << "built without the CUDA Toolkit's cuRAND";
#endif
}

TEST(Generators, IgnoreTheUpperHalvesOfWideLanes) {
  std::mt19937_64 engine(2);
  for (int i = 0; i < 1000; ++i) {
    const uint64_t w[] = {engine(), engine(), engine(), engine(), engine(), engine()};
    const auto low = [&](int j) { return static_cast<uint32_t>(w[j]); };
    const auto wide = philox_rounds<Scalar, uint64_t>({w[0], w[1], w[2], w[3]}, {w[4], w[5]});
    const Block expected = run_philox({low(0), low(1), low(2), low(3)}, {low(4), low(5)});
    for (int j = 0; j < 4; ++j) ASSERT_EQ(static_cast<uint32_t>(wide[j].value), expected[j]);
  }
}

TEST(Streams, GiveTheKnownAnswersOfThePrimitiveDraws) {
  struct Key {
    Algorithm algorithm;
    std::array<uint64_t, 2> words;
    uint64_t count = 0;
  };
  // The top bit of the data and the low two bits of an offset must not count.
  const std::map<std::string, Key> keys = {
      {"philox(42,0)", {Algorithm::philox, {42, 3}}},
      {"philox(18446744073709551610,17179869192)", {Algorithm::philox, {18446744073709551610u, 17179869192}}},
      {"fold_in(philox(42,0),7)", {Algorithm::philox, fold_in(Algorithm::philox, 42, 0, 7)}},
      {"threefry(42)", {Algorithm::threefry, {0, 42}}},
      {"fold_in(threefry(42),7)", {Algorithm::threefry, fold_in(Algorithm::threefry, 0, 42, 7 + (1ull << 63))}},
      {"torch_cuda(0,0,270336)[16]", {Algorithm::torch_cuda, {}, 16}},
      {"torch_cuda(0,0,270336)[3000000]", {Algorithm::torch_cuda, {}, 3000000}}};
  std::map<std::string, std::pair<Distribution, DType>> draws;
  for (const DType dtype : {u32, u64}) draws["random_bits(" + to_string(dtype) + ")"] = {Distribution::bits, dtype};
  for (const DType dtype : {f32, f64}) {
    draws["uniform(" + to_string(dtype) + ")"] = {Distribution::uniform, dtype};
    draws["normal(" + to_string(dtype) + ")"] = {Distribution::normal, dtype};
    draws["exponential(" + to_string(dtype) + ")"] = {Distribution::exponential, dtype};
    draws["gumbel(" + to_string(dtype) + ")"] = {Distribution::gumbel, dtype};
  }
  std::ifstream file(NORN_SOURCE_DIR "/tests/data/vectors.txt");
  int rows = 0;
  for (std::string line; std::getline(file, line);) {
    std::istringstream fields(line);
    std::string key_name, draw_name;
    char mark = 0;
    uint64_t index = 0;
    if (!(fields >> key_name >> draw_name >> mark >> index >> mark) || !draws.contains(draw_name)) continue;
    const Key& key = keys.at(key_name);
    const auto [distribution, dtype] = draws.at(draw_name);
    for (std::string text; fields >> text; ++index) {
      const Bits got =
          element({key.algorithm, distribution}, dtype, key.words[0], key.words[1], index, key.count, 270336);
      if (is_integer(dtype)) {
        EXPECT_EQ(got, std::stoull(text)) << line;
      } else {
        const double expected = std::stod(text), bound = mark == '=' ? 0 : dtype == f32 ? 2e-6 : 1e-14;
        EXPECT_NEAR(to_number(got, dtype), expected, bound * (1 + std::fabs(expected))) << line;
      }
    }
    ++rows;
  }
  EXPECT_EQ(rows, 112);
}

TEST(Streams, GiveAWideElementAWholeBlock) {
  const auto at = [](Distribution d, uint64_t i) { return element({Algorithm::philox, d}, u64, 5, 8, i); };
  EXPECT_EQ(at(Distribution::wide_low, 3), at(Distribution::bits, 6));
  EXPECT_EQ(at(Distribution::wide_high, 3), at(Distribution::bits, 7));
}

TEST(Streams, CountWhatPyTorchConsumes) {
  EXPECT_EQ(torch_cuda_consumed(0, 270336, 4), 0);
  EXPECT_EQ(torch_cuda_consumed(16, 270336, 4), 4);
  EXPECT_EQ(torch_cuda_consumed(4 * 270336, 270336, 4), 4);
  EXPECT_EQ(torch_cuda_consumed(4 * 270336 + 1, 270336, 4), 8);
  EXPECT_EQ(torch_cuda_consumed(3000000, 270336, 2), 24);
  EXPECT_THROW(torch_cuda_consumed(1, 255, 4), Error);
}

TEST(Transforms, CountTheWordsWhoseUnitIsBelowP) {
  std::vector<float> probabilities = {0, 1e-45f, 0x1p-33f, 0x1.000002p-33f, 1e-10f, 0.5f, kBelowOne<float>};
  for (uint32_t bits = 0x2E000000; bits < 0x3F800000; bits += 997) probabilities.push_back(std::bit_cast<float>(bits));
  for (int power = -34; power < 0; ++power) {
    const auto bits = std::bit_cast<uint32_t>(std::ldexp(1.0f, power));
    for (int step = -3; step <= 3; ++step) probabilities.push_back(std::bit_cast<float>(bits + step));
  }
  const auto unit = [](uint32_t word) { return static_cast<float>((static_cast<float>(word) + 0.5) / 0x1p32); };
  for (const float p : probabilities) {
    const uint32_t threshold = bernoulli_threshold(p);
    ASSERT_TRUE(unit(threshold) >= p && (threshold == 0 || unit(threshold - 1) < p)) << p;
  }
}

/// Calls `check` with blocks of extreme words, and then with seeded ones that often lie near those.
template <class Check>
void for_blocks(Check check) {
  const uint32_t edges[] = {0, ~0u, 1, 0x40000000, 0x3FFFFFFF, 0x80000000, 0xC0000000, 0xFFFFFF7F};
  for (int i = 0; i < 4096; ++i) check(Block{edges[i & 7], edges[i >> 3 & 7], edges[i >> 6 & 7], edges[i >> 9]});
  std::mt19937 engine(3);
  const auto next = [&]() -> uint32_t {
    const uint32_t word = engine(), choice = engine();
    return choice & 1 ? word : edges[choice >> 1 & 7] ^ (word >> (choice >> 27));
  };
  for (int i = 0; i < 50000; ++i) check(Block{next(), next(), next(), next()});
}

/// FNV-1a over whole elements.
struct Hash {
  uint64_t value = 0xCBF29CE484222325;
  void add(double x) {
    value = (value ^ std::bit_cast<uint64_t>(x) ^ std::bit_cast<uint64_t>(x) >> 32) * 0x100000001B3;
  }
};

/// Checks each transform against its formula, and returns a hash of all the results.
template <class T>
uint64_t check_transforms() {
  using Exact = long double;
  constexpr bool kIsFloat = std::is_same_v<T, float>;
  Hash hash;
  double worst = 0;
  const auto compare = [&](T got, Exact exact) {
    worst = std::isfinite(got) ? std::max<double>(worst, std::fabs(got - exact) / (1 + std::fabs(exact))) : INFINITY;
    hash.add(got);
  };
  bool in_range = true;
  for_blocks([&](Block w) {
    const auto pair = [&](Distribution d) {
      if constexpr (kIsFloat) {
        return philox_pair<T, Scalar>(d, w[0], w[1]);
      } else {
        return philox_quad<T, Scalar>(d, {w[0], w[1], w[2], w[3]});
      }
    };
    const auto fraction = [&](int i) { return ((w[i] ^ uint64_t{w[i + 1]} << 21) + 0.5L) * 0x1p-53L; };
    const auto unit = static_cast<T>(kIsFloat ? (static_cast<float>(w[0]) + 0.5L) * 0x1p-32L : fraction(0));
    const Exact angle = 2 * std::numbers::pi_v<Exact> * (kIsFloat ? (w[1] + 0.5L) * 0x1p-32L : fraction(2));
    const Exact radius = std::sqrt(-2 * std::log(Exact{unit})), open = std::min(unit, kBelowOne<T>);
    compare(pair(Distribution::normal)[0].value, radius * std::sin(angle));
    compare(pair(Distribution::normal)[1].value, radius * std::cos(angle));
    compare(pair(Distribution::exponential)[0].value, -std::log(open));
    compare(pair(Distribution::gumbel)[0].value, -std::log(-std::log1p(-open)));
    in_range &=
        pair(Distribution::uniform)[0].value == std::fmod(unit, 1) && pair(Distribution::exponential)[0].value > 0;

    const auto one = [&](Distribution d) { return threefry_element<T, Scalar>(d, {w[0], w[1]}).value; };
    const Exact u = kIsFloat ? ((w[0] ^ w[1]) >> 9) * 0x1p-23 : ((uint64_t{w[0]} << 32 | w[1]) >> 12) * 0x1p-52;
    const T normal = one(Distribution::normal);
    constexpr Exact kRoot = std::numbers::sqrt2_v<Exact>;
    compare(normal, kRoot * oracle::erfinv_near<Exact>(static_cast<T>(2 * u - kBelowOne<T>), normal / kRoot));
    compare(one(Distribution::exponential), -std::log1p(-std::max<Exact>(u, 1 - kBelowOne<T>)));
    compare(one(Distribution::gumbel), -std::log(-std::log(std::max<Exact>(u, std::numeric_limits<T>::min()))));
    in_range &= one(Distribution::uniform) == u && u < 1 && one(Distribution::exponential) > 0;

    const auto x = static_cast<T>(static_cast<std::int32_t>(w[2]) * 0x1p-28);
    compare(stream_erf(Scalar(x)).value, std::erf(Exact{x}));
  });
  EXPECT_LE(worst, kIsFloat ? 2e-6 : 1e-14);
  EXPECT_TRUE(in_range);
  EXPECT_EQ(stream_erf(Scalar<T>(-INFINITY)).value, -1);
  EXPECT_EQ(stream_erfinv(Scalar<T>(1)).value, INFINITY);
  return hash.value;
}

// Users store seeds, so these hashes must never change.
TEST(Transforms, FollowTheirFormulasWithFrozenBits) {
  EXPECT_EQ(check_transforms<float>(), 10466992676019345701u);
  EXPECT_EQ(check_transforms<double>(), 870076513496195808u);
}

}  // namespace
}  // namespace norn::random

// Whether the draws follow their distributions. The CPU stands for all back ends, since their bits are equal.
#include "backend/shares.h"

namespace norn::test {
namespace {

constexpr int kSamples = 1 << 19;
const Strings kKeys{"philox_key(seed)", "threefry_key(seed)"};

Results draw(const std::string& key, const Strings& expressions, int count = kSamples) {
  std::string text = "scalar seed: u64\ndim N\nk = " + key + "\nleft, right = split(k, 2)\n";
  for (std::size_t i = 0; i < expressions.size(); ++i)
    text += fmt::format("y{0} = {1}\noutput y{0}\n", i, expressions[i]);
  return run(build(text, Device::cpu()), {kSeed, count});
}

double gaussian(double x) { return std::erfc(-x / std::sqrt(2)) / 2; }

struct Law {
  std::string draw;
  double (*below)(double);
  /// Numbers that every float type has, out to the tails.
  Numbers thresholds;
};

TEST(Distributions, FloatsFollowTheirLaws) {
  const Law laws[] = {
      {"uniform([N]", [](double x) { return x; }, {0x1p-14, 0x1p-8, 0.125, 0.5, 0.75, 1 - 0x1p-8}},
      {"uniform([N], low=-3, high=5", [](double x) { return (x + 3) / 8; }, {-3 + 0x1p-6, -1, 0, 0.5, 3, 5 - 0x1p-5}},
      {"normal([N]", gaussian, {-4, -3, -2, -1, -0.25, 0x1p-10, 0.5, 1, 2, 3, 4}},
      {"normal([N], mean=3, std=0.5", [](double x) { return gaussian(2 * (x - 3)); }, {1, 2, 3, 3.5, 5}},
      {"exponential([N]", [](double x) { return -std::expm1(-x); }, {0x1p-13, 0x1p-6, 0.5, 1, 3, 6, 10}},
      {"gumbel([N]", [](double x) { return std::exp(-std::exp(-x)); }, {-2.25, -1.5, -0.5, 0.25, 1, 3, 6, 10}},
      {"truncated_normal([N], -2, 1",
       [](double x) { return (gaussian(x) - gaussian(-2)) / (gaussian(1) - gaussian(-2)); },
       {-1.96875, -1, -0.25, 0.5, 0.984375}},
  };
  for (const std::string& key : kKeys) {
    for (const DType dtype : kFloatTypes) {
      Strings draws;
      for (const Law& law : laws) draws.push_back(fmt::format("{}, dtype={}, key=k)", law.draw, to_string(dtype)));
      const Results results = draw(key, draws);
      for (std::size_t i = 0; i < draws.size(); ++i) {
        SCOPED_TRACE(draws[i] + " of " + key);
        const Numbers values = results[i].numbers();
        for (const double threshold : laws[i].thresholds) {
          // `uniform` rounds down, and the others to nearest.
          const double before = decode(encode(threshold, dtype) + (threshold > 0 ? -1 : 1), dtype);
          const double edge = draws[i].starts_with("uniform") ? threshold : (before + threshold) / 2;
          expect_share(std::ranges::count_if(values, [&](double x) { return x < threshold; }), kSamples,
                       laws[i].below(edge));
        }
      }
    }
  }
}

TEST(Distributions, FarTailsAreThere) {
  constexpr int kMany = 1 << 25;
  for (const std::string& key : kKeys) {
    const Results counts = draw(key,
                                {"sum(abs(normal([N], key=k)) > 4.75)", "sum(exponential([N], key=k) > 13)",
                                 "sum(gumbel([N], key=k) > 13)", "sum(bernoulli([N], 2 ** -19.0, key=k))"},
                                kMany);
    const Numbers chances{2 * gaussian(-4.75), std::exp(-13), -std::expm1(-std::exp(-13)), 0x1p-19};
    for (int i = 0; i < 4; ++i) expect_share(counts[i][0], kMany, chances[i]);
  }
}

TEST(Distributions, IntegersAreEven) {
  for (const std::string& key : kKeys) {
    Strings draws;
    for (const DType dtype : kIntegerTypes) {
      draws.push_back(fmt::format("random_bits([N], dtype={}, key=k)", to_string(dtype)));
      draws.push_back(fmt::format("randint([N], 20, 121, dtype={}, key=k)", to_string(dtype)));
    }
    const Results results = draw(key, draws, 1 << 17);
    for (std::size_t i = 0; i < draws.size(); i += 2) {
      SCOPED_TRACE(draws[i] + " of " + key);
      const std::size_t width = size_of(results[i].dtype);
      std::vector bytes(width, std::vector<int>(256));
      for (std::size_t at = 0; at < results[i].bytes.size(); ++at) ++bytes[at % width][results[i].bytes[at] & 255];
      for (const auto& counts : bytes) expect_even(counts);
      std::vector<int> counts(101);
      for (const double value : results[i + 1].numbers()) ++counts.at(value - 20);
      expect_even(counts);
    }
  }
}

TEST(Distributions, ChoicesHaveTheirChances) {
  for (const std::string& key : kKeys) {
    for (const DType dtype : kFloatTypes) {
      const std::string name = to_string(dtype);
      const Results results =
          draw(key,
               {"bernoulli([N], 0.3, key=k)", "dropout(full([N], 3, dtype=" + name + "), 0.25, key=k)",
                "categorical(broadcast_to(iota(4, dtype=" + name + ") * -3, [N, 4]), key=k)"},
               1 << 17);
      const auto share = [&](int result, double value, double chance) {
        expect_share(std::ranges::count(results[result].numbers(), value), 1 << 17, chance);
      };
      share(0, 1, 0.3);
      share(1, 4, 0.75);
      share(1, 0, 0.25);
      for (int i = 0; i < 4; ++i) share(2, i, std::exp(-3 * i) * std::expm1(-3) / std::expm1(-12));
    }
  }
}

TEST(Distributions, NeighboursAreIndependent) {
  const auto uniform = [](const std::string& key) { return "uniform([N], key=" + key + ")"; };
  const auto shifted = [](const std::string& values, int by) {
    return fmt::format("slice({}, 0, {}, N + {})", values, by, by);
  };
  const std::string longer = "uniform([N + 4], key=k)", normal = "erfc(normal([N + 4], key=k) / sqrt(2)) / 2";
  for (const std::string& key : kKeys) {
    const Results results =
        draw(key, {uniform("k"), shifted(longer, 1), uniform("k"), shifted(longer, 4), shifted(normal, 0),
                   shifted(normal, 1), uniform("left"), uniform("right"), uniform("k"), uniform("left"), uniform("k"),
                   uniform(replaced(key, "seed", "seed + 1")), uniform("philox_key(seed, 4)"),
                   uniform("philox_key(seed, 8)"), "uniform([N])", "uniform([N])",
                   "uniform([], key=fold_in(k, iota(N)))", "uniform([], key=fold_in(k, iota(N) + 1))"});
    for (std::size_t pair = 0; pair < results.size(); pair += 2) {
      SCOPED_TRACE(fmt::format("pair {} of {}", pair / 2, key));
      const auto bin = [&](std::size_t result, int i) { return std::min<int>(results[result][i] * 32, 31); };
      std::vector<int> cells(32 * 32);
      // The steps keep a value from standing in two pairs.
      for (int i = 0; i < kSamples; i += pair == 2 ? 8 : 2) ++cells[32 * bin(pair, i) + bin(pair + 1, i)];
      expect_even(cells);
    }
  }
}

}  // namespace
}  // namespace norn::test

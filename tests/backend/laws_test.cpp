// The samplers and their kin against SciPy's laws. The CPU stands for all back ends, since their bits are equal.
#include <numeric>

#include "backend/shares.h"

namespace norn::test {
namespace {

/// NORN_SLOW_TESTS=1 takes 128 times as many, and so sees the tails of 1e-7.
const int kSamples = std::getenv("NORN_SLOW_TESTS") ? 1 << 26 : 1 << 19;
const Strings kKeys{"philox_key(seed)", "threefry_key(seed)"};

Numbers numbers_of(const std::string& text) {
  Numbers numbers;
  for (const std::string& word : split_at(text, ' ')) numbers.push_back(std::stod(word));
  return numbers;
}

/// Counts the values of a law between edges. Its last count is of those that are NaN or -1.
Program histogram(const std::string& law, std::size_t parameters, DType dtype, const std::string& key) {
  std::string draw = fmt::format("{}([N], {}{}, k)", law, parameters == 2 ? "a, b, " : "a, ", to_string(dtype));
  if (law == "laplace" || law == "logistic" || law == "cauchy") draw = replaced(draw, "a, f", "f");
  // The first share of a Dirichlet law has the beta law of its concentration and the others' sum.
  if (law == "dirichlet")
    draw = fmt::format("dirichlet(broadcast_to([a, b / 4, b * 0.75], [N, 3]), {}, k)[:, 0]", to_string(dtype));
  return build(fmt::format(R"(dim N, E
    scalar seed: u64
    scalar a: f64
    scalar b: f64
    input edges: f64[E]
    k = {}
    x = cast(segment_boundary({}), f64)
    counts = scatter(full([E + 2], 0, i64), where({}, E + 1, searchsorted(edges, x)), 1, 0, "add")
    output counts)",
                           key, draw, dtype == i64 ? "x == -1" : "isnan(x)"),
               Device::cpu());
}

/// Each tail by itself, and then Pearson's statistic of all bins, of which those with few values are joined.
void expect_law(const Numbers& counts, const Numbers& chances_below) {
  EXPECT_EQ(counts.back(), 0) << "Some values are wrong.";
  double seen = 0, joined = 0, chance_before = 0, statistic = 0, bins = 0;
  for (std::size_t i = 0; i <= chances_below.size(); ++i) {
    const double chance = i < chances_below.size() ? chances_below[i] : 1;
    seen += counts[i];
    joined += counts[i];
    expect_share(seen, kSamples, chance);
    const double expected = (chance - chance_before) * kSamples;
    if (chance < 1 && std::min(expected, (1 - chance) * kSamples) < 20) continue;
    if (expected > 0) statistic += (joined - expected) * (joined - expected) / expected;
    bins += expected > 0;
    joined = 0;
    chance_before = chance;
  }
  EXPECT_LE(statistic, bins + 4 * std::sqrt(2 * bins) + 5);
}

TEST(Laws, AreSciPysOutToTheirTails) {
  std::map<std::tuple<std::string, DType, std::string>, Program> programs;
  std::uint64_t seed = 0;
  for (const std::string& line : data_lines("laws.txt")) {
    const Strings fields = split_at(line, '|');
    const std::string& law = fields[0];
    const Numbers parameters = numbers_of(fields[1]), edges = numbers_of(fields[2]);
    const bool counts = law == "poisson" || law == "binomial" || law == "geometric";
    for (const DType dtype : counts ? std::vector{i64} : std::vector{f32, f64}) {
      for (const std::string& key : kKeys) {
        SCOPED_TRACE(fmt::format("{}({}) in {} of {}", law, fields[1], to_string(dtype), key));
        const std::tuple which{law, dtype, key};
        if (!programs.contains(which)) programs.emplace(which, histogram(law, parameters.size(), dtype, key));
        const Array given(f64, {std::ssize(edges)}, edges);
        const Results results =
            run(programs.at(which), {++seed, parameters.front(), parameters.back(), given, kSamples});
        expect_law(results[0].numbers(), numbers_of(fields[3]));
      }
    }
  }
  EXPECT_EQ(seed, 200);
}

TEST(Laws, TheSmallestConcentrationsStillGiveShares) {
  for (const auto& [dtype, least] : {std::pair{"f32", "1.5e-45"}, {"f64", "5e-324"}}) {
    const Program tested = build(fmt::format(R"(a = cast([1, 3], {0}) * cast({1}, {0})
      x = beta([40000], a[0], a[1], {0})
      shares = dirichlet(broadcast_to(a, [40000, 2]), {0})
      ones = stack([sum(x == 1), sum(shares[:, 0] == 1)])
      is_at_an_end = all((x == 0) | (x == 1)) & all(sum(shares, 1) == 1) & all(isinf(student_t([9], a[0], {0})))
      output ones, is_at_an_end)",
                                             dtype, least),
                                 Device::cpu());
    const Results results = run(tested, Call{});
    for (const double ones : results[0].numbers()) expect_share(ones, 40000, 0.25);
    EXPECT_EQ(results[1][0], 1) << dtype;
  }
}

/// How often each sequence of indices stands in the rows.
std::map<Numbers, int> count_rows(const Array& rows) {
  std::map<Numbers, int> counts;
  for (std::int64_t i = 0; i < rows.shape[0]; ++i) ++counts[rows.part(i, 1).numbers()];
  return counts;
}

Array draw_for_each_key(const std::string& expression, const std::string& key, int keys) {
  const std::string text = "dim K\nscalar seed: u64\nk = fold_in(" + key + ", iota(K))\ny = " + expression;
  return run(build(text + "\noutput y", Device::cpu()), {kSeed, keys})[0];
}

TEST(Permutations, HaveAllOrdersEquallyOften) {
  for (const std::string& key : kKeys) {
    for (const auto& [length, orders] : {std::pair{2, 2}, {3, 6}, {5, 120}}) {
      std::vector<int> counts;
      for (const auto& entry : count_rows(draw_for_each_key(fmt::format("permutation({}, k)", length), key, 60000)))
        counts.push_back(entry.second);
      ASSERT_EQ(counts.size(), orders);
      expect_even(counts);
    }
  }
}

TEST(Permutations, ThatAreRotatedLookLikeAnyOther) {
  constexpr int kKeysForLength = 48;
  // A table with a last row of 1, a full one, and an odd square.
  for (const int length : {258 * 255 + 1, 258 * 258, 257 * 257}) {
    const Array all = draw_for_each_key(fmt::format("permutation({}, k)", length), kKeys[0], kKeysForLength);
    double fixed = 0, odd = 0, rises = 0, cycles = 0;
    std::vector<int> steps(length / 64);
    for (int key = 0; key < kKeysForLength; ++key) {
      const Numbers order = all.part(key, 1).numbers();
      std::vector<bool> seen(length);
      int own_cycles = 0;
      for (int i = 0; i < length; ++i) {
        fixed += order[i] == i;
        rises += i > 0 && order[i] > order[i - 1];
        // Neighbours begin in one row, so their distance shows most of what the rounds leave.
        const auto step = static_cast<std::size_t>(order[(i + 1) % length] - order[i] + length - 1) % length;
        if (step < steps.size()) ++steps[step];
        if (seen[i]) continue;
        int at = i;
        for (; !seen.at(at); at = static_cast<int>(order[at])) seen[at] = true;
        ASSERT_EQ(at, i) << "An index stands twice.";
        ++own_cycles;
      }
      cycles += own_cycles;
      odd += (length - own_cycles) % 2;
    }
    const double total = static_cast<double>(kKeysForLength) * length, harmonic = std::log(length) + 0.5772;
    expect_share(fixed, total, 1.0 / length);
    expect_share(odd, kKeysForLength, 0.5);
    EXPECT_NEAR(rises, (total - kKeysForLength) / 2, 5 * std::sqrt(total / 12));
    EXPECT_NEAR(cycles, kKeysForLength * harmonic, 5 * std::sqrt(kKeysForLength * harmonic));
    expect_even(steps);
  }
}

TEST(Choices, TakeWeightsAtBothEndsOfTheirRange) {
  for (const char* weight : {"5e-324", "8e307"}) {
    for (const bool replace : {true, false}) {
      const std::string weights = fmt::format("broadcast_to(tensor([1, 2], f64) * {}, [K, 2])", weight);
      const Numbers first =
          draw_for_each_key(fmt::format("choice({}, 2, {}, k)[:, 0]", weights, replace), kKeys[0], 20000).numbers();
      expect_share(std::ranges::count(first, 0), 20000, 1.0 / 3);
      expect_share(std::ranges::count(first, 1), 20000, 2.0 / 3);
    }
  }
}

TEST(Choices, FollowTheirWeights) {
  constexpr int kRows = 50000;
  const Numbers weights{0, 5, 0, 2, 1, 0};
  for (const std::string& key : kKeys) {
    for (const bool replace : {true, false}) {
      const auto counts = count_rows(
          draw_for_each_key(fmt::format("choice(broadcast_to({}, [K, 6]), 2, {}, k)", weights, replace), key, kRows));
      EXPECT_EQ(counts.size(), replace ? 9 : 6);
      for (const auto& [pair, count] : counts) {
        const double first = weights.at(pair[0]), second = weights.at(pair[1]);
        expect_share(count, kRows, first / 8 * second / (replace ? 8 : 8 - first));
      }
    }
  }
}

}  // namespace
}  // namespace norn::test

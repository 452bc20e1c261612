// The random streams against recorded values: the definition's own, JAX's, PyTorch's, and hashes of the inexact draws.
#include <sstream>

#include "backend/fixture.h"

namespace norn::test {
namespace {

/// `recorded` is "=" or "~", and then the elements.
void expect_recorded(std::span<const std::string> recorded, const Array& actual, bool is_truncated) {
  ASSERT_EQ(recorded.size(), actual.count() + 1);
  const double error = is_truncated ? 1e-5 : actual.dtype == f64 ? 1e-14 : 2e-6;
  for (std::int64_t i = 0; i < actual.count(); ++i) {
    const double expected = std::stod(recorded[i + 1]);
    if (actual.dtype == u64) {
      EXPECT_EQ(actual.bits(i), std::stoull(recorded[i + 1])) << "element " << i;
    } else {
      EXPECT_NEAR(actual[i], expected, recorded[0] == "=" ? 0 : error * (1 + std::abs(expected))) << "element " << i;
    }
  }
}

/// A draw of vectors.txt, such as "randint(i32,-5,1000)", in the text format.
std::string spelt_out(const std::string& draw, const std::string& options) {
  const auto open = draw.find('(');
  const std::string name = draw.substr(0, open);
  const Strings given = split_at(draw.substr(open + 1, draw.size() - open - 2), ',');
  const std::string bounds = given.size() == 3 ? fmt::format(", low={}, high={}", given[1], given[2]) : "";
  return fmt::format("{}([6], {}={}{}, {})", name, name == "bernoulli" ? "p" : "dtype", given[0], bounds, options);
}

TEST_P(BackEnd, GivesTheKnownAnswersOfEveryStream) {
  // The rows of one key and first index make one call.
  std::map<std::pair<std::string, std::string>, std::vector<Strings>> groups;
  for (const std::string& line : data_lines("vectors.txt")) {
    const Strings words = split_at(line, ' ');
    if (words[0] != "sum") groups[{words[0], words[2]}].push_back(words);
  }
  int rows = 0;
  for (const auto& [group, lines] : groups) {
    std::string digits = group.first;
    std::ranges::replace_if(digits, [](char letter) { return !std::isdigit(letter); }, ' ');
    std::istringstream numbers(digits);
    std::array<std::uint64_t, 4> given{};
    for (std::uint64_t& number : given) numbers >> number;
    const bool is_torch = group.first.starts_with("torch"), is_philox = group.first.find("philox") != std::string::npos;
    std::string key = is_torch    ? fmt::format("torch_cuda_key(seed, offset, {})", given[2])
                      : is_philox ? "philox_key(seed, offset)"
                                  : "threefry_key(seed)";
    if (group.first.starts_with("fold_in")) key = fmt::format("fold_in({}, {})", key, given[is_philox ? 2 : 1]);

    std::string text = "scalar seed: u64\nscalar offset: u64\ndim first, count\nk = " + key + "\n";
    for (std::size_t i = 0; i < lines.size(); ++i) {
      text +=
          fmt::format("y{0} = {1}\noutput y{0}\n", i, spelt_out(lines[i][1], "key=k, whole=[count], origin=[first]"));
    }
    const std::int64_t first = std::stoll(group.second.substr(1));
    const Results results = run(program(text), {given[0], given[1], first, is_torch ? given[3] : first + 6});
    for (std::size_t i = 0; i < lines.size(); ++i, ++rows) {
      SCOPED_TRACE(fmt::format("{}", fmt::join(lines[i], " ")));
      expect_recorded(std::span(lines[i]).subspan(3), results[i], lines[i][1].starts_with("truncated"));
    }
  }
  EXPECT_EQ(rows, 222);
}

TEST_P(BackEnd, GivesTheKnownSums) {
  const Program sums = program(R"(dim N
    x = uniform([N], low=-3, high=3, key=philox_key(42))
    along_last = sum(x)
    along_first = sum(reshape(x, [N, 1]), 0)
    output along_last, along_first)");
  int rows = 0;
  for (const std::string& line : data_lines("vectors.txt")) {
    const Strings words = split_at(line, ' ');
    if (words[0] != "sum") continue;
    const Results results = run(sums, {std::stoi(words[1])});
    EXPECT_EQ(results[0][0], std::stod(words[3])) << line;
    EXPECT_EQ(results[1][0], std::stod(words[4])) << line;
    ++rows;
  }
  EXPECT_EQ(rows, 6);
}

/// Runs a file of statements, each with its recorded values after a bar.
void expect_file(const std::string& name, Device device) {
  std::vector<Strings> rows;
  std::string text = "scalar seed: u64\nk = threefry_key(seed)\n";
  for (const std::string& line : data_lines(name)) {
    const Strings parts = split_at(line, '|');
    text += parts[0] + '\n';
    if (parts.size() == 1) continue;
    text += "output " + split_at(line, ' ')[0] + '\n';
    rows.push_back(parts);
  }
  ASSERT_GT(rows.size(), 30);
  const Results results = run(build(text, device), {0x123456789abcdef});
  for (std::size_t i = 0; i < rows.size(); ++i) {
    SCOPED_TRACE(rows[i][0]);
    expect_recorded(split_at(rows[i][1], ' '), results[i], rows[i][0].find("truncated") != std::string::npos);
  }
}

TEST_P(BackEnd, GivesJaxsValues) { expect_file("jax.txt", device()); }

TEST_P(BackEnd, GivesWhatTheManualDefines) { expect_file("draws.txt", device()); }

// With three rounds of sorting. These are the last five of jax.random.permutation(jax.random.key(7), n).
TEST(Permutations, OfMillionsAreJaxs) {
  const Program last = build("dim N\ny = permutation(N, threefry_key(7))[-5:]\noutput y", Device::cpu());
  EXPECT_EQ(run(last, {2642245})[0].numbers(), (Numbers{1004290, 1224010, 1827948, 1136774, 1704237}));
  EXPECT_EQ(run(last, {2642246})[0].numbers(), (Numbers{625547, 729159, 247107, 1191432, 2388214}));
}

TEST_P(BackEnd, GivesWhatPyTorchPrintsOnAnH100) {
  const Results results = run(program(R"(k = torch_cuda_key(0, 0, 270336)
    u = uniform([4], key=k)
    z = normal([4], key=k)
    output u, z)"),
                              Call{});
  const Numbers uniform{0.3990, 0.5167, 0.0249, 0.9401}, normal{-0.9247, -0.4253, -2.6438, 0.1452};
  for (int i = 0; i < 4; ++i) {
    EXPECT_NEAR(results[0][i], uniform[i], 5e-5);
    EXPECT_NEAR(results[1][i], normal[i], 5e-5);
  }
}

// Users store seeds, so these hashes hold for every release.
TEST_P(BackEnd, KeepsTheBitsOfTheInexactDraws) {
  const std::map<std::string, std::vector<std::uint64_t>> pinned{
      {"philox_key(42, 8)", {0x9a62fd920610186b, 0x2251cdba31f77af2, 0xc785f01e2fa2d106, 0xdfc39781c916b613}},
      {"threefry_key(42)", {0xaa8cbbc4852f6480, 0xe5d3b430611185eb, 0xd5da99d91d806728, 0xd0d22c41139eac39}},
      {"torch_cuda_key(42, 8, 2048)", {0xd6039761d8ed51d8}},
  };
  for (const auto& [key, hashes] : pinned) {
    const Strings draws = key.starts_with("torch")
                              ? Strings{"normal([N]"}
                              : Strings{"normal([N]", "exponential([N]", "gumbel([N]", "truncated_normal([N], -2, 1"};
    std::string text = "dim N\nk = " + key + "\n";
    int count = 0;
    for (const std::string& draw : draws) {
      for (const DType dtype : kFloatTypes) {
        text += fmt::format("y{0} = {1}, dtype={2}, key=k)\noutput y{0}\n", count++, draw, to_string(dtype));
      }
    }
    // One hash for each draw, over its four types.
    std::vector<std::uint64_t> actual(draws.size());
    const Results results = run(program(text), {20000});
    for (int i = 0; i < count; ++i)
      actual[i / 4] = hash({results[i].bytes.data(), results[i].bytes.size()}, actual[i / 4]);
    EXPECT_EQ(actual, hashes) << fmt::format("{}: {:#x}", key, fmt::join(actual, ", "));
  }
}

// So do these. Each parameter lies on both sides of its switches of algorithm.
TEST_P(BackEnd, KeepsTheBitsOfTheSamplersAndTheirKin) {
  const std::vector<std::pair<std::string, std::array<std::uint64_t, 2>>> pinned{
      {"laplace([N], TYPE, k) + logistic([N], TYPE, k) + cauchy([N], TYPE, k)",
       {0xb4b715ba5e3ae9fa, 0xdf1933e334fbe81c}},
      {"gamma([N], a, TYPE, k)", {0x4dae0a98d8445f2b, 0xfb86e077c25ba61b}},
      {"chi_square([N], a, TYPE, k)", {0xaf32bc7cd294a96d, 0xd96e8f2c15aba30b}},
      {"student_t([N], a, TYPE, k)", {0x94380f12381282d5, 0x685cfa78a41365e2}},
      {"beta([N], a, flip(a, 0), TYPE, k)", {0x6b8d59a67d20df16, 0x160513a9b981452}},
      {"dirichlet(reshape(a, [4, -1]), TYPE, k)", {0x2b89551c1e359de6, 0x44bd44aac45c354c}},
      {"poisson([N], a, TYPE, k)", {0x333b8724ce995c7a, 0x140596a8910b081b}},
      {"binomial([N], floor(a), p, TYPE, k)", {0x3b1b2d6d51fe9b8b, 0x2be91b5b3984e67c}},
      {"geometric([N], p, TYPE, k)", {0xcb7cb3956cb9b8bb, 0xb29bb15be51213e0}},
      {"concat([choice(p, 300, key=k), choice(p, 300, false, k), permutation(N, k)], 0)",
       {0x316cc51f9996c678, 0xcdee8b307f292998}},
      {"dirichlet(concat([a, p, a], 0), TYPE, k)", {0xab5109393d56fd70, 0xc53d5d9f4804b85b}},
      {"stochastic_cast(cast((p - 0.3) / a * 1e-34, TYPE), bf16, k)", {0xcb206aadab451050, 0x1762ec6a1d8ff428}},
      {"stochastic_cast(cast(p / a - 1e-4, TYPE), f16, k)", {0xb802a04b620a0180, 0x94393618a5fbd210}},
      {"stochastic_cast(cast(p * a - 1, TYPE), f8e4m3, k)", {0xe090e9f36486ca00, 0xbad73d62e6f4c454}},
      {"stochastic_cast(cast(p / a - 1e-4, TYPE), f8e5m2, k)", {0xe22525534b876454, 0xf3f3c7f7b4acfa48}},
      {"stochastic_cast(cast(p / a * 1e-36, TYPE), f32, k)", {0xeebe0329d047fb2b, 0x1eee2ea6ee9fae7e}},
  };
  constexpr int kCount = 1200;
  Array a(f64, {kCount}), p(f64, {kCount});
  for (int i = 0; i < kCount; ++i) {
    a.set(i, std::ldexp(1 + i % 7, i % 31 - 10));
    p.set(i, (1 + i % 63) / 64.0);
  }
  for (const bool is_threefry : {false, true}) {
    std::string text = fmt::format("dim N\ninput a: f64[N]\ninput p: f64[N]\nk = {}\n",
                                   is_threefry ? "threefry_key(42)" : "philox_key(42, 8)");
    for (std::size_t i = 0; i < pinned.size(); ++i) {
      text += fmt::format("x{0} = {1}\ny{0} = {2}\noutput x{0}, y{0}\n", i, replaced(pinned[i].first, "TYPE", "f32"),
                          replaced(pinned[i].first, "TYPE", "f64"));
    }
    const Results results = run(program(text), {a, p});
    for (std::size_t i = 0; i < pinned.size(); ++i) {
      std::uint64_t actual = 0;
      for (const Array& each : {results[2 * i], results[2 * i + 1]})
        actual = hash({each.bytes.data(), each.bytes.size()}, actual);
      EXPECT_EQ(actual, pinned[i].second[is_threefry]) << fmt::format("{}: {:#x}", pinned[i].first, actual);
    }
  }
}

}  // namespace
}  // namespace norn::test

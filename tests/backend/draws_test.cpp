// What draws promise: independence of fusion, order and layout, and the cases that other compilers got wrong.
#include <bit>
#include <set>

#include "backend/fixture.h"

namespace norn::test {
namespace {

using enum Error::Kind;

const std::string kFourDraws = R"(dim N
  scalar mean: f64
  scalar std: f64
  a = normal([N], dtype=f32, mean=mean, std=std)
  b = normal([N], dtype=f64, mean=mean, std=std)
  c = normal([N], dtype=f32)
  d = normal([N], dtype=f64)
)";

TEST_P(BackEnd, DrawsAreTheSameFusedUnfusedAndInEveryOrder) {
  const Call call{{1.5, 0.25, 1001}};
  const Results expected = run(build(kFourDraws + "output a, b, c, d", Device::reference()), call);
  for (const bool fuse : {true, false}) {
    const Program tested = program(kFourDraws + "output a, b, c, d", {.fuse = fuse});
    EXPECT_SAME(tested.signature(), expected, run(tested, call));
  }
  // Each draw is chosen by a condition on the one before it in `order`, which forces the segments into that order.
  std::string order = "abcd";
  do {
    std::string text = kFourDraws + fmt::format("late_{0} = segment_boundary({0})\n", order[0]);
    for (int i = 1; i < 4; ++i) {
      text += fmt::format("late_{0} = segment_boundary(where(isnan(late_{1}), 0, {0}))\n", order[i], order[i - 1]);
    }
    const Program tested = program(text + "output late_a, late_b, late_c, late_d", {.rng_order = RngOrder::relaxed});
    EXPECT_SAME(tested.signature(), expected, run(tested, call)) << order;
    std::string computed;
    for (const auto& draws : draws_by_segment(tested)) {
      for (const int position : draws) computed += "abcd"[position];
    }
    EXPECT_TRUE(on_reference() || computed == order) << computed << " in place of " << order;
  } while (std::ranges::next_permutation(order).found);
}

TEST_P(Compiled, SegmentsKeepTheDrawsInDefinitionOrder) {
  const std::string text = R"(dim N
    input t0: f32[N]
    t1 = normal([N])
    t2 = normal([N])
    t4 = segment_boundary(t0 + t2)
    t5 = t1 * t4
    output t5)";
  const Program ordered = program(text), relaxed = program(text, {.rng_order = RngOrder::relaxed});
  EXPECT_TRUE(draws_in_definition_order(ordered)) << ordered.explain();
  EXPECT_TRUE(mentions(ordered.explain(), {"order"}));
  EXPECT_EQ(draws_by_segment(relaxed), (std::vector<std::vector<int>>{{1}, {0}}));
  expect_like_interpreter(text, {{{"N", 100}}});
  expect_like_interpreter(text, {{{"N", 100}}}, {}, {.rng_order = RngOrder::relaxed});
}

TEST_P(BackEnd, KeylessDrawsAreNeverMergedAndIgnoreTheOrderOfOutputs) {
  const std::string text = "a = uniform([64])\nb = uniform([64])\ngap = b - a\nnone = a - a\n";
  const Results forward = run(program(text + "output gap, none"), Call{});
  const Results backward = run(program(text + "output none, gap"), Call{});
  EXPECT_EQ(std::ranges::count(forward[0].numbers(), 0), 0);
  EXPECT_SAME(Array(f32, {64}), forward[1]);
  EXPECT_SAME(forward[0], backward[1]);
  EXPECT_SAME(forward[1], backward[0]);
}

TEST_P(Compiled, DrawsOfOneKeyAndShapeAreMerged) {
  const std::string start = "scalar seed: u64\na = uniform([64], key=philox_key(seed))\n";
  const Program twice = program(start + "y = a + uniform([64], key=philox_key(seed))\noutput y");
  const Program once = program(start + "y = a + a\noutput y");
  EXPECT_EQ(twice.emit(Stage::kernel, {7}), once.emit(Stage::kernel, {7}));
  EXPECT_SAME(run(once, {7})[0], run(twice, {7})[0]);
}

TEST_P(BackEnd, AnUnusedDrawKeepsItsPosition) {
  const std::string text = "a = uniform([9])\nb = normal([9])\nc = uniform([9])\n";
  Generator generator(kSeed, 8);
  const Array alone = execute(program(text + "output c"), {}, {.generator = &generator})[0];
  EXPECT_EQ(generator.offset(), 20);
  generator.set_offset(8);
  EXPECT_SAME(alone, execute(program(text + "output a, b, c"), {}, {.generator = &generator})[2]);
  EXPECT_SAME(alone, run(program("c = uniform([9], key=philox_key(42, 16))\noutput c"), Call{})[0]);
  const RandomState state{.seed = kSeed, .offset = 8};
  EXPECT_SAME(alone, execute(program(text + "output c"), {}, {.random_state = &state})[0]);
}

/// A seed, an offset and a block of the stream.
struct Place {
  std::uint64_t seed = 0, offset = 0, block = 0;
};

constexpr std::uint64_t kMostBlocks = std::uint64_t{1} << 56;

/// Runs Philox backwards from four equal words, for each seed until the counter is one that a draw can have.
Place philox_giving(std::uint32_t word) {
  const auto inverse = [](std::uint32_t odd) {
    std::uint32_t x = odd;
    for (int i = 0; i < 4; ++i) x *= 2 - odd * x;
    return x;
  };
  for (std::uint32_t seed = 0;; ++seed) {
    std::array c{word, word, word, word};
    for (std::uint32_t round = 10; round-- > 0;) {
      const std::uint32_t first = c[3] * inverse(0xD2511F53), third = c[1] * inverse(0xCD9E8D57);
      const std::uint32_t p = std::uint64_t{0xD2511F53} * first >> 32, q = std::uint64_t{0xCD9E8D57} * third >> 32;
      c = {first, c[0] ^ q ^ (seed + round * 0x9E3779B9), third, c[2] ^ p ^ round * 0xBB67AE85};
    }
    const std::uint64_t tick = c[0] | std::uint64_t{c[1]} << 32, block = c[2] | std::uint64_t{c[3]} << 32;
    if (tick >> 62 == 0 && block < kMostBlocks) return {seed, 4 * tick, block};
  }
}

Place threefry_giving(std::uint32_t first, std::uint32_t second) {
  for (std::uint32_t seed = 0;; ++seed) {
    const std::array<std::uint32_t, 3> keys{0, seed, seed ^ 0x1BD11BDA};
    std::uint32_t a = first, b = second;
    for (std::uint32_t group = 5; group > 0; --group) {
      a -= keys[group % 3];
      b -= keys[(group + 1) % 3] + group;
      for (const int bits : group % 2 ? std::array{6, 26, 15, 13} : std::array{24, 16, 29, 17}) {
        b = std::rotr(b ^ a, bits);
        a -= b;
      }
    }
    const std::uint64_t block = std::uint64_t{a - keys[0]} << 32 | (b - keys[1]);
    if (block < kMostBlocks) return {seed, 0, block};
  }
}

TEST_P(BackEnd, AllZeroAndAllOneWordsStayInRange) {
  const std::array<std::uint64_t, 2> extremes{0, ~std::uint64_t{0}};
  for (const bool philox : {true, false}) {
    for (const bool wide : {false, true}) {
      const int count = !philox ? 1 : wide ? 2 : 4;
      const std::string box = fmt::format("[{0}], key=k, whole=[first + {0}], origin=[first]", count);
      std::string text = fmt::format("scalar seed: u64\nscalar offset: u64\ndim first\nk = {}\n",
                                     philox ? "philox_key(seed, offset)" : "threefry_key(seed)");
      text += fmt::format("words = random_bits({}, dtype={})\noutput words\n", box, wide ? "u64" : "u32");
      for (const char* dtype : wide ? std::vector{"f64"} : std::vector{"f16", "bf16", "f32"}) {
        text += fmt::format(R"(u{1} = uniform({0}, dtype={1})
          v{1} = uniform({0}, dtype={1}, low=2, high=3)
          t{1} = truncated_normal({0}, dtype={1}, low=-2, high=2)
          e{1} = exponential({0}, dtype={1})
          z{1} = normal({0}, dtype={1})
          g{1} = gumbel({0}, dtype={1})
          output u{1}, v{1}, t{1}, e{1}, z{1}, g{1}
          )",
                            box, dtype);
      }
      const Program tested = program(text);
      for (const std::uint64_t word : extremes) {
        SCOPED_TRACE(fmt::format("{:#x} in\n{}", word, text));
        const Place place = philox ? philox_giving(word) : threefry_giving(wide ? word : 0, word);
        const Results results = run(tested, {place.seed, place.offset, place.block * count});
        ASSERT_EQ(difference(Array::of_bits(wide ? u64 : u32, std::vector(count, word)), results[0]), "");
        for (std::size_t at = 1; at < results.size(); at += 6) {
          for (int i = 0; i < count; ++i) {
            const auto value = [&](int draw) { return results[at + draw][i]; };
            EXPECT_TRUE(value(0) >= 0 && value(0) < 1) << value(0);
            EXPECT_TRUE(value(1) >= 2 && value(1) < 3) << value(1);
            EXPECT_LT(std::abs(value(2)), 2);
            EXPECT_GT(value(3), 0);
            EXPECT_TRUE(std::isfinite(value(3) + value(4) + value(5)));
          }
        }
      }
    }
  }
}

TEST_P(BackEnd, RandintIsEven) {
  const Results results = run(program(R"(wide = randint([1000000], 0, 3000000000)
    narrow = randint([1000000], 0, 100, dtype=u8)
    output wide, narrow)"),
                              Call{});
  std::vector<int> tenths(10), values(100);
  for (const double value : results[0].numbers()) ++tenths.at(value / 3e8);
  for (const double value : results[1].numbers()) ++values.at(value);
  for (const int count : tenths) EXPECT_NEAR(count, 100000, 1500);
  for (const int count : values) EXPECT_NEAR(count, 10000, 500);
}

TEST_P(BackEnd, TwoRunsShareNoWord) {
  const Program tested = program("y = random_bits([1000001], dtype=u64)\noutput y");
  Generator generator(kSeed);
  std::vector<std::uint64_t> words;
  for (int round = 0; round < 2; ++round) {
    const Array drawn = execute(tested, {}, {.generator = &generator})[0];
    for (std::int64_t i = 0; i < drawn.count(); ++i) words.push_back(drawn.bits(i));
  }
  std::ranges::sort(words);
  EXPECT_EQ(std::ranges::adjacent_find(words), words.end());
}

TEST_P(BackEnd, FoldingDependsOnOrderAndEqualsTheHosts) {
  for (const HostKey& parent : {HostKey::philox(kSeed), HostKey::threefry(kSeed)}) {
    const bool philox = parent.algorithm() == HostKey::Algorithm::philox;
    const Program tested = program(fmt::format(R"(input seed: u64[]
      input first: i32[3]
      input second: i64[3]
      y = key_data(fold_in(fold_in({}_key(seed), first), second))
      output y)",
                                               philox ? "philox" : "threefry"));
    const Numbers first{1, 2, 1}, second{2, 1, 1};
    const Array data = run(tested, {Array(u64, {}, {kSeed}), Array(i32, {3}, first), Array(i64, {3}, second)})[0];
    std::set keys{parent.data()};
    for (int i = 0; i < 3; ++i) {
      const std::array words{data.bits(2 * i), data.bits(2 * i + 1)};
      EXPECT_EQ(words, parent.fold_in(first[i]).fold_in(second[i]).data());
      keys.insert(words);
    }
    EXPECT_EQ(keys.size(), 4);
  }
}

TEST_P(BackEnd, ADrawIsNumberedBeforeABroadcast) {
  const Results results = run(program(R"(input x: f32[64]
    after = broadcast_to(dropout(x, 0.5), [8, 64])
    before = dropout(broadcast_to(x, [8, 64]), 0.5)
    output after, before)"),
                              {Array(f32, {64}, {1})});
  std::set<Numbers> rows[2];
  for (int row = 0; row < 16; ++row) rows[row / 8].insert(results[row / 8].part(row % 8, 1).numbers());
  EXPECT_EQ(rows[0].size(), 1);
  EXPECT_EQ(rows[1].size(), 8);
}

TEST_P(BackEnd, ASavedKeyRebuildsTheMask) {
  const Array ones(f32, {13, 70}, {1});
  Generator generator(kSeed);
  const Results forward = execute(program(R"(input x: f32[13, 70]
    k = next_key()
    y = dropout(x, 0.5, key=k)
    saved = key_data(k)
    output y, saved)"),
                                  {{ones}}, {.generator = &generator});
  const Results backward = execute(program(R"(input grad: f32[13, 70]
    input saved: u64[2]
    noise = segment_boundary(normal([13, 70]))
    dx = segment_boundary(dropout(segment_boundary(grad), 0.5, key=wrap_key(saved)))
    output dx, noise)"),
                                   {{ones, forward[1]}}, {.generator = &generator});
  EXPECT_SAME(forward[0], backward[0]);
  EXPECT_NEAR(std::ranges::count(forward[0].numbers(), 0), 455, 75);
  EXPECT_EQ(generator.offset(), 8);
}

TEST_P(BackEnd, ARowsTokenIgnoresTheBatch) {
  const Program tested = program(R"(dim B
    input logits: f32[B, 300]
    input seeds: u64[B]
    token = categorical(logits, key=philox_key(seeds))
    output token)");
  const Call batch = random_call(tested, {{"B", 37}}, 1);
  const Array tokens = run(tested, batch)[0];
  for (const int row : {0, 5, 36}) {
    EXPECT_SAME(tokens.part(row, 1),
                run(tested, {batch.operands[0].array.part(row, 1), batch.operands[1].array.part(row, 1)})[0]);
  }
}

TEST_P(BackEnd, DropoutAtTheEndsOfItsRange) {
  const Array x(f32, {4}, {1, -2, kInfinity, kNan});
  const auto literal = [](const char* p) {
    return program(fmt::format("input x: f32[4]\ny = dropout(x, {})\noutput y", p));
  };
  const Program scalar = program("input x: f32[4]\nscalar p: f64\ny = dropout(x, p)\noutput y");
  EXPECT_SAME(x, run(literal("0"), {x})[0]);
  EXPECT_SAME(x, run(scalar, {x, 0.0})[0]);
  EXPECT_SAME(Array(f32, {4}), run(literal("1"), {x})[0]);
  EXPECT_SAME(Array(f32, {4}), run(scalar, {x, 1.0})[0]);
  for (const char* p : {"-0.1", "1.1", "nan"}) {
    Generator generator;
    EXPECT_TRUE(refuses(fusion, {"dropout", "[0, 1]", p}, [&] { literal(p); }));
    EXPECT_TRUE(refuses(argument, {"dropout", "[0, 1]", p},
                        [&] { execute(scalar, {{x, std::stod(p)}}, {.generator = &generator}); }));
    EXPECT_EQ(generator.offset(), 0);
  }
}

TEST_P(BackEnd, ADrawIgnoresItsOutputsLayout) {
  const Program tested = program("dim R, C\ny = normal([R, C], key=philox_key(7))\noutput y");
  const Array expected = run(tested, {18, 21})[0];
  EXPECT_SAME(expected, run(tested, Call{{18, 21}, {{.strides = {1, 18}}}})[0]);
  const Buffer buffer(Array(f32, {36, 21}, {-9}), memory());
  tested.run_into({18, 21}, {TensorView(buffer.view().data, f32, {18, 21}, {42, 1}, memory())});
  const Array rows = buffer.read();
  for (int row = 0; row < 18; ++row) {
    EXPECT_SAME(expected.part(row, 1), rows.part(2 * row, 1));
    EXPECT_SAME(Array(f32, {1, 21}, {-9}), rows.part(2 * row + 1, 1));
  }
}

TEST_P(BackEnd, RareSuccessesStayRareAndNeedNoBuffer) {
  const Program tested = program("dim N\ny = sum(bernoulli([N], 1e-10))\noutput y");
  // The interpreter and the stand-in draw a fiftieth of the elements.
  EXPECT_LE(run(tested, {is_slow() ? 2'000'000 : 100'000'000})[0][0], 2);
  EXPECT_TRUE(on_reference() || tested.workspace_bytes({100'000'000}) < 1'000'000);
}

TEST_P(BackEnd, ShardsEqualTheWhole) {
  const Program shard = program("dim R, C, top, left\ny = normal([R, C], whole=[6, 10], origin=[top, left])\noutput y");
  const Array whole = run(program("y = normal([6, 10])\noutput y"), Call{})[0];
  for (const auto& [rows, columns, top, left] :
       std::vector<std::array<int, 4>>{{4, 10, 0, 0}, {2, 10, 4, 0}, {6, 3, 0, 0}, {6, 3, 0, 3}, {6, 4, 0, 6}}) {
    Generator generator(kSeed);
    const Array piece = execute(shard, {{rows, columns, top, left}}, {.generator = &generator})[0];
    for (int i = 0; i < rows * columns; ++i) EXPECT_EQ(piece[i], whole[(top + i / columns) * 10 + left + i % columns]);
    EXPECT_EQ(generator.offset(), 4);
  }
}

TEST_P(Compiled, ShortDrawsStayWithinTheirBuffers) {
  std::string text = "dim A, B, N\n";
  int count = 0;
  for (const char* key : {"philox_key(3)", "threefry_key(3)", "torch_cuda_key(3, 0, 512)"}) {
    for (const char* dtype : {"f32", "f64"}) {
      text += fmt::format("y{0} = uniform([1, A, B, N], dtype={1}, key={2})\noutput y{0}\n", count++, dtype, key);
    }
  }
  std::vector<DimValues> calls{{{"A", 3}, {"B", 20}, {"N", 20}}};
  for (int size = 0; size < 10; ++size) calls.push_back({{"A", 1}, {"B", 1}, {"N", size}});
  expect_like_interpreter(text, calls);
}

std::string fold_chain(const std::string& declaration, int length) {
  std::string text = "dim N\n" + declaration + "\nk0 = philox_key(seed)\n";
  for (int i = 0; i < length; ++i) text += fmt::format("k{} = fold_in(k{}, {})\n", i + 1, i, i);
  return text + fmt::format("y = uniform([N], key=k{})\noutput y", length);
}

TEST_P(Compiled, AChainOfFoldsGrowsLinearly) {
  for (const char* declaration : {"scalar seed: u64", "input seed: u64[]"}) {
    const auto size = [&](int length) {
      const Program tested = program(fold_chain(declaration, length));
      return tested.emit(Stage::kernel, placeholders(tested, {{"N", 1000}})).size();
    };
    EXPECT_LE(size(64), 5 * size(16)) << declaration;
    expect_like_interpreter(fold_chain(declaration, 64), {{{"N", 1000}}});
  }
}

TEST_F(StandIn, AChainOfFoldsIsNotComputedForEachElement) {
  for (const char* declaration : {"scalar seed: u64", "input seed: u64[]"}) {
    const auto instructions = [&](int length) {
      const Program tested = build(fold_chain(declaration, length), Device::cuda());
      NORN_DRIVER(norn_sim_reset_counters)();
      run(tested, random_call(tested, {{"N", 1 << 16}}, 1));
      return counters().instructions;
    };
    EXPECT_LE(instructions(64), 2 * instructions(1)) << declaration;
  }
}

TEST_P(BackEnd, CheckNamesDrawsThatShareAKey) {
  const std::string start = "scalar one: u64\nscalar other: u64\nnoise = normal([8], key=philox_key(one))\n";
  const Program tested = program(start + "mask = bernoulli([8], 0.5, key=philox_key(other))\noutput noise, mask");
  const CheckReport shared = tested.check({5, 5}), apart = tested.check({5, 6});
  EXPECT_EQ(shared.failures, Strings{});
  ASSERT_EQ(shared.warnings.size(), 1);
  EXPECT_TRUE(mentions(shared.warnings[0], {"noise", "mask", "key"}));
  EXPECT_EQ(apart.warnings, Strings{});
}

}  // namespace
}  // namespace norn::test

// Fusions on which other compilers have failed, with the right results written out.
#include <cstring>

#include "backend/fixture.h"

namespace norn::test {
namespace {

using enum Error::Kind;

TEST_P(BackEnd, EmptyTensors) {
  const Array empty(f32, {3, 0});
  for (const std::string start : {"input x: f32[3, 0]\n", "dim R, C\ninput x: f32[R, C]\n"}) {
    const Results sums = run(
        program(start + "down = sum(x, 0)\nacross = sum(x, 1)\nones = prod(x, 1)\noutput down, across, ones"), {empty});
    EXPECT_SAME(Array(f32, {0}), sums[0]);
    EXPECT_SAME(Array(f32, {3}), sums[1]);
    EXPECT_SAME(Array(f32, {3}, {1}), sums[2]);
    EXPECT_TRUE(refuses(start[0] == 'i' ? fusion : argument, {"max", "empty"},
                        [&] { run(program(start + "y = max(x, 1)\noutput y"), {empty}); }));
  }
  const Array pair(f32, {2}, {1, 2});
  const Program joined = program("dim M, N\ninput a: f32[M]\ninput b: f32[N]\ny = concat([a, b], 0)\noutput y");
  EXPECT_SAME(pair, run(joined, {Array(f32, {0}), pair})[0]);
  EXPECT_SAME(pair, run(joined, {pair, Array(f32, {0})})[0]);
}

TEST_P(BackEnd, SlicesAtEveryAlignment) {
  const Program tested = program("input x: f32[40]\ny = slice(x, 0, 4, 36) + slice(x, 0, 1, 33)\noutput y");
  Array expected(f32, {32});
  for (int i = 0; i < 32; ++i) expected.set(i, 2 * i + 5);
  for (const Layout& layout : {Layout{}, {.offset = 1}, {.offset = 2}, {.offset = 3}, {.at_end = true}}) {
    EXPECT_SAME(expected, run(tested, {{Array::counting(f32, {40}), layout}})[0]);
  }
}

TEST_P(BackEnd, ArgmaxGivesTheFirstNanOrTheFirstOfEquals) {
  const Program tested = program("dim N\ninput x: f32[N]\ny = argmax(x, 0)\noutput y");
  EXPECT_SAME(Array(i64, {}, {1}), run(tested, {Array(f32, {4}, {1, kNan, 5, kNan})})[0]);
  EXPECT_SAME(Array(i64, {}, {1}), run(tested, {Array(f32, {3}, {2, 7, 7})})[0]);
  EXPECT_SAME(Array(i64, {}, {1}), run(tested, {Array(f32, {3}, {-1, -0., 0})})[0]);
  for (const int at : {0, 2049, 4098}) {
    Array x = Array::counting(f32, {4099});
    x.set(at, kNan);
    x.set(4098, kNan);
    EXPECT_EQ(run(tested, {x})[0][0], at);
  }
}

TEST_P(BackEnd, SoftmaxOfAMaskedRow) {
  Array x(f32, {2, 4096}, {-kInfinity}), expected(f32, {2, 4096});
  for (const int at : {4094, 4095}) {
    x.set(at, 0);
    expected.set(at, 0.5);
  }
  for (int at = 4096; at < 8192; ++at) expected.set(at, kNan);
  EXPECT_SAME(expected, run(program(workload("softmax")), {x})[0]);
}

TEST_P(BackEnd, LayerNormOfALargeMean) {
  const Array y = run(program("input x: f32[4]\ny = layer_norm(x, eps=0)\noutput y"),
                      {Array(f32, {4}, {10000, 10001, 10002, 10003})})[0];
  const Numbers expected{-1.3416, -0.4472, 0.4472, 1.3416};
  for (int i = 0; i < 4; ++i) EXPECT_NEAR(y[i], expected[i], 5e-5);
}

TEST_P(BackEnd, OneProgramServesSmallAndHugeOutputs) {
  std::string log;
  const Program tested = program("dim n, m\ninput a: i8[n, 1]\ninput b: i8[1, m]\ny = a + b\noutput y",
                                 {.log = [&](std::string_view, std::string_view line) { log += line; }});
  const auto expect_sums = [&](int rows, int columns) {
    Random random(rows);
    const Array a = random_array(i8, {rows, 1}, random, Fill::wild),
                b = random_array(i8, {1, columns}, random, Fill::wild);
    const Buffer left(a, memory()), right(b, memory());
    const Tensor y = tested.run({left.view(), right.view()})[0], on_host = on_cuda() ? y.to(Device::cpu()) : y;
    std::map<char, std::string> expected;
    for (int row = 0; row < rows; ++row) {
      std::string& sums = expected[a.bytes[row]];
      while (sums.size() < columns) sums += static_cast<char>(a.bytes[row] + b.bytes[sums.size()]);
      ASSERT_EQ(std::memcmp(sums.data(), on_host.data<char>() + std::int64_t{row} * columns, columns), 0)
          << "row " << row;
    }
  };
  expect_sums(4, 4);
  // The interpreter and the stand-in compute 17 of the 65536 rows.
  expect_sums(is_slow() ? 17 : 65536, 32769);
  if (on_reference()) return;

  // Between these two calls, only the width of the indices changes.
  const Program widening = program("dim n, m\ninput a: i8[n, 1]\ninput b: i8[1, m]\ny = a + b\noutput y",
                                   {.log = [&](std::string_view, std::string_view line) { log = line; }});
  widening.prepare(placeholders(widening, {{"n", 1024}, {"m", 32769}}));
  widening.prepare(placeholders(widening, {{"n", 65536}, {"m", 32769}}));
  EXPECT_EQ(variants(widening), 2);
  EXPECT_TRUE(mentions(log, {"32 bits"}));
}

TEST_P(Compiled, AFarStrideNeedsWideIndices) {
  const Program tested = program("input x: i8[2, 4]\ny = x + 1\noutput y");
  tested.prepare({TensorView(nullptr, i8, {2, 4}, {64, 1}, memory())});
  tested.prepare({TensorView(nullptr, i8, {2, 4}, {1 << 20, 1}, memory())});
  EXPECT_EQ(variants(tested), 1);
  for (const std::int64_t stride : {std::int64_t{1} << 32, -(std::int64_t{1} << 32)}) {
    tested.prepare({TensorView(nullptr, i8, {2, 4}, {stride, 1}, memory())});
    EXPECT_EQ(variants(tested), 2);
  }
}

TEST_P(BackEnd, APaddedGatherWhoseIndicesRepeatReadsOneElement) {
  const Program tested =
      program("input x: f32[4]\ninput at: i64[4]\ny = pad(take_along_axis(x, at, 0), 0, 0, 2)\noutput y");
  const Results results =
      run(tested, {Array(f32, {4}, {5, 6, 7, 8}), Operand(Array(i64, {4}, {1, 1, 1, 1}), {.strides = {0}})});
  EXPECT_SAME(Array(f32, {6}, {6, 6, 6, 6, 0, 0}), results[0]);
}

TEST_P(BackEnd, AnUpdateReadsTheOldValues) {
  const Program transposing = program("dim N\ninput x: f32[N, 3, 3]\nupdate x = transpose(x, 1, 2)");
  const Array x = Array::counting(f32, {100000, 3, 3});
  Array expected = x;
  for (int i = 0; i < x.count(); ++i) expected.set(i, x[i / 9 * 9 + i % 3 * 3 + i / 3 % 3]);
  EXPECT_SAME(expected, run(transposing, {x})[0]);

  const Program rectifying = program("input x: f32[4]\nupdate x = relu(x)\ny = x + 10\noutput y");
  const Results results = run(rectifying, {Array(f32, {4}, {-2, -1, 0, 1})});
  EXPECT_SAME(Array(f32, {4}, {8, 9, 10, 11}), results[0]);
  EXPECT_SAME(Array(f32, {4}, {0, 0, 0, 1}), results[1]);
  if (on_reference()) return;
  EXPECT_TRUE(mentions(transposing.explain(), {"through a temporary"}));
  EXPECT_TRUE(mentions(rectifying.explain(), {"in place"}));
  EXPECT_EQ(rectifying.workspace_bytes(placeholders(rectifying, {})), 0);
}

TEST_P(Compiled, UpdatesOfEveryKind) {
  for (const char* statements : {"update x = y\nupdate y = x", "update x = flip(x, 1)\nz = sum(x, 0)\noutput z",
                                 "update x = softmax(x + y)\nupdate y = y - mean(x, 0)",
                                 "z = segment_boundary(x * 2) + x\nupdate x = y\noutput z"}) {
    const std::string text = std::string("dim R, C\ninput x: f32[R, C]\ninput y: f32[R, C]\n") + statements;
    expect_like_interpreter(text, {{{"R", 130}, {"C", 260}}, {{"R", 2}, {"C", 40000}}});
    expect_like_interpreter(text, {{{"R", 9}, {"C", 21}}}, {.layouts = true}, {.fuse = false});
  }
}

TEST_P(BackEnd, LiteralsAndBoolsTakeTheRightTypes) {
  const Results results = run(program(R"(input c: bool[300]
    input h: f16[300]
    chosen = where(c, 1.0, 0.0)
    half = h * 0.5
    count = sum(c)
    output chosen, half, count)"),
                              {Array(boolean, {300}, {1}), Array(f16, {300}, {3})});
  EXPECT_SAME(Array(f32, {300}, {1}), results[0]);
  EXPECT_SAME(Array(f16, {300}, {1.5}), results[1]);
  EXPECT_SAME(Array(i64, {}, {300}), results[2]);
}

TEST_P(BackEnd, ARowsSumIgnoresTheBatch) {
  const Program tested = program("dim R, C\ninput x: f32[R, C]\ny = sum(x, 1)\noutput y");
  for (const auto& [columns, most_rows] : {std::pair{50, 4096}, {1000, 4096}, {20000, 64}}) {
    Random random(columns);
    const Array row = random_array(f32, {1, columns}, random), alone = run(tested, {row})[0];
    for (const int rows : {2, 64, most_rows}) {
      Array batch(f32, {rows, columns});
      std::ranges::copy(row.bytes, batch.bytes.end() - std::ssize(row.bytes));
      EXPECT_SAME(alone, run(tested, {batch})[0].part(rows - 1, 1)) << rows << " rows of " << columns;
    }
  }
}

TEST_P(BackEnd, EverySizeFromAHandfulOfKernels) {
  const Program tested = program("dim n\ny = sum(iota(n) + 1)\noutput y");
  const auto total = [&](int n) { return Array::copy_of(tested.run({n})[0])[0]; };
  for (const auto& [n, expected] : {std::pair{1, 1}, {2, 3}, {0, 0}, {7, 28}, {1000, 500500}, {1, 1}})
    EXPECT_EQ(total(n), expected);
  for (int n = 0; n <= 1000; ++n) ASSERT_EQ(2 * total(n), n * (n + 1));
  EXPECT_LE(variants(tested), 8);
}

TEST_P(Compiled, AWindowPartitionCompilesOnce) {
  const std::string text = R"(dim H, W
    input x: f32[H, W]
    padded = pad(pad(x, 0, 0, ceil(H / 7) * 7 - H), 1, 0, ceil(W / 7) * 7 - W)
    windows = permute(reshape(padded, [ceil(H / 7), 7, ceil(W / 7), 7]), [0, 2, 1, 3])
    y = softmax(reshape(windows, [ceil(H / 7) * ceil(W / 7), 49]))
    output y)";
  const Program tested = program(text), reference = build(text, Device::reference());
  const auto compare = [&](int height, int width) {
    const Call call = random_call(reference, {{"H", height}, {"W", width}}, 1);
    EXPECT_SAME(run(reference, call)[0], run(tested, call)[0]) << height << " x " << width;
  };
  for (const int side : {68, 136, 272}) {
    compare(side, side);
    EXPECT_EQ(variants(tested), 1) << side;
  }
  for (int side = 1; side <= 300; ++side) {
    tested.prepare(placeholders(tested, {{"H", side}, {"W", side}}));
    compare(side, side % 29 == 1 ? side : 9);
  }
  EXPECT_LE(variants(tested), 4);
}

TEST_P(Compiled, TheLogNamesWhatNeededEachVariant) {
  Strings lines;
  const auto keep = [&](std::string_view topic, std::string_view line) {
    if (topic == "recompiles") lines.emplace_back(line);
  };
  const Program tested = program("dim R, C\ninput pixels: f32[R, C]\ny = pixels + 1\noutput y", {.log = keep});
  run(tested, {Array(f32, {32, 64})});
  run(tested, {Array(f32, {48, 128})});
  EXPECT_EQ(lines.size(), 1);
  run(tested, {{Array(f32, {32, 64}), {.strides = {1, 32}}}});
  ASSERT_EQ(lines.size(), 2);
  EXPECT_TRUE(mentions(lines[1], {"layout", "pixels"}));
  EXPECT_EQ(variants(tested), 2);
}

TEST_P(Compiled, KernelsThatDifferOnlyInTheirNamesAreCompiledOnce) {
  const Program first = program("dim R, C\ninput x: f32[R, C]\ny = softmax(dropout(x, 0.125) + 7)\noutput y");
  const Program second = program(R"(# Other names, other lines, and a name for every step.
    dim tokens, width
    input logits: f32[tokens, width]
    kept = dropout(logits, 0.125)
    shifted = kept + 7
    weights = softmax(shifted)
    output weights)");
  const Array x = Array::counting(f32, {5, 100});
  const Results expected = run(first, {x});
  EXPECT_SAME(expected[0], run(second, {x})[0]);
  EXPECT_EQ(second.statistics().compiled, 0);
  EXPECT_EQ(second.statistics().cache_hits, 1);
}

TEST_P(Compiled, AContiguousReshapeLeavesNoDivision) {
  const std::string start = "dim A, B, C\ninput x: f32[A, B, C]\ninput z: f32[A * B, C]\ny = ";
  const auto divides = [&](const std::string& expression) {
    const Program tested = program(start + expression + "\noutput y");
    const std::string code =
        tested.emit(on_cuda() ? Stage::ptx : Stage::llvm, placeholders(tested, {{"A", 60}, {"B", 70}, {"C", 80}}));
    // A division by a size is a product with its reciprocal, of which only the upper half is kept.
    return std::ranges::any_of(Strings{"div.", "rem.", "mul.hi", "sdiv", "udiv", "srem", "urem", "mul nuw", "lshr i64"},
                               [&](const std::string& word) { return code.find(word) != std::string::npos; });
  };
  EXPECT_FALSE(divides("reshape(reshape(x, [A, B * C]) * 2, [A * B, C]) + z"));
  EXPECT_TRUE(divides("reshape(flip(x, 1), [A * B, C]) + z"));
}

TEST_P(BackEnd, AVeryLongChainRuns) {
  // Every operation is compiled, so the GPU's compiler gets a fiftieth of the chain.
  const int length = on_cuda() ? 2000 : 100000;
  Fusion fusion;
  Value value = fusion.input("x", u32, {fusion.dim("N")});
  std::uint32_t expected = 5;
  for (int i = 0; i < length / 2; ++i) {
    value = value * value + 7;
    expected = expected * expected + 7;
  }
  fusion.output("y", value);
  const Program tested = compile(fusion, {.device = device()});
  EXPECT_SAME(Array::of_bits(u32, {expected, expected, expected}), run(tested, {Array(u32, {3}, {5})})[0]);
  EXPECT_TRUE(on_reference() || schedules(tested).size() > 1);
}

TEST_P(BackEnd, MoreTensorsThanOneKernelCanTake) {
  constexpr int kInputs = 600;
  std::string text = "dim N\ns0 = 0\n";
  Call call;
  for (int i = 1; i <= kInputs; ++i) {
    text += fmt::format("input x{0}: i32[N]\ns{0} = s{1} + x{0}\n", i, i - 1);
    call.operands.emplace_back(Array(i32, {8}, {1. * i}));
  }
  EXPECT_SAME(Array(i32, {8}, {kInputs * (kInputs + 1) / 2.}),
              run(program(text + fmt::format("output s{}", kInputs)), call)[0]);
}

TEST_P(Compiled, ManyTensorsOfTheirOwnSizesConcatenated) {
  std::string text;
  Strings names;
  DimValues dims;
  for (int i = 0; i < 140; ++i) {
    text += fmt::format("dim N{0}\ninput x{0}: f32[N{0}]\n", i);
    names.push_back(fmt::format("x{}", i));
    dims[fmt::format("N{}", i)] = i % 7 * 3;
  }
  expect_like_interpreter(text + fmt::format("y = concat([{}], 0)\noutput y", fmt::join(names, ", ")), {dims});
}

TEST_P(Compiled, AValueConcatenatedWithItselfAgainAndAgain) {
  std::string text = "dim N\ninput v0: i32[N]\n";
  for (int i = 0; i < 12; ++i) text += fmt::format("v{0} = concat([v{1}, v{1} + {0}], 0)\n", i + 1, i);
  expect_like_interpreter(text + "output v12", {{{"N", 3}}});
}

TEST_P(BackEnd, AnIndexOutOfRangeReadsNothingAndIsReported) {
  const Program tested = program("input x: f32[3]\ninput at: i64[5]\npicked = take(x, at, 0)\noutput picked");
  const Array x(f32, {3}, {10, 20, 30}), at(i64, {5}, {-1, 3, -4, 0x1p32, 0});
  EXPECT_SAME(Array(f32, {5}, {30, kNan, kNan, kNan, 10}), run(tested, {x, at})[0]);
  const Buffer values(x, memory()), indices(at, memory());
  const CheckReport report = tested.check({values.view(), indices.view()});
  EXPECT_EQ(report.failures, Strings{});
  ASSERT_FALSE(report.warnings.empty());
  EXPECT_TRUE(mentions(report.warnings[0], {"range"}));
}

}  // namespace
}  // namespace norn::test

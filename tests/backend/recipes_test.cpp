// Runs each recipe of docs/recipes.md as it stands there.
#include <numeric>

#include "backend/fixture.h"

namespace norn::test {
namespace {

std::string recipe(const std::string& heading) {
  const std::string page = read_source("docs/recipes.md"), fence = "```norn\n";
  const std::size_t first = page.find(fence, page.find("## " + heading)) + fence.size();
  return page.substr(first, page.find("```", first) - first);
}

TEST_P(BackEnd, TheSamplerDrawsFromThePenalisedNucleus) {
  constexpr int kRequests = 2000, kTokens = 6, kKept = 4;
  // Token 1 is halved to the weight 2. Of the weights 4, 3, 2 and 1 that are kept, three reach 0.8.
  const Array logits(f32, {kRequests, kTokens}, {std::log(3), 2 * std::log(2), -1, std::log(4), 0, -2});
  const Array seen(boolean, {kRequests, kTokens}, {0, 1, 0, 0, 0, 0}), seeds = Array::counting(u64, {kRequests});
  const Program sampler = program(recipe("Sampling a token"));
  const auto sample = [&](int first, int count) {
    return run(sampler,
               {logits.part(first, count), seen.part(first, count), seeds.part(first, count), Array(u64, {count}, {7}),
                Array(f32, {count, 1}, {1}), Array(f32, {count, 1}, {0.8}), 2.0, kKept});
  };
  const Results y = sample(0, kRequests);
  Numbers shares(kTokens);
  for (int request = 0; request < kRequests; ++request) {
    const int token = static_cast<int>(y[0][request]);
    shares.at(token) += 1.0 / kRequests;
    for (int other = 0; other < kTokens; ++other)
      ASSERT_EQ(y[1][request * kTokens + other], other == token || other == 1);
  }
  const Numbers expected{3.0 / 9, 2.0 / 9, 0, 4.0 / 9, 0, 0};
  for (int token = 0; token < kTokens; ++token) EXPECT_NEAR(shares[token], expected[token], expected[token] * 0.15);
  EXPECT_SAME(y[0].part(100, 20), sample(100, 20)[0]) << "A token depends on the rest of the batch.";
}

TEST_P(BackEnd, TheCacheTakesEachSequencesPosition) {
  const Sizes cache{2, 1, 4, 1}, step{2, 1, 1, 1};
  const Program append = program(recipe("Appending to a cache"));
  // A query of 0 attends evenly.
  const Results y = run(append, {Array(f32, cache, {1}), Array(f32, cache, {2}), Array(f32, step, {0}),
                                 Array(f32, step, {5, 6}), Array(f32, step, {10, 18}), Array(i64, step, {1, 3})});
  EXPECT_SAME(Array(f32, step, {6, 6}), y[0]);
  EXPECT_SAME(Array(f32, cache, {1, 5, 1, 1, 1, 1, 1, 6}), y[1]);
  EXPECT_SAME(Array(f32, cache, {2, 10, 2, 2, 2, 2, 2, 18}), y[2]);
  if (on_reference()) return;
  EXPECT_EQ(schedules(append).size(), 3) << "Two scatters and the attention, without a copy.";
}

TEST_P(BackEnd, TheHistogramDropsWhatLiesOutside) {
  const Array x(f32, {10}, {-1.5, -1, -0.25, 0, 0.1, 0.4, std::nextafter(1.0F, 0.0F), 1, kNan, -kInfinity});
  EXPECT_SAME(Array(i64, {4}, {1, 1, 3, 1}), run(program(recipe("A histogram")), {x, -1.0, 1.0, 4})[0]);
}

TEST_P(BackEnd, TheHistogramGivesWholeNumbersABinEach) {
  EXPECT_SAME(Array(i64, {100}, {1}),
              run(program(recipe("A histogram")), {Array::counting(f32, {100}), 0.0, 100.0, 100})[0]);
}

TEST_P(BackEnd, TheValueAtRiskIsThatOfANormalLoss) {
  // The loss is 3 times one standard normal plus 4 times another, so its deviation is 5.
  const Results y =
      run(program(recipe("Value at risk")), {Array(f32, {2}, {1, 2}), Array(f32, {2, 2}, {1, 0, 1, 2}), 0.95, 10'000});
  EXPECT_NEAR(y[0][0], 5 * 1.645, 0.35);
  EXPECT_NEAR(y[1][0], 5 * 2.063, 0.4);
}

TEST_P(BackEnd, AdamWMovesBf16WeightsByStepsThatRoundingWouldDrop) {
  constexpr int kWeights = 512, kSteps = 50;
  const Program adamw = program(recipe("AdamW on bf16 weights"));
  Results state{Array(bf16, {kWeights}, {1.5}), Array(bf16, {kWeights}), Array(bf16, {kWeights})};
  Generator generator(kSeed);
  // With a constant gradient each step is the rate, an eighth of the distance between two weights.
  double expected = 1.5;
  for (int step = 1; step <= kSteps; ++step) {
    const Call call{{state[0], state[1], state[2], Array(bf16, {kWeights}, {0.25}), 1e-3, 0.1, step}};
    state = execute(adamw, call, {.generator = &generator});
    expected = expected * (1 - 1e-4) - 1e-3;
  }
  const Numbers weights = state[0].numbers();
  EXPECT_NEAR(std::accumulate(weights.begin(), weights.end(), 0.0) / kWeights, expected, 0.004);
  if (!on_reference()) {
    EXPECT_EQ(schedules(adamw).size(), 1);
  }
}

TEST_P(BackEnd, TheJumpDiffusionHasMertonsPrice) {
  const double spot = 100, strike = 105, interest = 0.05, volatility = 0.2, rate = 1.5, mean = -0.1, deviation = 0.15;
  // Given the number of jumps in the year, Black and Scholes's formula holds.
  const auto below = [](double x) { return std::erfc(-x / std::sqrt(2)) / 2; };
  const double growth = mean + deviation * deviation / 2;
  double price = 0, delta = 0;
  for (int jumps = 0; jumps < 20; ++jumps) {
    const double weight = std::exp(-rate - interest) * std::pow(rate, jumps) / std::tgamma(jumps + 1);
    const double forward = spot * std::exp(interest - rate * std::expm1(growth) + jumps * growth);
    const double spread = std::sqrt(volatility * volatility + jumps * deviation * deviation);
    const double d = std::log(forward / strike) / spread + spread / 2;
    price += weight * (forward * below(d) - strike * below(d - spread));
    delta += weight * forward / spot * below(d);
  }
  const int paths = is_slow() ? 4000 : 1'000'000;
  const Results y = run(program(recipe("A jump diffusion")),
                        {spot, strike, 1.0, interest, volatility, rate, mean, deviation, paths, 6});
  EXPECT_NEAR(y[0][0], price, 4 * 20 / std::sqrt(paths));
  EXPECT_NEAR(y[1][0], delta, 4 * 0.7 / std::sqrt(paths));
}

TEST_P(BackEnd, ResamplingCopiesEachParticleByItsWeight) {
  constexpr int kParticles = 1000;
  const Array log_weights(f32, {kParticles}, {-kInfinity, 100, 100 + std::log(3), -kInfinity});
  const Results y = run(program(recipe("Resampling particles")), {Array::counting(f32, {kParticles, 1}), log_weights});
  std::vector<int> copies(kParticles);
  for (int i = 0; i < kParticles; ++i) {
    ASSERT_EQ(y[0][i], y[1][i]);
    ++copies.at(static_cast<int>(y[1][i]));
  }
  for (int i = 0; i < kParticles; ++i) ASSERT_EQ(copies[i], (std::array{0, 1, 3, 0}[i % 4])) << i;
}

}  // namespace
}  // namespace norn::test

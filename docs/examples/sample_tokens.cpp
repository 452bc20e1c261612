// Samples a token for each request of a batch. Each row has its own key, so its token does not depend on the batch.
#include <norn/norn.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "expect.h"

using namespace norn;

namespace {

constexpr int kVocabulary = 1000;

struct Request {
  std::uint64_t seed = 0;
  std::int64_t position = 0;
};

Program sampler() {
  Fusion f;
  const Dim batch = f.dim("batch"), vocabulary = f.dim("vocabulary");
  const Value logits = f.input("logits", f32, {batch, vocabulary});
  const Value seeds = f.input("seeds", u64, {batch});
  const Value positions = f.input("positions", i64, {batch});
  const Key keys = fold_in(philox_key(f, seeds), positions);
  f.output("tokens", categorical(logits, {.key = keys}));
  return compile(f);
}

std::vector<std::int64_t> sample(const Program& program, const std::vector<Request>& requests) {
  std::vector<float> logits(kVocabulary);
  for (int token = 0; token < kVocabulary; ++token) logits[token] = std::cos(static_cast<float>(token));
  const std::int64_t batch = std::ssize(requests);

  // A stride of 0 gives every row the same logits, and a stride of 2 picks one member of each Request.
  const TensorView rows(logits.data(), f32, {batch, kVocabulary}, {0, 1}, Device::cpu());
  const TensorView seeds(&requests[0].seed, u64, {batch}, {2}, Device::cpu());
  const TensorView positions(&requests[0].position, i64, {batch}, {2}, Device::cpu());
  return elements<std::int64_t>(program.run({rows, seeds, positions})[0]);
}

}  // namespace

int main() try {
  const Program program = sampler();
  std::vector<Request> requests;
  for (std::uint64_t seed = 0; seed < 8; ++seed) {
    for (std::int64_t position = 0; position < 8; ++position) requests.push_back({seed, position});
  }
  const std::vector<std::int64_t> together = sample(program, requests);
  expect(std::set(together.begin(), together.end()).size() > 50, "the token depends on the seed and on the position");

  std::vector<std::int64_t> alone(requests.size());
  std::ranges::transform(requests, alone.begin(), [&](const Request& each) { return sample(program, {each})[0]; });
  expect(alone == together, "a request gets the same token when it runs alone");

  std::ranges::reverse(requests);
  std::vector<std::int64_t> reversed = sample(program, requests);
  std::ranges::reverse(reversed);
  expect(reversed == together, "and in another row");
} catch (const Error& error) {
  expect(false, error.what());
}

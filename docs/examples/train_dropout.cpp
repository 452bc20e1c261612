// Trains a small network with dropout and keeps no mask: the backward fusion rebuilds it from a saved key.
#include <norn/norn.h>

#include "expect.h"

using namespace norn;

namespace {

constexpr int kBatch = 128, kFeatures = 4, kHidden = 32, kSteps = 300;
constexpr double kDropout = 0.2, kRate = 0.05;

// The inputs of both passes.
struct Network {
  Fusion f;
  Value x = f.input("x", f32, {kBatch, kFeatures});
  Value w1 = f.input("w1", f32, {kFeatures, kHidden});
  Value w2 = f.input("w2", f32, {kHidden});
  Value target = f.input("target", f32, {kBatch});

  Value error(const Value& hidden) const { return sum(hidden * w2, -1) - target; }
};

Program forward_pass() {
  Network net;
  const Value z = sum(unsqueeze(net.x, -1) * net.w1, 1);
  const Key key = next_key(net.f);
  const Value hidden = dropout(gelu(z), kDropout, {.key = key});
  net.f.output("saved_key", key_data(key));  // u64[2], in place of a mask
  net.f.output("z", z);
  net.f.output("error", net.error(hidden));
  return compile(net.f);
}

// One step of gradient descent on the mean of the squared errors.
Program backward_pass() {
  Network net;
  const Value z = net.f.input("z", f32, {kBatch, kHidden});
  const Value grad = unsqueeze(net.f.input("error", f32, {kBatch}), -1) * (2.0 / kBatch);
  const Key key = wrap_key(net.f.input("saved_key", u64, {2}));
  const Value grad_z = gelu_backward(dropout(grad * net.w2, kDropout, {.key = key}), z);
  const Value hidden = dropout(gelu(z), kDropout, {.key = key});
  net.f.update(net.w1, net.w1 - kRate * sum(unsqueeze(net.x, -1) * unsqueeze(grad_z, 1), 0));
  net.f.update(net.w2, net.w2 - kRate * sum(grad * hidden, 0));
  net.f.output("error_again", net.error(hidden));
  return compile(net.f);
}

// The data and the first weights, in the order of Network's inputs.
std::vector<Tensor> start(Generator& generator) {
  Fusion f;
  const Value x = normal(f, {kBatch, kFeatures});
  f.output("x", x);
  f.output("w1", normal(f, {kFeatures, kHidden}, f32, 0, 0.5));
  f.output("w2", normal(f, {kHidden}, f32, 0, 0.1));
  f.output("target", sum(relu(x), -1));
  return compile(f).run({}, {.generator = &generator});
}

}  // namespace

int main() try {
  Generator generator(1);
  const Program forward = forward_pass(), backward = backward_pass();
  const std::vector<Tensor> state = start(generator);
  const Tensor &x = state[0], &w1 = state[1], &w2 = state[2], &target = state[3];

  std::vector<float> losses;
  bool same_masks = true;
  for (int step = 0; step < kSteps; ++step) {
    const std::vector<Tensor> saved = forward.run({x, w1, w2, target}, {.generator = &generator});
    const Tensor &key = saved[0], &z = saved[1], &error = saved[2];
    const Tensor error_again = backward.run({x, w1, w2, target, z, error, key})[0];
    same_masks = same_masks && elements(error_again) == elements(error);

    float& loss = losses.emplace_back();
    for (const float each : elements(error)) loss += each * each / kBatch;
  }
  std::printf("the loss went from %.3f to %.3f\n", losses.front(), losses.back());
  expect(same_masks, "each backward pass drew its forward pass's mask");
  expect(losses.back() < losses.front() / 10, "the loss fell tenfold");
} catch (const Error& error) {
  expect(false, error.what());
}

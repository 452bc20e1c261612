// The primitives that draw from a key, or derive one. A key is two u64 operands, each of rank 0 or of the node's shape.
#include "graph/primitives/record.h"
#include "numerics/random/draw.h"

namespace norn::graph {
namespace {

using random::Algorithm;
using random::Distribution;
using random::Draw;

// draw(key): `value` is a random::Draw, packed. `sizes` is `whole` and then `origin`, n of each, for the last n axes;
// the axes before them are the key's batch. An element's number is the row-major position of origin + index in whole.

void check_box(const Subject& x, Draw draw) {
  const bool ends_with_threads = x.node.sizes.size() % 2 == 1;
  const std::size_t own_axes = x.node.sizes.size() / 2;
  x.expect(ends_with_threads == (draw.algorithm == Algorithm::torch_cuda) && own_axes <= x.node.shape.size(),
           "a whole and an origin");
}

void check_draw(const Subject& x) {
  x.expect_aligned_operands(u64);
  const Draw draw = Draw::unpack(x.node.value);
  const DTypeSet drawn = draw.distribution <= Distribution::wide_high ? kWords : kFloats;
  x.expect(drawn & only(x.node.dtype) && draw.distribution < Distribution::gamma, "a drawn dtype");
  check_box(x, draw);
}

std::string draw_text(const Graph&, const Node& node) {
  const Draw draw = Draw::unpack(node.value);
  const std::string layer = draw.layer == 0 ? "" : " in layer " + std::to_string(draw.layer);
  return std::string(name(draw.algorithm)) + " " + name(draw.distribution) + layer;
}

constexpr OpInfo kDraw{.op = Op::draw,
                       .name = "draw",
                       .op_class = OpClass::random,
                       .arity = 2,
                       .dtypes = only(u64),
                       .cost = 30,
                       .typing = check_draw,
                       .index_map = same_index,
                       .value_text = draw_text};

// sample(key, parameters...): a draw that takes attempts. The parameters have the node's dtype.

void check_sample(const Subject& x) {
  const Draw draw = Draw::unpack(x.node.value);
  x.expect(draw.distribution >= Distribution::gamma && draw.algorithm != Algorithm::torch_cuda, "a sampler");
  x.expect(x.node.operands.size() == (draw.distribution == Distribution::binomial ? 4 : 3), "its parameters");
  x.expect(x.operand(0).dtype == u64 && x.operand(1).dtype == u64, "a key");
  x.expect(x.node.dtype == f64 || draw.distribution == Distribution::gamma, "a sampled dtype");
  x.expect_aligned_operands(x.node.dtype, 2);
  check_box(x, draw);
}

constexpr OpInfo kSample{.op = Op::sample,
                         .name = "sample",
                         .op_class = OpClass::random,
                         .arity = -1,
                         .dtypes = kFloats,
                         .cost = 400,
                         .typing = check_sample,
                         .index_map = same_index,
                         .value_text = draw_text};

// fold_in(key, data): word axes[0] of the new key. `value` is a random::Algorithm.

void check_fold_in(const Subject& x) {
  x.expect_aligned_operands(u64);
  x.expect(x.node.value <= static_cast<Bits>(Algorithm::threefry), "an algorithm that derives keys");
  const bool names_a_word = x.node.axes.size() == 1 && (x.node.axes[0] == 0 || x.node.axes[0] == 1);
  x.expect(x.node.dtype == u64 && names_a_word, "one word of a key");
}

std::string algorithm_text(const Graph&, const Node& node) { return name(static_cast<Algorithm>(node.value)); }

constexpr OpInfo kFoldIn{.op = Op::fold_in,
                         .name = "fold_in",
                         .op_class = OpClass::random,
                         .arity = 3,
                         .dtypes = only(u64),
                         .cost = 70,
                         .typing = check_fold_in,
                         .index_map = same_index,
                         .value_text = algorithm_text};

constexpr OpInfo kRecords[] = {kDraw, kSample, kFoldIn};

}  // namespace

Records random_records() { return kRecords; }

}  // namespace norn::graph

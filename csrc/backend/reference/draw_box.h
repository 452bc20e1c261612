// A draw with its sizes known: how its elements are numbered, and whether it may share a key with another.
#pragma once

#include "backend/reference/layout.h"
#include "numerics/random/draw.h"

namespace norn::reference {

struct DrawBox {
  /// `shape` and `sizes` are those of the node.
  DrawBox(random::Draw what, DType type, const Sizes& shape, const Sizes& sizes) : draw(what), dtype(type) {
    const auto rank = static_cast<std::ptrdiff_t>(sizes.size() / 2);
    whole.assign(sizes.begin(), sizes.begin() + rank);
    origin.assign(sizes.begin() + rank, sizes.begin() + 2 * rank);
    extent.assign(shape.end() - rank, shape.end());
    if (sizes.size() % 2) threads = sizes.back();
  }

  /// From a position within the box to the element's number.
  Layout numbering() const {
    std::uint64_t start = 0;
    for (std::size_t i = 0; i < whole.size(); ++i) start += origin[i] * product_from(whole, i + 1);
    Layout layout(start);
    for (std::size_t i = 0; i < whole.size(); ++i) layout.append(extent[i], product_from(whole, i + 1));
    return layout;
  }

  /// True for the same draw, the two halves of a wide one, draws from different layers, and disjoint boxes of one
  /// whole.
  bool may_share_key(const DrawBox& other) const {
    if (draw.layer != other.draw.layer) return true;
    const auto wide = [](random::Draw d) {
      return d.distribution == random::Distribution::wide_low || d.distribution == random::Distribution::wide_high;
    };
    const bool same_kind = draw.pack() == other.draw.pack() || (wide(draw) && wide(other.draw));
    if (!same_kind || dtype != other.dtype || whole != other.whole || threads != other.threads) return false;
    for (std::size_t i = 0; i < whole.size(); ++i) {
      if (origin[i] - other.origin[i] >= other.extent[i] || other.origin[i] - origin[i] >= extent[i]) return true;
    }
    return origin == other.origin && extent == other.extent && parameters == other.parameters;
  }

  random::Draw draw;
  DType dtype;
  Sizes whole, origin, extent;
  std::uint64_t threads = 0;
  /// Of a sampler: those of its first element.
  std::vector<Bits> parameters;
};

}  // namespace norn::reference

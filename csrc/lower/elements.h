// What a segment computes at one point of its loop nest, with every view resolved into index expressions.
//
// `y = flip(x, 0) * 2` has three elements: a load of x at `N - 1 - column`, the leaf 2, and their product, which a
// store puts at `column`. Elements are found once, and every schedule of every back end works from them.
#pragma once

#include <functional>

#include "lower/nest.h"

namespace norn::lower {

struct Element {
  enum class Kind : std::uint8_t {
    leaf,       // a host scalar, or the generator's seed or offset
    index,      // `position`, as an i64
    load,       // at the offset `position`, where all `conditions` are at least 0
    compute,    // the node's operation on `operands`
    draw,       // element number `position` of the key in `operands`; for torch_cuda, `conditions[0]` is the grid
    sample,     // likewise, with parameters after the key
    gathered,   // its operand as an index into an axis of size `position`, or -1
    named,      // `position`, whose magnitude is at most `conditions[0]` wherever it is used
    choice,     // its first operand where all `conditions` are at least 0, else its second, or NaN or 0
    reduction,  // of its operand
    core,       // of Elements::operands, which have loops of their own
    step,       // the number of a loop's step
    carried,    // a loop's value, which starts as its operand
  };
  Kind kind = Kind::leaf;
  graph::NodeId node = 0;
  std::vector<int> operands;
  sym::Expr position;
  std::vector<sym::Expr> conditions;
  /// `operands`, and the `gathered` and `named` elements that its expressions mention.
  std::vector<int> needs;
  LoopSet varies = 0;
  /// How many reductions of the innermost loop lie in a chain before it.
  int depth = 0;
  /// Whether every NaN that it can be as an f32 has zeros for its lower half, where Target::passes_nans_on.
  bool short_nans = false;

  /// Whether other elements' expressions have it as a symbol.
  bool is_symbol() const { return kind == Kind::gathered || kind == Kind::named || kind == Kind::step; }
};

struct Store {
  graph::NodeId node = 0;
  int element = 0;
  sym::Expr offset;
  /// It happens once for each position of these.
  LoopSet loops = 0;
  bool in_place = false;
  /// Whether it goes past the caches. A schedule decides that.
  bool streamed = false;
  /// Whether it happens at each step of a loop.
  bool stacks = false;
};

/// The loop of a kernel that does all steps of one at each point.
struct Steps {
  sym::Expr count;
  /// The element that counts them.
  int step = 0;
  /// Each carried element, and the one that it is at the next step.
  std::vector<std::pair<int, int>> carried;
};

struct Elements {
  Nest nest;
  /// Operands come first.
  std::vector<Element> list;
  std::vector<Store> stores;
  /// Those of the segment's core, if it has one.
  std::vector<int> operands;
  std::optional<Steps> steps;
  /// The element counts of the values that are indexed.
  std::vector<sym::Expr> counts;

  const Element& operator[](int id) const { return list[id]; }
  int size() const { return static_cast<int>(list.size()); }
  /// The element of one of the segment's members.
  int of_member(graph::NodeId member) const;
  /// How much `e` grows with each step of `loop`. Nothing when that is not the same everywhere.
  std::optional<sym::Expr> stride(const sym::Expr& e, Loop loop) const;
  /// Walks back from `roots`, the last element first, and goes on to an element's needs where `visit` says so.
  void walk(const std::vector<int>& roots, const std::function<bool(int)>& visit) const;
  /// The last elements on the way to `roots` that vary along `loops` alone, operands first.
  std::vector<int> frontier(const std::vector<int>& roots, LoopSet loops) const;
};

}  // namespace norn::lower

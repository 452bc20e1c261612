// What a segment computes at one point of its iteration space, with every view resolved into index expressions.
// It is decided once, for both back ends.
#pragma once

#include <functional>

#include "lower/probe.h"

namespace norn::lower {

/// The loop variables. Lanes run along the column. A schedule gives `middle` the part of the columns that is not
/// contiguous with that, or the second axis of a tile.
enum Axis : std::uint8_t { kRow, kMiddle, kColumn, kAxisCount };
inline constexpr sym::Symbol kFirstVariable = 1 << 28;
inline sym::Expr variable(Axis axis) { return sym::Expr::symbol(kFirstVariable + axis); }
inline bool is_variable(sym::Symbol symbol) { return symbol >= kFirstVariable; }
/// An index that was read from a tensor, or named, is a symbol too: this, plus the number of the element that gives it.
inline constexpr sym::Symbol kFirstGathered = kFirstVariable + kAxisCount;

/// `e` as a sum of products of atoms that vary in the kernel, each with a factor that the host computes.
/// The order puts what outer loops fix first.
std::vector<std::pair<sym::Expr, sym::Expr>> by_variable(const sym::Expr& e);

/// A set of axes.
using Axes = unsigned;
constexpr Axes bit(Axis axis) { return 1U << axis; }
inline constexpr Axes kColumnAxes = bit(kMiddle) | bit(kColumn);

struct Element {
  enum class Kind : std::uint8_t {
    leaf,       // a host scalar, or the generator's seed or offset
    index,      // `position`, as an i64
    load,       // at the offset `position`, where all `conditions` are at least 0
    compute,    // the node's operation on `operands`
    draw,       // element number `position` of the key in `operands`; for torch_cuda, `conditions[0]` is the grid
    gathered,   // its operand as an index into an axis of size `position`, or -1
    named,      // `position`, which is below `conditions[0]` wherever it is used
    choice,     // its first operand where all `conditions` are at least 0, else its second, or NaN or 0
    reduction,  // of its operand
  };
  Kind kind = Kind::leaf;
  graph::NodeId node = 0;
  std::vector<int> operands;
  sym::Expr position;
  std::vector<sym::Expr> conditions;
  /// `operands`, and the `gathered` and `named` elements that its expressions mention.
  std::vector<int> needs;
  Axes varies = 0;
  /// How many row reductions lie in a chain before it.
  int depth = 0;
  /// Whether, on a CPU, every NaN that it can be as an f32 has zeros for its lower half.
  bool short_nans = false;

  bool is_symbol() const { return kind == Kind::gathered || kind == Kind::named; }
};

struct Store {
  graph::NodeId node = 0;
  int element = 0;
  sym::Expr offset;
  segmenter::Level level = segmenter::Level::full;
  bool in_place = false;
  /// Whether a CPU writes it past its caches.
  bool streamed = false;
};

struct Elements {
  /// Operands come first.
  std::vector<Element> list;
  std::vector<Store> stores;
  /// Their product is the size of the space; a reduction's columns are middle * extents[kColumn] + column.
  std::array<sym::Expr, kAxisCount> extents;
  sym::Bounds bounds;
  /// The element counts of the values that are indexed.
  std::vector<sym::Expr> counts;
  /// Whether `middle` is the second axis of a tile, along which some loads are contiguous.
  bool tiled = false;

  const Element& operator[](int id) const { return list[id]; }
  /// How much `e` grows with each step along `axis`. Nothing when that is not the same everywhere.
  std::optional<sym::Expr> stride(const sym::Expr& e, Axis axis) const;
  bool is_tiled_load(int id) const;
  /// Walks back from `roots`, the last element first, and goes on to an element's needs where `visit` says so.
  void walk(const std::vector<int>& roots, const std::function<bool(int)>& visit) const;
  /// Whether anything is loaded or stored along the columns.
  bool streams_memory() const;
};

/// Everything that the stages of lowering share.
struct Context {
  const segmenter::Plan& plan;
  const segmenter::Segment& segment;
  const Slots& slots;
  const Target& target;
  Probe probe;
  Elements elements;
  DType index_type = i32;

  const graph::Node& node(int element) const { return plan.graph[elements[element].node]; }
};

/// Chooses the loop variables, so that as many accesses as can be are contiguous along the column.
Elements find_elements(Context& context);

}  // namespace norn::lower

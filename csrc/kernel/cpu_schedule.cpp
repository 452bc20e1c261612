// Maps launches onto a CPU: a function works through a range of items, with wide vectors along the columns.
#include <algorithm>
#include <bit>

#include "kernel/schedule.h"
#include "random/draw.h"

namespace norn::kernel {
namespace {

using sym::Expr;
using Space = Memory::Space;

constexpr int kPointwiseItem = 4096;
constexpr int kColumnTile = 1024;
constexpr int kTileSide = 8;
constexpr int kBlockHeight = 64, kBlockWidth = 256;
// Short rows go through each pass this many at a time.
constexpr int kRowsTogether = 8;
// Fetching a longer row early pushes this one out of the cache, which pays only under a pass of some cost.
constexpr int kLongRow = 8192, kCostThatHidesFetch = 6;
constexpr int kFewColumns = 8, kShortRow = 64;
constexpr std::int64_t kRowCacheBytes = 896 << 10, kColumnStackBytes = 768 << 10;
// An item sums up to 2^kLongestRun chunks of rows, and a tree of any size has fewer than kAnyDepth levels.
constexpr int kLongestRun = 5, kAnyDepth = 40;

// The pairwise tree over a sequence of leaves, each `width` states wide, kept as a stack of finished subtrees.
class Tree {
 public:
  Tree(const Reducer& reducer, std::int64_t size, Value width, int lanes)
      : reducer_(reducer), stack_(reducer, Space::scratch, size), width_(width), lanes_(lanes) {}

  const StateArray& stack() const { return stack_; }
  // Where leaf number `leaf` must be put. After the last, the result is at 0.
  Value top(Value leaf) const { return popcount(leaf) * width_; }

  void clear(Value leaf) const {
    across([&](Value at) { stack_.store(top(leaf) + at, reducer_.identity(), lanes_); });
  }

  void close(Value leaf, Value leaves) const {
    const Value remaining = select(leaf + 1 == leaves, leaf.like(1), popcount(leaf + 1));
    leaf.builder->loop(leaf.like(0), popcount(leaf) + 1 - remaining, 1, [&](Value merged) {
      const Value upper = top(leaf) - merged * width_, lower = upper - width_;
      across([&](Value at) {
        stack_.store(lower + at, reducer_.combine(stack_.load(lower + at, lanes_), stack_.load(upper + at, lanes_)),
                     lanes_);
      });
    });
  }

 private:
  void across(const std::function<void(Value)>& body) const {
    width_.builder->loop(width_.like(0), width_, lanes_, body);
  }

  Reducer reducer_;
  StateArray stack_;
  Value width_;
  int lanes_;
};

class CpuSchedule : public Schedule {
 public:
  using Schedule::Schedule;

 private:
  int lanes() override {
    if (rows_ != 1 && probe_.at_most(elements_.extents[kColumn], kFewColumns, "whether rows are very short"))
      return kFewColumns;
    // Four registers hide the latency of the random rounds and of a light body. A heavy one would spill, and the
    // logarithm of a draw is a chain so long that it takes eight.
    const int usual = context_.target.vector_bytes;
    if (!has_draws()) return cost() < 100 ? usual : usual / 2;
    const bool takes_logarithm = std::ranges::any_of(elements_.list, [&](const Element& element) {
      const ir::Node& node = context_.plan.graph[element.node];
      return node.op == ir::Op::draw && node.dtype == f32 &&
             random::Draw::unpack(node.value).distribution >= random::Distribution::normal;
    });
    return takes_logarithm && cost() < 80 && elements_.extents[kMiddle] == 1 ? std::min(2 * usual, kShortRow) : usual;
  }

  void for_items(Evaluator& e, const std::function<void(Value)>& body) {
    const auto bound = [&](Special which) {
      return convert(e.builder.pure({Code::special, i64, 1, {}, static_cast<Bits>(which)}), context_.index_type);
    };
    e.builder.loop(bound(Special::first_item), bound(Special::end_item), 1, body);
  }

  // The piece of [0, extent) that is number `piece`.
  static std::pair<Value, Value> span(Evaluator& e, Value piece, const Expr& length, const Expr& extent) {
    const Value first = piece * e.index(length);
    return {first, lesser(first + e.index(length), e.index(extent))};
  }

  Expr work() const { return rows_ * columns_ * cost(); }

  // Asks for the memory of some passes, as it will be `distance` steps along `axis`.
  void prefetch(Evaluator& e, std::span<const Pass> passes, Axis axis, std::int64_t distance) {
    for (const Pass& pass : passes) {
      for (int id : pass.new_loads) e.prefetch(elements_[id].node, elements_[id].position, axis, distance);
      for (const Store& store : pass.stores) {
        if (!store.in_place) e.prefetch(store.node, store.offset, axis, distance);
      }
    }
  }

  void pointwise(const Pass& pass) override {
    const auto e = begin({pass});
    const Expr pieces = sym::ceil_div(columns_, kPointwiseItem);
    for_items(*e, [&](Value item) {
      const auto [row, piece] = rows_ == 1 ? std::pair(e->constant(0), item) : e->divide(item, pieces);
      e->bind(kRow, row);
      e->prepare(pass.roots, bit(kRow));
      const auto [first, end] = span(*e, piece, kPointwiseItem, columns_);
      e->builder.loop(first, end, lanes(), [&](Value column) {
        e->spread_columns(column, lanes());
        sweep(*e, pass);
      });
    });
    launch(*e, rows_ * pieces, work());
  }

  // Transposed operands are turned, square by square, into a block that stays in the cache. Then its rows are swept.
  void tiled(const Pass& pass) override {
    const auto e = begin({pass});
    Builder& builder = e->builder;
    const Expr down = sym::ceil_div(elements_.extents[kMiddle], kBlockHeight);
    const Expr across = sym::ceil_div(elements_.extents[kColumn], kBlockWidth);
    const int pitch = kBlockWidth + 16;
    for_items(*e, [&](Value item) {
      const auto [rest, x] = e->divide(item, across);
      const auto [row, y] = e->divide(rest, down);
      e->bind(kRow, row);
      e->prepare(pass.roots, bit(kRow));
      const auto middles = span(*e, y, kBlockHeight, elements_.extents[kMiddle]);
      const auto columns = span(*e, x, kBlockWidth, elements_.extents[kColumn]);
      const auto offset = [&](Value middle, Value column) {
        return (middle - middles.first) * pitch + (column - columns.first);
      };
      std::vector<Kept> blocks;
      for (int id : tiled_loads()) {
        const Kept& block = blocks.emplace_back(*e, id, Space::scratch, std::int64_t{kBlockHeight} * pitch);
        const Kept tile(*e, id, Space::local, kTileSide * kTileSide);
        builder.loop(columns.first, columns.second, kTileSide, [&](Value column) {
          builder.loop(middles.first, middles.second, kTileSide, [&](Value middle) {
            builder.loop(column, lesser(column + kTileSide, columns.second), 1, [&](Value line) {
              e->bind(kColumn, line);
              e->spread(kMiddle, middle, kTileSide);
              e->prefetch(elements_[id].node, elements_[id].position, kColumn, 2 * kTileSide);
              tile.save((line - column) * kTileSide, kTileSide);
            });
            transpose_tile(*e, tile, kTileSide, block, offset(middle, column), pitch);
          });
        });
      }
      builder.loop(middles.first, middles.second, 1, [&](Value middle) {
        e->bind(kMiddle, middle);
        builder.loop(columns.first, columns.second, lanes(), [&](Value column) {
          e->spread(kColumn, column, lanes());
          for (const Kept& block : blocks) block.restore(offset(middle, column), lanes());
          prefetch(*e, {&pass, 1}, kMiddle, 2);
          sweep(*e, pass);
        });
      });
    });
    launch(*e, rows_ * down * across, work());
  }

  void each(const Expr& count, const Sink& sink) override {
    const auto e = begin();
    for_items(*e, [&](Value item) { sink(*e, item, 1, {}); });
    launch(*e, count, count * 8 * cost());
  }

  bool shares_rows(int passes) override {
    // Shared rows are computed again in each pass, so they must be fewer to be worth it.
    const Expr enough = sym::min(columns_ - 32 * kRowChunk, (passes == 1 ? 64 : 4) - rows_);
    return !probe_.at_most(enough, 0, "whether rows are few and long");
  }

  bool joins_columns(const std::vector<Pass>& passes) override {
    const std::int64_t fitting = kColumnStackBytes / ((kLongestRun + 1) * state_bytes(all_column_reductions(passes)));
    return elements_.extents[kMiddle] == 1 &&
           probe_.at_most(columns_, fitting / 64 * 64, "whether a row's column sums fit the cache");
  }

  // Sweeps the columns [first, end) of the bound row, and gives the states of the pass's row reductions.
  // `visit` does the work at each vector.
  std::vector<State> sweep_row(Evaluator& e, const Pass& pass, Value first, Value end,
                               const std::function<void(Value, const Accumulate&)>& visit) {
    Builder& builder = e.builder;
    const int width = lanes();
    std::vector<Reducer> reducers;
    for (int id : pass.row_reductions) reducers.push_back(reducer(e, id));
    const bool ordered = std::ranges::any_of(reducers, &Reducer::is_ordered);
    // Lanes that no element reaches would add -0, so a short row needs only some of them.
    int sum_lanes = kRowLanes;
    if (ordered && rows_ != 1 && probe_.at_most(columns_, kShortRow, "whether rows are short")) {
      sum_lanes = probe_.at_most(columns_, kFewColumns, "whether rows are very short") ? std::max(width, kFewColumns)
                                                                                       : kShortRow;
    }
    const bool chunked = ordered && sum_lanes == kRowLanes;

    const Value zero = e.constant(0);
    const auto lanes_of = [&](int i) { return reducers[i].is_ordered() ? sum_lanes : width; };
    std::vector<StateArray> sums;
    std::vector<Tree> trees;
    for (int i = 0; i < reducers.size(); ++i) {
      sums.emplace_back(reducers[i], Space::local, lanes_of(i));
      trees.emplace_back(reducers[i], kAnyDepth, e.constant(1), 1);
      if (!chunked || !reducers[i].is_ordered()) sums[i].store(zero, reducers[i].identity(), lanes_of(i));
    }
    const auto folded = [&](int i) {
      return reducers[i].fold(sums[i].load(zero, lanes_of(i)), context_.target.vector_bytes);
    };
    const auto sweep_span = [&](Value from, Value to) {
      builder.loop(from, to, width, [&](Value column) {
        e.spread_columns(column, width);
        visit(column,
              [&](int i, const Update& update) { sums[i].update(column & (lanes_of(i) - width), width, update); });
      });
    };
    const auto for_ordered = [&](const std::function<void(int)>& body) {
      for (int i = 0; i < reducers.size(); ++i) {
        if (reducers[i].is_ordered()) body(i);
      }
    };

    if (chunked) {
      const Value chunks = (end - first + (kRowChunk - 1)) >> std::countr_zero<unsigned>(kRowChunk);
      builder.loop(zero, chunks, 1, [&](Value chunk) {
        for_ordered([&](int i) { sums[i].store(zero, reducers[i].identity(), kRowLanes); });
        sweep_span(first + chunk * kRowChunk, lesser(first + chunk * kRowChunk + kRowChunk, end));
        for_ordered([&](int i) {
          trees[i].stack().store(trees[i].top(chunk), folded(i), 1);
          trees[i].close(chunk, chunks);
        });
      });
    } else {
      sweep_span(first, end);
    }
    std::vector<State> states(reducers.size());
    for (int i = 0; i < reducers.size(); ++i) {
      states[i] = chunked && reducers[i].is_ordered() ? trees[i].stack().load(zero, 1) : folded(i);
    }
    return states;
  }

  // Sums the rows of part number `part` into `trees`. `visit` gets each row, and a way to add at a column's offset.
  using AddAt = std::function<Accumulate(int first_reduction, Value offset)>;
  void sum_rows(Evaluator& e, const std::vector<Tree>& trees, Value part, const Expr& run,
                const std::function<void(Value row, const AddAt&)>& visit) {
    const auto rows = span(e, part, run * kColumnSteps, rows_);
    const Value chunks = (rows.second - rows.first + (kColumnSteps - 1)) >> std::countr_zero<unsigned>(kColumnSteps);
    e.builder.loop(e.constant(0), chunks, 1, [&](Value chunk) {
      for (const Tree& tree : trees) tree.clear(chunk);
      const AddAt add_at = [&](int first_reduction, Value offset) -> Accumulate {
        return [&, first_reduction, offset](int i, const Update& update) {
          const Tree& tree = trees[first_reduction + i];
          tree.stack().update(tree.top(chunk) + offset, lanes(), update);
        };
      };
      const Value first = rows.first + chunk * kColumnSteps;
      e.builder.loop(first, lesser(first + kColumnSteps, rows.second), 1, [&](Value row) {
        e.bind(kRow, row);
        visit(row, add_at);
      });
      for (const Tree& tree : trees) tree.close(chunk, chunks);
    });
  }

  // How many chunks an item sums, so that there are some dozens of items.
  Expr run_length(const Expr& tiles) {
    const Expr wanted = sym::floor_div(sym::ceil_div(rows_, kColumnSteps) * tiles, 32);
    return probe_.power_of_two(sym::min(probe_.log2_ceil(wanted), kLongestRun));
  }

  std::vector<Tree> column_trees(Evaluator& e, const std::vector<int>& reductions, std::int64_t size, Value width) {
    std::vector<Tree> trees;
    trees.reserve(reductions.size());
    for (int id : reductions) trees.emplace_back(reducer(e, id), size, width, lanes());
    return trees;
  }

  void store_partials(Evaluator& e, const std::vector<Tree>& trees, const Partials& partials, Value first,
                      Value width) {
    e.builder.loop(e.constant(0), width, lanes(), [&](Value at) {
      for (int i = 0; i < trees.size(); ++i) {
        StateArray(reducer(e, partials.reductions[i]), partials.addresses[i])
            .store(first + at, trees[i].stack().load(at, lanes()), lanes());
      }
    });
  }

  void sink_trees(Evaluator& e, const std::vector<Tree>& trees, const std::vector<int>& reductions, Value first,
                  Value width, int count, const Sink& sink) {
    e.builder.loop(e.constant(0), width, count, [&](Value at) {
      for (int i = 0; i < trees.size(); ++i)
        e.define(reductions[i], reducer(e, reductions[i]).finish(trees[i].stack().load(at, count)));
      sink(e, first + at, count, {});
    });
  }

  // One row's chain of sums, roots and quotients would leave the processor idle, so several rows go through each pass
  // together, and what depends on the row alone is computed with a lane for each.
  void short_rows(const std::vector<Pass>& passes, const Sink& sink) {
    const auto e = begin(passes);
    RowCache cache(context_, passes);
    cache.place(*e, Space::scratch, std::int64_t{kRowsTogether} * kShortRow);
    const Pass* const busiest = &*std::ranges::max_element(passes, {}, &Pass::cost);
    std::vector<Kept> results;
    for_items(*e, [&](Value item) {
      const auto rows = span(*e, item, kRowsTogether, rows_);
      const auto each_row = [&](const std::vector<Kept>& known, const std::function<void(Value, Value)>& body) {
        e->builder.loop(rows.first, rows.second, 1, [&](Value row) {
          e->bind(kRow, row);
          for (const Kept& kept : known) kept.restore(row - rows.first, 1);
          body(row, row - rows.first);
        });
      };
      for (int p = 0; p < passes.size(); ++p) {
        const Pass& pass = passes[p];
        std::vector<Kept> uniform;
        e->builder.scope([&] {
          e->spread(kRow, rows.first, kRowsTogether);
          for (const Kept& kept : results) kept.restore(e->constant(0), kRowsTogether);
          for (int id : e->frontier(pass.roots, bit(kRow))) {
            if (elements_[id].varies == 0 || elements_[id].depth == 0) continue;
            uniform.emplace_back(*e, id, Space::scratch, kRowsTogether).save(e->constant(0), kRowsTogether);
          }
        });
        const std::size_t done = results.size();
        for (int id : pass.row_reductions) results.emplace_back(*e, id, Space::scratch, kRowsTogether);
        each_row(uniform, [&](Value, Value number) {
          e->prepare(pass.roots, bit(kRow));
          const auto states =
              sweep_row(*e, pass, e->constant(0), e->index(columns_), [&](Value column, const Accumulate& add) {
                if (&pass == busiest) prefetch(*e, passes, kRow, kRowsTogether);
                cache.restore(p, number * kShortRow + column, lanes());
                sweep(*e, pass, add);
                cache.save(p, number * kShortRow + column, lanes());
              });
          for (int i = 0; i < states.size(); ++i)
            results[done + i].store(number, reducer(*e, pass.row_reductions[i]).finish(states[i]));
        });
      }
      each_row(results, [&](Value row, Value) { sink(*e, row, 1, {}); });
    });
    launch(*e, sym::ceil_div(rows_, kRowsTogether), work());
  }

  Partials whole_rows(const std::vector<Pass>& passes, const Sink& sink) override {
    const std::vector<int> reductions = all_column_reductions(passes);
    const bool revisits = passes.size() > 1 && rows_ != 1;
    if (revisits && reductions.empty() && probe_.at_most(columns_, kShortRow, "whether rows are short")) {
      short_rows(passes, sink);
      return {};
    }
    const auto e = begin(passes);
    RowCache cache(context_, passes);
    if (cache.bytes() > 0) {
      const std::int64_t fitting = kRowCacheBytes / cache.bytes() / 64 * 64;
      if (!probe_.at_most(columns_, fitting, "whether a row fits the cache")) cache = {};
      cache.place(*e, Space::scratch, fitting);
    }
    // Only one pass reads the row from memory, so the next row is fetched while the arithmetic is heaviest.
    const Pass* const busiest = &*std::ranges::max_element(passes, {}, &Pass::cost);
    const bool prefetches = revisits && (busiest->cost >= kCostThatHidesFetch ||
                                         probe_.at_most(columns_, kLongRow, "whether rows are long"));
    const auto do_row = [&](Value row, const AddAt& add_at) {
      int column_reductions = 0;
      for (int p = 0; p < passes.size(); ++p) {
        const Pass& pass = passes[p];
        e->prepare(pass.roots, bit(kRow));
        const auto states =
            sweep_row(*e, pass, e->constant(0), e->index(columns_), [&](Value column, const Accumulate& add) {
              if (prefetches && &pass == busiest) prefetch(*e, passes, kRow, 1);
              cache.restore(p, column, lanes());
              sweep(*e, pass, add, add_at ? add_at(column_reductions, column) : Accumulate{});
              cache.save(p, column, lanes());
            });
        define_results(*e, pass.row_reductions, states);
        column_reductions += static_cast<int>(pass.column_reductions.size());
      }
      sink(*e, row, 1, {});
    };

    if (reductions.empty()) {
      for_items(*e, [&](Value row) {
        e->bind(kRow, row);
        do_row(row, {});
      });
      launch(*e, rows_, work());
      return {};
    }
    const Expr run = run_length(1);
    const Partials partials = allocate(reductions, sym::ceil_div(rows_, run * kColumnSteps), padded_columns());
    const Value width = e->index(partials.kept);
    const auto trees = column_trees(*e, reductions, kColumnStackBytes / state_bytes(reductions), width);
    for_items(*e, [&](Value part) {
      sum_rows(*e, trees, part, run, do_row);
      store_partials(*e, trees, partials, part * width, width);
    });
    launch(*e, partials.parts, work());
    return partials;
  }

  Partials row_parts(const Pass& pass) override {
    const Expr length = kRowChunk * probe_.power_of_two(sym::max(probe_.log2_ceil(columns_) - 20, 4));
    const Partials partials = allocate(pass.row_reductions, sym::ceil_div(columns_, length), rows_);
    const auto e = begin({pass});
    for_items(*e, [&](Value item) {
      const auto [row, part] = e->divide(item, partials.parts);
      e->bind(kRow, row);
      e->prepare(pass.roots, bit(kRow));
      const auto [first, end] = span(*e, part, length, columns_);
      const auto states = sweep_row(*e, pass, first, end, [&](Value, const Accumulate& add) { sweep(*e, pass, add); });
      for (int i = 0; i < states.size(); ++i) {
        StateArray(reducer(*e, pass.row_reductions[i]), partials.addresses[i])
            .store(part * e->index(rows_) + row, states[i], 1);
      }
    });
    launch(*e, rows_ * partials.parts, work());
    return partials;
  }

  // The widest tile, a power of two, for which `depth` levels of each tree fit the scratch memory.
  int tile_width(const std::vector<int>& reductions, int depth, int widest) {
    const auto fitting =
        static_cast<std::uint64_t>(kColumnStackBytes / (std::int64_t{depth} * state_bytes(reductions)));
    return std::min(widest, static_cast<int>(std::bit_floor(fitting)));
  }

  Partials columns(const Pass& pass, const Sink& sink) override {
    const std::vector<int>& reductions = pass.column_reductions;
    const int tile = tile_width(reductions, kLongestRun + 1, kColumnTile);
    const Expr across = sym::ceil_div(elements_.extents[kColumn], tile), tiles = elements_.extents[kMiddle] * across;
    const bool direct = probe_.at_most(rows_, 8 * kColumnSteps, "whether a column sum has few rows");
    const Expr run = direct ? 8 : run_length(tiles), parts = direct ? 1 : sym::ceil_div(rows_, run * kColumnSteps);
    const Partials partials =
        allocate(direct ? std::vector<int>{} : reductions, parts, elements_.extents[kMiddle] * padded_columns());

    const auto e = begin({pass});
    for_items(*e, [&](Value item) {
      const auto [part, rest] = e->divide(item, tiles);
      const auto [middle, x] = e->divide(rest, across);
      const auto columns = span(*e, x, tile, padded_columns());
      const Value width = columns.second - columns.first;
      const auto trees = column_trees(*e, reductions, std::int64_t{kLongestRun + 1} * tile, width);
      e->bind(kMiddle, middle);
      sum_rows(*e, trees, part, run, [&](Value, const AddAt& add_at) {
        e->prepare(pass.roots, bit(kRow) | bit(kMiddle));
        e->builder.loop(e->constant(0), width, lanes(), [&](Value offset) {
          e->spread(kColumn, columns.first + offset, lanes());
          sweep(*e, pass, {}, add_at(0, offset));
        });
      });
      const Value first = middle * e->index(padded_columns()) + columns.first;
      if (direct) {
        sink_trees(*e, trees, reductions, first, width, lanes(), sink);
      } else {
        store_partials(*e, trees, partials, part * e->index(partials.kept) + first, width);
      }
    });
    launch(*e, parts * tiles, work());
    return partials;
  }

  void finish(const Partials& partials, int count, const Sink& sink) override {
    const int tile = count == 1 ? 1 : std::max(count, tile_width(partials.reductions, kAnyDepth, 256));
    const auto e = begin();
    for_items(*e, [&](Value item) {
      const auto kept = span(*e, item, tile, partials.kept);
      const Value width = tile == 1 ? e->constant(1) : kept.second - kept.first, parts = e->index(partials.parts);
      std::vector<Tree> trees;
      for (int i = 0; i < partials.reductions.size(); ++i) {
        const Reducer own = reducer(*e, partials.reductions[i]);
        const Tree& tree = trees.emplace_back(own, std::int64_t{kAnyDepth} * tile, width, count);
        const StateArray source(own, partials.addresses[i]);
        e->builder.loop(e->constant(0), parts, 1, [&](Value part) {
          e->builder.loop(e->constant(0), width, count, [&](Value at) {
            tree.stack().store(tree.top(part) + at,
                               source.load(part * e->index(partials.kept) + kept.first + at, count), count);
          });
          tree.close(part, parts);
        });
      }
      sink_trees(*e, trees, partials.reductions, kept.first, width, count, sink);
    });
    launch(*e, sym::ceil_div(partials.kept, tile), partials.parts * partials.kept * 4);
  }
};

}  // namespace

std::unique_ptr<Schedule> cpu_schedule(Context& context) { return std::make_unique<CpuSchedule>(context); }

}  // namespace norn::kernel

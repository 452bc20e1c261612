// Maps launches onto a GPU: a thread holds a few neighbouring columns, and a warp one chunk of a row.
#include <algorithm>

#include "backend/cuda/schedules/schedules.h"
#include "backend/cuda/schedules/threads.h"
#include "lower/schedule.h"

namespace norn::cuda {

using namespace lower;
namespace {

using sym::Expr;
using Space = Memory::Space;

constexpr int kLanes = kRowLanes / 32;
constexpr int kLogSmallBlock = 7, kSmallBlock = 1 << kLogSmallBlock;
// A loop is unrolled to have many loads in flight. A body that costs this much hides them by itself.
constexpr int kMostUnrolled = 30;
// Beyond this much unrolled code NVRTC takes seconds. Arrays then go to local memory, which so long a body hides.
constexpr int kMostUnrolledCode = 1200;
// The bytes of a row that a thread may hold in registers, in a block of kBlock threads.
constexpr int kRegisterBytes = 640;
// The partials that a finishing thread loads at once.
constexpr int kFinishLeaf = 8;
constexpr int kMostEarlyLoads = 3;
// The most shared memory that a block takes to combine column sums.
constexpr int kFoldBytes = 32 << 10;

class CudaSchedule : public Schedule {
 public:
  using Schedule::Schedule;

 private:
  // The threads that share a row, or a part of one.
  struct Team {
    // It is 2^log_threads threads of one warp, or else a block of `warps` warps.
    Expr log_threads = 5;
    std::optional<Expr> warps;
    int steps = kRowSteps;
    // Each warp takes 2^log_run chunks, in a tree of this depth; 0 for a row that stays in registers.
    Expr log_run = 0;
    int depth = 0;
    int max_threads = kSmallBlock;
  };

  int lanes() override { return kLanes; }

  bool can_unroll(int count) const {
    const auto accesses =
        std::ranges::count(elements_.list, Element::Kind::load, &Element::kind) + std::ssize(elements_.stores);
    return count * (cost() + 4 * accesses) <= kMostUnrolledCode;
  }

  std::vector<Reducer> reducers(Evaluator& e, const std::vector<int>& reductions) const {
    std::vector<Reducer> all;
    all.reserve(reductions.size());
    for (int id : reductions) all.push_back(reducer(e, id));
    return all;
  }

  void pointwise(const Pass& pass) override {
    // A thread moves 16 bytes of the widest tensor, if that takes no more than eight lanes.
    int widest = 2;
    for (int id = 0; id < elements_.list.size(); ++id) {
      const bool streams = elements_[id].kind == Element::Kind::load && elements_[id].varies & bit(kColumn);
      if (streams) widest = std::max(widest, byte_width(context_.node(id).dtype));
    }
    for (const Store& store : pass.stores) widest = std::max(widest, byte_width(context_.plan.graph[store.node].dtype));
    const int width = widest == 2 && cost() < 200 ? 8 : kLanes;
    const Expr vectors = sym::ceil_div(columns_, width);
    const auto e = begin({pass});
    // Draws have a key to prepare, which several vectors can share.
    const int count = has_draws() && cost() < 200 ? 16 / width : 1;
    const Value first =
        special(*e, Special::block) * (std::int64_t{count} * kSmallBlock) + special(*e, Special::thread);
    const auto each_vector = [&](const std::function<void(Value)>& body) {
      unrolled(*e, count, [&](Value i) {
        const Value number = first + i * kSmallBlock, last = e->index(rows_ * vectors - 1);
        const auto [row, vector] =
            rows_ == 1 ? std::pair(e->constant(0), number) : e->divide(lesser(number, last), vectors);
        e->bind(kRow, row);
        e->spread_columns(vector * width, width, number <= last);
        body(i * width);
      });
    };
    // The loads of all vectors go first, so that they are in flight together.
    std::vector<Kept> loads;
    for (int id : pass.new_loads) {
      const bool streams = elements_[id].needs.empty() && (elements_[id].varies & bit(kRow) || rows_ == 1);
      if (streams && count > 1 && loads.size() < kMostEarlyLoads)
        loads.emplace_back(*e, id, Space::local, count * width);
    }
    each_vector([&](Value at) {
      for (const Kept& load : loads) load.save(at, width);
    });
    each_vector([&](Value at) {
      for (const Kept& load : loads) load.restore(at, width);
      sweep(*e, pass);
    });
    launch(*e, sym::ceil_div(rows_ * vectors, count * kSmallBlock), kSmallBlock, kSmallBlock);
  }

  // Each thread transposes a square in its registers, and a warp covers whole sectors in both directions.
  void tiled(const Pass& pass) override {
    constexpr int kSide = 16 * kLanes;
    const Expr down = sym::ceil_div(elements_.extents[kMiddle], kSide),
               across = sym::ceil_div(elements_.extents[kColumn], kSide);
    const auto e = begin({pass});
    const auto [rest, x] = e->divide(special(*e, Special::block), across);
    const auto [row, y] = e->divide(rest, down);
    const Value thread = special(*e, Special::thread);
    e->bind(kRow, row);
    e->prepare(pass.roots, bit(kRow));
    const Value first[] = {{},
                           y * kSide + ((thread >> 3 & 3) + (thread >> 6) * 4) * kLanes,
                           x * kSide + ((thread & 7) + (thread >> 5 & 1) * 8) * kLanes};
    const auto each_line = [&](Axis along, Axis other, const std::function<void(Value)>& body) {
      unrolled(
          *e, kLanes,
          [&](Value line) {
            const Value position = first[other] + line, last = e->index(elements_.extents[other] - 1);
            e->bind(other, lesser(position, last));
            e->spread(along, first[along], kLanes,
                      (position <= last) & (first[along] < e->index(elements_.extents[along])));
            body(line * kLanes);
          },
          can_unroll(kLanes));
    };
    std::vector<Kept> tiles;
    for (int id : tiled_loads()) {
      const Kept& tile = tiles.emplace_back(*e, id, Space::local, kLanes * kLanes);
      each_line(kMiddle, kColumn, [&](Value at) { tile.save(at, kLanes); });
      transpose_tile(*e, tile, kLanes, tile, e->constant(0), kLanes);
    }
    each_line(kColumn, kMiddle, [&](Value at) {
      for (const Kept& tile : tiles) tile.restore(at, kLanes);
      sweep(*e, pass);
    });
    launch(*e, rows_ * down * across, kBlock, kBlock);
  }

  void each(const Expr& count, const Sink& sink) override {
    const auto e = begin();
    const Value thread = special(*e, Special::block) * kBlock + special(*e, Special::thread);
    e->builder.when(thread < e->index(count), [&] { sink(*e, thread, 1, {}); });
    launch(*e, sym::ceil_div(count, kBlock), kBlock, kBlock);
  }

  bool shares_rows(int passes) override {
    const Expr enough = sym::min(columns_ - 16 * kRowChunk, (passes == 1 ? 512 : 64) - rows_);
    return !probe_.at_most(enough, 0, "whether rows are few and long");
  }

  bool rows_within(int length) { return probe_.at_most(columns_, length, "the class of the rows' length"); }

  // The team that holds a whole row in registers, with `bytes` for each column.
  std::optional<Team> resident_team(int bytes) {
    Team team;
    team.steps = 1;
    while (team.steps < kRowSteps && !rows_within(team.steps * kRowLanes)) team.steps *= 2;
    if (bytes * team.steps * kLanes > kRegisterBytes) return std::nullopt;
    if (team.steps == 1) team.log_threads = probe_.log2_ceil(sym::ceil_div(columns_, kLanes));
    if (team.steps < kRowSteps || rows_within(kRowChunk)) return team;
    team.warps = sym::ceil_div(columns_, kRowChunk);
    team.max_threads = rows_within(8 * kRowChunk) ? kBlock : 2 * kBlock;
    if (team.max_threads == kBlock || (bytes <= 8 && rows_within(16 * kRowChunk))) return team;
    return std::nullopt;
  }

  // A block whose warps each stream through a run of chunks, of which `wanted` would do.
  Team streaming_team(const Expr& wanted) {
    Team team{.log_run = probe_.log2_ceil(wanted), .depth = tree_depth(wanted), .max_threads = kBlock};
    team.warps = sym::min(sym::ceil_div(columns_, kRowChunk * probe_.power_of_two(team.log_run)), kBlock / 32);
    return team;
  }

  int tree_depth(const Expr& leaves) {
    return probe_.at_most(leaves, 64, "the depth of a thread's tree of sums") ? 6 : 30;
  }

  bool joins_columns(const std::vector<Pass>& passes) override {
    const std::optional<Team> team =
        resident_team(RowCache(context_, passes).bytes() + state_bytes(all_column_reductions(passes)));
    return elements_.extents[kMiddle] == 1 && team && team->max_threads <= kBlock;
  }

  // Sweeps the team's part of the bound row, and gives each thread the states of the pass's row reductions.
  // `visit` does the work at each of a thread's vectors, given its offset among them.
  std::vector<State> sweep_row(Evaluator& e, const Pass& pass, const Team& team, Value part, Value active,
                               const std::function<void(Value, const Accumulate&)>& visit) {
    const std::vector<Reducer> all = reducers(e, pass.row_reductions);
    const Value zero = e.constant(0), thread = special(e, Special::thread);
    const Value lane = thread & ((zero.like(1) << e.index(team.log_threads)) - 1), warp = thread >> 5;
    const auto sweep_chunk = [&](Value chunk) {
      std::vector<StateArray> sums;
      for (const Reducer& own : all) sums.emplace_back(own, Space::local, kLanes).store(zero, own.identity(), kLanes);
      unrolled(
          e, team.steps,
          [&](Value step) {
            const Value column = chunk * kRowChunk + lane * kLanes + step * kRowLanes;
            e.spread_columns(column, kLanes, both(active, column < e.index(columns_)));
            visit(step * kLanes, [&](int i, const Update& update) { sums[i].update(zero, kLanes, update); });
          },
          team.depth == 0 ? can_unroll(team.steps) : cost() < kMostUnrolled);
      std::vector<State> states(all.size());
      for (int i = 0; i < all.size(); ++i)
        states[i] = fold_warp(e, all[i], all[i].fold(sums[i].load(zero, kLanes), 16), team.log_threads);
      return states;
    };
    if (!team.warps) return sweep_chunk(zero);

    const Value warps = e.index(*team.warps), first = (part * warps + warp) << e.index(team.log_run);
    const Value count =
        lesser(e.index(sym::ceil_div(columns_, kRowChunk)) - first, zero.like(1) << e.index(team.log_run));
    std::vector<State> states =
        team.depth == 0 ? sweep_chunk(first)
                        : fold_leaves(e, all, count, team.depth, [&](Value i) { return sweep_chunk(first + i); });
    if (all.empty()) return states;
    std::vector<StateArray> shared;
    for (int i = 0; i < all.size(); ++i)
      shared.emplace_back(all[i], Space::shared, 16).store(warp, states[i], 1, lane == 0);
    barrier(e.builder);
    for (int i = 0; i < all.size(); ++i) {
      const Value present = (lane & 15) < warps;
      states[i] = fold_warp(e, all[i], select(present, shared[i].load(lane & 15, 1, present), all[i].identity()), 4);
    }
    return states;
  }

  // Combines the column sums of a block's teams, and stores them as the block's part.
  void store_column_sums(Evaluator& e, const Team& team, const Expr& log_teams, const std::vector<StateArray>& sums,
                         const Partials& partials) {
    // Several vectors share one loop, since a loop for each takes NVRTC long.
    int together = team.warps ? 1 : team.steps;
    while (together > 1 && together * kSmallBlock * kLanes * state_bytes(partials.reductions) > kFoldBytes)
      together /= 2;
    BlockFolder folder(e, kLanes, team.log_threads, log_teams, kSmallBlock, together);
    const Value thread = special(e, Special::thread), first = special(e, Special::block) * e.index(partials.kept);
    const Value in_first_team = team.warps ? Value{} : thread >> e.index(team.log_threads) == 0;
    unrolled(e, team.steps / together, [&](Value group) {
      for (int i = 0; i < sums.size(); ++i) {
        const Reducer own = reducer(e, partials.reductions[i]);
        const BlockFolder::Vectors held = [&](Value n) {
          return sums[i].load((group * together + n) * kLanes, kLanes);
        };
        const BlockFolder::Vectors totals = team.warps ? held : folder.fold(own, held);
        const auto store = [&](Value n) {
          const Value column = (thread >> 5) * kRowChunk + (thread & 31) * kLanes + (group * together + n) * kRowLanes;
          StateArray(own, partials.addresses[i])
              .store(first + column, totals(n), kLanes, both(in_first_team, column < e.index(columns_)));
        };
        unrolled(e, together, store, together == 1);
      }
    });
  }

  Partials whole_rows(const std::vector<Pass>& passes, const Sink& sink) override {
    const std::vector<int> reductions = all_column_reductions(passes);
    RowCache cache(context_, passes);
    std::optional<Team> resident = resident_team(cache.bytes() + state_bytes(reductions));
    if (!resident) {
      cache = {};
      resident = resident_team(0);
    }
    const Team team = resident ? *resident : streaming_team(sym::ceil_div(columns_, kRowChunk * kBlock / 32));

    // A team takes one row, or with column reductions one chunk of rows. Few chunks are spread over many blocks.
    const Expr jobs = reductions.empty() ? rows_ : sym::ceil_div(rows_, kColumnSteps);
    const Expr log_block = reductions.empty()
                               ? kLogSmallBlock
                               : sym::min(sym::max(probe_.log2_ceil(jobs) + team.log_threads - 8, 5), kLogSmallBlock);
    const Expr log_teams = team.warps ? 0 : log_block - team.log_threads;
    const Expr blocks = sym::ceil_div(jobs, probe_.power_of_two(log_teams));
    const Partials partials = allocate(reductions, blocks, padded_columns());

    const auto e = begin(passes);
    cache.place(*e, Space::local, std::int64_t{team.steps} * kLanes);
    const Value block = special(*e, Special::block), thread = special(*e, Special::thread);
    const Value team_in_block = team.warps ? e->constant(0) : thread >> e->index(team.log_threads);
    const Value member = thread - (team_in_block << e->index(team.log_threads));
    const Value job = (block << e->index(log_teams)) + team_in_block;
    const std::vector<Reducer> all = reducers(*e, reductions);
    std::vector<StateArray> sums;
    for (const Reducer& own : all) {
      sums.emplace_back(own, Space::local, team.steps * kLanes)
          .store(e->constant(0), own.identity(), team.steps * kLanes);
    }
    const auto do_row = [&](Value number) {
      // Threads past the last row still take part in exchanges and barriers.
      const Value active = number < e->index(rows_), row = lesser(number, e->index(rows_ - 1));
      e->bind(kRow, row);
      int done = 0;
      for (int p = 0; p < passes.size(); ++p) {
        const Pass& pass = passes[p];
        e->prepare(pass.roots, bit(kRow));
        const auto states = sweep_row(*e, pass, team, e->constant(0), active, [&](Value at, const Accumulate& add) {
          cache.restore(p, at, kLanes);
          sweep(*e, pass, add, [&](int i, const Update& update) { sums[done + i].update(at, kLanes, update); });
          cache.save(p, at, kLanes);
        });
        define_results(*e, pass.row_reductions, states);
        done += static_cast<int>(pass.column_reductions.size());
      }
      const bool updates_row = std::ranges::any_of(
          elements_.stores, [](const Store& s) { return s.in_place && s.level == segmenter::Level::row; });
      if (updates_row || (team.warps && !reductions.empty())) barrier(e->builder);
      e->builder.when(active & (member == 0), [&] { sink(*e, row, 1, {}); });
    };

    if (reductions.empty()) {
      do_row(job);
    } else {
      unrolled(*e, kColumnSteps, [&](Value i) { do_row(job * kColumnSteps + i); }, false);
      store_column_sums(*e, team, log_teams, sums, partials);
    }
    launch(*e, blocks, team.warps ? 32 * *team.warps : probe_.power_of_two(log_block), team.max_threads);
    return partials;
  }

  Partials row_parts(const Pass& pass) override {
    // Some thousands of blocks even out the load.
    const Expr chunks = sym::ceil_div(columns_, kRowChunk);
    const Team team = streaming_team(sym::min(sym::floor_div(rows_ * chunks, 8 * 8192), chunks));
    const Expr parts = sym::ceil_div(chunks, *team.warps * probe_.power_of_two(team.log_run));
    const Partials partials = allocate(pass.row_reductions, parts, rows_);
    const auto e = begin({pass});
    const auto [row, part] = e->divide(special(*e, Special::block), parts);
    e->bind(kRow, row);
    e->prepare(pass.roots, bit(kRow));
    const auto states =
        sweep_row(*e, pass, team, part, {}, [&](Value, const Accumulate& add) { sweep(*e, pass, add); });
    for (int i = 0; i < states.size(); ++i) {
      StateArray(reducer(*e, pass.row_reductions[i]), partials.addresses[i])
          .store(part * e->index(rows_) + row, states[i], 1, special(*e, Special::thread) == 0);
    }
    launch(*e, rows_ * parts, 32 * *team.warps, team.max_threads);
    return partials;
  }

  // A block that is at least 2^`log_width` threads wide where there is that much to keep, and no higher than `leaves`.
  struct Grid {
    Expr log_x, log_y, tiles;
    Value part, x, y, active;
  };
  Grid grid(Evaluator& e, const Expr& kept, int log_width, const Expr& leaves) {
    Grid g{.log_y = sym::min(probe_.log2_ceil(leaves), kLogBlock - sym::min(probe_.log2_ceil(kept), log_width))};
    g.log_x = kLogBlock - g.log_y;
    g.tiles = sym::ceil_div(kept, probe_.power_of_two(g.log_x));
    const auto [part, tile] = e.divide(special(e, Special::block), g.tiles);
    const Value thread = special(e, Special::thread);
    g.part = part;
    g.y = thread >> e.index(g.log_x);
    g.x = ((tile - g.y) << e.index(g.log_x)) + thread;
    g.active = g.x < e.index(kept);
    return g;
  }

  Partials columns(const Pass& pass, const Sink& sink) override {
    const std::vector<int>& reductions = pass.column_reductions;
    const Expr chunks = sym::ceil_div(rows_, kColumnSteps), across = sym::ceil_div(elements_.extents[kColumn], kLanes);
    const bool direct = probe_.at_most(rows_, 8 * kColumnSteps, "whether a column sum has few rows");
    const auto e = begin({pass});
    const Grid g = grid(*e, elements_.extents[kMiddle] * across, 5, chunks);
    const Expr parts = direct ? 1 : sym::ceil_div(chunks, probe_.power_of_two(g.log_y));
    const Partials partials =
        allocate(direct ? std::vector<int>{} : reductions, parts, elements_.extents[kMiddle] * padded_columns());

    const auto [middle, vector] =
        elements_.extents[kMiddle] == 1 ? std::pair(e->constant(0), g.x) : e->divide(g.x, across);
    e->bind(kMiddle, middle);
    e->spread(kColumn, vector * kLanes, kLanes, g.active);
    e->prepare(pass.roots, kColumnAxes);
    const std::vector<Reducer> all = reducers(*e, reductions);
    const Value zero = e->constant(0), first = ((g.part << e->index(g.log_y)) + g.y) * kColumnSteps;
    std::vector<StateArray> sums;
    for (const Reducer& own : all) sums.emplace_back(own, Space::local, kLanes).store(zero, own.identity(), kLanes);
    unrolled(
        *e, kColumnSteps,
        [&](Value i) {
          e->bind(kRow, lesser(first + i, e->index(rows_ - 1)));
          e->spread(kColumn, vector * kLanes, kLanes, g.active & (first + i < e->index(rows_)));
          sweep(*e, pass, {}, [&](int r, const Update& update) { sums[r].update(zero, kLanes, update); });
        },
        cost() < kMostUnrolled);

    BlockFolder folder(*e, kLanes, g.log_x, g.log_y);
    for (int i = 0; i < all.size(); ++i) {
      const State total = folder.fold(all[i], sums[i].load(zero, kLanes));
      if (direct) {
        e->define(reductions[i], all[i].finish(total));
      } else {
        StateArray(all[i], partials.addresses[i])
            .store(g.part * e->index(partials.kept) + g.x * kLanes, total, kLanes, g.active & (g.y == 0));
      }
    }
    if (direct) e->builder.when(g.active & (g.y == 0), [&] { sink(*e, g.x * kLanes, kLanes, {}); });
    launch(*e, parts * g.tiles, kBlock, kBlock);
    return partials;
  }

  void finish(const Partials& partials, int, const Sink& sink) override {
    const bool count_along_rows = elements_[partials.reductions[0]].varies != bit(kRow);
    const auto e = begin();
    const Expr leaves = sym::ceil_div(partials.parts, kFinishLeaf);
    const Grid g = grid(*e, partials.kept, 3, leaves);
    const Expr log_run = probe_.log2_ceil(leaves) - g.log_y;
    // A block is 32 high once there are leaves for that, and a part is at least 16 rows or 2048 columns.
    const int depth = tree_depth(
        sym::ceil_div(count_along_rows ? rows_ : sym::ceil_div(columns_, kRowLanes), 32 * kFinishLeaf * kColumnSteps));
    const std::vector<Reducer> all = reducers(*e, partials.reductions);
    const Value first = g.y << e->index(log_run);
    const Value count = lesser(e->index(leaves) - first, first.like(1) << e->index(log_run));
    const auto totals = fold_leaves(*e, all, count, depth, [&](Value leaf) {
      std::vector<State> states;
      for (int i = 0; i < all.size(); ++i) {
        const StateArray source(all[i], partials.addresses[i]);
        std::vector<State> level(kFinishLeaf);
        for (int j = 0; j < kFinishLeaf; ++j) {
          const Value part = (first + leaf) * kFinishLeaf + j, present = g.active & (part < e->index(partials.parts));
          level[j] = select(present, source.load(part * e->index(partials.kept) + g.x, 1, present), all[i].identity());
        }
        for (int distance = 1; distance < kFinishLeaf; distance *= 2) {
          for (int j = 0; j < kFinishLeaf; j += 2 * distance) level[j] = all[i].combine(level[j], level[j + distance]);
        }
        states.push_back(level[0]);
      }
      return states;
    });
    BlockFolder folder(*e, 1, g.log_x, g.log_y);
    for (int i = 0; i < all.size(); ++i)
      e->define(partials.reductions[i], all[i].finish(folder.fold(all[i], totals[i])));
    e->builder.when(g.active & (g.y == 0), [&] { sink(*e, g.x, 1, {}); });
    launch(*e, g.tiles, kBlock, kBlock);
    probe_.variant.launches.back().function.few_blocks = true;
  }
};

}  // namespace

Variant schedule(const Request& request, const Target& target) {
  return lower_segment(request, target, [](Context& context) -> std::unique_ptr<Schedule> {
    return std::make_unique<CudaSchedule>(context);
  });
}

}  // namespace norn::cuda

// The part of scheduling that both back ends share.
#include "lower/schedule.h"

#include <algorithm>

#include "graph/evaluate.h"
#include "lower/divisions.h"

namespace norn::lower {
namespace {

using segmenter::Level;
using sym::Expr;
using Kind = Element::Kind;

// Indices below this fit an i32, with room for the lanes and chunks that overshoot an end.
constexpr std::int64_t kMostForNarrowIndex = 1 << 30;
constexpr int kMostTiledLoads = 4;

bool is_worth_keeping(const Context& context, int id) {
  const Element& element = context.elements[id];
  const auto is_cast = [&](int own) {
    return context.elements[own].kind == Kind::compute && context.node(own).op == graph::Op::cast;
  };
  // One cast is cheap, but the value that comes back from a half has been rounded as well.
  if (is_cast(id)) return is_cast(element.operands[0]);
  // A CPU finds the row in its cache, and a GPU finds there only what every row reads.
  if (element.kind == Kind::load)
    return context.target.cuda && (element.varies & bit(kRow) || context.elements.extents[kRow] == 1);
  return element.kind != Kind::index;
}

void find_roots(const Elements& elements, Pass& pass) {
  pass.roots.clear();
  for (int id : pass.row_reductions) pass.roots.push_back(elements[id].operands[0]);
  for (int id : pass.column_reductions) pass.roots.push_back(elements[id].operands[0]);
  for (const Store& store : pass.stores) pass.roots.push_back(store.element);
}

}  // namespace

RowCache::RowCache(const Context& context, const std::vector<Pass>& passes) {
  const Elements& elements = context.elements;
  std::vector<int> computed_in(elements.list.size(), -1);
  for (int pass = 0; pass < passes.size(); ++pass) {
    elements.walk(passes[pass].roots, [&](int id) {
      if (!(elements[id].varies & bit(kColumn))) return false;
      if (computed_in[id] < 0) computed_in[id] = pass;
      if (computed_in[id] == pass || !is_worth_keeping(context, id)) return true;
      if (!entries_.contains(id))
        bytes_ += elements[id].is_symbol() ? 8 : std::max(4, byte_width(context.node(id).dtype));
      entries_.try_emplace(id, Entry{computed_in[id]}).first->second.restored_in.push_back(pass);
      return false;
    });
  }
}

void RowCache::place(Evaluator& evaluator, Memory::Space space, std::int64_t size) {
  for (auto& [id, entry] : entries_) entry.kept.emplace(evaluator, id, space, size);
}

bool RowCache::restores(int pass, int element) const {
  return entries_.contains(element) && std::ranges::count(entries_.at(element).restored_in, pass) > 0;
}

void RowCache::restore(int pass, Value offset, int lanes) const {
  for (const auto& [id, entry] : entries_) {
    if (restores(pass, id)) entry.kept->restore(offset, lanes);
  }
}

void RowCache::save(int pass, Value offset, int lanes) const {
  for (const auto& [id, entry] : entries_) {
    if (entry.saved_in == pass) entry.kept->save(offset, lanes);
  }
}

void transpose_tile(Evaluator& evaluator, const Kept& tile, int side, const Kept& target, Value first, int pitch) {
  std::vector<Value> lines(side);
  for (int i = 0; i < side; ++i) lines[i] = tile.load(evaluator.constant(std::int64_t{i} * side), side);
  lines = transpose(lines);
  for (int i = 0; i < side; ++i) target.store(first + std::int64_t{i} * pitch, lines[i]);
}

std::vector<int> all_column_reductions(const std::vector<Pass>& passes) {
  std::vector<int> all;
  for (const Pass& pass : passes) all.insert(all.end(), pass.column_reductions.begin(), pass.column_reductions.end());
  return all;
}

Schedule::Schedule(Context& context)
    : context_(context),
      elements_(context.elements),
      probe_(context.probe),
      rows_(elements_.extents[kRow]),
      columns_(elements_.extents[kMiddle] * elements_.extents[kColumn]) {}

void Schedule::find_new_work(Pass& pass, std::vector<bool>& seen) const {
  elements_.walk(pass.roots, [&](int id) {
    if (seen[id] || !(elements_[id].varies & bit(kColumn))) return false;
    seen[id] = true;
    pass.cost += info(context_.node(id).op).cost;
    if (elements_[id].kind == Kind::load) pass.new_loads.push_back(id);
    return true;
  });
}

std::vector<Pass> Schedule::find_passes() const {
  std::vector<Pass> passes(1);
  const auto pass = [&](int element) -> Pass& {
    passes.resize(std::max<std::size_t>(passes.size(), elements_[element].depth + 1));
    return passes[elements_[element].depth];
  };
  for (int id = 0; id < elements_.list.size(); ++id) {
    if (elements_[id].kind != Kind::reduction) continue;
    Pass& own = pass(elements_[id].operands[0]);
    (elements_[id].varies == bit(kRow) ? own.row_reductions : own.column_reductions).push_back(id);
  }
  for (const Store& store : elements_.stores) {
    if (store.level != Level::full) continue;
    Pass& own = pass(store.element);
    if (!store.in_place) own.stores.push_back(store);
  }
  // An update waits until no pass needs the old value.
  for (const Store& store : elements_.stores) {
    if (store.level == Level::full && store.in_place) passes.back().stores.push_back(store);
  }
  std::vector<bool> seen(elements_.list.size());
  for (Pass& own : passes) {
    find_roots(elements_, own);
    find_new_work(own, seen);
  }
  return passes;
}

void Schedule::run() {
  if (probe_.at_most(rows_ * columns_, 0, "whether there are no elements")) return run_empty();
  const std::vector<Pass> passes = find_passes();
  if (!context_.segment.split) return elements_.tiled ? tiled(passes[0]) : pointwise(passes[0]);

  const bool reduces_rows = std::ranges::any_of(passes, [](const Pass& pass) { return !pass.row_reductions.empty(); });
  const bool fits_one_launch = all_column_reductions(passes).empty() ? !shares_rows(static_cast<int>(passes.size()))
                                                                     : reduces_rows && joins_columns(passes);
  if (!fits_one_launch) return run_in_stages(passes);
  const Partials partials = whole_rows(passes, row_sink({}, true));
  if (!partials.reductions.empty()) finish(partials, lanes(), column_sink());
}

// Row reductions leave their results in memory, and the launches after them compute their operands again.
void Schedule::run_in_stages(const std::vector<Pass>& passes) {
  Pass last{.column_reductions = all_column_reductions(passes)};
  std::vector<Pass> reducing;
  std::vector<int> results;
  for (Pass pass : passes) {
    if (pass.row_reductions.empty() || !last.column_reductions.empty()) {
      last.stores.insert(last.stores.end(), pass.stores.begin(), pass.stores.end());
      pass.stores.clear();
    }
    pass.column_reductions.clear();
    find_roots(elements_, pass);
    if (pass.row_reductions.empty()) continue;
    results.insert(results.end(), pass.row_reductions.begin(), pass.row_reductions.end());
    reducing.push_back(std::move(pass));
  }
  find_roots(elements_, last);
  std::vector<bool> seen(elements_.list.size());
  find_new_work(last, seen);

  const bool ends_with_rows = last.roots.empty();
  if (!reducing.empty() && !shares_rows(static_cast<int>(passes.size()))) {
    whole_rows(reducing, row_sink(results, false));
  } else {
    for (const Pass& pass : reducing) {
      const bool is_last = ends_with_rows && &pass == &reducing.back();
      const Partials partials = row_parts(pass);
      finish(partials, 1, row_sink(is_last ? std::vector<int>{} : pass.row_reductions, is_last));
    }
  }
  if (ends_with_rows) return;
  if (last.column_reductions.empty()) {
    row_parts(last);
  } else if (const Partials partials = columns(last, column_sink()); !partials.reductions.empty()) {
    finish(partials, lanes(), column_sink());
  }
  if (stores_level(Level::row)) each(rows_, row_sink({}, true));
}

// Over nothing a product is 1, and every other reduction that the builder allows there is 0.
void Schedule::run_empty() {
  for (const Level level : {Level::row, Level::column}) {
    const Expr& count = level == Level::row ? rows_ : columns_;
    if (!stores_level(level) || probe_.at_most(count, 0, "whether a result is empty")) continue;
    each(count, [&](Evaluator& evaluator, Value position, int, Value active) {
      if (level == Level::row) {
        evaluator.bind(kRow, position);
      } else {
        evaluator.spread_columns(position, 1);
      }
      for (int id = 0; id < elements_.list.size(); ++id) {
        if (elements_[id].kind != Kind::reduction) continue;
        const graph::Node& node = context_.node(id);
        evaluator.define(
            id, evaluator.builder.constant(node.dtype, graph::from_double(node.op == graph::Op::prod, node.dtype)));
      }
      store_level(evaluator, level, active);
    });
  }
}

bool Schedule::stores_level(Level level) const {
  return std::ranges::count(elements_.stores, level, &Store::level) > 0;
}

void Schedule::store_level(Evaluator& evaluator, Level level, Value active) {
  // Every old value is read before any is overwritten.
  for (const Store& store : elements_.stores) {
    if (store.level == level) evaluator.value(store.element);
  }
  for (const Store& store : elements_.stores) {
    if (store.level == level) evaluator.store(store, active);
  }
}

Schedule::Sink Schedule::row_sink(const std::vector<int>& spill, bool stores) {
  for (int id : spill) spilled_[id] = probe_.allocate(rows_ * byte_width(context_.node(id).dtype));
  return [=, this](Evaluator& evaluator, Value row, int, Value active) {
    evaluator.bind(kRow, row);
    for (int id : spill) {
      const Value result = evaluator.value(id);
      const Value kept = convert(result, memory_type(result.dtype()));
      evaluator.builder.store(evaluator.builder.global(spilled_.at(id), kept.dtype()), row, kept, active);
    }
    if (stores) store_level(evaluator, Level::row, active);
  };
}

Schedule::Sink Schedule::column_sink() {
  return [this](Evaluator& evaluator, Value first, int count, Value active) {
    const auto [middle, column] = elements_.extents[kMiddle] == 1 ? std::pair(evaluator.constant(0), first)
                                                                  : evaluator.divide(first, padded_columns());
    if (count < lanes()) active = both(active, column < evaluator.index(elements_.extents[kColumn]));
    evaluator.bind(kMiddle, middle);
    evaluator.spread(kColumn, column, count, active);
    store_level(evaluator, Level::column, {});
  };
}

std::unique_ptr<Evaluator> Schedule::begin(const std::vector<Pass>& passes) {
  auto evaluator = std::make_unique<Evaluator>(context_, spilled_);
  for (const Pass& pass : passes) evaluator->prepare(pass.roots, 0);
  return evaluator;
}

void Schedule::launch(Evaluator& evaluator, const Expr& items, const Expr& size, int max_threads) {
  probe_.variant.launches.push_back({evaluator.builder.finish(), items, size});
  probe_.variant.launches.back().function.max_threads = max_threads;
}

Reducer Schedule::reducer(Evaluator& evaluator, int reduction) const {
  const graph::Node& node = context_.node(reduction);
  return {evaluator.builder, node.op, context_.plan.graph[node.operands[0]].dtype, context_.index_type,
          context_.target};
}

void Schedule::define_results(Evaluator& evaluator, const std::vector<int>& reductions,
                              const std::vector<State>& states) const {
  for (int i = 0; i < states.size(); ++i)
    evaluator.define(reductions[i], reducer(evaluator, reductions[i]).finish(states[i]));
}

Partials Schedule::allocate(const std::vector<int>& reductions, const Expr& parts, const Expr& kept) {
  Partials partials{reductions, parts, kept};
  const auto evaluator = begin();
  for (int id : reductions) {
    std::vector<Expr>& addresses = partials.addresses.emplace_back();
    const Reducer own = reducer(*evaluator, id);
    for (Value part : own.identity()) addresses.push_back(probe_.allocate(parts * kept * byte_width(part.dtype())));
  }
  return partials;
}

int Schedule::state_bytes(const std::vector<int>& reductions) {
  const auto evaluator = begin();
  int bytes = 0;
  for (int id : reductions) {
    const Reducer own = reducer(*evaluator, id);
    for (Value part : own.identity()) bytes += byte_width(part.dtype());
  }
  return bytes;
}

void Schedule::sweep(Evaluator& evaluator, const Pass& pass, const Accumulate& row, const Accumulate& column) {
  for (int root : pass.roots) evaluator.value(root);
  const auto accumulate = [&](const std::vector<int>& reductions, const Expr& position, const Accumulate& add) {
    for (int i = 0; i < reductions.size(); ++i) {
      const Reducer own = reducer(evaluator, reductions[i]);
      State state =
          own.start(evaluator.value(elements_[reductions[i]].operands[0]), [&] { return evaluator.index(position); });
      // A GPU skips the lanes that are off for nothing, with a predicate.
      const Value on = context_.target.cuda ? evaluator.lanes_on() : Value{};
      if (!context_.target.cuda) state[0] = evaluator.keep(state[0], own.identity()[0]);
      add(i, [&](const State& sum) { return on ? select(on, own.combine(sum, state), sum) : own.combine(sum, state); });
    }
  };
  accumulate(pass.row_reductions, variable(kMiddle) * elements_.extents[kColumn] + variable(kColumn), row);
  accumulate(pass.column_reductions, variable(kRow), column);
  for (const Store& store : pass.stores) evaluator.store(store);
}

std::vector<int> Schedule::tiled_loads() const {
  std::vector<int> loads;
  for (int id = 0; id < elements_.list.size() && loads.size() < kMostTiledLoads; ++id) {
    if (elements_.is_tiled_load(id)) loads.push_back(id);
  }
  return loads;
}

int Schedule::cost() const {
  int total = static_cast<int>(elements_.stores.size());
  for (int id = 0; id < elements_.list.size(); ++id) {
    if (elements_[id].varies != 0) total += elements_[id].kind == Kind::load ? 1 : info(context_.node(id).op).cost;
  }
  return total;
}

bool Schedule::has_draws() const { return std::ranges::count(elements_.list, Kind::draw, &Element::kind) > 0; }

Variant lower_segment(const Request& request, const Target& target, std::unique_ptr<Schedule> (*schedule)(Context&)) {
  const auto& [plan, segment, slots, frame] = request;
  Context context{plan, segment, slots, target, Probe(slots, frame)};
  context.elements = find_elements(context);
  std::vector<Expr> counts = division_bounds(context.elements);
  counts.insert(counts.end(), context.elements.counts.begin(), context.elements.counts.end());
  counts.push_back(sym::product(context.elements.extents));
  // Kept columns are padded to whole vectors.
  if (segment.split) counts.push_back(context.elements.extents[kMiddle] * (context.elements.extents[kColumn] + 64));
  context.index_type =
      context.probe.at_most(sym::max(counts), kMostForNarrowIndex, "whether indices fit 32 bits") ? i32 : i64;
  schedule(context)->run();
  return std::move(context.probe.variant);
}

}  // namespace norn::lower

// The two loops of a product whose right operand is not packed: along its rows, and down its columns.
#include "backend/cpu/schedules/unpacked.h"

#include <algorithm>

#include "backend/cpu/schedules/turn.h"
#include "backend/cpu/schedules/words.h"

namespace norn::cpu {
namespace {

using orders::kProductChunk;
using sym::Expr;

constexpr int kWordBytes = 4;
// No vector that reads the right operand has more lanes than this.
constexpr int kMostLanes = 64;
// With more, the lines that all streams have in flight would outnumber the processor's buffers.
constexpr int kColumnsAhead = 192;

/// The first of `classes` that is at least `size`, or `most` if that is less. Each answer is a variant.
int class_of(Context& context, const Expr& size, std::initializer_list<int> classes, int most, const char* subject) {
  for (const int limit : classes) {
    if (limit < most && context.probe.at_most(size, limit, subject)) return limit;
  }
  return most;
}

/// The load behind a matrix, if it is narrower than a word and all else that changes along a line is arithmetic on it.
std::optional<int> find_narrow_load(const Context& context, const Matrix& matrix) {
  const Elements& elements = context.elements;
  std::vector<int> sources;
  elements.walk({matrix.element}, [&](int id) {
    const bool varies = elements[id].varies & bit(matrix.lane);
    if (varies && elements[id].kind != Element::Kind::compute) sources.push_back(id);
    return varies;
  });
  if (sources.size() != 1 || matrix.has_runs()) return std::nullopt;
  const Element& load = elements[sources[0]];
  const DType dtype = context.node(sources[0]).dtype;
  const bool is_narrow = dtype != boolean && byte_width(dtype) < kWordBytes;
  return load.kind == Element::Kind::load && load.needs.empty() && is_narrow ? std::optional(sources[0]) : std::nullopt;
}

/// How many k each lane holds while it is turned.
int terms_in_lane(const Context& context, const Unpacked& plan) {
  return plan.narrow_load ? kWordBytes / byte_width(context.node(*plan.narrow_load).dtype) : plan.terms.in_word;
}

/// Whether memory is quickest when it is asked for just ahead of the reads, and in order. So it was measured on cores
/// with AVX-512. A Zen 3 reads a third more in several streams that are asked for further ahead.
bool has_deep_streams(const Target& target) { return target.vector_bytes == 64; }

/// Half of them all.
int registers_for_chains(const Target& target) { return target.vector_bytes == 64 ? 16 : 8; }

int class_of_rows(Context& context, const Expr& rows, int most) {
  return class_of(context, rows, {1, 4, 8}, std::min(most, kFewRows), "the class of a product's rows");
}

int class_of_columns(Context& context, const Unpacked& plan, int registers) {
  return class_of(context, plan.right.columns, {8, 16}, plan.blocks.lanes * registers,
                  "the class of a product's columns");
}

void shape_down_columns(Context& context, const Expr& rows, Unpacked& plan) {
  // Their totals stay in the first-level cache.
  constexpr int kMostColumns = 256;
  const int bytes = byte_width(plan.blocks.dtype);
  plan.rows = class_of_rows(context, rows, registers_for_chains(context.target));
  if (!plan.terms.dot && bytes == kWordBytes) plan.narrow_load = find_narrow_load(context, plan.right);
  const int in_lane = terms_in_lane(context, plan);
  // A few rows need a second register for chains enough to hide a multiply-add's latency. But each column's address
  // takes an integer register, and the shuffles of 16 whole words hide that latency by themselves.
  const bool needs_more_chains = plan.rows <= 4 && (in_lane > 1 || plan.blocks.lanes < 16);
  plan.columns = class_of_columns(context, plan, needs_more_chains ? 2 : 1);
  const int piece_bytes = in_lane > 1 ? kShuffleBytes : std::max(kShuffleBytes, context.target.vector_bytes / 2);
  plan.step = std::min(piece_bytes / bytes, plan.columns) * in_lane;
  plan.most_columns = kMostColumns;
}

void shape_along_rows(Context& context, const Expr& rows, Unpacked& plan) {
  // The longer the runs, the quicker memory gives them. The waiting chains and the totals fit the second-level cache.
  constexpr int kMostColumnsOfOneRow = 32768, kMostColumns = 2048;
  // The processor follows only so many streams through memory. Where the next rows are prefetched, they take half.
  constexpr int kStreams = 16;
  // A tile has at least four chains, to hide a multiply-add's latency, and is at most four rows high if it can be.
  constexpr int kLeastChains = 4;
  const int registers = registers_for_chains(context.target), lanes = plan.blocks.lanes;
  const bool is_one_row = class_of_rows(context, rows, 2) == 1;
  plan.columns = class_of_columns(context, plan, is_one_row ? kLeastChains : registers / kLeastChains);
  plan.rows = class_of_rows(context, rows, registers * lanes / std::max(plan.columns, lanes));
  const bool is_one_tile = context.probe.at_most(plan.right.columns, kMostLanes, "whether a product's rows are short");
  const int streams_read = is_one_row && has_deep_streams(context.target) ? kStreams : kStreams / 2;
  plan.rows_together = is_one_tile ? kProductChunk : streams_read;
  plan.most_columns = is_one_row ? kMostColumnsOfOneRow : kMostColumns;
}

/// The sums of one tile, in registers.
class Chains {
 public:
  Chains(Emitter& out, const Unpacked& plan, const FewRows& operands, Value row, Value column)
      : out_(out),
        plan_(plan),
        operands_(operands),
        left_(operands.left.from_row(row)),
        sums_(operands.sums.from(row, column - operands.columns.first)) {
    const Value zeros = broadcast(out.builder.constant(plan.blocks.dtype, 0), plan.columns);
    for (int i = 0; i < plan.rows; ++i) chains_.emplace_back("chain", zeros);
  }

  void start(Value chunk) const {
    for (int i = 0; i < plan_.rows; ++i) {
      const Block row = left_.from_row(out_.constant(i));
      chains_[i].set(start_of_chain(plan_.terms, row, chunk == operands_.depth.first, plan_.columns));
    }
  }

  /// `right` has the terms, or the words, that are `later` of those after the one with term `k`.
  void add(Value k, int later, Value right) const {
    const Block left = left_.from(out_.constant(0), plan_.terms.word_of(k - operands_.depth.first));
    for (int i = 0; i < plan_.rows; ++i) {
      const Value factor = out_.builder.load(left.memory, left.origin + (left.pitch * i + later), 1);
      chains_[i].set(plan_.terms.add(factor, right, chains_[i].get()));
    }
  }

  void load(const Block& block) const {
    for (int i = 0; i < plan_.rows; ++i)
      chains_[i].set(out_.builder.load(block.memory, row_of(block, i), plan_.columns));
  }
  void store(const Block& block) const {
    for (int i = 0; i < plan_.rows; ++i) out_.builder.store(block.memory, row_of(block, i), chains_[i].get());
  }

  void finish(Value chunk) const {
    Builder& builder = out_.builder;
    if (operands_.chunk_pitch) {
      const Value number = out_.divide(chunk - operands_.depth.first, kProductChunk).first;
      return store({sums_.memory, sums_.origin + number * operands_.chunk_pitch, sums_.pitch});
    }
    const auto add_to = [&](const std::function<Value(int row)>& before) {
      for (int i = 0; i < plan_.rows; ++i) builder.store(sums_.memory, row_of(sums_, i), before(i) + chains_[i].get());
    };
    const auto total = [&](int row) { return builder.load(sums_.memory, row_of(sums_, row), plan_.columns); };
    const auto zero = [&](int) { return builder.constant(plan_.blocks.dtype, 0); };
    builder.when(chunk != operands_.depth.first, [&] { add_to(total); }, [&] { add_to(zero); });
  }

 private:
  static Value row_of(const Block& block, int row) { return block.origin + block.pitch * row; }

  Emitter& out_;
  const Unpacked& plan_;
  const FewRows& operands_;
  const Block left_, sums_;
  std::vector<Variable> chains_;
};

class Writer {
 public:
  Writer(Emitter& out, const Unpacked& plan, const FewRows& operands)
      : out_(out), builder_(out.builder), plan_(plan), right_(plan.right), operands_(operands) {}

  /// A few rows of the right operand at a time, across all of the columns, so that memory is read in long runs. The
  /// chains wait in a cache in between.
  void go_along_rows() {
    if (chains_wait()) waiting_ = plan_.blocks.block(out_, "chains", plan_.most_rows(), plan_.most_columns);
    builder_.loop(operands_.depth.first, operands_.depth.end, plan_.rows_together, [&](Value first) {
      const Range depth{first, lesser(first + plan_.rows_together, operands_.depth.end)};
      for_each_tile([&](Value column) {
        const auto add = [&](bool is_whole) {
          is_whole_ = is_whole;
          for_each_row(column, [&](Value row) { add_rows(depth, row, column); });
        };
        if (!chains_wait() || right_.has_runs()) return add(false);
        // With so few rows for each tile, making its masks would show.
        const Value has_all_columns = column + plan_.columns <= out_.index(right_.columns);
        builder_.when(
            has_all_columns & (depth.end == first + plan_.rows_together), [&] { add(true); }, [&] { add(false); });
      });
    });
  }

  /// A tile of columns at a time, from the first k to the last.
  void go_down_columns() {
    for_each_tile([&](Value column) {
      for_each_row(column, [&](Value row) {
        builder_.loop(operands_.depth.first, operands_.depth.end, kProductChunk,
                      [&](Value chunk) { add_chunk(chunk, row, column); });
      });
    });
  }

 private:
  Value end_of(Value chunk) const { return lesser(chunk + kProductChunk, operands_.depth.end); }

  bool chains_wait() const { return plan_.rows_together < kProductChunk; }

  void for_each_tile(const std::function<void(Value column)>& body) {
    builder_.loop(operands_.columns.first, operands_.columns.end, plan_.columns,
                  [&](Value column) { body(named("column", column)); });
  }

  /// For the first of each tile's rows.
  void for_each_row(Value column, const std::function<void(Value row)>& body) {
    move_across(operands_.depth.first, column);
    // Such as a scale for each column.
    const LoopSet columns = right_.lanes_run_down ? bit(right_.line) : bit(right_.run) | bit(right_.lane);
    if (!right_.lanes_run_down || plan_.narrow_load) out_.prepare({right_.element}, bit(kBatch) | columns);
    if (plan_.rows == 1) return body(out_.constant(0));
    builder_.loop(out_.constant(0), operands_.rows, plan_.rows, [&](Value row) { body(named("row", row)); });
  }

  void add_rows(Range depth, Value row, Value column) {
    const Chains chains(out_, plan_, operands_, row, column);
    const Value chunk = depth.first & -kProductChunk;
    const auto place = [&] { return waiting_.from(row, column - operands_.columns.first); };
    const auto either = [&](Value is_midway, const std::function<void()>& midway, const std::function<void()>& at_end) {
      chains_wait() ? builder_.when(is_midway, midway, at_end) : at_end();
    };
    either(depth.first != chunk, [&] { chains.load(place()); }, [&] { chains.start(chunk); });
    builder_.loop(depth.first, depth.end, plan_.terms.in_word, [&](Value k) {
      for (int i = 0; i < plan_.terms.in_word && is_whole_; ++i) prefetch_along_rows(k + i, column);
      chains.add(k, 0, read_across(k, column));
    });
    either(depth.end < end_of(chunk), [&] { chains.store(place()); }, [&] { chains.finish(chunk); });
  }

  void add_chunk(Value chunk, Value row, Value column) {
    const Chains chains(out_, plan_, operands_, row, column);
    chains.start(chunk);
    const Value end = end_of(chunk), end_of_steps = end & -plan_.step;
    const auto add_steps = [&](bool is_whole) {
      is_whole_ = is_whole;
      builder_.loop(chunk, end_of_steps, plan_.step, [&](Value k) {
        prefetch_next_tile(k, column);
        add_step(chains, k, column);
      });
    };
    // Narrow terms take more time than their memory does. In a whole tile, one column's address gives the next.
    if (terms_in_lane(out_.context, plan_) > 1) {
      builder_.when(
          column + plan_.columns <= out_.index(right_.columns), [&] { add_steps(true); }, [&] { add_steps(false); });
    } else {
      add_steps(false);
    }
    builder_.loop(end_of_steps, end, plan_.terms.in_word, [&](Value k) { chains.add(k, 0, read_across(k, column)); });
    chains.finish(chunk);
  }

  /// Gives the emitter a lane for each of a tile's columns.
  void move_across(Value k, Value column) {
    right_.spread_along_row(out_, k, column, plan_.columns);
    if (is_whole_) out_.set_whole(true);
  }

  /// A tile's columns at one k, or their words from there on.
  Value read_across(Value k, Value column) {
    std::vector<Value> terms(plan_.terms.in_word);
    for (int i = 0; i < terms.size(); ++i) {
      terms[i] = builder_.scoped([&] {
        // Past the end, the left operand has zeros.
        move_across(i == 0 || is_whole_ ? k + i : lesser(k + i, operands_.depth.end - 1), column);
        return right_.value(out_);
      });
    }
    return plan_.terms.dot ? plan_.terms.words_across(terms) : convert(terms[0], plan_.blocks.dtype);
  }

  /// A step's terms of one column, as the lanes that are turned.
  Value read_down(Value k, Value column) {
    return builder_.scoped([&] {
      // Columns past the end repeat the last, which spares every load a mask.
      right_.spread(out_, is_whole_ ? column : lesser(column, out_.index(right_.columns - 1)), k, plan_.step);
      out_.set_whole(true);
      if (plan_.narrow_load) return join_lanes(broadcast(out_.value(*plan_.narrow_load), plan_.step));
      const Value terms = right_.value(out_);
      return plan_.terms.dot ? plan_.terms.words_along(terms) : convert(terms, plan_.blocks.dtype);
    });
  }

  void add_step(const Chains& chains, Value k, Value column) {
    std::vector<Value> pieces(plan_.columns);
    for (int i = 0; i < plan_.columns; ++i) pieces[i] = read_down(k, column + i);
    const std::vector<Value> turned = turn(pieces, std::min(plan_.columns, plan_.blocks.lanes));
    if (!plan_.narrow_load) {
      for (int i = 0; i < turned.size(); ++i) chains.add(k, i, turned[i]);
      return;
    }
    const DType stored = out_.dtype(*plan_.narrow_load);
    const int in_word = terms_in_lane(out_.context, plan_);
    for (int i = 0; i < plan_.step; ++i) {
      builder_.scope([&] {
        move_across(k + i, column);
        const Value shifted = reinterpret(turned[i / in_word], u32) >> std::int64_t{i % in_word} * bit_width(stored);
        out_.define(*plan_.narrow_load, convert(shifted, stored));
        chains.add(k, i, convert(right_.value(out_), plan_.blocks.dtype));
      });
    }
  }

  /// In deep streams, one row goes through memory so quickly that only what is just ahead of it need be asked for.
  void prefetch_along_rows(Value k, Value column) {
    if (plan_.rows == 1 && has_deep_streams(out_.context.target))
      return prefetch_line(out_, right_, k, column + kColumnsAhead, plan_.columns, 1);
    prefetch_line(out_, right_, k + plan_.rows_together, column, plan_.columns, 2);
  }

  /// The next tile's columns usually follow each other in memory, which is asked for in order: as one run, or as one
  /// for each cache line that a step reads.
  void prefetch_next_tile(Value k, Value column) {
    const int in_run =
        has_deep_streams(out_.context.target) ? plan_.columns : std::min(plan_.columns, kLineBytes / kShuffleBytes);
    for (int first = 0; first < plan_.columns; first += in_run)
      prefetch_line(out_, right_, column + (plan_.columns + first), k * in_run, plan_.step * in_run, 2);
  }

  Emitter& out_;
  Builder& builder_;
  const Unpacked& plan_;
  const Matrix& right_;
  const FewRows& operands_;
  Block waiting_;
  /// Whether the code that is being written is for tiles that need no mask.
  bool is_whole_ = false;
};

}  // namespace

void Unpacked::describe(Decisions& decisions) const {
  decisions.list.insert(decisions.list.end(), {{"rows in a tile", rows},
                                               {"columns in a tile", columns},
                                               {"terms in a multiplication", terms.describe()},
                                               {"turns", std::string(!right.lanes_run_down      ? "nothing"
                                                                     : narrow_load || terms.dot ? "words"
                                                                                                : "values")}});
}

bool can_go_unpacked(Context& context, const Matrix& right) {
  if (divides_positions(context.elements, right)) return false;
  const int lanes = right.lanes_run_down ? kMostLanes / 2 : kMostLanes;
  return !right.has_runs() || context.probe.divides(lanes, {right.run_length}, "whether runs hold whole vectors");
}

Unpacked decide_unpacked(Context& context, const Matrix& right, const Expr& rows, DType sums) {
  context.index_type = i64;
  Unpacked plan{.right = right,
                .terms = Terms(context.target, context.node(right.element).dtype),
                .blocks = Tile(context.target, sums)};
  (right.lanes_run_down ? shape_down_columns : shape_along_rows)(context, rows, plan);
  return plan;
}

void pack_few_rows(Emitter& out, const Unpacked& plan, const Matrix& left, Range rows, Range depth,
                   const Block& block) {
  const Value count = rows.end - rows.first, length = depth.end - depth.first;
  pack(out, plan.blocks, left, rows, depth, block);
  put_left_into_words(out, plan.terms, block, count, length);
  clear_spare_rows(out, plan, block, count, length);
}

void clear_spare_rows(Emitter& out, const Unpacked& plan, const Block& block, Value rows, Value depth) {
  if (plan.rows == 1) return;
  Builder& builder = out.builder;
  const Value zeros = broadcast(builder.constant(plan.blocks.dtype, 0), plan.blocks.lanes);
  builder.loop(rows, (rows + (plan.rows - 1)) & -plan.rows, 1, [&](Value row) {
    builder.loop(out.constant(0), depth, zeros.lanes(),
                 [&](Value k) { builder.store(block.memory, block.at(row, k), zeros); });
  });
}

void for_each_part_of_columns(Emitter& out, const Unpacked& plan, Range tiles, const std::function<void(Range)>& body) {
  const Value end = lesser(tiles.end * plan.columns, out.index(plan.right.columns));
  out.builder.loop(tiles.first * plan.columns, end, plan.most_columns,
                   [&](Value first) { body({first, lesser(first + plan.most_columns, end)}); });
}

void multiply_unpacked(Emitter& out, const Unpacked& plan, const FewRows& operands) {
  out.builder.comment("Multiply by " + out.context.name(plan.right.element) + ", as it is loaded.");
  Writer writer(out, plan, operands);
  plan.right.lanes_run_down ? writer.go_down_columns() : writer.go_along_rows();
}

}  // namespace norn::cpu

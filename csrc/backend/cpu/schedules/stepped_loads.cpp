// Writes stepped loads, register by register, since LLVM takes a wider shuffle apart into single lanes.
#include "backend/cpu/schedules/stepped_loads.h"

#include <algorithm>
#include <numeric>

#include "lower/runs.h"

namespace norn::cpu {
namespace {

// A register takes a load and a shuffle for each unit of the step. From about here on, that is more than a load for
// each lane of an AVX2 register of f32.
constexpr int kLongestShortStep = 8;

/// All lanes of `parts`, whose number is a power of two.
Value joined(std::vector<Value> parts) {
  for (; parts.size() > 1; parts.resize(parts.size() / 2)) {
    std::vector<int> picks(2 * static_cast<std::size_t>(parts[0].lanes()));
    std::iota(picks.begin(), picks.end(), 0);
    for (std::size_t i = 0; i < parts.size(); i += 2) parts[i / 2] = shuffle({parts[i], parts[i + 1]}, picks);
  }
  return parts[0];
}

/// A load with a step above 1. Lane l is element `l * step` of a *span*, which is read in pieces of one register.
class Span {
 public:
  Span(Emitter& out, int memory, Value first, int step, Value on)
      : builder_(out.builder),
        memory_(memory),
        first_(first),
        on_(on),
        step_(step),
        lanes_(out.lanes()),
        width_(std::min(lanes_, out.context.target.vector_bytes / byte_width(builder_.memory(memory).dtype))) {}

  Value load() const {
    std::vector<Value> registers;
    for (int lane = 0; lane < lanes_; lane += width_) registers.push_back(load_register(lane));
    return joined(std::move(registers));
  }

 private:
  /// Where the piece with a lane's element begins. The last one is moved back, so that it ends with the last lane.
  int start_of_piece(int lane) const {
    return std::min(lane * step_ / width_ * width_, (lanes_ - 1) * step_ + 1 - width_);
  }

  Value load_piece(int start) const {
    if (!on_ || on_.lanes() == 1) return builder_.load(memory_, first_ + start, width_, on_);
    std::vector<int> lane_at(width_), remainder_at(width_);
    for (int i = 0; i < width_; ++i) {
      lane_at[i] = (start + i) / step_;
      remainder_at[i] = (start + i) % step_;
    }
    const Value is_wanted = builder_.lane_list(i32, remainder_at) == 0;
    return builder_.load(memory_, first_ + start, width_, shuffle({on_}, lane_at) & is_wanted);
  }

  Value load_register(int first_lane) const {
    Value result;
    for (int lane = 0; lane < width_;) {
      const int start = start_of_piece(first_lane + lane);
      const Value piece = load_piece(start);
      std::vector<int> picks(width_);
      std::iota(picks.begin(), picks.end(), 0);
      for (; lane < width_ && start_of_piece(first_lane + lane) == start; ++lane) {
        picks[lane] = (result ? width_ : 0) + (first_lane + lane) * step_ - start;
      }
      result = result ? shuffle({result, piece}, picks) : shuffle({piece}, picks);
    }
    return result;
  }

  Builder& builder_;
  const int memory_;
  const Value first_, on_;
  const int step_, lanes_;
  /// The lanes of a register.
  const int width_;
};

/// For a vector with a seam. The run of its first lane, and that of lane number `last`, are a masked load each. Any
/// lanes between those runs are loaded one by one.
Value load_two_runs(Emitter& out, const Access& access, std::int64_t step, const Run& early, Value last) {
  const Run late(out, access.offset, out.point()[out.lane_loop()] + last);
  const Value lanes = out.builder.ramp(last.dtype(), out.lanes()), on = out.each_lane(access.mask);
  // A run with another step, such as the flat end of a clamp, still gives its own lane.
  const auto is_in = [&](const Run& run, Value distance) {
    const Value has_step = run.step() == step;
    return (has_step & run.reaches(distance)) | (~has_step & (distance == 0));
  };
  const Value is_early = is_in(early, lanes), is_late = is_in(late, lanes - last);
  const Value from_early = load_stepped(out, access.memory, early.offset(), step, both(on, is_early));
  const Value from_late = load_stepped(out, access.memory, late.offset() - last * step, step, both(on, is_late));
  const Value in_runs = select(is_early, from_early, from_late), is_left = both(on, ~(is_early | is_late));
  const auto with_the_rest = [&] {
    return select(is_left, out.builder.load(access.memory, out.index(access.offset), out.lanes(), is_left), in_runs);
  };
  return out.builder.either(~any(is_left), [&] { return in_runs; }, with_the_rest);
}

}  // namespace

bool is_short_step(std::int64_t step) { return step != 0 && step >= -kLongestShortStep && step <= kLongestShortStep; }

bool has_masked_loads(const Emitter& out, const Access& access) {
  return out.context.element_bytes(access.tensor) >= out.context.target.least_masked_bytes;
}

Value load_stepped(Emitter& out, int memory, Value first, std::int64_t step, Value on) {
  if (step < 0)
    return reverse(load_stepped(out, memory, first + (out.lanes() - 1) * step, -step, on ? reverse(on) : on));
  if (step == 1) return out.builder.load(memory, first, out.lanes(), on);
  return Span(out, memory, first, static_cast<int>(step), on).load();
}

Value load_runs(Emitter& out, const Access& access, std::int64_t step) {
  const Value position = out.point()[out.lane_loop()];
  const Run run(out, access.offset, position);
  const auto is_one_run_to = [&](Value lane) { return (run.step() == step) & run.reaches(lane); };
  const auto load = [&](Value on) { return load_stepped(out, access.memory, run.offset(), step, on); };
  const Value last_lane = out.constant(out.lanes() - 1);
  const auto load_in_part = [&] {
    if (!has_masked_loads(out, access)) return load_scattered(out, access);
    const Value last = lesser(last_lane, out.index(out.context.extent(out.lane_loop()) - 1) - position);
    return out.builder.either(
        is_one_run_to(last), [&] { return load(out.each_lane(access.mask)); },
        [&] { return load_two_runs(out, access, step, run, last); });
  };
  return out.builder.either(
      both(out.all_lanes(access.mask), is_one_run_to(last_lane)), [&] { return load({}); }, load_in_part);
}

}  // namespace norn::cpu

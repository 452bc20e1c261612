// Keeps a list of the open elements with their parameters, and shortens it after each attempt.
#include "backend/cpu/schedules/sampled_stretch.h"

#include "lower/samplers.h"

namespace norn::cpu {
namespace {

using Space = Memory::Space;

// An attempt is one long chain of instructions, whose latency so many registers of f32 hide.
constexpr int kRegistersOfAttempts = 4;
// Open lanes are found in groups of so many, with a table that has a row for each subset of them.
constexpr int kGroup = 4, kSubsets = 1 << kGroup;
// The most that Code::lane_bits takes.
constexpr int kLanesOfSearch = 16;

/// A table whose row m begins with the numbers of the bits that are set in m.
int table_of_set_bits(Builder& builder) {
  std::vector<int> numbers(std::size_t{kSubsets} * kGroup);
  for (int subset = 0; subset < kSubsets; ++subset) {
    int next = subset * kGroup;
    for (int lane = 0; lane < kGroup; ++lane) {
      if (subset >> lane & 1) numbers[next++] = lane;
    }
  }
  const int table = builder.array(Space::scratch, i32, std::ssize(numbers), "set_bits");
  builder.store(table, builder.constant(i32, 0), builder.lane_list(i32, numbers));
  return table;
}

/// A list of elements, each with its slot in the stretch and its parameters.
class OpenElements {
 public:
  OpenElements(Emitter& out, int sampler, int width)
      : out_(out),
        builder_(out.builder),
        element_(out.context.elements[sampler]),
        count_("open_count", builder_.constant(i32, 0)),
        slots_(builder_.array(Space::scratch, i32, width, "open_slots")),
        staying_(builder_.array(Space::scratch, i32, width + kGroup, "staying")),
        set_bits_(table_of_set_bits(builder_)) {
    for (const int id : element_.operands) {
      if (out.context.elements[id].varies & bit(kColumn))
        parameters_.try_emplace(id, out, id, Space::scratch, width, "open");
    }
  }

  const Variable& count() const { return count_; }

  /// Lists the emitter's vector at its slot, and gives those of its elements that take no attempts.
  Value add(Value slot) const {
    builder_.store(slots_, slot, convert(slot, i32) + builder_.ramp(i32, out_.lanes()));
    for (const auto& [id, kept] : parameters_) kept.save(slot, out_.lanes());
    const auto draw = [&](const DrawCall& plain) { return out_.draw(plain, element_.position); };
    return broadcast(sample_without_attempts(call(out_.index(element_.position)), draw), out_.lanes());
  }

  /// Puts what an attempt gives into `trials`, in the list's order. `first_number` is that of the element in slot 0.
  void attempt(Value attempt, Value first_number, const Kept& trials) const {
    const int lanes = kRegistersOfAttempts * out_.context.target.vector_bytes / byte_width(f32);
    for_each(lanes, [&](Value first) {
      for (const auto& [id, kept] : parameters_) kept.restore(first, lanes);
      const Value numbers = first_number + convert(builder_.load(slots_, first, lanes), first_number.dtype());
      trials.store(first, take_attempt(call(numbers), attempt));
    });
  }

  /// Copies from the list's order to the slots. A list of `all` elements is in the order of its slots.
  void hand_over(const Kept& trials, const Kept& results, Value all) const {
    const auto in_order = [&](Value first) { results.store(first, trials.load(first, kLanesOfSearch)); };
    const auto one_by_one = [&](Value at) { results.store(builder_.load(slots_, at, 1), trials.load(at, 1)); };
    builder_.when(count_.get() == all, [&] { for_each(kLanesOfSearch, in_order); }, [&] { for_each(1, one_by_one); });
  }

  /// Drops the elements that are not open in `trials`.
  void shorten(const Kept& trials) const {
    count_.set(find_open(trials));
    for_each(1, [&](Value to) {
      const Value from = builder_.load(staying_, to, 1);
      builder_.store(slots_, to, builder_.load(slots_, from, 1));
      for (const auto& [id, kept] : parameters_) kept.store(to, kept.load(from, 1));
    });
  }

 private:
  void for_each(int lanes, const std::function<void(Value)>& body) const {
    builder_.loop(builder_.constant(i32, 0), count_.get(), lanes, body);
  }

  /// Writes their places in the list to `staying_`, without a branch on the data, and gives their number.
  Value find_open(const Kept& trials) const {
    const Value listed = count_.get();
    const Variable found("found", listed.like(0));
    for_each(kLanesOfSearch, [&](Value first) {
      const Value in_list = (first.like(1) << lesser(listed - first, first.like(kLanesOfSearch))) - 1;
      const Value open = lane_bits(is_open(trials.load(first, kLanesOfSearch))) & in_list;
      for (int group = 0; group < kLanesOfSearch; group += kGroup) {
        const Value subset = (open >> group) & (kSubsets - 1), so_far = found.get();
        const Value places = builder_.load(set_bits_, subset * kGroup, kGroup) + broadcast(first, kGroup) + group;
        builder_.store(staying_, so_far, places);
        found.set(so_far + popcount(subset));
      }
    });
    return found.get();
  }

  SampleCall call(Value number) const {
    SampleCall result{out_.context.plan.graph[element_.node], {}, number, out_.context.target};
    for (const int id : element_.operands) result.operands.push_back(out_.value(id));
    return result;
  }

  Emitter& out_;
  Builder& builder_;
  const Element& element_;
  Variable count_;
  int slots_, staying_, set_bits_;
  /// Those that vary, by their elements.
  std::map<int, Kept> parameters_;
};

}  // namespace

void sample_stretch(Emitter& out, int sampler, Range columns, const Stretch& stretch, const Kept& results) {
  Builder& builder = out.builder;
  const OpenElements open(out, sampler, stretch.width);
  const Value zero = builder.constant(i32, 0), all = convert(columns.end - columns.first, i32);
  const Variable has_open("has_open", zero), has_settled("has_settled", zero);
  stretch.for_each_vector([&](Value slot) {
    const Value first = open.add(slot);
    results.store(slot, first);
    has_open.set(has_open.get() | convert(any(is_open(first)), i32));
    has_settled.set(has_settled.get() | convert(any(~is_open(first)), i32));
  });
  open.count().set(select(has_open.get() != 0, all, zero));
  builder.when(has_settled.get() != 0, [&] { open.shorten(results); });

  Point start = out.point();
  start[kColumn] = columns.first;
  const Value first_number = out.first_lane_at(start, out.context.elements[sampler].position);
  const Kept trials(out, sampler, Space::scratch, stretch.width, "tried");
  builder.loop(zero, zero.like(random::kMostAttempts), 1, [&](Value attempt) {
    builder.leave_if(open.count().get() == 0);
    open.attempt(named("attempt", attempt), first_number, trials);
    open.hand_over(trials, results, all);
    open.shorten(trials);
  });
}

}  // namespace norn::cpu

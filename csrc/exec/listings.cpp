// What a program shows of itself: its plan, and its code at each stage. Neither touches a device.
#include <fmt/format.h>

#include "exec/call.h"
#include "exec/explanation.h"
#include "lower/describe.h"

namespace norn {
namespace {

// A schedule's decisions cost as much as its kernel IR. This many instructions keep `explain` within about a second.
constexpr std::size_t kMostInstructionsToExplain = 200'000;

/// Schedules segments for a call that is described and never made.
class Rehearsal {
 public:
  struct Scheduled {
    std::vector<lower::Launch> launches;
    std::vector<lower::Description> descriptions;
  };

  Rehearsal(Program::State& program, List<Argument> arguments, std::string_view architecture)
      : program_(program),
        compilers_({program.processor, std::string(architecture)}),
        call_(program, arguments, exec::Presence::shapes, options_) {
    call_.bind_outputs({});
    program.forms.complete(call_.frame());
  }

  const backend::Compilers& compilers() const { return compilers_; }
  std::int64_t size_of(sym::Symbol dim) { return call_.frame().slots[dim]; }

  /// By the compiler that has `stage`. A copy or a custom operation has no launches.
  Scheduled schedule(int number, Stage stage) {
    const segmenter::Segment& segment = program_.plan.segments[number];
    if (segment.kind != segmenter::Segment::Kind::kernel) return {};
    const lower::Form form = program_.forms.form(number);
    std::vector<std::int64_t> slots;
    program_.forms.gather(number, call_.frame(), slots);
    lower::Variant variant = compilers_.of(stage, segment.device).schedule(program_.forms.request(number, form, slots));
    const lower::Request whole{program_.plan, segment, program_.binding.slots(), call_.frame().slots};
    std::vector<lower::Description> descriptions = lower::describe(whole, form, variant);
    return {std::move(variant.launches), std::move(descriptions)};
  }

 private:
  const Program::State& program_;
  const backend::Compilers compilers_;
  const RunOptions options_{};
  exec::Call call_;
};

}  // namespace

std::string Program::explain(Format format) const {
  return to_string(exec::explain(state_->plan, state_->copies, signature()), format);
}

std::string Program::explain_call(Format format, List<Argument> arguments, std::string_view architecture) const {
  Rehearsal rehearsal(*state_, arguments, architecture);
  exec::Explanation explanation = exec::explain(state_->plan, state_->copies, signature());
  // An interpreter launches nothing.
  if (state_->segments.empty()) return to_string(explanation, format);

  exec::Explanation::Decisions decisions;
  for (const sym::Symbol dim : state_->plan.graph.dims.dims()) decisions.sizes.push_back(rehearsal.size_of(dim));
  std::size_t instructions = 0;
  for (int s = 0; s < state_->segments.size() && instructions <= kMostInstructionsToExplain; ++s) {
    Rehearsal::Scheduled scheduled = rehearsal.schedule(s, Stage::kernel);
    for (const lower::Launch& launch : scheduled.launches) instructions += launch.function.instructions.size();
    decisions.launches.push_back(std::move(scheduled.descriptions));
  }
  explanation.decisions = std::move(decisions);
  return to_string(explanation, format);
}

std::string Program::emit(Stage stage, List<Argument> arguments, std::string_view architecture) const {
  if (stage == Stage::graph) return state_->text;
  if (stage == Stage::primitives) return to_string(state_->plan.graph);
  Rehearsal rehearsal(*state_, arguments, architecture);
  std::vector<lower::Launch> launches;
  std::string listing;
  for (int s = 0; s < state_->plan.segments.size(); ++s) {
    for (lower::Launch& launch : rehearsal.schedule(s, stage).launches) {
      if (stage == Stage::kernel) listing += fmt::format("segment {}: {}", s, to_string(launch.function));
      launches.push_back(std::move(launch));
    }
  }
  if (stage == Stage::kernel) return listing;
  return rehearsal.compilers().of(stage, state_->devices[0]).emit(stage, launches);
}

}  // namespace norn

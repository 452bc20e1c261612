// What a program shows of itself: its plan, and its code at each stage. Neither touches a device.
#include <fmt/format.h>

#include "exec/call.h"
#include "exec/explanation.h"
#include "lower/describe.h"

namespace norn {

std::string Program::explain(Format format) const {
  return to_string(exec::explain(state_->plan, state_->copies, signature()), format);
}

std::string Program::emit(Stage stage, List<Argument> arguments, std::string_view architecture) const {
  if (stage == Stage::graph) return state_->text;
  if (stage == Stage::primitives) return to_string(state_->plan.graph);
  const backend::Compilers compilers({state_->processor, std::string(architecture)});
  const RunOptions no_options;
  exec::Call call(*state_, arguments, exec::Presence::shapes, no_options);
  call.bind_outputs({});

  std::vector<lower::Launch> launches;
  std::string listing;
  for (int s = 0; s < state_->plan.segments.size(); ++s) {
    const segmenter::Segment& segment = state_->plan.segments[s];
    if (segment.kind != segmenter::Segment::Kind::kernel) continue;
    const lower::Request request{state_->plan, segment, state_->binding.slots(), call.frame().slots};
    lower::Variant variant = compilers.of(stage, segment.device).schedule(request);
    lower::describe(request, variant);
    for (lower::Launch& launch : variant.launches) {
      if (stage == Stage::kernel) listing += fmt::format("segment {}: {}", s, to_string(launch.function));
      launches.push_back(std::move(launch));
    }
  }
  return stage == Stage::kernel ? listing : compilers.of(stage, state_->devices[0]).emit(stage, launches);
}

}  // namespace norn

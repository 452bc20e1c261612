// Finds the segments that have one form, and the literals in which they differ.
#include "exec/forms.h"

#include <algorithm>
#include <unordered_map>

#include "support/error.h"

namespace norn::exec {

/// Compares forms with all their literals open. At the end it closes those that all of a form's segments agree on.
class Forms::Grouper {
 public:
  explicit Grouper(Forms& forms) : forms_(forms), literals_(forms.uses_.size()) {}

  void add(int segment, bool in_batch) {
    lower::Form form = lower::form_of(forms_.plan_, forms_.plan_.segments[segment], forms_.slots_, lower::Labels::no);
    Use& use = forms_.uses_[segment];
    for (const lower::Form::Argument& argument : form.arguments) use.sources.push_back(slot_for(argument));
    for (int i = 0; i < form.literals.size(); ++i) {
      form.open_literal(i);
      literals_[segment].push_back(std::get<Bits>(form.arguments.back()));
    }

    use.form = number_of(std::move(form), segment, in_batch);
    const std::vector<Bits>&own = literals_[segment], &first = literals_[known_[use.form].first_segment];
    for (int i = 0; i < own.size(); ++i) {
      if (own[i] != first[i]) forms_.shared_[use.form].differs[i] = true;
    }
  }

  void pass_differing_literals() {
    for (int segment = 0; segment < literals_.size(); ++segment) {
      Use& use = forms_.uses_[segment];
      for (int i = 0; i < literals_[segment].size(); ++i) {
        if (forms_.shared_[use.form].differs[i]) use.sources.push_back(slot_for(literals_[segment][i]));
      }
    }
  }

 private:
  struct Known {
    lower::Form form;
    int first_segment = 0;
  };

  int slot_for(const lower::Form::Argument& argument) {
    if (const Bits* bits = std::get_if<Bits>(&argument))
      return forms_.arguments_.add_constant(static_cast<std::int64_t>(*bits));
    return forms_.arguments_.add(std::get<sym::Expr>(argument));
  }

  int number_of(lower::Form form, int segment, bool in_batch) {
    std::vector<int>& candidates = by_hash_[hash_of_work(form)];
    for (const int number : candidates) {
      if (forms_.shared_[number].in_batch == in_batch && same_work(known_[number].form, form)) return number;
    }
    Shared& shared = forms_.shared_.emplace_back();
    shared.in_batch = in_batch;
    shared.differs.resize(form.literals.size());
    known_.push_back({std::move(form), segment});
    return candidates.emplace_back(static_cast<int>(known_.size()) - 1);
  }

  Forms& forms_;
  /// By segment.
  std::vector<std::vector<Bits>> literals_;
  /// By form.
  std::deque<Known> known_;
  std::unordered_map<std::size_t, std::vector<int>> by_hash_;
};

Forms::Forms(const segmenter::Plan& plan, const lower::Slots& slots)
    : plan_(plan), slots_(slots), arguments_(slots.count), uses_(plan.segments.size()) {
  Grouper grouper(*this);
  for (const segmenter::Batch& batch : plan.batches) {
    for (int s = batch.first; s < batch.end; ++s) {
      if (plan.segments[s].kind == segmenter::Segment::Kind::kernel) grouper.add(s, batch.size() > 1);
    }
  }
  grouper.pass_differing_literals();
}

void Forms::complete(Frame& frame) const {
  if (frame.slots.size() < arguments_.end()) frame.slots.resize(arguments_.end());
  if (!arguments_.run(frame.slots.data())) fail(Error::Kind::argument, "the sizes are too large for one kernel");
}

void Forms::gather(int segment, const Frame& frame, std::vector<std::int64_t>& own) const {
  const std::vector<int>& sources = uses_[segment].sources;
  if (own.size() < sources.size()) own.resize(sources.size());
  const std::int64_t* const from = frame.slots.data();
  std::int64_t* const to = own.data();
#pragma GCC unroll 4
  for (std::size_t i = 0; i < sources.size(); ++i) to[i] = from[sources[i]];
}

lower::Form Forms::form(int segment) const {
  lower::Form form = lower::form_of(plan_, plan_.segments[segment], slots_, lower::Labels::yes);
  const std::vector<bool>& differs = shared_[uses_[segment].form].differs;
  for (int i = 0; i < differs.size(); ++i) {
    if (differs[i]) form.open_literal(i);
  }
  return form;
}

lower::Request Forms::request(int segment, const lower::Form& form, std::span<const std::int64_t> own) const {
  return {form.plan, form.segment(), form.slots, own, shared_[uses_[segment].form].in_batch};
}

}  // namespace norn::exec

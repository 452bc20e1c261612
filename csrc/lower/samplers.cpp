// Traces the samplers, and writes the loop of attempts that serves any schedule.
#include "lower/samplers.h"

#include <algorithm>

#include "lower/traced.h"
#include "numerics/random/samplers.h"

namespace norn::lower {
namespace {

int lanes_of(const SampleCall& call) {
  return std::max(call.number.lanes(), std::ranges::max(call.operands, {}, &Value::lanes).lanes());
}

random::Quad<Traced> words(const SampleCall& call, Value attempt) {
  using Word = Traced<std::uint32_t>;
  const DrawCall draw{random::Draw::unpack(call.node.value), u32, {call.operands[0], call.operands[1]}, call.target};
  const std::vector<Value> w = attempt_words(draw, call.number, attempt);
  return {Word(w[0]), Word(w[1]), Word(w[2]), Word(w[3])};
}

template <class Use>
Value with_sampler(const SampleCall& call, Use use) {
  const auto parameter = [&]<class T>(T, int which) {
    return Traced<T>(call.operands[kFirstSamplerParameter + which]);
  };
  return random::with_sampler(random::Draw::unpack(call.node.value).distribution, call.node.dtype, parameter, use);
}

Value attempts_under_mask(const SampleCall& call) {
  Builder& builder = *call.number.builder;
  const auto draw = [&](const DrawCall& plain) { return draw_numbered(plain, call.number); };
  const Value zero = builder.constant(i32, 0), first = sample_without_attempts(call, draw);
  const Variable result("result", first);
  // The branch keeps the work on the parameters from those who need no attempt.
  builder.when(any(is_open(first)), [&] {
    builder.loop(zero, zero.like(random::kMostAttempts), 1, [&](Value attempt) {
      const Value before = result.get();
      const Value after = select(is_open(before), take_attempt(call, named("attempt", attempt)), before);
      result.set(after);
      builder.leave_if(~any(is_open(after)));
    });
  });
  return result.get();
}

}  // namespace

Value sample_without_attempts(const SampleCall& call, const std::function<Value(const DrawCall&)>& draw) {
  Builder& builder = *call.number.builder;
  const Value open = broadcast(call.operands.back().like(random::kOpen), lanes_of(call));
  return with_sampler(call, [&](const auto& sampler) {
    const Value inverts = sampler.inverts().value;
    const auto invert = [&] {
      const random::Draw plain = random::Draw::unpack(call.node.value).inverted();
      const Value bits = draw({plain, u64, {call.operands[0], call.operands[1]}, call.target});
      return select(inverts, sampler.invert(Traced<std::uint64_t>(bits)).in(builder), open);
    };
    return builder.either(any(inverts), invert, [&] { return open; });
  });
}

Value take_attempt(const SampleCall& call, Value attempt) {
  return with_sampler(call, [&](const auto& sampler) { return sampler.attempt(words(call, attempt)).value; });
}

Value sample_under_mask(const SampleCall& call) {
  const random::Draw draw = random::Draw::unpack(call.node.value);
  const char* first_parameter = draw.distribution == random::Distribution::binomial ? "count" : "parameter";
  const std::array names{"key0", "key1", first_parameter, "p"};
  std::vector<NamedValue> arguments;
  for (std::size_t i = 0; i < call.operands.size(); ++i) arguments.push_back({names.at(i), call.operands[i]});
  arguments.push_back({"element", call.number});

  // A routine calls no other.
  Target within = call.target;
  within.calls_routines = false;
  const std::string routine = fmt::format("{}_{}_{}_from_layer_{}", name(draw.algorithm), name(draw.distribution),
                                          to_string(call.node.dtype), draw.layer);
  return apply(call.target, routine, arguments, [&](const std::vector<Value>& in) {
    return std::vector{attempts_under_mask({call.node, {in.begin(), in.end() - 1}, in.back(), within})};
  })[0];
}

}  // namespace norn::lower

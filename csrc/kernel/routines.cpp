// Writes routines, and calls of them.
//
// A routine has one lane, unless it branches. A branch for each lane would keep the lanes' instructions from
// overlapping, so then it has kBranchingLanes, and they take the branch together. One with a loop that it may leave
// keeps its one lane, so that no lane has to wait for the turns of another.
#include <algorithm>
#include <numeric>

#include "kernel/builder.h"

namespace norn::kernel {
namespace {

// The usual vector of the targets that have routines.
constexpr int kBranchingLanes = 4;

/// kBranchingLanes of x's lanes from `first` on. The last stands in for those that it lacks.
Value group_of_lanes(Value x, int first) {
  std::vector<int> picks(kBranchingLanes);
  for (int i = 0; i < kBranchingLanes; ++i) picks[i] = std::min(first + i, x.lanes() - 1);
  return shuffle({x}, std::move(picks));
}

/// The lanes of `front`, and then so many of `back` that there are `lanes`.
Value joined(Value front, Value back, int lanes) {
  std::vector<int> picks(lanes);
  std::iota(picks.begin(), picks.end(), 0);
  return shuffle({front, back}, std::move(picks));
}

}  // namespace

Function Builder::write_routine(const std::string& name, const std::vector<NamedValue>& arguments,
                                const RoutineBody& body, int lanes) {
  Builder builder;
  Function& function = builder.function_;
  function.name = name;
  function.lanes = lanes;
  std::vector<Value> parameters;
  for (const auto& [parameter_name, argument] : arguments) {
    const int number = static_cast<int>(parameters.size());
    function.parameters.push_back({.dtype = argument.dtype()});
    function.notes.parameters[number] = {parameter_name};
    parameters.push_back(builder.pure({Code::parameter, argument.dtype(), lanes, {}, static_cast<Bits>(number)}));
  }
  for (Value result : body(parameters)) function.results.push_back(broadcast(result, lanes).id);
  return builder.finish();
}

int Builder::find_routine(const std::string& name, const std::vector<NamedValue>& arguments, const RoutineBody& body) {
  std::vector<Function>& routines = function_.routines;
  const int number = static_cast<int>(std::ranges::find(routines, name, &Function::name) - routines.begin());
  if (number < routines.size()) return number;
  Function routine = write_routine(name, arguments, body, 1);
  const auto has = [&](Code code) { return std::ranges::count(routine.instructions, code, &Instruction::code) > 0; };
  if (has(Code::branch) && !has(Code::leave) && routine.results.size() == 1)
    routine = write_routine(name, arguments, body, kBranchingLanes);
  routines.push_back(std::move(routine));
  return number;
}

std::vector<Value> Builder::call(const std::string& name, const std::vector<NamedValue>& arguments,
                                 const RoutineBody& body) {
  const int number = find_routine(name, arguments, body);
  const Function& routine = function_.routines[number];
  const DType type = routine.instructions[routine.results[0]].dtype;
  int lanes = 1;
  for (const NamedValue& argument : arguments) lanes = std::max(lanes, argument.value.lanes());
  const auto call_with = [&](int own_lanes, const std::function<Value(Value)>& pick_lanes) {
    Instruction x{.code = Code::call, .dtype = type, .lanes = own_lanes, .value = static_cast<Bits>(number)};
    for (const NamedValue& argument : arguments) x.operands.push_back(pick_lanes(argument.value).id);
    return pure(std::move(x));
  };

  if (routine.lanes > 1) {
    Value result;
    for (int first = 0; first < lanes; first += routine.lanes) {
      const Value group = call_with(routine.lanes, [&](Value x) { return group_of_lanes(x, first); });
      const int so_far = std::min(first + routine.lanes, lanes);
      result = result ? joined(result, group, so_far) : slice(group, 0, so_far);
    }
    return {result};
  }
  const Value called = call_with(lanes, [&](Value x) { return broadcast(x, lanes); });
  if (routine.results.size() == 1) return {called};
  note(called, {name + "_result"});
  std::vector<Value> results;
  for (Bits i = 0; i < routine.results.size(); ++i)
    results.push_back(pure({Code::result, type, lanes, {called.id}, i}));
  return results;
}

}  // namespace norn::kernel

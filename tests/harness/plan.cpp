// Reads the JSON explanation.
#include "harness/plan.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

namespace norn::test {
namespace {

template <class T>
std::vector<T> fields(const Program& program, const std::string& list, const std::string& field) {
  const nlohmann::json plan = nlohmann::json::parse(program.explain(Format::json));
  std::vector<T> values;
  for (const nlohmann::json& item : plan.at(list)) values.push_back(item.at(field).get<T>());
  return values;
}

}  // namespace

std::vector<std::string> plan_fields(const Program& program, const std::string& list, const std::string& field) {
  return fields<std::string>(program, list, field);
}

std::vector<std::vector<int>> draws_by_segment(const Program& program) {
  return fields<std::vector<int>>(program, "segments", "draws");
}

bool draws_in_definition_order(const Program& program) {
  const std::vector<std::vector<int>> segments = draws_by_segment(program);
  std::map<int, int> first_segment;
  for (int segment = 0; segment < segments.size(); ++segment) {
    for (const int position : segments[segment]) first_segment.try_emplace(position, segment);
  }
  return std::ranges::is_sorted(first_segment, {}, [](const auto& entry) { return entry.second; });
}

}  // namespace norn::test

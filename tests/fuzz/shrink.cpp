// Makes a failing case smaller, one edit at a time.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "fuzz/case.h"

namespace norn::test {
namespace {

bool is_result(const std::string& line) { return line.starts_with("output ") || line.starts_with("update "); }

/// The type in the comment of a definition, or nothing.
std::string type_of(const std::string& line) {
  const auto at = line.find("# ");
  return at == std::string::npos ? "" : line.substr(at + 2);
}

/// Drops the statements that no result needs.
Case pruned(Case trial) {
  std::set<std::string> needed;
  for (std::size_t i = trial.lines.size(); i-- > 0;) {
    const std::string& line = trial.lines[i];
    const auto is_needed = [&](const std::string& word) { return needed.contains(word); };
    const bool declares = line.starts_with("input ") || line.starts_with("scalar ") || line.starts_with("dim ");
    const std::vector<std::string> words = words_of(line);
    if (is_result(line) ||
        (declares ? is_needed(words[1]) : std::ranges::any_of(words_of(line.substr(0, line.find('='))), is_needed))) {
      needed.insert(words.begin(), words.end());
      continue;
    }
    if (line.starts_with("dim ")) {
      for (Case::Sizing& call : trial.calls) call.dims.erase(words[1]);
    }
    trial.lines.erase(trial.lines.begin() + i);
  }
  return trial;
}

/// The boldest edits come first.
std::vector<Case> candidates(const Case& trial) {
  std::vector<Case> all{pruned(trial)};
  const auto copy = [&]() -> Case& { return all.emplace_back(trial); };
  for (std::size_t i = 0; i < trial.calls.size() && trial.calls.size() > 1; ++i) copy().calls = {trial.calls[i]};
  copy().plain_layouts = true;
  copy().plain_values = true;
  for (const std::string& line : trial.lines) {
    if (type_of(line).empty()) continue;
    std::erase_if(copy().lines, is_result);
    all.back().lines.push_back("output " + words_of(line)[0]);
    all.back() = pruned(all.back());
  }
  for (std::size_t i = trial.lines.size(); i-- > 0;) {
    const std::string& line = trial.lines[i];
    const auto replace = [&](const std::string& by) {
      copy().lines[i] = by;
      all.push_back(pruned(all.back()));
      std::swap(all.back(), all[all.size() - 2]);
    };
    std::erase(copy().lines, line);
    if (const auto at = line.find(" on \""); at != std::string::npos) replace(line.substr(0, at));
    if (type_of(line).empty()) continue;
    const std::vector<std::string> words = words_of(line);
    replace(fmt::format("input {}: {}", words[0], type_of(line)));
    for (std::size_t k = 1; k < words.size() && words.size() > 2; ++k) {
      const bool is_tensor = (words[k][0] == 'v' || words[k][0] == 'x') && std::isdigit(words[k][1]);
      if (is_tensor) replace(fmt::format("{} = {}  # {}", words[0], words[k], type_of(line)));
    }
  }
  for (std::size_t i = 0; i < trial.calls.size(); ++i) {
    for (const auto& [name, value] : trial.calls[i].dims) {
      for (const std::int64_t smaller : std::set<std::int64_t>{1, 2, value / 2, value - value / 8, value - 1}) {
        if (smaller > 0 && smaller < value) copy().calls[i].dims[name] = smaller;
      }
    }
  }
  return all;
}

}  // namespace

Case shrink(Case failing, const std::function<bool(const Case&)>& still_fails) {
  std::set<std::string> tried{failing.text()};
  for (bool smaller = true; smaller;) {
    const std::vector<Case> all = candidates(failing);
    const auto found = std::ranges::find_if(
        all, [&](const Case& candidate) { return tried.insert(candidate.text()).second && still_fails(candidate); });
    if ((smaller = found != all.end())) failing = *found;
  }
  return failing;
}

}  // namespace norn::test

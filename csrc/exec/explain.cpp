// An explanation as text and as DOT.
#include <fmt/format.h>

#include <map>
#include <set>

#include "exec/explanation.h"
#include "support/error.h"

namespace norn::exec {
namespace {

using segmenter::Dependency;
using segmenter::Segment;
using Lines = std::vector<std::string>;

/// Ascending numbers, with each run as a range: "2, 4-7".
std::string as_ranges(const std::vector<int>& numbers) {
  Lines ranges;
  for (std::size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    ranges.push_back(first == last ? fmt::to_string(numbers[first])
                                   : fmt::format("{}-{}", numbers[first], numbers[last]));
  }
  return fmt::to_string(fmt::join(ranges, ", "));
}

/// A label with each line set flush left.
std::string dot_label(const Lines& lines) {
  std::string label = "\"";
  for (const std::string& line : lines) {
    for (const unsigned char c : line) {
      if (c == '"' || c == '\\') label += '\\';
      label += c == '&' ? "&amp;" : std::string(1, c < 0x20 ? ' ' : static_cast<char>(c));
    }
    label += "\\l";
  }
  return label + '"';
}

class Writer {
 public:
  explicit Writer(const Explanation& explanation)
      : explanation_(explanation), graph_(explanation.plan.graph), segments_(explanation.plan.segments) {
    for (const Explanation::Whole& whole : explanation.wholes) {
      wholes_[whole.node] = &whole;
      for (const segmenter::Piece& piece : whole.pieces) pieces_[piece.node] = &piece;
    }
  }

  std::string text() const {
    Lines all = plan_lines();
    add_sizes(all);
    return fmt::format("{}\n", fmt::join(all, "\n"));
  }

  std::string dot() const {
    std::string result = "digraph plan {\n  node [shape=box];\n";
    for (int s = 0; s < segments_.size(); ++s) {
      result += fmt::format("  s{} [label={}];\n", s, dot_label(lines(s)));
      for (const Dependency& edge : segments_[s].after) {
        result += fmt::format("  s{} -> s{} [style={}, label={}];\n", edge.segment, s,
                              edge.kind == Dependency::Kind::data ? "solid" : "dashed",
                              dot_label({fmt::format("{}: {}", kind_name(edge.kind), edge.reason)}));
      }
    }
    Lines notes;
    add_facts(notes);
    add_sizes(notes);
    for (const planner::Copy& copy : explanation_.copies) {
      notes.push_back(fmt::format("copy {}: {}", copy.value, copy.reason));
    }
    return result + fmt::format("  label={};\n}}\n", dot_label(notes));
  }

 private:
  Lines lines(int s) const {
    const Segment& segment = segments_[s];
    std::vector<std::string> result{
        fmt::format("segment {}: {} on {}", s, kind_of_work(graph_, segment), to_string(segment.device))};
    if (segment.kind == Segment::Kind::kernel) result[0] += ", over " + graph_.dims.to_string(segment.space.extents);
    const auto add = [&](const char* heading, const std::string& items) {
      if (!items.empty()) result.push_back(fmt::format("{:<7}{}", heading, items));
    };
    add("lines", as_ranges(explanation_.source_lines[s]));
    add("reads", values(segment.reads));
    add("draws", fmt::to_string(fmt::join(segment.draws, ", ")));
    if (segment.kind == Segment::Kind::kernel) add("keeps", values(members(segment, false)));
    add("writes", values(members(segment, true)));
    if (explanation_.decisions && s < explanation_.decisions->launches.size()) {
      for (const lower::Description& launch : explanation_.decisions->launches[s]) add("launch", to_string(launch));
    }
    if (explanation_.bodies.contains(s)) add_bodies(s, result);
    return result;
  }

  void add_bodies(int s, Lines& result) const {
    const std::vector<Explanation>& bodies = explanation_.bodies.at(s);
    const std::string count = step_count(explanation_, s);
    for (int i = 0; i < bodies.size(); ++i) {
      result.push_back(bodies.size() == 1 ? fmt::format("{} steps in one kernel:", count)
                       : i == 0           ? "before the first step:"
                                          : fmt::format("at each of {} steps:", count));
      for (const std::string& line : Writer(bodies[i]).plan_lines()) result.push_back("  " + line);
    }
  }

  /// All of the text but what it says of the dims.
  Lines plan_lines() const {
    Lines result;
    for (int s = 0; s < segments_.size(); ++s) {
      const Lines own = lines(s);
      for (int i = 0; i < own.size(); ++i) result.push_back((i == 0 ? "" : "  ") + own[i]);
      for (const Dependency& edge : segments_[s].after)
        result.push_back(
            fmt::format("  after segment {} ({} edge): {}", edge.segment, kind_name(edge.kind), edge.reason));
    }
    for (const planner::Copy& copy : explanation_.copies) {
      result.push_back(
          fmt::format("copy {} from {} to {}: {}", copy.value, to_string(copy.from), to_string(copy.to), copy.reason));
    }
    add_facts(result);
    return result;
  }

  std::string values(const std::vector<graph::NodeId>& nodes) const {
    Lines items;
    for (const graph::NodeId id : nodes) {
      const graph::Label& label = graph_.labels[id];
      // The user's own names can be searched for.
      const bool needs_line = label.name.empty() && label.line > 0 && graph_[id].op != graph::Op::copy;
      items.push_back(fmt::format("{}: {}{}{}", explanation_.names[id], to_string(graph_[id].dtype),
                                  graph_.dims.to_string(graph_[id].shape),
                                  needs_line ? fmt::format(" (line {})", label.line) : ""));
      if (const auto piece = pieces_.find(id); piece != pieces_.end()) {
        items.back() += fmt::format(" into {} at {}", explanation_.names[piece->second->whole],
                                    graph_.dims.to_string(piece->second->origin));
      }
    }
    return fmt::to_string(fmt::join(items, ", "));
  }

  /// "segment 2 writes", or for a whole "segments 2-4 write".
  std::string writers_of(graph::NodeId id, const char* verb) const {
    const auto whole = wholes_.find(id);
    const std::vector<int> writers =
        whole == wholes_.end() ? std::vector{explanation_.segment_of[id]} : whole->second->segments;
    return writers.size() == 1 ? fmt::format("segment {} {}s", writers[0], verb)
                               : fmt::format("segments {} {}", as_ranges(writers), verb);
  }

  std::string account_of(const Explanation::Update& update) const {
    const std::string& name = explanation_.names[update.store];
    if (update.is_scattered)
      return fmt::format("update {} in place: {} only what it scatters", name, writers_of(update.store, "write"));
    const std::string storing = writers_of(update.store, "rewrite");
    if (!update.temporary) return fmt::format("update {} in place: {} every element", name, storing);
    return fmt::format("update {} through a temporary: {} {}, from which {} every element", name,
                       writers_of(*update.temporary, "write"), explanation_.names[*update.temporary], storing);
  }

  /// For which sizes and which segments the launches are shown.
  void add_limits_of(const Explanation::Decisions& decisions, Lines& notes) const {
    Lines sizes;
    for (int i = 0; i < decisions.sizes.size(); ++i)
      sizes.push_back(fmt::format("{} = {}", explanation_.dims[i].name, decisions.sizes[i]));
    if (!sizes.empty()) notes.push_back(fmt::format("launches are for {}", fmt::join(sizes, ", ")));
    if (decisions.launches.size() < segments_.size()) {
      notes.push_back(fmt::format("launches are left out from segment {} on, for speed; `emit` shows them all",
                                  decisions.launches.size()));
    }
  }

  void add_facts(Lines& result) const {
    for (const segmenter::Batch& batch : explanation_.plan.batches) {
      if (batch.size() > 1)
        result.push_back(fmt::format("segments {}-{} run as one batch", batch.first, batch.end - 1));
    }
    for (const Explanation::Whole& whole : explanation_.wholes) {
      result.push_back(fmt::format("concat {} has no kernel: {} its {} pieces", explanation_.names[whole.node],
                                   writers_of(whole.node, "write"), whole.pieces.size()));
    }
    for (const Explanation::Update& update : explanation_.updates) result.push_back(account_of(update));
  }

  void add_sizes(Lines& result) const {
    std::set<std::string> ranges;
    for (const Explanation::DimRange& dim : explanation_.dims) {
      const std::string range =
          fmt::format("{} in [{}, {}]", dim.name, dim.min, dim.max ? std::to_string(*dim.max) : "inf");
      result.push_back("dim " + range);
      ranges.insert(range);
    }
    for (const std::string& requirement : explanation_.requirements) {
      if (!ranges.contains(requirement)) result.push_back("require " + requirement);
    }
    if (explanation_.decisions) add_limits_of(*explanation_.decisions, result);
  }

  const Explanation& explanation_;
  const graph::Graph& graph_;
  const std::vector<Segment>& segments_;
  std::map<graph::NodeId, const Explanation::Whole*> wholes_;
  std::map<graph::NodeId, const segmenter::Piece*> pieces_;
};

}  // namespace

std::string to_string(const Explanation& explanation, Format format) {
  switch (format) {
    case Format::text: return Writer(explanation).text();
    case Format::json: return to_json(explanation);
    case Format::dot: return Writer(explanation).dot();
  }
  fail(Error::Kind::argument, "explain: there is no format {}", static_cast<int>(format));
}

}  // namespace norn::exec

// The plan as text, as JSON and as DOT.
#include "exec/explain.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "graph/names.h"
#include "support/error.h"

namespace norn::exec {
namespace {

using segmenter::Dependency;
using segmenter::Segment;

const char* kind_name(Dependency::Kind kind) {
  return kind == Dependency::Kind::data ? "data" : kind == Dependency::Kind::order ? "order" : "overwrite";
}

template <class Range, class Show>
std::string joined(const Range& items, std::string_view separator, Show show) {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    if (!std::exchange(first, false)) text += separator;
    text += show(item);
  }
  return text;
}

std::string json_string(std::string_view text) {
  return '"' +
         joined(text, "",
                [](unsigned char c) {
                  if (c < 0x20) return fmt::format("\\u{:04x}", c);
                  return (c == '"' || c == '\\' ? "\\" : "") + std::string(1, static_cast<char>(c));
                }) +
         '"';
}

/// A label with each line set flush left.
std::string dot_label(const std::vector<std::string>& lines) {
  const auto escape = [](unsigned char c) -> std::string {
    if (c == '&') return "&amp;";
    if (c == '"' || c == '\\') return {'\\', static_cast<char>(c)};
    return {c < 0x20 ? ' ' : static_cast<char>(c)};
  };
  return '"' + joined(lines, "", [&](const std::string& line) { return joined(line, "", escape) + "\\l"; }) + '"';
}

class Explainer {
 public:
  Explainer(const segmenter::Plan& plan, const std::vector<planner::Copy>& copies, const Signature& signature)
      : graph_(plan.graph),
        segments_(plan.segments),
        copies_(copies),
        signature_(signature),
        names_(graph::distinct_names(graph_)),
        segment_of_(graph_.size(), -1) {
    for (int s = 0; s < segments_.size(); ++s) {
      for (const segmenter::Member& member : segments_[s].members) segment_of_[member.node] = s;
    }
    for (const graph::Output& output : graph_.outputs) names_[output.node] = output.name;
  }

  std::string text() const {
    std::string result;
    for (int s = 0; s < segments_.size(); ++s) {
      result += fmt::format("{}\n", fmt::join(lines(s), "\n  "));
      for (const Dependency& edge : segments_[s].after) {
        result += fmt::format("  after segment {} ({} edge): {}\n", edge.segment, kind_name(edge.kind), edge.reason);
      }
    }
    for (const planner::Copy& copy : copies_) {
      result +=
          fmt::format("copy {} from {} to {}: {}\n", copy.value, to_string(copy.from), to_string(copy.to), copy.reason);
    }
    for (const std::string& line : facts()) result += line + '\n';
    return result;
  }

  std::string json() const {
    const auto list = [](const auto& items, auto show) { return "[" + joined(items, ", ", show) + "]"; };
    const auto name = [&](graph::NodeId id) { return json_string(names_[id]); };
    const auto segment = [&](const Segment& s) {
      std::vector<int> after;
      for (const Dependency& edge : s.after) after.push_back(edge.segment);
      std::ranges::sort(after);
      after.erase(std::unique(after.begin(), after.end()), after.end());
      const auto edge = [](const Dependency& e) {
        return fmt::format(R"({{"from": {}, "kind": "{}", "reason": {}}})", e.segment, kind_name(e.kind),
                           json_string(e.reason));
      };
      return fmt::format(R"({{"id": {}, "device": "{}", "schedule": "{}", "draws": [{}], "after": [{}], )"
                         R"("edges": {}, "reads": {}, "writes": {}, "keeps": {}}})",
                         &s - segments_.data(), to_string(s.device), schedule_name(graph_, s), fmt::join(s.draws, ", "),
                         fmt::join(after, ", "), list(s.after, edge), list(s.reads, name), list(members(s, true), name),
                         list(members(s, false), name));
    };
    const auto copy = [](const planner::Copy& c) {
      return fmt::format(R"({{"value": {}, "from": "{}", "to": "{}", "reason": {}}})", json_string(c.value),
                         to_string(c.from), to_string(c.to), json_string(c.reason));
    };
    const auto update = [&](const graph::Output* output) {
      return fmt::format(R"({{"value": {}, "in_place": {}}})", json_string(output->name), in_place(*output));
    };
    const auto dim = [&](sym::Symbol symbol) {
      const sym::Range range = range_of(symbol);
      return fmt::format(R"({}: {{"min": {}, "max": {}}})", json_string(graph_.dims.name(symbol)),
                         range.min.value_or(0), range.max ? std::to_string(*range.max) : "null");
    };
    return fmt::format(
        "{{\"segments\": [{}],\n \"copies\": {},\n \"updates\": {},\n \"dims\": {{{}}},\n \"requirements\": {}}}\n",
        joined(segments_, ",\n              ", segment), list(copies_, copy), list(updates(), update),
        joined(graph_.dims.dims(), ", ", dim), list(signature_.requirements, json_string));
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
    std::vector<std::string> notes = facts();
    for (const planner::Copy& copy : copies_) notes.push_back(fmt::format("copy {}: {}", copy.value, copy.reason));
    return result + fmt::format("  label={};\n}}\n", dot_label(notes));
  }

 private:
  static std::vector<graph::NodeId> members(const Segment& segment, bool stored) {
    std::vector<graph::NodeId> nodes;
    for (const segmenter::Member& member : segment.members) {
      if (member.stored == stored) nodes.push_back(member.node);
    }
    return nodes;
  }

  sym::Range range_of(sym::Symbol symbol) const { return graph_.dims.range(sym::Expr::symbol(symbol)); }

  std::vector<const graph::Output*> updates() const {
    std::vector<const graph::Output*> result;
    for (const graph::Output& output : graph_.outputs) {
      if (output.updates) result.push_back(&output);
    }
    return result;
  }

  /// An update's node stores its operand, which is a temporary when another segment computes it.
  bool in_place(const graph::Output& update) const {
    return segment_of_[graph_[update.node].operands[0]] == segment_of_[update.node];
  }

  std::vector<std::string> lines(int s) const {
    const Segment& segment = segments_[s];
    std::vector<std::string> result{
        fmt::format("segment {}: {} on {}", s, schedule_name(graph_, segment), to_string(segment.device))};
    if (segment.split) {
      result[0] += fmt::format(", rows {} x columns {}", graph_.dims.to_string(segment.split->side(false)),
                               graph_.dims.to_string(segment.split->side(true)));
    }
    const auto values = [&](const char* verb, const std::vector<graph::NodeId>& nodes) {
      const auto typed = [&](graph::NodeId id) {
        return fmt::format("{}: {}{}", names_[id], to_string(graph_[id].dtype),
                           graph_.dims.to_string(graph_[id].shape));
      };
      if (!nodes.empty()) result.push_back(verb + joined(nodes, ", ", typed));
    };
    values("reads  ", segment.reads);
    if (!segment.draws.empty()) result.push_back(fmt::format("draws  {}", fmt::join(segment.draws, ", ")));
    if (segment.kind == Segment::Kind::kernel) values("keeps  ", members(segment, false));
    values("writes ", members(segment, true));
    return result;
  }

  std::vector<std::string> facts() const {
    std::vector<std::string> result;
    for (const graph::Output* update : updates()) {
      result.push_back(
          fmt::format("update {} {}", update->name, in_place(*update) ? "in place" : "through a temporary"));
    }
    for (const sym::Symbol symbol : graph_.dims.dims()) {
      const sym::Range range = range_of(symbol);
      result.push_back(fmt::format("dim {} in [{}, {}", graph_.dims.name(symbol), range.min.value_or(0),
                                   range.max ? fmt::format("{}]", *range.max) : "inf)"));
    }
    for (const std::string& requirement : signature_.requirements) result.push_back("require " + requirement);
    return result;
  }

  const graph::Graph& graph_;
  const std::vector<Segment>& segments_;
  const std::vector<planner::Copy>& copies_;
  const Signature& signature_;
  std::vector<std::string> names_;
  std::vector<int> segment_of_;
};

}  // namespace

std::string explain(const segmenter::Plan& plan, const std::vector<planner::Copy>& copies, const Signature& signature,
                    Format format) {
  const Explainer explainer(plan, copies, signature);
  switch (format) {
    case Format::text: return explainer.text();
    case Format::json: return explainer.json();
    case Format::dot: return explainer.dot();
  }
  fail(Error::Kind::argument, "explain: there is no format {}", static_cast<int>(format));
}

}  // namespace norn::exec

// Reads the table of cases, and gives them their one custom operation.
#include "corpus.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <norn/custom.h>

#include <map>
#include <sstream>

namespace norn::cli {
namespace {

const std::string& file_named(const std::string& name) {
  static const std::map<std::string, std::string> files{
#include "corpus_files.inc"
  };
  return files.at(name);
}

/// Gives a vector of i64 as it is, and its sum.
CustomOp with_total() {
  return {.shape_rule =
              [](std::span<const Value> operands) {
                return std::vector<CustomOp::Result>{{i64, operands[0].shape()}, {i64, {}}};
              },
          .cpu =
              [](const CustomCall& call) {
                const auto at = [](const TensorView& view, std::int64_t i) -> std::int64_t& {
                  return static_cast<std::int64_t*>(view.data)[i * view.strides[0]];
                };
                std::int64_t total = 0;
                for (std::int64_t i = 0; i < call.inputs[0].sizes[0]; ++i) {
                  at(call.outputs[0], i) = at(call.inputs[0], i);
                  total += at(call.inputs[0], i);
                }
                at(call.outputs[1], 0) = total;
              }};
}

}  // namespace

std::string Case::title() const { return dims.empty() ? name : fmt::format("{} {}", name, fmt::join(dims, " ")); }

Fusion Case::fusion() const {
  Registry registry;
  registry.add("with_total", with_total());
  return parse(text, {.file = name + ".norn", .registry = &registry});
}

std::vector<Case> corpus() {
  std::vector<Case> cases;
  std::istringstream table(file_named("cases.txt"));
  for (std::string line; std::getline(table, line);) {
    if (line.starts_with('#')) continue;
    Case& next = cases.emplace_back();
    std::istringstream words(line);
    words >> std::hex >> next.digest >> next.name;
    for (std::string dim; words >> dim;) next.dims.push_back(dim);
    next.text = file_named(next.name + ".norn");
  }
  return cases;
}

}  // namespace norn::cli

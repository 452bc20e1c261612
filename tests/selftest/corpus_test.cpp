// The self-test's corpus covers what it claims, its digests are the interpreter's, and a difference is named.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <regex>
#include <set>

#include "cli/arguments.h"
#include "cli/selftest.h"
#include "frontend/ops/outline.h"
#include "graph/passes/passes.h"
#include "graph/primitives/loops.h"
#include "plan/planner/planner.h"
#include "plan/segmenter/plan.h"
#include "support/scratch.h"

namespace norn::cli {
namespace {

using Names = std::set<std::string>;

const Options kOnInterpreter{.compile = {.device = Device::reference()}};

/// What the first group of `pattern` matches, anywhere in the text.
Names find_all(const std::string& text, const char* pattern) {
  const std::regex expression(pattern);
  return {std::sregex_token_iterator(text.begin(), text.end(), expression, 1), std::sregex_token_iterator()};
}

void collect(const graph::Graph& graph, Names& primitives, Names& types) {
  for (const graph::Node& node : graph.nodes) {
    primitives.insert(info(node.op).name);
    types.emplace(to_string(node.dtype));
  }
  for (const graph::Custom& custom : graph.customs) {
    if (custom.loop) collect(custom.loop->start.graph, primitives, types);
  }
}

Names schedules_on(Device device, const char* architecture) {
  Names schedules;
  for (const Case& subject : corpus()) {
    const Program program = compile(subject.fusion(), {.device = device});
    const Call call = make_call(program, subject.dims, Missing::describe, 0);
    schedules.merge(find_all(program.explain_call(Format::text, call.arguments, architecture), "  launch (\\w+)"));
  }
  return schedules;
}

TEST(Corpus, HasTheInterpretersDigests) {
  for (const Case& subject : corpus()) {
    const std::uint32_t digest = digest_of(subject, kOnInterpreter);
    EXPECT_EQ(digest, subject.digest) << fmt::format("The line would be: {:08x} {}", digest, subject.title());
  }
}

TEST(Corpus, HoldsEveryPrimitiveAndType) {
  Names primitives, types;
  for (const Case& subject : corpus()) {
    const Fusion fusion = subject.fusion();
    const graph::Graph optimized = passes::optimize(*outline_loops(ops::builder_of(fusion), ops::Runner::kernels));
    collect(optimized, primitives, types);
    collect(segmenter::segment(planner::plan(optimized, Device::cuda()).graph, {}).graph, primitives, types);
  }
  for (int op = 0; op < graph::kOpCount; ++op) {
    const char* name = info(static_cast<graph::Op>(op)).name;
    EXPECT_TRUE(primitives.contains(name)) << name;
  }
  EXPECT_EQ(types.size(), kDTypeCount);
}

TEST(Corpus, MakesEveryDrawOfTheManual) {
  const std::string manual = test::read_file(NORN_SOURCE_DIR "/docs/language.md");
  const std::size_t table = manual.find("| Draw | Gives |");
  Names missing = find_all(manual.substr(table, manual.find("\n\n", table) - table), "(?:\\n\\| |`, )`(\\w+)\\(");
  ASSERT_TRUE(missing.contains("gumbel") && missing.contains("stochastic_cast"));
  for (const Case& subject : corpus()) {
    for (const std::string& called : find_all(subject.text, "(\\w+)\\(")) missing.erase(called);
  }
  EXPECT_EQ(missing, Names{});
}

TEST(Corpus, ReachesEverySchedule) {
  const auto with_shared = [](Names own) {
    own.insert({"pointwise", "tiled", "whole_rows", "row_parts", "column_parts", "finish", "each", "few_rows",
                "few_queries", "row_scan", "column_scan", "merge"});
    return own;
  };
  EXPECT_EQ(schedules_on(Device::cpu(), ""),
            with_shared({"short_rows", "each_vector", "long_dots", "long_product", "packed_product", "packed_attention",
                         "sort_runs", "select_runs", "row_scatter", "column_scatter", "scatter_into_tables"}));
  EXPECT_EQ(schedules_on(Device::cuda(), "sm_90"),
            with_shared({"small_products", "tiled_product", "tiled_attention", "bitonic_sort"}));
}

TEST(Selftest, NamesTheFirstCaseWithAContractedProduct) {
  std::vector<Case> cases = corpus();
  std::string& text = cases.front().text;
  const std::string_view apart = "a * b + a";
  text.replace(text.find(apart), apart.size(), "fma(a, b, a)");
  testing::internal::CaptureStdout();
  EXPECT_EQ(selftest(cases, {}), 1);
  EXPECT_TRUE(testing::internal::GetCapturedStdout().starts_with("FAILED: the case 'contraction' has the digest"));
}

}  // namespace
}  // namespace norn::cli

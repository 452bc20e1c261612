// Which schedules a segment gets on each back end, and what they say of themselves.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "backend/cpu/compiler.h"
#include "backend/cpu/schedules/schedules.h"
#include "backend/cuda/schedules/schedules.h"
#include "backend/cuda/source.h"
#include "exec/call.h"
#include "lower/describe.h"

namespace norn::lower {
namespace {

enum class For : std::uint8_t { cpu, cuda };

/// The launches of `y = expression`, which is one segment, for `x: f32[rows, columns]` and its transpose `t`.
std::vector<Description> launches(For back_end, const std::string& expression, std::int64_t rows,
                                  std::int64_t columns) {
  const Fusion fusion = parse("dim R, C\ninput x: f32[R, C]\ninput t: f32[C, R]\ny = " + expression + "\noutput y");
  Program::State program(exec::plan_fusion(fusion, {}), {});
  const std::vector<Argument> arguments{TensorView(nullptr, f32, {rows, columns}),
                                        TensorView(nullptr, f32, {columns, rows})};
  const RunOptions options;
  exec::Call call(program, arguments, exec::Presence::shapes, options);
  call.bind_outputs({});
  program.forms.complete(call.frame());
  const Form form = program.forms.form(0);
  std::vector<std::int64_t> slots;
  program.forms.gather(0, call.frame(), slots);
  const Request request = program.forms.request(0, form, slots);
  Variant variant = back_end == For::cpu ? cpu::schedule(request, cpu::Processor::named("").target)
                                         : cuda::schedule(request, cuda::target(90));
  return describe({program.plan, program.plan.segments.at(0), program.binding.slots(), call.frame().slots}, form,
                  variant);
}

std::string kinds(const std::vector<Description>& descriptions) {
  std::vector<std::string> names;
  for (const Description& description : descriptions) names.push_back(description.schedule);
  return fmt::format("{}", fmt::join(names, " "));
}

std::string decision(const Description& description, const std::string& name) {
  const auto found = std::ranges::find(description.decisions, name, &std::pair<std::string, std::string>::first);
  return found == description.decisions.end() ? "missing" : found->second;
}

TEST(Schedules, FollowTheWorkAndTheClassOfItsSizes) {
  struct Case {
    const char* expression;
    std::int64_t rows, columns;
    const char* schedules;
  };
  const Case cases[] = {
      {"exp(x)", 100, 1000, "pointwise"},
      {"x + transpose(t, 0, 1)", 100, 1000, "tiled"},
      {"x + transpose(t, 0, 1)", 2, 1000, "pointwise"},
      {"softmax(x)", 100, 1000, "whole_rows"},
      {"sum(x, 1)", 2, 1 << 20, "row_parts finish"},
      {"softmax(x)", 2, 1 << 20, "row_parts finish row_parts finish row_parts"},
      {"sum(x, 0)", 100, 1000, "column_parts"},
      {"sum(x, 0)", 1000, 1000, "column_parts finish"},
      {"sum(softmax(x), 0)", 1000, 1000, "whole_rows finish"},
      {"sum(softmax(x), 0)", 1000, 1 << 16, "whole_rows column_parts finish"},
      {"sum(x, 1)", 100, 0, "each"},
      {"exp(x)", 100, 0, ""},
  };
  for (const Case& c : cases) {
    for (const For back_end : {For::cpu, For::cuda}) {
      EXPECT_EQ(kinds(launches(back_end, c.expression, c.rows, c.columns)), c.schedules)
          << c.expression << " at " << c.rows << " x " << c.columns
          << (back_end == For::cpu ? " on the CPU" : " on CUDA");
    }
  }
  EXPECT_EQ(kinds(launches(For::cpu, "softmax(x)", 100, 64)), "short_rows");
}

TEST(Schedules, AGpuGivesARowTheSmallestTeamThatHoldsIt) {
  const auto team = [](std::int64_t columns) {
    const Description rows = launches(For::cuda, "softmax(x)", 1000, columns).at(0);
    return fmt::format("{}, {} blocks of {}", decision(rows, "a row is for"), decision(rows, "blocks"),
                       decision(rows, "threads in a block"));
  };
  // 8 threads hold 32 columns, so a block of 128 has 16 rows.
  EXPECT_EQ(team(32), "part of a warp, 63 blocks of 128");
  EXPECT_EQ(team(1024), "a warp, 250 blocks of 128");
  EXPECT_EQ(team(3000), "a block, 1000 blocks of 96");
}

TEST(Schedules, ARowKeepsItsExponentialsUntilItIsTooLong) {
  for (const For back_end : {For::cpu, For::cuda}) {
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "softmax_exp",
                        decision(launches(back_end, "softmax(x)", 1000, 1000).at(0), "keeps"));
    EXPECT_EQ(decision(launches(back_end, "softmax(x)", 1000, 1 << 20).at(0), "keeps"), "nothing");
  }
}

}  // namespace
}  // namespace norn::lower

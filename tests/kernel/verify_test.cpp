// The verifier of kernel IR notices each kind of mistake.
#include <norn/types.h>

#include "kernel/small_kernel.h"

namespace norn::kernel {
namespace {

std::string complaint(const Function& function) {
  try {
    verify(function);
  } catch (const Error& error) {
    return error.kind() == Error::Kind::internal ? error.what() : "an error of the wrong kind";
  }
  return "none";
}

TEST_F(SmallKernel, VerifierNamesTheRuleThatIsBroken) {
  const Function sound = example();
  EXPECT_EQ(complaint(sound), "none");

  const std::pair<const char*, std::function<void(Function&)>> mistakes[] = {
      {"its number of operands", [](Function& f) { find(f, Code::arithmetic).operands.pop_back(); }},
      {"its result's type", [](Function& f) { find(f, Code::arithmetic).dtype = i32; }},
      {"an operation that hardware has", [](Function& f) { find(f, Code::arithmetic).op = graph::Op::pow; }},
      {"operands with the right lanes", [](Function& f) { find(f, Code::call).lanes = 2; }},
      {"operands of the right type", [](Function& f) { f.routines[0].parameters[0].dtype = f64; }},
      {"no narrow float", [](Function& f) { find(f, Code::load).dtype = f16; }},
      {"its memory's type", [](Function& f) { f.memories[0].dtype = f64; }},
      {"a memory", [](Function& f) { find(f, Code::load).value = 7; }},
      {"marked as written", [](Function& f) { f.memories[0].written = false; }},
      {"an offset within its array", [](Function& f) { f.memories[1].size = 3; }},
      {"picks among its operands' lanes", [](Function& f) { find(f, Code::shuffle).list[0] = 4; }},
      {"a parameter", [](Function& f) { f.parameters[0].dtype = i64; }},
      {"a routine", [](Function& f) { f.routines.clear(); }},
      {"a positive step", [](Function& f) { find(f, Code::loop).operands[2] = find(f, Code::loop).operands[0]; }},
      {"defined before it", [](Function& f) { std::ranges::reverse(find(f, Code::loop).body); }},
      {"one place in one block", [](Function& f) { f.body.push_back(f.body.back()); }},
      {"a place in a block", [](Function& f) { find(f, Code::branch).body.pop_back(); }},
      {"its result's type", [](Function& f) { find(f.routines[0], Code::arithmetic).op = graph::Op::lt; }},
  };
  for (const auto& [rule, make] : mistakes) {
    Function broken = sound;
    make(broken);
    EXPECT_PRED_FORMAT2(testing::IsSubstring, rule, complaint(broken));
  }
}

TEST_F(SmallKernel, VerifierLetsOnlyALoopsOwnBlockLeaveIt) {
  builder.loop(index(0), n, 1, [&](Value i) { builder.when(i != 8, [&] { builder.leave_if(i == 9); }); });
  EXPECT_THROW(builder.finish(), Error);
}

TEST_F(SmallKernel, VerifierRefusesAValueOutsideItsLoop) {
  Function function = example();
  // The branch reads the loop's counter.
  Block& loop = find(function, Code::loop).body;
  function.body.push_back(loop.back());
  loop.pop_back();
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "in an open block", complaint(function));
}

}  // namespace
}  // namespace norn::kernel

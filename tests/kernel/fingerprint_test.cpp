// The cache key of a kernel.
#include <set>

#include "kernel/small_kernel.h"

namespace norn::kernel {
namespace {

using Change = std::function<void(Function&)>;

TEST_F(SmallKernel, FingerprintFollowsEveryFieldOfTheCode) {
  const Function original = example();
  const Change changes[] = {
      [](Function& f) { find(f, Code::store).code = Code::stream; },
      [](Function& f) { find(f, Code::load).dtype = u32; },
      [](Function& f) { find(f, Code::store).lanes = 2; },
      [](Function& f) { find(f, Code::load).operands.pop_back(); },
      [](Function& f) { find(f, Code::constant).value = 1; },
      [](Function& f) { find(f, Code::arithmetic).op = graph::Op::le; },
      [](Function& f) { find(f, Code::shuffle).list[1] = 0; },
      [](Function& f) { find(f, Code::load).aligned = true; },
      [](Function& f) { std::swap(find(f, Code::branch).body, find(f, Code::branch).otherwise); },
      [](Function& f) { f.body.clear(); },
      [](Function& f) { f.memories[1].space = Memory::Space::scratch; },
      [](Function& f) { f.memories[1].dtype = u32; },
      [](Function& f) { f.memories[1].size = 8; },
      [](Function& f) { f.memories[1].base = 64; },
      [](Function& f) { f.memories[0].written = false; },
      [](Function& f) { f.parameters[0].dtype = i64; },
      [](Function& f) { f.max_threads = 128; },
      [](Function& f) { f.few_blocks = true; },
      [](Function& f) { f.takes_table = true; },
      [](Function& f) { find(f.routines[0], Code::arithmetic).op = graph::Op::add; },
      [](Function& f) { f.routines[0].lanes = 4; },
      [](Function& f) { f.routines[0].name = "cube"; },
      [](Function& f) { f.routines[0].results[0] = 0; },
  };
  std::set<std::string> seen{fingerprint(original)};
  for (const Change& change : changes) {
    Function changed = original;
    change(changed);
    EXPECT_TRUE(seen.insert(fingerprint(changed)).second) << "change " << &change - changes;
  }
}

TEST_F(SmallKernel, FingerprintIgnoresNamesAndWhatTheHostPasses) {
  const Function original = example();
  Function changed = original;
  changed.notes = {.heading = {"Another kernel."}};
  changed.parameters[0].value = sym::Expr::symbol(5) + 1;
  EXPECT_EQ(fingerprint(changed), fingerprint(original));
}

}  // namespace
}  // namespace norn::kernel

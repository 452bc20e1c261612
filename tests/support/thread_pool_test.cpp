// The pool runs every task once, whoever else is using it.
#include "support/thread_pool.h"

#include <gtest/gtest.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "support/scratch.h"

namespace norn::test {
namespace {

template <class Task>
void for_each(int threads, std::int64_t count, Task task) {
  parallel_for(threads, count, [](void* context, std::int64_t i) { (*static_cast<Task*>(context))(i); }, &task);
}

bool runs_each_once(int threads, int count) {
  std::vector<int> calls(count);
  for_each(threads, count, [&](std::int64_t i) { ++calls[i]; });
  return std::ranges::count(calls, 1) == count;
}

/// Returns only if `threads` tasks run at the same time.
bool meet(int threads) {
  std::atomic<int> arrived = 0;
  for_each(threads, threads, [&](std::int64_t) {
    for (++arrived; arrived < threads;) std::this_thread::yield();
  });
  return arrived == threads;
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (const int threads : {0, 1, 2, 3, 7}) {
    for (const int count : {0, 1, 2, 5, 64, 1001})
      EXPECT_TRUE(runs_each_once(threads, count)) << threads << " " << count;
  }
}

TEST(ThreadPool, MakesMoreThreadsThanProcessorsAndWakesThem) {
  EXPECT_TRUE(meet(std::min(available_threads() + 3, 64)));
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  EXPECT_TRUE(meet(4));
}

TEST(ThreadPool, UsesNoMoreThreadsThanAsked) {
  ASSERT_TRUE(meet(6));
  std::vector<std::thread::id> ids(20000);
  for_each(2, ids.size(), [&](std::int64_t i) { ids[i] = std::this_thread::get_id(); });
  std::ranges::sort(ids);
  EXPECT_LE(std::unique(ids.begin(), ids.end()) - ids.begin(), 2);
}

TEST(ThreadPool, ServesOtherCallersWhileEveryWorkerIsHeld) {
  std::atomic<int> held = 0;
  std::atomic<bool> released = false;
  std::thread holder([&] {
    for_each(3, 3, [&](std::int64_t) {
      for (++held; !released;) std::this_thread::yield();
    });
  });
  while (held < 3) std::this_thread::yield();
  EXPECT_TRUE(runs_each_once(3, 100));
  released = true;
  holder.join();
}

TEST(ThreadPool, TakesConcurrentAndNestedCalls) {
  std::atomic<int> right = 0;
  std::vector<std::thread> callers;
  for (int t = 0; t < 4; ++t) {
    callers.emplace_back([&] {
      for (int round = 0; round < 200; ++round) for_each(3, 5, [&](std::int64_t) { right += runs_each_once(4, 37); });
    });
  }
  for (std::thread& caller : callers) caller.join();
  EXPECT_EQ(right, 4 * 200 * 5);
}

TEST(ThreadPool, StartsAfreshAfterFork) {
  ASSERT_TRUE(meet(3));
#if defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "ThreadSanitizer cannot start threads in the child of a threaded process";
#endif
  EXPECT_TRUE(succeeds(start_child([] { return meet(3) && runs_each_once(3, 100); })));
}

TEST(ThreadPool, CountsOnlyTheProcessorsOfTheAffinityMask) {
  EXPECT_TRUE(succeeds(start_child([] {
    cpu_set_t mask;
    CPU_ZERO(&mask);
    CPU_SET(sched_getcpu(), &mask);
    return sched_setaffinity(0, sizeof mask, &mask) == 0 && available_threads() == 1;
  })));
}

}  // namespace
}  // namespace norn::test

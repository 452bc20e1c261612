// Runs a CPU kernel's items.
#include "backend/cpu/launch.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "support/error.h"
#include "support/float_mode.h"
#include "support/thread_pool.h"

namespace norn::cpu {
namespace {

// A few microseconds of vector work: less is not worth waking a thread for.
constexpr std::int64_t kLeastWorkForTask = 1 << 17;
constexpr int kTasksForThread = 16;

struct Job {
  Entry entry;
  const std::int64_t* parameters;
  std::int64_t items, tasks;
  bool needs_scratch;
  std::atomic<bool> failed = false;
};

// Only the pages that a kernel touches ever become real.
void* thread_scratch() {
  thread_local std::unique_ptr<void, decltype(&std::free)> scratch(nullptr, &std::free);
  if (!scratch) scratch.reset(std::aligned_alloc(64, kernel::kScratchBytes));
  return scratch.get();
}

void run_task(void* context, std::int64_t task) {
  Job& job = *static_cast<Job*>(context);
  void* scratch = job.needs_scratch ? thread_scratch() : nullptr;
  if (job.needs_scratch && !scratch) {
    job.failed = true;
    return;
  }
  const DefaultFloatMode mode;
  const auto first = [&](std::int64_t i) { return job.items / job.tasks * i + std::min(i, job.items % job.tasks); };
  job.entry(job.parameters, first(task), first(task + 1), scratch);
}

}  // namespace

void launch(Entry entry, const std::int64_t* parameters, std::int64_t items, std::int64_t work, bool needs_scratch,
            const RunOptions& options) {
  Job job{entry, parameters, items, std::clamp<std::int64_t>(work / kLeastWorkForTask, 1, items), needs_scratch};
  const int threads = job.tasks == 1 ? 1 : options.threads > 0 ? options.threads : available_threads();
  if (job.tasks == 1 || options.threads == 1 || (threads == 1 && !options.thread_pool)) {
    job.tasks = 1;
    run_task(&job, 0);
  } else {
    job.tasks = std::min<std::int64_t>(job.tasks, std::int64_t{threads} * kTasksForThread);
    options.thread_pool ? options.thread_pool->parallel_for(job.tasks, run_task, &job)
                        : parallel_for(threads, job.tasks, run_task, &job);
  }
  if (job.failed)
    fail(Error::Kind::memory, "cannot allocate {} bytes of scratch memory for a thread", kernel::kScratchBytes);
}

}  // namespace norn::cpu

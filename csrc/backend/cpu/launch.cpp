// Lays the work of a launch's rows end to end, and cuts it into equal tasks.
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

using Work = __int128;

struct Job {
  std::span<const backend::LaunchValues> rows;
  Work work = 0;
  std::int64_t tasks = 1;
  std::atomic<bool> failed = false;
};

Work work_of(const backend::LaunchValues& row) { return std::max<std::int64_t>(row.size, 1); }

// Only the pages that a kernel touches ever become real.
void* thread_scratch() {
  thread_local std::unique_ptr<void, decltype(&std::free)> scratch(nullptr, &std::free);
  if (!scratch) scratch.reset(std::aligned_alloc(64, kernel::kScratchBytes));
  return scratch.get();
}

void run_items(Job& job, const backend::LaunchValues& row, std::int64_t first, std::int64_t end) {
  const LoadedModule::Function& function = static_cast<const LoadedModule*>(row.module)->function(row.number);
  void* const scratch = function.needs_scratch ? thread_scratch() : nullptr;
  if (function.needs_scratch && !scratch) {
    job.failed = true;
  } else if (first < end) {
    function.entry(row.parameters, first, end, scratch);
  }
}

void run_task(void* context, std::int64_t task) {
  Job& job = *static_cast<Job*>(context);
  const DefaultFloatMode mode;
  // Both count from the start of the row at hand.
  Work begin = job.work * task / job.tasks, end = job.work * (task + 1) / job.tasks;
  for (auto row = job.rows.begin(); end > 0; ++row) {
    const Work work = work_of(*row);
    const auto item_at = [&](Work done) {
      return done <= 0 ? 0 : done >= work ? row->items : static_cast<std::int64_t>(done * row->items / work);
    };
    if (begin < work) run_items(job, *row, item_at(begin), item_at(end));
    begin -= work;
    end -= work;
  }
}

}  // namespace

LoadedModule::LoadedModule(const std::string& object, std::span<const lower::Launch> launches)
    : linked_(object, static_cast<int>(launches.size())) {
  for (const lower::Launch& each : launches) {
    const bool needs_scratch =
        std::ranges::count(each.function.memories, kernel::Memory::Space::scratch, &kernel::Memory::space) > 0;
    functions_.push_back({linked_.entry(static_cast<int>(functions_.size())), needs_scratch});
  }
}

std::size_t LoadedModule::launch(std::span<const backend::LaunchValues> rows, const backend::Queue&,
                                 const RunOptions& options) const {
  Job job{rows};
  Work items = 0;
  for (const backend::LaunchValues& row : rows) {
    job.work += work_of(row);
    items += row.items;
  }
  const Work worthwhile = std::min(job.work / kLeastWorkForTask, items);
  const int threads = worthwhile <= 1 ? 1 : options.threads > 0 ? options.threads : available_threads();
  if (worthwhile <= 1 || options.threads == 1 || (threads == 1 && !options.thread_pool)) {
    const DefaultFloatMode mode;
    for (const backend::LaunchValues& row : rows) run_items(job, row, 0, row.items);
  } else {
    job.tasks = static_cast<std::int64_t>(std::min(worthwhile, Work{threads} * kTasksForThread));
    options.thread_pool ? options.thread_pool->parallel_for(job.tasks, run_task, &job)
                        : parallel_for(threads, job.tasks, run_task, &job);
  }
  if (job.failed)
    fail(Error::Kind::memory, "cannot allocate {} bytes of scratch memory for a thread", kernel::kScratchBytes);
  return rows.size();
}

}  // namespace norn::cpu

// Chooses a call's kernel variants, and loads those that are missing.
#include <algorithm>

#include "exec/call.h"
#include "support/error.h"
#include "support/thread_pool.h"

namespace norn::exec {
namespace {

// Calls `task` for each number, on the host's threads or Norn's, and throws the first failure.
void in_parallel(std::int64_t count, const RunOptions& options, const std::function<void(std::int64_t)>& task) {
  std::vector<std::exception_ptr> failures(count);
  auto guarded = [&](std::int64_t i) {
    try {
      const DefaultFloatMode mode;
      task(i);
    } catch (...) {
      failures[i] = std::current_exception();
    }
  };
  const auto call = [](void* context, std::int64_t i) { (*static_cast<decltype(guarded)*>(context))(i); };
  if (count == 1) {
    guarded(0);
  } else if (options.thread_pool) {
    options.thread_pool->parallel_for(count, call, &guarded);
  } else {
    parallel_for(options.threads > 0 ? options.threads : available_threads(), count, call, &guarded);
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace

Kernel& Call::kernel_for(int segment) {
  Program::State::Step& step = program_.steps[segment];
  const auto matches = [&](const Kernel& kernel) { return kernel.mismatch(frame()) == nullptr; };
  if (Kernel* kernel = step.kernels.find(matches)) return *kernel;

  const backend::Compiler& compiler = program_.compilers.of(program_.devices[step.device]);
  const lower::Slots& slots = program_.binding.slots();
  lower::Variant variant = compiler.schedule({program_.plan, program_.segments[segment], slots, frame().slots});
  std::unique_lock lock(program_.new_kernel_mutex);
  if (Kernel* kernel = step.kernels.find(matches)) return *kernel;
  const Kernel* last = step.kernels.find([](const Kernel&) { return true; });
  Kernel& added = step.kernels.add(std::move(variant), slots.count, compiler);
  lock.unlock();
  if (program_.log.wants("recompiles")) {
    const std::string reason = last ? "the call differs from the last variant in " + last->mismatch(frame())->subject
                                    : "this is its first call";
    program_.log.write("recompiles", fmt::format("segment {} needs a new variant: {}", segment, reason));
  }
  return added;
}

std::int64_t Call::choose_kernels() {
  find_queues();
  memory_.kernels.assign(program_.segments.size(), nullptr);
  frame().slots[program_.binding.slots().partials] = 0;
  for (int d = 0; d < memory_.sites.size(); ++d)
    memory_.sites[d].temporary_bytes = program_.arenas.on_device[d].place(0, frame());
  for (int s = 0; s < memory_.kernels.size(); ++s) {
    if (program_.segments[s].kind != segmenter::Segment::Kind::kernel) continue;
    Site& site = site_of(s);
    memory_.kernels[s] = &kernel_for(s);
    site.partial_bytes = std::max(site.partial_bytes, memory_.kernels[s]->measure(frame()));
  }
  return memory_.sites[0].temporary_bytes + memory_.sites[0].partial_bytes;
}

void Call::load_kernels() {
  std::vector<int> missing;
  for (int s = 0; s < memory_.kernels.size(); ++s) {
    if (memory_.kernels[s] && !memory_.kernels[s]->is_loaded(site_of(s).queue)) missing.push_back(s);
  }
  if (missing.empty()) return;
  if (!options_.compile)
    fail(Error::Kind::argument,
         "segment {} needs a kernel that is not loaded, and this run may not compile; call Program::prepare or "
         "norn_prepare first",
         missing[0]);
  in_parallel(std::ssize(missing), options_, [&](std::int64_t i) {
    memory_.kernels[missing[i]]->load(site_of(missing[i]).queue, program_.compiled, program_.cache_hits);
  });
}

}  // namespace norn::exec

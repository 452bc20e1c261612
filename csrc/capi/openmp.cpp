// A parallel_for on an OpenMP run-time library that the host has loaded.
#include <norn/c_api.h>

#include <atomic>

namespace {

// Neighbouring tasks touch neighbouring memory. Taking them from both ends keeps a thread on the part that OpenMP's
// static schedule gave it in the host's last loop, and still balances the load.
struct Loop {
  int64_t count;
  norn_task task;
  void* context;
  const void* caller;
  std::atomic<int64_t> taken = 0, front = 0, back = 0;
};

thread_local const char thread_identity = 0;

void work(void* shared) {
  Loop& loop = *static_cast<Loop*>(shared);
  const bool is_caller = loop.caller == &thread_identity;
  while (loop.taken++ < loop.count) loop.task(loop.context, is_caller ? loop.front++ : loop.count - ++loop.back);
}

}  // namespace

void norn_openmp_parallel_for(void* gomp_parallel, int64_t count, norn_task task, void* context) {
  using Parallel = void(void (*body)(void*), void* data, unsigned threads, unsigned flags);
  Loop loop{count, task, context, &thread_identity};
  gomp_parallel ? reinterpret_cast<Parallel*>(gomp_parallel)(work, &loop, 0, 0) : work(&loop);
}

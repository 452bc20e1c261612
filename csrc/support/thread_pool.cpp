// A pool whose idle workers are offered each loop. A caller never waits for a worker that has not joined its loop.
#include "support/thread_pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <fstream>
#include <new>
#include <string>

#include "support/float_mode.h"

namespace norn {
namespace {

constexpr int kMaxThreads = 256;
constexpr std::chrono::microseconds kSpinTime{200};

/// One call of parallel_for, on its caller's stack. Thread t starts on part t, and then helps with the others.
struct Loop {
  struct alignas(64) Part {
    std::int64_t next, end;
  };

  void work(int thread) {
    for (int step = 0; step < part_count; ++step) {
      Part& part = parts[(thread + step) % part_count];
      const std::atomic_ref next(part.next);
      while (next.load(std::memory_order_relaxed) < part.end) {
        const std::int64_t i = next.fetch_add(1, std::memory_order_relaxed);
        if (i < part.end) task(context, i);
      }
    }
  }

  void (*task)(void*, std::int64_t);
  void* context;
  int part_count;
  /// Workers that hold an offer of this loop or are in it.
  std::atomic<int> helpers;
  Part parts[kMaxThreads];
};

/// Lets threads wait for a condition on atomics. Has no destructor, so it works during exit.
class Signal {
 public:
  template <class Condition>
  void wait(Condition met) {
    if (met()) return;
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    do {
      for (int i = 0; i < 128; ++i) {
        if (met()) return;
#if defined(__x86_64__)
        __builtin_ia32_pause();
#elif defined(__aarch64__)
        // `yield` does nothing on a core with one hardware thread.
        asm volatile("isb");
#endif
      }
      sched_yield();
    } while (std::chrono::steady_clock::now() < deadline);
    pthread_mutex_lock(&mutex_);
    ++sleepers_;
    while (!met()) pthread_cond_wait(&condition_, &mutex_);
    --sleepers_;
    pthread_mutex_unlock(&mutex_);
  }

  void notify() {
    if (sleepers_ == 0) return;
    pthread_mutex_lock(&mutex_);
    pthread_mutex_unlock(&mutex_);
    pthread_cond_broadcast(&condition_);
  }

 private:
  std::atomic<int> sleepers_ = 0;
  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t condition_ = PTHREAD_COND_INITIALIZER;
};

struct alignas(64) Worker {
  /// Null when idle, the loop that it is offered, or `busy()`.
  std::atomic<void*> offer = nullptr;
  Signal wake;
  pthread_t thread{};

  void* busy() { return this; }
};

struct Pool {
  Worker workers[kMaxThreads - 1];
  std::atomic<int> started = 0;
  std::atomic<bool> stopping = false;
  std::atomic<int> available = 0;
  pthread_mutex_t growth = PTHREAD_MUTEX_INITIALIZER;
  Signal finished;
};

constinit Pool pool;

void* serve(void* argument) {
  Worker& worker = *static_cast<Worker*>(argument);
  const DefaultFloatMode mode;
  while (true) {
    worker.wake.wait([&] { return worker.offer != nullptr || pool.stopping; });
    if (pool.stopping) return nullptr;
    void* offer = worker.offer;
    if (offer == nullptr || !worker.offer.compare_exchange_strong(offer, worker.busy())) continue;
    Loop& loop = *static_cast<Loop*>(offer);
    loop.work(static_cast<int>(&worker - pool.workers) + 1);
    worker.offer = nullptr;
    if (--loop.helpers == 0) pool.finished.notify();
  }
}

/// Returns how many of the `wanted` workers exist. With fewer, a loop only takes longer.
int start_workers(int wanted) {
  if (pool.started < wanted && pthread_mutex_trylock(&pool.growth) == 0) {
    // Workers inherit a mask that leaves every signal to the host's own threads.
    sigset_t all, saved;
    sigfillset(&all);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&all, fault);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    while (pool.started < wanted && !pool.stopping) {
      Worker& worker = pool.workers[pool.started];
      if (pthread_create(&worker.thread, nullptr, serve, &worker) != 0) break;
      ++pool.started;
    }
    pthread_sigmask(SIG_SETMASK, &saved, nullptr);
    pthread_mutex_unlock(&pool.growth);
  }
  return std::min<int>(pool.started, wanted);
}

/// Empties the pool in the child of a fork, and joins the workers at exit or before the library is unloaded.
const struct Lifetime {
  Lifetime() {
    pthread_atfork(nullptr, nullptr, [] { new (&pool) Pool; });
  }
  ~Lifetime() {
    pthread_mutex_lock(&pool.growth);
    pool.stopping = true;
    for (int i = 0; i < pool.started; ++i) pool.workers[i].wake.notify();
    for (int i = 0; i < pool.started; ++i) pthread_join(pool.workers[i].thread, nullptr);
    pool.started = 0;
    pthread_mutex_unlock(&pool.growth);
  }
} lifetime;

/// The least quota, in whole processors, of this process's cgroup and those above it.
std::int64_t quota() {
  std::int64_t least = kMaxThreads;
  const auto apply = [&](std::int64_t time, std::int64_t period) {
    if (time > 0 && period > 0) least = std::min(least, (time + period - 1) / period);
  };
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::size_t start = line.find(":/");
    const bool unified = line.starts_with("0::");
    if (start == std::string::npos || !(unified || line.find("cpu,") < start || line.find("cpu:") < start)) continue;
    for (std::string path = line.substr(start + 1);; path.erase(path.rfind('/'))) {
      std::int64_t time = 0, period = 0;
      if (unified) {
        std::ifstream("/sys/fs/cgroup" + path + "/cpu.max") >> time >> period;
      } else {
        std::ifstream("/sys/fs/cgroup/cpu" + path + "/cpu.cfs_quota_us") >> time;
        std::ifstream("/sys/fs/cgroup/cpu" + path + "/cpu.cfs_period_us") >> period;
      }
      apply(time, period);
      if (path.empty()) break;
    }
  }
  return least;
}

}  // namespace

int available_threads() {
  if (pool.available == 0) {
    cpu_set_t mask;
    const bool masked = sched_getaffinity(getpid(), sizeof mask, &mask) == 0;
    const std::int64_t processors = masked ? CPU_COUNT(&mask) : sysconf(_SC_NPROCESSORS_ONLN);
    pool.available = static_cast<int>(std::clamp<std::int64_t>(processors, 1, quota()));
  }
  return pool.available;
}

void parallel_for(int threads, std::int64_t count, void (*task)(void* context, std::int64_t i), void* context) {
  const int wanted = static_cast<int>(std::min<std::int64_t>({threads, count, kMaxThreads})) - 1;
  const int workers = wanted > 0 ? start_workers(wanted) : 0;
  if (workers == 0) {
    for (std::int64_t i = 0; i < count; ++i) task(context, i);
    return;
  }

  Loop loop;
  loop.task = task;
  loop.context = context;
  loop.part_count = workers + 1;
  loop.helpers = workers;
  const auto bound = [&](int part) {
    return count / loop.part_count * part + std::min<std::int64_t>(count % loop.part_count, part);
  };
  for (int part = 0; part < loop.part_count; ++part) loop.parts[part] = {bound(part), bound(part + 1)};

  for (int i = 0; i < workers; ++i) {
    void* idle = nullptr;
    if (pool.workers[i].offer.compare_exchange_strong(idle, &loop)) {
      pool.workers[i].wake.notify();
    } else {
      --loop.helpers;
    }
  }
  loop.work(0);
  for (int i = 0; i < workers; ++i) {
    void* untaken = &loop;
    if (pool.workers[i].offer.compare_exchange_strong(untaken, nullptr)) --loop.helpers;
  }
  pool.finished.wait([&] { return loop.helpers == 0; });
}

}  // namespace norn

// norn_fuzz: holds every back end to the interpreter on random fusions. Only child processes call the library, so a
// crash or a hang is a failure like any other.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <fstream>

#include "fuzz/case.h"
#include "harness/environment.h"

namespace norn::test {
namespace {

using Clock = std::chrono::steady_clock;

constexpr const char* kUsage = R"(usage: norn_fuzz [OPTIONS]
  --seed N         the first seed (0)
  --count N        how many fusions (200)
  --longer N       this many more operations in each (0)
  --devices LIST   cpu, cuda or cpu,cuda (cpu)
  --jobs N         processes at once (1)
  --seconds N      start no fusion after this long (no limit)
  --failures N     stop after this many (5)
  --shrink N       the seconds for shrinking each failure (30)
  --out DIR        where the shrunk files go (the current folder)
  --file F         run a shrunk file again, in this process
  --only NAME      one configuration, such as cpu or cpu-unfused (all)
  --print          print the fusions, and run none
)";
constexpr int kSecondsForOneCase = 300;
constexpr int kSkipped = 77;
/// A worker ends after this many, which bounds what a sanitizer or a driver keeps.
constexpr int kCasesForOneWorker = 2000;

struct Options {
  std::map<std::string, std::string> values{
      {"--seed", "0"},     {"--count", "200"}, {"--devices", "cpu"}, {"--jobs", "1"}, {"--seconds", "1000000000"},
      {"--failures", "5"}, {"--shrink", "30"}, {"--out", "."},       {"--file", ""},  {"--only", ""},
      {"--longer", "0"}};
  bool print = false;

  const std::string& text(const std::string& name) const { return values.at("--" + name); }
  std::uint64_t number(const std::string& name) const { return std::stoull(text(name)); }
  Devices devices() const { return {text("devices") != "cuda", text("devices") != "cpu"}; }
};

Options read_options(std::span<char*> words) {
  Options options;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string word = words[i];
    options.print |= word == "--print";
    if (word == "--print") continue;
    if (!options.values.contains(word) || ++i == words.size()) throw std::invalid_argument(word);
    options.values[word] = words[i];
  }
  for (const char* name : {"seed", "count", "longer", "jobs", "seconds", "failures", "shrink"}) options.number(name);
  const std::string& devices = options.text("devices");
  if (devices != "cpu" && devices != "cuda" && devices != "cpu,cuda") throw std::invalid_argument(devices);
  return options;
}

/// Memory that forked processes share. It lasts as long as they do.
template <class T>
T& shared() {
  void* const memory = mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return *new (memory) T();
}

struct Note {
  std::array<char, 1 << 16> letters{};
  void set(const std::string& text) { letters[text.copy(letters.data(), letters.size() - 1)] = 0; }
  std::string get() const { return letters.data(); }
};

/// What a worker is doing, for the process that outlives it.
struct Progress {
  Note trial, configuration, failure;
};

struct Totals {
  std::atomic<std::uint64_t> taken, finished, failures;
};

pid_t start(const std::function<void()>& work) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child < 0) throw std::runtime_error("fork failed");
  if (child > 0) return child;
  work();
  std::fflush(nullptr);
  _exit(0);
}

/// Empty after an ordinary end.
std::string await(pid_t child) {
  int status = 0;
  waitpid(child, &status, 0);
  if (WIFSIGNALED(status))
    return WTERMSIG(status) == SIGALRM ? "hang" : fmt::format("crash: {}", strsignal(WTERMSIG(status)));
  return WEXITSTATUS(status) == 0 ? "" : fmt::format("crash: exit status {}", WEXITSTATUS(status));
}

class Job {
 public:
  Job(const Options& options, Totals& totals, Clock::time_point deadline)
      : options_(options), totals_(totals), deadline_(deadline), progress_(shared<Progress>()) {}

  void run() {
    while (has_work()) {
      const std::string failure = in_child([&] { return work(); });
      if (failure.empty()) continue;
      ++totals_.finished;
      ++totals_.failures;
      report(failure);
    }
  }

 private:
  bool has_work() const {
    return totals_.taken < options_.number("count") && totals_.failures < options_.number("failures") &&
           Clock::now() < deadline_;
  }

  std::string in_child(const std::function<std::string()>& body) {
    progress_.failure.set("");
    const std::string end = await(start([&] { progress_.failure.set(body()); }));
    return end.empty() ? progress_.failure.get() : end;
  }

  int gpus() const { return options_.devices().cuda ? driver().gpus : 0; }

  std::string examine_here(const Case& trial, const std::string& only) {
    progress_.trial.set(trial.text());
    gpus();
    return examine(trial, options_.devices(), only,
                   [&](const std::string& name) { progress_.configuration.set(name); });
  }

  /// Ends at the first failure, which may have damaged the process.
  std::string work() {
    for (int i = 0; i < kCasesForOneWorker && has_work(); ++i) {
      const std::uint64_t index = totals_.taken++;
      if (index >= options_.number("count")) break;
      alarm(kSecondsForOneCase);
      progress_.configuration.set("reference");
      const Case trial = generate(options_.number("seed") + index, gpus(), static_cast<int>(options_.number("longer")),
                                  [&](const Case& draft) { progress_.trial.set(draft.text()); });
      if (options_.print) fmt::print("{}\n", trial.text());
      std::string failure = options_.print ? "" : examine_here(trial, options_.text("only"));
      if (!failure.empty()) return failure;
      if (const std::uint64_t done = ++totals_.finished; done % 1000 == 0) fmt::print(stderr, "{} fusions\n", done);
    }
    return {};
  }

  void report(std::string failure) {
    const std::string configuration = progress_.configuration.get();
    const auto kind = [](const std::string& text) { return text.starts_with('\'') ? "'" : text.substr(0, 5); };
    const auto stop = Clock::now() + std::chrono::seconds(options_.number("shrink"));
    const Case small = shrink(Case::parse(progress_.trial.get()), [&](const Case& candidate) {
      if (Clock::now() >= stop) return false;
      const std::string found = in_child([&] {
        alarm(options_.number("shrink") + 1);
        return examine_here(candidate, configuration);
      });
      if (kind(found) != kind(failure) || progress_.configuration.get() != configuration) return false;
      failure = found;
      return true;
    });
    const auto path = std::filesystem::path(options_.text("out")) / fmt::format("fuzz-{}.norn", small.seed);
    std::error_code error;
    std::filesystem::create_directories(path.parent_path(), error);
    const bool saved = static_cast<bool>(std::ofstream(path) << small.text() << std::flush);
    fmt::print("\nFAILED in '{}': {}\n{}{}: norn_fuzz --devices {} --only {} --file {}\n", configuration, failure,
               small.text(), saved ? "Repeat it with" : "The file could not be written", options_.text("devices"),
               configuration, path.string());
  }

  const Options& options_;
  Totals& totals_;
  Clock::time_point deadline_;
  Progress& progress_;
};

int repeat(const Options& options) {
  if (options.devices().cuda) fmt::print("CUDA: {}\n", driver().description);
  const std::string failure =
      examine(Case::parse(read_file(options.text("file"))), options.devices(), options.text("only"),
              [](const std::string& name) { fmt::print(stderr, "running {}\n", name); });
  fmt::print("{}\n", failure.empty() ? "passed" : "FAILED: " + failure);
  return failure.empty() ? 0 : 1;
}

/// A name that matched nothing would let every fusion pass.
void check_configuration(const Options& options) {
  const std::string& only = options.text("only");
  const std::vector<std::string> names = configuration_names(options.devices());
  if (only.empty() || std::ranges::count(names, only) > 0) return;
  throw std::runtime_error(fmt::format("--devices {} has no configuration '{}'. It has {}", options.text("devices"),
                                       only, fmt::join(names, ", ")));
}

int fuzz(const Options& options) {
  check_configuration(options);
  const TemporaryFolder cache;
  setenv("NORN_CACHE_DIR", cache.path().c_str(), 1);
  if (options.devices().cuda && !NORN_TESTS_HAVE_CUDA) {
    fmt::print("Skipped: {}\n", driver().description);
    return kSkipped;
  }
  if (!options.text("file").empty()) return repeat(options);
  if (options.devices().cuda && !await(start([] { fmt::print("CUDA: {}\n", driver().description); })).empty()) return 1;

  const auto began = Clock::now();
  Totals& totals = shared<Totals>();
  std::vector<pid_t> jobs(std::max<std::uint64_t>(options.number("jobs"), 1));
  for (pid_t& job : jobs)
    job = start([&] { Job(options, totals, began + std::chrono::seconds(options.number("seconds"))).run(); });
  for (const pid_t job : jobs) totals.failures += !await(job).empty();
  fmt::print("{} fusions from seed {} on {}: {} failed, in {:.0f} s\n", totals.finished.load(), options.text("seed"),
             options.text("devices"), totals.failures.load(),
             std::chrono::duration<double>(Clock::now() - began).count());
  return totals.failures == 0 ? 0 : 1;
}

}  // namespace
}  // namespace norn::test

int main(int count, char** words) {
  if (count == 2 && std::string_view(words[1]) == "--help") return std::fputs(norn::test::kUsage, stdout) < 0;
  norn::test::Options options;
  try {
    options = norn::test::read_options({words + 1, words + count});
  } catch (const std::logic_error&) {
    fmt::print(stderr, "{}", norn::test::kUsage);
    return 2;
  }
  try {
    return norn::test::fuzz(options);
  } catch (const std::exception& error) {
    fmt::print(stderr, "norn_fuzz: {}\n", error.what());
    return 1;
  }
}

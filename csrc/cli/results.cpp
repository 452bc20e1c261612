// Saves results all or none, and foresees what would stop that.
#include "results.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <random>

#include "npy.h"
#include "refuse.h"

namespace norn::cli {
namespace {

namespace fs = std::filesystem;

/// While it lives, a signal that would end the process is only noted. Its end delivers the signal.
class DeferredSignals {
 public:
  DeferredSignals() {
    for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU}) {
      struct sigaction action{};
      // One that is ignored, as SIGHUP is under nohup, stays so.
      if (sigaction(number, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) continue;
      action.sa_handler = [](int caught) { pending = caught; };
      action.sa_flags = SA_RESTART;
      sigaction(number, &action, nullptr);
      deferred_.push_back(number);
    }
  }
  DeferredSignals(const DeferredSignals&) = delete;
  ~DeferredSignals() {
    for (const int number : deferred_) std::signal(number, SIG_DFL);
    if (pending != 0) std::raise(pending);
  }

  static void throw_if_pending() {
    if (pending != 0) refuse("interrupted: {}", strsignal(pending));
  }

 private:
  static inline std::atomic<int> pending = 0;
  std::vector<int> deferred_;
};

/// What a save has done to the file system. Unless it is committed, its end undoes that, newest first.
class Changes {
 public:
  Changes() = default;
  Changes(const Changes&) = delete;
  ~Changes() {
    std::error_code ignored;
    for (; !steps_.empty(); steps_.pop_back()) {
      const Step& step = steps_.back();
      if (step.earlier.empty()) {
        fs::remove(step.path, ignored);
      } else {
        fs::rename(step.earlier, step.path, ignored);
      }
    }
  }

  void created(const fs::path& path) { steps_.push_back({path}); }
  /// What `path` held before is at `earlier`.
  void replaced(const fs::path& path, const fs::path& earlier) { steps_.push_back({path, earlier}); }
  /// Deletes what was replaced, and keeps the rest.
  void commit() {
    std::error_code ignored;
    for (const Step& step : steps_) {
      if (!step.earlier.empty()) fs::remove(step.earlier, ignored);
    }
    steps_.clear();
  }

 private:
  struct Step {
    fs::path path, earlier;
  };
  std::vector<Step> steps_;
};

[[noreturn]] void cannot_write(const fs::path& path, std::string_view cause) {
  refuse("cannot write '{}': {}", path.string(), cause);
}

fs::path target_of(const std::string& folder, const std::string& name) { return fs::path(folder) / (name + ".npy"); }

fs::path hidden_beside(const fs::path& target) {
  static std::random_device entropy;
  return target.parent_path() / fmt::format(".norn-{:08x}{:08x}", entropy(), entropy());
}

/// Whether there is anything of that name, be it a link that leads nowhere.
bool is_taken(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::symlink_status(path, error);
  if (!fs::status_known(status)) cannot_write(path, error.message());
  return fs::exists(status);
}

/// Whether there is a file to replace.
bool check_target(const fs::path& target) {
  if (!is_taken(target)) return false;
  if (fs::is_directory(fs::symlink_status(target))) cannot_write(target, "it is a folder");
  return true;
}

void make_folder(const fs::path& folder, Changes& changes) {
  fs::path path;
  for (const fs::path& part : folder) {
    std::error_code error;
    if (fs::create_directory(path /= part, error)) changes.created(path);
    if (error) refuse("cannot make the folder '{}': {}", path.string(), error.message());
  }
}

fs::path write_temporary(const fs::path& target, const TensorView& view, Changes& changes) {
  fs::path path = hidden_beside(target);
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "wbx"), &std::fclose);
  if (!file) cannot_write(target, std::strerror(errno));
  changes.created(path);

  const auto write = [&](std::string_view bytes) {
    constexpr std::size_t kBytesBetweenLooksForSignals = 4 << 20;
    for (std::size_t done = 0; done < bytes.size(); done += kBytesBetweenLooksForSignals) {
      DeferredSignals::throw_if_pending();
      const std::string_view block = bytes.substr(done, kBytesBetweenLooksForSignals);
      if (std::fwrite(block.data(), block.size(), 1, file.get()) != 1) cannot_write(target, std::strerror(errno));
    }
  };
  write(npy_header(view.dtype, view.shape()));
  write({static_cast<const char*>(view.data), view.element_count() * size_of(view.dtype)});
  if (std::fflush(file.get()) != 0 || fsync(fileno(file.get())) != 0 || std::fclose(file.release()) != 0) {
    cannot_write(target, std::strerror(errno));
  }
  return path;
}

/// One step, so a reader finds the earlier file or the new one at every moment. The earlier one is kept under a hidden
/// name, so that it can come back if a later result cannot take its name.
void give_name(const fs::path& temporary, const fs::path& target, Changes& changes) {
  const auto rename = [&] {
    if (std::rename(temporary.c_str(), target.c_str()) != 0) cannot_write(target, std::strerror(errno));
  };
  if (!check_target(target)) {
    rename();
    return changes.created(target);
  }
  const fs::path earlier = hidden_beside(target);
  changes.created(earlier);
  if (linkat(AT_FDCWD, target.c_str(), AT_FDCWD, earlier.c_str(), 0) != 0) {
    // Some file systems have no hard links, and Linux makes none to another user's file.
    if (renameat2(AT_FDCWD, temporary.c_str(), AT_FDCWD, target.c_str(), RENAME_EXCHANGE) == 0)
      return changes.replaced(target, temporary);
    std::error_code error;
    fs::copy(target, earlier, fs::copy_options::copy_symlinks, error);
    if (error) cannot_write(target, "the earlier file can be neither linked nor copied: " + error.message());
  }
  rename();
  changes.replaced(target, earlier);
}

}  // namespace

// Making the folder as a trial and removing it would race with other runs that write below it.
void check_destination(const std::string& folder, const std::vector<std::string>& names) {
  std::vector<fs::path> new_entries;
  fs::path existing = folder;
  for (; !existing.empty() && !is_taken(existing); existing = existing.parent_path()) new_entries.push_back(existing);
  if (existing.empty()) existing = ".";
  if (!fs::is_directory(existing)) cannot_write(folder, fmt::format("'{}' is not a folder", existing.string()));
  if (access(existing.c_str(), W_OK | X_OK) != 0) cannot_write(folder, std::strerror(errno));

  for (const std::string& name : names) new_entries.push_back(target_of(folder, name));
  const long most_bytes = pathconf(existing.c_str(), _PC_NAME_MAX);
  for (const fs::path& path : new_entries) {
    const std::size_t bytes = path.filename().native().size();
    if (most_bytes > 0 && bytes > most_bytes) {
      cannot_write(path, fmt::format("its name has {} bytes, and the file system allows {}", bytes, most_bytes));
    }
  }
  for (const std::string& name : names) {
    const fs::path target = target_of(folder, name);
    check_target(target);
    if (hidden_beside(target).native().size() >= PATH_MAX) cannot_write(target, std::strerror(ENAMETOOLONG));
  }
}

void save_results(const std::string& folder, const std::vector<Result>& results) {
  // In this order, the changes are undone before a signal is delivered.
  const DeferredSignals signals;
  Changes changes;
  make_folder(folder, changes);
  std::vector<fs::path> temporaries;
  for (const auto& [name, tensor] : results) {
    temporaries.push_back(write_temporary(target_of(folder, name), tensor.view(), changes));
  }
  DeferredSignals::throw_if_pending();
  for (std::size_t i = 0; i < results.size(); ++i)
    give_name(temporaries[i], target_of(folder, results[i].name), changes);
  changes.commit();
}

}  // namespace norn::cli

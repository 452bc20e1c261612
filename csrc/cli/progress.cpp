// Draws the progress line from a thread of its own, and erases it.
#include "progress.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace norn::cli {
namespace {

// A shorter wait needs no explaining.
constexpr std::chrono::seconds kQuietTime(1);
// The line shows tenths of a second.
constexpr std::chrono::milliseconds kTimeBetweenDraws(100);
constexpr const char* kEraseLine = "\r\033[K";

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

/// A dumb terminal cannot erase, and the lines of NORN_LOG would run into this one.
bool has_terminal() { return isatty(STDERR_FILENO) && variable("TERM") != "dumb" && variable("NORN_LOG").empty(); }

/// Whether the shell has given the terminal to another job.
bool is_in_background() {
  const pid_t foreground = tcgetpgrp(STDERR_FILENO);
  return foreground > 0 && foreground != getpgrp();
}

/// A line that wraps could not be erased.
std::string clipped(const std::string& line) {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? line.substr(0, size.ws_col - 1) : line;
}

}  // namespace

Progress::Line::Line(const Describe& describe, Clock::duration& spent) : spent_(spent), start_(Clock::now() - spent) {
  if (has_terminal()) thread_ = std::thread([this, &describe] { keep_drawing(describe); });
}

Progress::Line::~Line() {
  spent_ = Clock::now() - start_;
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    has_ended_ = true;
  }
  ending_.notify_one();
  thread_.join();
}

void Progress::Line::keep_drawing(const Describe& describe) {
  std::unique_lock lock(mutex_);
  const auto ends_before = [&](Clock::time_point time) {
    return ending_.wait_until(lock, time, [&] { return has_ended_; });
  };
  if (Clock::now() < start_ + kQuietTime && ends_before(start_ + kQuietTime)) return;
  bool is_shown = false;
  do {
    is_shown = !is_in_background();
    if (!is_shown) continue;
    const std::chrono::duration<double> time = Clock::now() - start_;
    const std::string line = clipped(fmt::format("norn: {}, {:.1f} s", describe(), time.count()));
    std::fputs((kEraseLine + line).c_str(), stderr);
  } while (!ends_before(Clock::now() + kTimeBetweenDraws));
  if (is_shown) std::fputs(kEraseLine, stderr);
}

}  // namespace norn::cli

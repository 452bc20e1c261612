// A line on the terminal that says how far a long compilation is.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

namespace norn::cli {

/// Shows nothing until the steps together have taken a second, and nothing unless standard error is a terminal.
class Progress {
 public:
  using Clock = std::chrono::steady_clock;
  /// Says what is going on. Another thread calls it.
  using Describe = std::function<std::string()>;

  /// Runs a step, which must print nothing. The line is gone when it returns or throws.
  template <class Step>
  auto during(const Describe& describe, const Step& step) {
    const Line line(describe, spent_);
    return step();
  }
  template <class Step>
  auto during(const char* description, const Step& step) {
    return during([=] { return std::string(description); }, step);
  }

 private:
  class Line {
   public:
    Line(const Describe& describe, Clock::duration& spent);
    Line(const Line&) = delete;
    ~Line();

   private:
    void keep_drawing(const Describe& describe);

    Clock::duration& spent_;
    /// As if the earlier steps had come just before this one.
    const Clock::time_point start_;
    std::mutex mutex_;
    std::condition_variable ending_;
    bool has_ended_ = false;
    std::thread thread_;
  };

  Clock::duration spent_{};
};

}  // namespace norn::cli

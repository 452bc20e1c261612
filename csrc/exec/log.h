// The log of one program.
#pragma once

#include <norn/program.h>

namespace norn::exec {

/// Sends a line to the host's hook, or to standard error if NORN_LOG names its topic.
class Log {
 public:
  explicit Log(const CompileOptions& options);
  bool wants(std::string_view topic) const;
  void write(std::string_view topic, std::string_view text) const;

 private:
  decltype(CompileOptions::log) hook_;
  std::string topics_;
};

}  // namespace norn::exec

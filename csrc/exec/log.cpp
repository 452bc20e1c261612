// Chooses the topics to log, and writes their lines.
#include "exec/log.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace norn::exec {

Log::Log(const CompileOptions& options) : hook_(options.log) {
  if (const char* topics = std::getenv("NORN_LOG")) topics_ = fmt::format(",{},", topics);
}

bool Log::wants(std::string_view topic) const {
  return hook_ || (!topics_.empty() && topics_.find(fmt::format(",{},", topic)) != std::string::npos);
}

void Log::write(std::string_view topic, std::string_view text) const {
  for (std::size_t begin = 0, end = 0; begin < text.size(); begin = end + 1) {
    end = std::min(text.find('\n', begin), text.size());
    const std::string_view line = text.substr(begin, end - begin);
    hook_ ? hook_(topic, line) : void(std::fputs(fmt::format("norn {}: {}\n", topic, line).c_str(), stderr));
  }
}

}  // namespace norn::exec

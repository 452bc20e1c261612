// What each subcommand does. Each returns the exit status, or throws for status 1.
#pragma once

#include <norn/program.h>

namespace norn::cli {

struct Options {
  std::string file;
  /// Each is `name=value`.
  std::vector<std::string> words;
  std::vector<std::string> plugins;
  CompileOptions compile;
  std::uint64_t seed = 0;
  std::uint64_t offset = 0;
  int threads = 0;

  std::optional<std::string> out;
  bool stats = false;
  bool json = false;
  bool dot = false;
  Stage stage = Stage::graph;
  std::string architecture;
};

int run(const Options& options);
int explain(const Options& options);
int emit(const Options& options);
int check(const Options& options);
int bench(const Options& options);

}  // namespace norn::cli

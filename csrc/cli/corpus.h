// The fusions that `norn selftest` runs, which are the files in corpus/.
#pragma once

#include <norn/fusion.h>

#include <vector>

namespace norn::cli {

struct Case {
  std::string name;
  std::string text;
  /// Each is `dim=size`.
  std::vector<std::string> dims;
  /// The CRC-32 of its results in this release.
  std::uint32_t digest = 0;

  /// With its dims.
  std::string title() const;
  Fusion fusion() const;
};

std::vector<Case> corpus();

}  // namespace norn::cli

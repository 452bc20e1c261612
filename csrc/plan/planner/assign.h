// The choice of devices as an abstract problem: sites take devices, and each value costs once for each extra device.
#pragma once

#include "graph/place.h"
#include "plan/planner/min_cut.h"

namespace norn::planner {

/// The sites that make and read one value.
struct Net {
  Cost weight = 0;
  /// The maker, and then the readers in definition order.
  std::vector<int> sites;
};

struct Problem {
  /// The first is the fusion's. Each site may take at least one of them.
  std::vector<Device> devices;
  /// For each site.
  std::vector<graph::Place> pins;
  std::vector<Net> nets;
  /// The nets that inputs make.
  std::vector<int> inputs;
};

bool allows(const graph::Place& pin, Device device);

/// For each site, its index in `devices`. The cost is the least possible for two devices, and otherwise one that no
/// move of any set of sites to one device lowers. On a tie, an input goes with its first reader, and any other site to
/// the first device.
std::vector<int> assign(const Problem& problem);

}  // namespace norn::planner

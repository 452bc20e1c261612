// Chooses a device for every node, and inserts copies where devices conflict.
#pragma once

#include "graph/graph.h"

namespace norn::planner {

struct Copy {
  /// The `device_copy` node.
  graph::NodeId node = 0;
  /// The label of the value that moves.
  std::string value;
  graph::Place from, to;
  std::string reason;
};

struct Placement {
  /// Every node but the host scalars has a concrete place, and no `on_device` is left. An operand is a host scalar or
  /// is on its reader's device, except that a `device_copy` reads from another device. An updated input's new value is
  /// on that input's device.
  graph::Graph graph;
  /// One for each `device_copy` node, in their order.
  std::vector<Copy> copies;
};

/// What no constraint decides goes where the fewest bytes cross, and on a tie to `fusion_device`. For
/// `Device::reference()` everything is placed there and nothing is copied. Planning a planned graph changes nothing.
Placement plan(graph::Graph graph, Device fusion_device);

}  // namespace norn::planner

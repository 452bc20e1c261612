// Chooses devices by alpha expansion, whose one step is a minimum cut.
#include "plan/planner/assign.h"

#include <algorithm>

namespace norn::planner {
namespace {

using Choice = std::vector<int>;

std::vector<int> devices_of(const Net& net, const Choice& choice) {
  std::vector<int> devices;
  for (const int site : net.sites) {
    if (std::ranges::find(devices, choice[site]) == devices.end()) devices.push_back(choice[site]);
  }
  return devices;
}

Cost cost(const Net& net, const Choice& choice) {
  return net.weight * static_cast<Cost>(devices_of(net, choice).size() - 1);
}

Cost cost(const Problem& problem, const Choice& choice) {
  Cost total = 0;
  for (const Net& net : problem.nets) total += cost(net, choice);
  return total;
}

/// Moves the best set of sites to `target`. They are the source's side of the cut.
Choice expand(const Problem& problem, Choice choice, int target) {
  Network network;
  std::vector<int> vertices;
  for (const graph::Place& pin : problem.pins) {
    vertices.push_back(allows(pin, problem.devices[target]) ? network.add_vertex() : Network::kSink);
  }
  for (const Net& net : problem.nets) {
    const std::vector<int> devices = devices_of(net, choice);
    // The net pays for a device that it has if any of its sites stays there.
    for (const int device : devices) {
      const auto cannot_leave = [&](int site) { return choice[site] == device && vertices[site] == Network::kSink; };
      if (device == target || std::ranges::any_of(net.sites, cannot_leave)) continue;
      const int all_leave = network.add_vertex();
      network.add_edge(Network::kSource, all_leave, net.weight);
      for (const int site : net.sites) {
        if (choice[site] == device) network.add_edge(all_leave, vertices[site], Network::kUncuttable);
      }
    }
    // It pays for the target if any of its sites goes there.
    if (std::ranges::find(devices, target) != devices.end()) continue;
    const int any_goes = network.add_vertex();
    network.add_edge(any_goes, Network::kSink, net.weight);
    for (const int site : net.sites) {
      if (vertices[site] != Network::kSink) network.add_edge(vertices[site], any_goes, Network::kUncuttable);
    }
  }
  const std::vector<bool> moves = network.cut(target == 0);
  for (std::size_t site = 0; site < choice.size(); ++site) {
    if (moves[vertices[site]]) choice[site] = target;
  }
  return choice;
}

/// Every site on `preferred`, or else on the first device that it may take.
Choice start_on(const Problem& problem, int preferred) {
  Choice choice;
  for (const graph::Place& pin : problem.pins) {
    const auto first = std::ranges::find_if(problem.devices, [&](Device device) { return allows(pin, device); });
    choice.push_back(allows(pin, problem.devices[preferred]) ? preferred
                                                             : static_cast<int>(first - problem.devices.begin()));
  }
  return choice;
}

/// No expansion raises the cost. The first device's comes last, and takes the ties.
Choice descend(const Problem& problem, Choice choice) {
  for (Cost before = cost(problem, choice);;) {
    for (int target = static_cast<int>(problem.devices.size()); target-- > 0;)
      choice = expand(problem, std::move(choice), target);
    const Cost after = cost(problem, choice);
    if (after == before) return choice;
    before = after;
  }
}

}  // namespace

bool allows(const graph::Place& pin, Device device) {
  return pin.kind.value_or(device.kind) == device.kind && pin.ordinal.value_or(device.ordinal) == device.ordinal;
}

std::vector<int> assign(const Problem& problem) {
  constexpr int kMostStarts = 4;
  const int devices = static_cast<int>(problem.devices.size());
  Choice best = start_on(problem, 0);
  if (devices == 2) {
    best = expand(problem, std::move(best), 1);
  } else if (devices > 2) {
    for (int start = 0; start < std::min(devices, kMostStarts); ++start) {
      Choice choice = descend(problem, start_on(problem, start));
      if (start == 0 || cost(problem, choice) < cost(problem, best)) best = std::move(choice);
    }
  }

  std::vector<std::vector<const Net*>> touching(problem.pins.size());
  for (const Net& net : problem.nets) {
    for (const int site : net.sites) touching[site].push_back(&net);
  }
  for (const int input : problem.inputs) {
    const std::vector<int>& sites = problem.nets[input].sites;
    if (sites.size() < 2 || !allows(problem.pins[sites[0]], problem.devices[best[sites[1]]])) continue;
    const auto local_cost = [&] {
      Cost total = 0;
      for (const Net* net : touching[sites[0]]) total += cost(*net, best);
      return total;
    };
    const Cost before = local_cost();
    const int previous = best[sites[0]];
    best[sites[0]] = best[sites[1]];
    if (local_cost() > before) best[sites[0]] = previous;
  }
  return best;
}

}  // namespace norn::planner

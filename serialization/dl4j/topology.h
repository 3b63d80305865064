// The wiring of either kind of network.
#pragma once

#include <string>
#include <vector>

#include "serialization/dl4j/config.h"

namespace graphrun::dl4j {

struct Topology {
  /// A vertex, or a layer of a MultiLayerNetwork.
  struct Step {
    std::string name;  // unique among steps and inputs
    Texts inputs;
    const Config* config = nullptr;
    const Config* preprocessor = nullptr;  // before a layer
  };

  bool is_graph = false;
  Texts inputs;
  std::vector<Step> steps;  // in the order of their parameters; none reads a later one
  Texts outputs;
};

/// The result points into `network`.
Topology read_topology(const Config& network);

}  // namespace graphrun::dl4j

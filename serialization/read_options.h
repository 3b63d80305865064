#pragma once

namespace graphrun {

struct ReadOptions {
  // What becomes of the normalizer that a Deeplearning4j file may hold.
  bool normalizes_inputs = true;
  bool reverts_labels = false;  // outputs come in the units that the labels had before they were normalized

  bool maps_files = false;  // in place, so that they must not change while the graph lives
};

}  // namespace graphrun

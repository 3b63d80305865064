#pragma once

namespace graphrun {

/// What becomes of the normalizer that a Deeplearning4j file may hold.
struct ReadOptions {
  bool normalizes_inputs = true;
  bool reverts_labels = false;  // outputs come in the units that the labels had before they were normalized
};

}  // namespace graphrun

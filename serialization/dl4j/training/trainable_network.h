// Training a MultiLayerNetwork or a ComputationGraph as Deeplearning4j's fit does; see docs/training.md.
//
//   translation.cpp        the forward pass in training mode, with the parameters as state
//   noise.cpp, losses.cpp  dropout; and the loss of one output
//   limits.cpp             gradient normalisation and constraints
//   stored_state.cpp       where parameters and moments lie in the file
#pragma once

#include "serialization/training/trainable.h"

namespace graphrun::dl4j {

training::TrainableModel read_trainable_network(const SharedBytes& bytes, const ReadOptions& options);

}  // namespace graphrun::dl4j

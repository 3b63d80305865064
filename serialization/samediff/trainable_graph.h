// Training a bare FlatGraph as SameDiff.fit does; see docs/training.md.
#pragma once

#include "serialization/training/trainable.h"

namespace graphrun::samediff {

training::TrainableModel read_trainable_graph(const SharedBytes& bytes);

}  // namespace graphrun::samediff

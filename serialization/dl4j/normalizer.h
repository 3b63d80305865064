// The scaling of inputs that a model was trained with, from normalizer.bin.
#pragma once

#include <string>
#include <vector>

#include "graph/builder.h"
#include "serialization/bytes.h"

namespace graphrun::dl4j {

class Normalizer {
 public:
  /// Leaves inputs as they are.
  Normalizer() = default;

  Normalizer(const SharedBytes& bytes, size_t input_count);

  /// Empty if there is none.
  const std::string& kind() const { return kind_; }
  bool clears_masked_steps() const { return !kind_.empty() && kind_ != "IMAGE_MIN_MAX"; }

  Var apply_to(size_t input, Var x, DType dtype) const;

 private:
  /// (x - offsets) / spreads * (high - low) + low, along axis 1.
  struct Statistics {
    Reals offsets;
    Reals spreads;
  };

  void read_statistics(ByteReader& reader, size_t input_count);

  std::string kind_;
  double low_ = 0;
  double high_ = 1;
  std::vector<Statistics> inputs_;
};

}  // namespace graphrun::dl4j

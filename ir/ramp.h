// Recognises indices that only count along one axis, as those do in which exporters spell a slice.
#pragma once

#include <optional>

#include "ir/builder.h"

namespace graphrun::ir {

/// The element at position p along `axis` is start + p * step. With a step of 0 all are alike.
struct Ramp {
  Dim start;
  int64_t step = 0;
  int64_t axis = 0;
};

std::optional<Ramp> ramp_of(Value integers);

}  // namespace graphrun::ir

// What the simulated driver puts in a CUtensorMap. The shim includes it, so it includes nothing.
#pragma once

namespace graphrun::simulator {

struct TensorMap {
  const char* address;
  unsigned extents[5];
  unsigned long long strides[4];
  unsigned rows;
  int lower[3], upper[3];  // these of windows alone
  unsigned steps[3];
};

static_assert(sizeof(TensorMap) <= 128);

}  // namespace graphrun::simulator

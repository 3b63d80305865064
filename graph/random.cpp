#include "graph/random.h"

#include <cmath>

namespace graphrun {
namespace {

/// SplitMix64 (Steele, Lea and Flood, 2014), as a number in [0, 1).
double next_unit(uint64_t& state) {
  uint64_t bits = state += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return static_cast<double>((bits ^ bits >> 31) >> 11) * 0x1p-53;
}

}  // namespace

Tensor random_tensor(TensorType type, uint64_t seed, double low, double high) {
  Tensor tensor = Tensor::uninitialized(std::move(type));
  visit_dtype(tensor.dtype(), [&]<class T>() {
    for (T& element : tensor.mutable_values<T>()) {
      const double unit = next_unit(seed);
      const double value = low + unit * (high - low);
      if constexpr (std::is_same_v<T, bool>) {
        element = unit < 0.5;
      } else {
        element = convert_element<T>(std::is_integral_v<T> ? std::floor(value) : value);
      }
    }
  });
  return tensor;
}

}  // namespace graphrun

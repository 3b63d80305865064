#include <algorithm>
#include <numeric>

#include "ir/interpreter/arithmetic.h"
#include "ir/interpreter/families.h"

namespace graphrun::ir {
namespace {

/// Calls `body(result, x)` with x widened for accumulation, and narrows the result again.
template <class Body>
Tensor accumulate_wide(const TensorType& type, const Tensor& x, Body body) {
  return visit_wide(is_float(x.dtype()) ? DType::F64 : x.dtype(), [&]<class T>() {
    Tensor result = Tensor::uninitialized({dtype_of<T>(), type.shape});
    body(result.mutable_values<T>(), x.cast(dtype_of<T>()).template values<T>());
    return result.cast(type.dtype);
  });
}

}  // namespace

Tensor evaluate_reduce(const Operation& operation, const Tensor& x) {
  const Settings& settings = operation.settings;
  Integers reduced_last = axis_range(0, x.rank());
  std::ranges::stable_partition(reduced_last, [&](int64_t axis) { return !contains(settings.axes, axis); });
  const int64_t length = x.size() / operation.type.size();
  const Primitive join = primitive_of(settings.combiner);
  const Scalar identity = identity_of(settings.combiner, x.dtype());
  return accumulate_wide(operation.type, x.transposed(reduced_last),
                         [&]<class T>(std::span<T> out, std::span<const T> in) {
                           for (size_t row = 0; row < out.size(); ++row) {
                             out[row] = identity.as<T>();
                             for (const T value : in.subspan(row * length, length))
                               out[row] = apply_arithmetic(join, out[row], value);
                           }
                         });
}

Tensor evaluate_scan(const Operation& operation, const Tensor& x) {
  const int64_t axis = operation.as<ScanSettings>().axis;
  const int64_t inner = extent_of(x.shape(), axis + 1, x.rank());
  const Primitive join = primitive_of(operation.as<ScanSettings>().combiner);
  return accumulate_wide(operation.type, x, [&]<class T>(std::span<T> out, std::span<const T> in) {
    for (int64_t i = 0; i < x.size(); ++i) {
      out[i] = i / inner % x.shape()[axis] == 0 ? in[i] : apply_arithmetic(join, out[i - inner], in[i]);
    }
  });
}

Tensor evaluate_scatter(const Operation& operation, Tensors operands) {
  const Combiner combiner = operation.as<ScatterSettings>().combiner;
  const bool wraps = operation.as<ScatterSettings>().wraps;
  const int64_t rows = operation.type.shape[0];
  const int64_t length = operation.type.size() / rows;
  return accumulate_wide(operation.type, operands[0], [&]<class T>(std::span<T> out, std::span<const T> in) {
    std::ranges::copy(in, out.begin());
    const Tensor updates = operands[2].cast(dtype_of<T>());
    for (int64_t place = 0; place < operands[1].size(); ++place) {
      const int64_t index = operands[1].values<int64_t>()[place];
      const int64_t row = wraps && index < 0 ? index + rows : index;
      const int64_t source = operands.size() > 3 ? operands[3].values<int64_t>()[place] : place;
      const T* update =
          updates.values<T>().data() + std::clamp<int64_t>(source, 0, updates.shape()[0] - 1) * length;
      for (int64_t i = 0; row >= 0 && row < rows && i < length; ++i) {
        T& target = out[row * length + i];
        target = combiner == Combiner::Replace ? update[i]
                                               : apply_arithmetic(primitive_of(combiner), target, update[i]);
      }
    }
  });
}

Tensor evaluate_arg_sort(const Operation& operation, const Tensor& x) {
  Tensor result = Tensor::uninitialized(operation.type);
  const int64_t length = x.shape().back();
  const int64_t kept = result.shape().back();
  const bool descending = operation.as<SortSettings>().descending;
  visit_wide(x.dtype(), [&]<class T>() {
    const Tensor wide = x.cast(dtype_of<T>());
    for (int64_t row = 0; row * length < x.size(); ++row) {
      const T* keys = wide.values<T>().data() + row * length;
      Integers order = axis_range(0, length);
      std::ranges::stable_sort(order, [&](int64_t a, int64_t b) {
        return (descending ? keys[a] > keys[b] : keys[a] < keys[b]) ||
               (std::isnan(keys[b]) && !std::isnan(keys[a]));
      });
      std::copy_n(order.begin(), kept, result.mutable_values<int64_t>().data() + row * kept);
    }
  });
  return result;
}

}  // namespace graphrun::ir

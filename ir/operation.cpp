#include "ir/operation.h"

#include <algorithm>

#include "graph/error.h"
#include "graph/limits.h"
#include "ir/fourier.h"
#include "ir/packed_weights.h"

namespace graphrun::ir {
namespace {

using Types = std::span<const TensorType>;

void expect_same_dtype(const TensorType& a, const TensorType& b) {
  if (a.dtype != b.dtype) fail_argument("dtypes differ: {} and {}", a, b);
}

void expect_list(const char* name, const Integers& list, size_t length, int64_t least) {
  const auto in_range = [&](int64_t value) { return value >= least && value <= limits::kElements; };
  if (list.size() != length || !std::ranges::all_of(list, in_range)) {
    fail_argument("{} must be {} values of at least {}, not {}", name, length, least, list);
  }
}

void expect_distinct_axes(const Integers& axes, int64_t rank) {
  expect_list("axes", axes, axes.size(), 0);
  if (normalize_axes(axes, rank).size() != axes.size()) fail_argument("axes {} repeat", axes);
}

int64_t single_axis(const Settings& settings, const TensorType& operand) {
  expect_list("axes", settings.axes, 1, 0);
  return normalize_axis(settings.axes[0], operand.rank());
}

void expect_combinable(Combiner combiner, const TensorType& type) {
  if (!in_domain(type.dtype, info(primitive_of(combiner)).domain))
    fail_argument("there is no {} of {}", combiner, type);
}

Shape batch_of(const TensorType& matrices) { return {matrices.shape.begin(), matrices.shape.end() - 2}; }
int64_t rows_of(const TensorType& matrices) { return matrices.shape.end()[-2]; }

TensorType elementwise_type(const Operation& operation, Types operands) {
  const bool selects = operation.primitive == Primitive::Select;
  if (selects && operands[0].dtype != DType::Bool)
    fail_argument("the condition is {}, not bool", operands[0]);
  for (const TensorType& operand : operands) {
    if (operand.shape != operands[0].shape) fail_argument("shapes differ: {} and {}", operands[0], operand);
  }
  const TensorType& data = operands[selects ? 1 : 0];
  expect_same_dtype(data, operands.back());
  if (operation.primitive == Primitive::Bitcast &&
      (size_of(data.dtype) != size_of(operation.type.dtype) || operation.type.dtype == DType::Bool)) {
    fail_argument("the bits of {} are no {}", data, operation.type.dtype);
  }
  switch (info(operation.primitive).elementwise.result) {
    case ElementwiseInfo::Result::Bool: return {DType::Bool, data.shape};
    case ElementwiseInfo::Result::Given: return {operation.type.dtype, data.shape};
    case ElementwiseInfo::Result::Same: break;
  }
  return data;
}

Shape slice_shape(const Operation& operation, const TensorType& x) {
  const Settings& settings = operation.settings;
  const Shape& shape = operation.type.shape;
  expect_list("sizes", shape, x.rank(), 0);
  if (element_count(shape) == 0) return shape;
  expect_list("starts", settings.starts, x.rank(), 0);
  expect_list("strides", settings.strides, x.rank(), -limits::kElements);
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const double last = static_cast<double>(settings.starts[axis]) +
                        static_cast<double>(shape[axis] - 1) * static_cast<double>(settings.strides[axis]);
    if (settings.starts[axis] >= x.shape[axis] || last < 0 || last >= static_cast<double>(x.shape[axis])) {
      fail_argument("a slice of {} from {} in steps of {} reaches outside {}", shape, settings.starts,
                    settings.strides, x);
    }
  }
  return shape;
}

Shape window_shape(const Settings& settings, Shape shape) {
  expect_distinct_axes(settings.axes, std::ssize(shape));
  expect_list("window sizes", settings.sizes, settings.axes.size(), 1);
  expect_list("strides", settings.strides, settings.axes.size(), 1);
  expect_list("dilations", settings.dilations, settings.axes.size(), 1);
  for (size_t i = 0; i < settings.axes.size(); ++i) {
    int64_t& extent = shape[settings.axes[i]];
    extent = window_count(extent, settings.sizes[i], settings.strides[i], settings.dilations[i]);
  }
  shape.insert(shape.end(), settings.sizes.begin(), settings.sizes.end());
  return shape;
}

Shape pad_shape(const Settings& settings, Types operands) {
  expect_same_dtype(operands[0], operands[1]);
  if (operands[1].rank() != 0) fail_argument("the fill must be a scalar, not {}", operands[1]);
  Shape shape = operands[0].shape;
  expect_list("padding", settings.before, shape.size(), 0);
  expect_list("padding", settings.after, shape.size(), 0);
  for (size_t axis = 0; axis < shape.size(); ++axis)
    shape[axis] += settings.before[axis] + settings.after[axis];
  return shape;
}

Shape concat_shape(const Settings& settings, Types operands) {
  const int64_t axis = single_axis(settings, operands[0]);
  Shape shape = operands[0].shape;
  for (const TensorType& operand : operands.subspan(1)) {
    expect_same_dtype(operands[0], operand);
    Shape others = operand.shape;
    if (others.size() == shape.size()) others[axis] = shape[axis];
    if (others != shape) fail_argument("{} and {} do not join along axis {}", operands[0], operand, axis);
    shape[axis] += operand.shape[axis];
    element_count(shape);
  }
  return shape;
}

Shape update_shape(const Settings& settings, Types operands) {
  const int64_t axis = single_axis(settings, operands[0]);
  concat_shape(settings, operands);
  expect_list("starts", settings.starts, 1, 0);
  if (settings.starts[0] + operands[1].shape[axis] > operands[0].shape[axis])
    fail_argument("{} at {} reaches outside {}", operands[1], settings.starts[0], operands[0]);
  return operands[0].shape;
}

Shape gather_shape(const Settings& settings, const TensorType& x, const TensorType& indices) {
  const int64_t axis = single_axis(settings, x);
  if (indices.dtype != DType::I64) fail_argument("indices must be i64, not {}", indices);
  if (x.shape[axis] == 0 && indices.size() > 0) fail(ErrorKind::RunFailed, "no index is in range for {}", x);
  Shape shape = x.shape;
  shape.insert(shape.erase(shape.begin() + axis), indices.shape.begin(), indices.shape.end());
  return shape;
}

DType product_dtype(const TensorType& a, const TensorType& b) {
  if (a.dtype == DType::U8 && b.dtype == DType::I8) return DType::I32;
  expect_same_dtype(a, b);
  if (!is_float(a.dtype)) fail_argument("a product is not defined for {}", a);
  return a.dtype;
}

Shape matmul_shape(const TensorType& a, const TensorType& b) {
  product_dtype(a, b);
  if (a.rank() < 2 || b.rank() != a.rank() || batch_of(a) != batch_of(b)) {
    fail_argument("batch sizes differ: {} and {}", a, b);
  }
  if (a.shape.back() != rows_of(b)) fail_argument("inner sizes differ: {} and {}", a, b);
  Shape shape = a.shape;
  shape.back() = b.shape.back();
  return shape;
}

Shape conv_shape(const ConvSettings& settings, const TensorType& x, const TensorType& w) {
  if (x.rank() < 3 || x.rank() > 5 || w.rank() != x.rank()) {
    fail_argument("input and weights need one rank from 3 to 5, not {} and {}", x.rank(), w.rank());
  }
  if (settings.groups < 1 || w.shape[0] % settings.groups != 0 || x.shape.back() % settings.groups != 0 ||
      x.shape.back() / settings.groups != w.shape.back()) {
    fail_argument("the input has {} channels, but the weights have {} filters of {} channels in {} group(s)",
                  x.shape.back(), w.shape[0], w.shape.back(), settings.groups);
  }
  const size_t space = x.rank() - 2;
  expect_list("strides", settings.strides, space, 1);
  expect_list("dilations", settings.dilations, space, 1);
  expect_list("padding", settings.before, space, 0);
  expect_list("padding", settings.after, space, 0);
  expect_list("window sizes", {w.shape.begin() + 1, w.shape.end() - 1}, space, 1);
  Shape shape = x.shape;
  shape.back() = w.shape[0];
  for (size_t i = 0; i < space; ++i) {
    shape[i + 1] = window_count(x.shape[i + 1] + settings.before[i] + settings.after[i], w.shape[i + 1],
                                settings.strides[i], settings.dilations[i]);
  }
  return shape;
}

Shape attention_shape(Types operands) {
  if (operands.size() < 3 || operands.size() > 5 || operands[1].rank() < 2)
    fail_argument("attention needs q, k and v");
  TensorType keys = operands[1];
  std::swap(keys.shape.back(), keys.shape.end()[-2]);
  const TensorType scores{keys.dtype, matmul_shape(operands[0], keys)};
  if (operands.size() > 3 && (operands[3].shape != scores.shape || !is_float(operands[3].dtype))) {
    fail_argument("the bias is {}, but the scores are {}", operands[3], scores);
  }
  if (operands.size() > 4 && operands[4] != TensorType{DType::Bool, scores.shape})
    fail_argument("the mask is {}, but the scores are {}", operands[4], scores);
  return matmul_shape(scores, operands[2]);
}

Shape scatter_shape(const ScatterSettings& settings, const TensorType& x, const TensorType& indices,
                    const TensorType& updates) {
  expect_same_dtype(x, updates);
  if (settings.combiner != Combiner::Replace) expect_combinable(settings.combiner, x);
  Shape expected = x.shape;
  if (!expected.empty()) expected[0] = indices.size();
  if (x.rank() == 0 || indices.dtype != DType::I64 || indices.rank() != 1 || updates.shape != expected) {
    fail_argument("updates {} at indices {} do not fit {}", updates, indices, x);
  }
  return x.shape;
}

Shape movement_shape(const Operation& operation, Types operands) {
  const Settings& settings = operation.settings;
  const TensorType& x = operands[0];
  switch (as_movement(operation.primitive)) {
    case Movement::Reshape:
      if (operation.type.size() != x.size())
        fail_argument("cannot reshape {} to {}", x, operation.type.shape);
      return operation.type.shape;
    case Movement::Transpose:
      expect_list("the order of axes", settings.axes, x.rank(), 0);
      expect_distinct_axes(settings.axes, x.rank());
      return permuted(x.shape, settings.axes);
    case Movement::Broadcast:
      if (operation.type.rank() != x.rank() ||
          broadcast_shapes(x.shape, operation.type.shape) != operation.type.shape) {
        fail_argument("cannot broadcast {} to {}", x, operation.type.shape);
      }
      return operation.type.shape;
    case Movement::Slice: return slice_shape(operation, x);
    case Movement::Window: return window_shape(settings, x.shape);
    case Movement::Pad: return pad_shape(settings, operands);
    case Movement::Concat: return concat_shape(settings, operands);
    case Movement::Gather: return gather_shape(settings, x, operands[1]);
    case Movement::Update: return update_shape(settings, operands);
    case Movement::Iota:
    case Movement::Size: break;
  }
  fail_internal("{} has no operand to move", operation.primitive);
}

TensorType reduce_type(const Settings& settings, TensorType x) {
  expect_distinct_axes(settings.axes, x.rank());
  expect_combinable(settings.combiner, x);
  for (const int64_t axis : settings.axes) x.shape[axis] = 1;
  return x;
}

TensorType fourier_type(const FourierSettings& settings, const TensorType& x, const TensorType& table) {
  const std::optional<FourierPasses> passes = FourierPasses::of(x, settings.bins);
  if (!passes || (settings.inverse && x.shape[3] == 1))
    fail_argument("{} cannot be transformed in one kernel", x);
  const int64_t twiddles = settings.turns ? x.shape[1] * x.shape[2] : 0;
  if (table != TensorType{x.dtype, {passes->table_length() + twiddles, 2}})
    fail_argument("{} are not the roots for {}", table, x);
  if (settings.bins < 1 || settings.bins > x.shape[1]) fail_argument("{} has no {} bins", x, settings.bins);
  if (!settings.turns) return {x.dtype, {x.shape[0], settings.bins, x.shape[2], 2}};
  if (settings.bins < x.shape[1] || x.shape[2] < 2)
    fail_argument("only all the bins of several lines can turn");
  return {x.dtype, {x.shape[0], x.shape[2], settings.bins, 2}};
}

TensorType head_type(const Operation& operation, Types operands) {
  if (operation.head_settings.any().index() != HeadSettings::defaults_for(operation.primitive).index())
    fail_argument("these are not the settings of a {}", operation.primitive);
  const TensorType& x = operands[0];
  switch (as_head(operation.primitive)) {
    case HeadKind::MatMul: return {product_dtype(x, operands[1]), matmul_shape(x, operands[1])};
    case HeadKind::Conv:
      return {product_dtype(x, operands[1]), conv_shape(operation.as<ConvSettings>(), x, operands[1])};
    case HeadKind::PackedMatMul: return packed_matmul_type(operation.as<PackedSettings>(), operands);
    case HeadKind::Attention: return {x.dtype, attention_shape(operands)};
    case HeadKind::Scan:
      expect_distinct_axes({operation.as<ScanSettings>().axis}, x.rank());
      expect_combinable(operation.as<ScanSettings>().combiner, x);
      return x;
    case HeadKind::ArgSort: {
      Shape shape = x.shape;
      int64_t& length = shape[normalize_axis(-1, x.rank())];
      const int64_t kept = operation.as<SortSettings>().kept;
      if (kept < 0 || kept > length) fail_argument("cannot keep {} of each row of {}", kept, x);
      if (kept > 0) length = kept;
      return {DType::I64, shape};
    }
    case HeadKind::Fourier: return fourier_type(operation.as<FourierSettings>(), x, operands[1]);
    case HeadKind::Scatter: {
      const bool is_sorted = operands.size() == 4 && operands[3] == operands[1] && operands[2].rank() > 0;
      if (operands.size() != 3 && !is_sorted)
        fail_argument("it takes rows, indices, updates and perhaps their sources");
      TensorType updates = operands[2];
      if (is_sorted) updates.shape[0] = operands[3].size();
      return {x.dtype, scatter_shape(operation.as<ScatterSettings>(), x, operands[1], updates)};
    }
  }
  fail_internal("{} is no head", operation.primitive);
}

template <class T>
std::string field_text(const T& value) {
  return format("{}", value);
}
std::string field_text(const std::optional<DType>& dtype) { return dtype ? to_string(*dtype) : ""; }
std::string field_text(const std::string& text) { return format("\"{}\"", escape(text)); }

template <class T>
std::string fields_text(const T& settings) {
  [[maybe_unused]] static const T defaults;
  std::string text;
  T::for_each_field([&](const char* name, auto field) {
    if (settings.*field != defaults.*field) text += format(" {}={}", name, field_text(settings.*field));
  });
  return text;
}

}  // namespace

Operation& Operation::set_dims(const Dims& dims) {
  type.shape = dims.declared();
  run_time.shape = dims.is_static() ? Dims() : dims;
  return *this;
}

Dims Operation::offsets() const {
  if (!run_time.offsets.empty()) return run_time.offsets;
  return primitive == Primitive::Pad ? Dims(settings.before).followed_by(settings.after)
                                     : Dims(settings.starts);
}

Operation& Operation::set_offsets(const Dims& offsets) {
  if (primitive == Primitive::Pad) {
    settings.before = offsets.first(offsets.size() / 2).declared();
    settings.after = offsets.from(offsets.size() / 2).declared();
  } else {
    settings.starts = offsets.declared();
  }
  run_time.offsets = offsets.is_static() ? Dims() : offsets;
  return *this;
}

Operation bound(Operation operation, Sizes sizes) {
  if (operation.is_static()) return operation;
  operation.set_dims(operation.dims().evaluate(sizes)).set_offsets(operation.offsets().evaluate(sizes));
  return operation;
}

int64_t window_count(int64_t extent, int64_t size, int64_t stride, int64_t dilation) {
  if (extent < 1 || size - 1 > (extent - 1) / dilation) return 0;
  return (extent - 1 - (size - 1) * dilation) / stride + 1;
}

TensorType result_type(const Operation& operation, Types operands) {
  const PrimitiveInfo& primitive = info(operation.primitive);
  if (primitive.operand_count < 0 ? operands.empty() : primitive.operand_count != std::ssize(operands)) {
    fail_argument("{} cannot take {} operands", primitive.name, operands.size());
  }
  if (operation.primitive == Primitive::Iota) return {DType::I64, {operation.type.size()}};
  if (operands.empty()) return operation.type;
  if (!in_domain(operands[0].dtype, primitive.domain))
    fail_argument("{} is not defined for {}", primitive.name, operands[0]);
  switch (primitive.category) {
    case Category::Elementwise: return elementwise_type(operation, operands);
    case Category::Movement: return {operands[0].dtype, movement_shape(operation, operands)};
    case Category::Reduction: return reduce_type(operation.settings, operands[0]);
    case Category::Head: return head_type(operation, operands);
    case Category::Effect:
      if (operands[0].dtype != DType::Bool) fail_argument("the condition is {}, not bool", operands[0]);
      return operands[0];
    case Category::Leaf: break;
  }
  return operation.type;
}

std::optional<Combiner> combiner_of(const Operation& operation) {
  if (operation.primitive == Primitive::Reduce) return operation.settings.combiner;
  return std::visit(
      [](const auto& settings) -> std::optional<Combiner> {
        if constexpr (requires { settings.combiner; }) return settings.combiner;
        return std::nullopt;
      },
      operation.head_settings.any());
}

void set_combiner(Operation& operation, Combiner combiner) {
  if (operation.primitive == Primitive::Reduce) operation.settings.combiner = combiner;
  std::visit(
      [&](auto settings) {
        if constexpr (requires { settings.combiner; }) {
          settings.combiner = combiner;
          operation.head_settings = settings;
        }
      },
      operation.head_settings.any());
}

std::string name_of(const Operation& operation) {
  const std::optional<Combiner> combiner = combiner_of(operation);
  return combiner ? format("{}.{}", operation.primitive, *combiner) : to_string(operation.primitive);
}

std::string settings_text(const Operation& operation) {
  if (operation.primitive == Primitive::Parameter) return format(" index={}", operation.settings.index);
  if (!operation.run_time.offsets.empty()) {
    Settings rest = operation.settings;
    rest.starts = rest.before = rest.after = {};
    return format(" offsets={}{}", operation.run_time.offsets, fields_text(rest));
  }
  if (!is_head(operation.primitive)) return fields_text(operation.settings);
  return std::visit([](const auto& settings) { return fields_text(settings); },
                    operation.head_settings.any());
}

}  // namespace graphrun::ir

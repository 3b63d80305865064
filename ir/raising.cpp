#include "ir/raising.h"

#include <cmath>
#include <limits>

#include "graph/builder.h"
#include "graph/error.h"
#include "ir/movement.h"

namespace graphrun::ir {
namespace {

class Raiser {
 public:
  explicit Raiser(const Function& function) : function_(function) {}

  Graph run() {
    for (const TensorType& type : function_.parameters)
      inputs_.push_back(g_.placeholder(format("x{}", inputs_.size()), type.dtype, type.shape));
    Vars values;
    for (const Instruction& instruction : function_.instructions) {
      Vars operands;
      for (const Id operand : instruction.operands) operands.push_back(values[operand]);
      g_.set_node_name(instruction.origin);
      values.push_back(raised(instruction, operands));
    }
    for (size_t i = 0; i < function_.results.size(); ++i)
      g_.output(format("y{}", i), values[function_.results[i]]);
    return g_.finish();
  }

 private:
  Var raised(const Instruction& instruction, const Vars& x) {
    const Settings& settings = instruction.settings;
    switch (category(instruction.primitive)) {
      case Category::Leaf:
        return instruction.constant ? g_.constant(instruction.constant->value()) : inputs_[settings.index];
      case Category::Elementwise: return raised_elementwise(instruction, x);
      case Category::Movement: return raised_movement(instruction, x);
      case Category::Reduction:
        return g_.op("reduce_" + to_string(settings.combiner), {x[0], g_.integers(settings.axes)},
                     {{"keep_dims", true}});
      case Category::Head: return raised_head(instruction, x);
      case Category::Effect: break;
    }
    return x[0];
  }

  Var raised_elementwise(const Instruction& instruction, const Vars& x) {
    const ElementwiseInfo& traits = info(instruction.primitive).elementwise;
    Attributes attributes;
    if (traits.result == ElementwiseInfo::Result::Given) attributes.set({"to", instruction.type.dtype});
    return g_.op(std::string(traits.graph_op), x, attributes);
  }

  Var raised_movement(const Instruction& instruction, const Vars& x) {
    const Settings& settings = instruction.settings;
    const TensorType& type = instruction.type;
    switch (as_movement(instruction.primitive)) {
      case Movement::Iota: return g_.op("range", {number(0), number(type.size()), number(1)});
      case Movement::Size: return number(settings.starts[0]);
      case Movement::Update: fail_unsupported("an update in place has no graph op");
      case Movement::Reshape: return reshape(x[0], type.shape);
      case Movement::Transpose: return transpose(x[0], settings.axes);
      case Movement::Broadcast: return g_.op("broadcast", {x[0], g_.integers(type.shape)});
      case Movement::Slice: return raised_slice(instruction, x[0]);
      case Movement::Window:
        return g_.op("windows", x,
                     {{"axes", settings.axes},
                      {"sizes", settings.sizes},
                      {"strides", settings.strides},
                      {"dilations", settings.dilations}});
      case Movement::Pad:
        return g_.op("pad", {x[0], g_.integers(joined(settings.before, settings.after)), x[1]});
      case Movement::Concat: return g_.op("concat", x, {{"axis", settings.axes[0]}});
      case Movement::Gather: {
        const int64_t last = function_[instruction.operands[0]].type.shape[settings.axes[0]] - 1;
        return g_.op("gather", {x[0], g_.op("clip", {x[1], number(0), number(last)})},
                     {{"axis", settings.axes[0]}});
      }
    }
    fail_internal("{} is no movement", instruction.primitive);
  }

  Var raised_head(const Instruction& head, const Vars& x) {
    switch (as_head(head.primitive)) {
      case HeadKind::MatMul: return matmul(x[0], x[1]);
      case HeadKind::Conv: return raised_conv(head.as<ConvSettings>(), x);
      case HeadKind::PackedMatMul: return raised_packed(head.as<PackedSettings>(), x);
      case HeadKind::Attention: return raised_attention(head, x);
      case HeadKind::Scan: return raised_scan(head.as<ScanSettings>(), x[0]);
      case HeadKind::ArgSort:
        return g_.op_with_outputs("top_k", 2, {x[0], number(head.type.shape.back())},
                                  {{"largest", head.as<SortSettings>().descending}})[1];
      case HeadKind::Fourier: return raised_fourier(head, x[0], x[1]);
      case HeadKind::Scatter: return raised_scatter(head, x);
    }
    fail_internal("{} is no head", head.primitive);
  }

  Var raised_conv(const ConvSettings& settings, const Vars& x) {
    return g_.op("conv", x,
                 {{"channels_last", true},
                  {"weight_layout", "o*i"},
                  {"strides", settings.strides},
                  {"dilations", settings.dilations},
                  {"pads", joined(settings.before, settings.after)},
                  {"groups", settings.groups}});
  }

  Var raised_fourier(const Instruction& head, Var x, Var table) {
    const auto& settings = head.as<FourierSettings>();
    const Var all = g_.op("dft", {x, Var{}, number(1)}, {{"inverse", settings.inverse}});
    const Var kept = g_.op("slice", {all, g_.integers({0}), g_.integers({settings.bins}), g_.integers({1})});
    const Var bins =
        settings.inverse ? kept * static_cast<double>(function_[head.operands[0]].type.shape[1]) : kept;
    if (!settings.turns) return bins;
    const Shape& shape = head.type.shape;
    const Var twiddles =
        g_.op("slice", {table, g_.integers({-shape[1] * shape[2]}), g_.integers({INT64_MAX})});
    return complex_product(transpose(bins, {0, 2, 1, 3}), reshape(twiddles, {shape[1], shape[2], 2}));
  }

  Var complex_product(Var a, Var b) {
    const auto part = [&](Var z, int64_t index) {
      return g_.op("gather", {z, g_.integers({index})}, {{"axis", -1}});
    };
    return part(a, 0) * b + part(a, 1) * g_.op("concat", {-part(b, 1), part(b, 0)}, {{"axis", -1}});
  }

  Var raised_packed(const PackedSettings& settings, Vars x) {
    if (settings.has_table != 0) x.insert(x.end() - 1, Var{});
    return g_.op("packed_matmul", x,
                 {{"bits", settings.bits}, {"block", settings.block}, {"round_x", settings.rounds_x}});
  }

  Var number(int64_t value) { return g_.constant(Tensor::scalar(DType::I64, value)); }

  Var raised_slice(const Instruction& slice, Var x) {
    const Settings& settings = slice.settings;
    Integers ends;
    for (size_t axis = 0; axis < settings.starts.size(); ++axis) {
      const int64_t end = settings.starts[axis] + slice.type.shape[axis] * settings.strides[axis];
      ends.push_back(end < 0 ? std::numeric_limits<int64_t>::min() : end);  // -1 would be the last element
    }
    return g_.op("slice",
                 {x, g_.integers(settings.starts), g_.integers(ends), Var{}, g_.integers(settings.strides)});
  }

  /// In the form that recognize_attention makes one instruction again.
  Var raised_attention(const Instruction& attention, const Vars& x) {
    const DType dtype = attention.type.dtype;
    const Var products = g_.op("matmul", {x[0], x[1]}, {{"transpose_b", true}});
    Var scores = cast(products, compute_dtype(dtype)) * attention.as<AttentionSettings>().scale;
    if (const double cap = attention.as<AttentionSettings>().cap; cap != 0) scores = tanh(scores / cap) * cap;
    if (x.size() > 4) scores = g_.op("select", {x[4], scores, g_.scalar_like(scores, 0)});
    if (x.size() > 3) scores = scores + cast(x[3], compute_dtype(dtype));
    if (const auto& window = attention.as<AttentionSettings>(); window.has_window()) {
      const int64_t queries = attention.type.shape.end()[-2];
      const int64_t keys = function_[attention.operands[1]].type.shape.end()[-2];
      const int64_t first = window.from_end ? keys - queries : 0;
      const Var distance =
          g_.integers(axis_range(0, keys)) -
          g_.constant(Tensor::integers(axis_range(first, first + queries)).reshaped({queries, 1}));
      const Var is_near = g_.op("and", {g_.op("less_equal", {distance, number(window.after)}),
                                        g_.op("less_equal", {number(-window.before), distance})});
      scores =
          scores + g_.op("select", {is_near, g_.scalar_like(scores, 0), g_.scalar_like(scores, -INFINITY)});
    }
    Var weights = softmax(scores);
    if (attention.as<AttentionSettings>().guarded)
      weights = g_.op("select", {apply("is_nan", weights), g_.scalar_like(weights, 0), weights});
    return matmul(cast(weights, dtype), x[2]);
  }

  Var raised_scan(const ScanSettings& settings, Var x) {
    if (settings.combiner != Combiner::Sum && settings.combiner != Combiner::Product)
      fail_unsupported("no op gives a running {}", settings.combiner);
    return g_.op(settings.combiner == Combiner::Sum ? "cumsum" : "cumprod",
                 {x, g_.integers({settings.axis})});
  }

  /// The primitive drops stray updates, which the op refuses. So they go to a spare row.
  Var raised_scatter(const Instruction& scatter, const Vars& x) {
    const int64_t rows = scatter.type.shape[0];
    const Var inside = g_.op("equal", {x[1], g_.op("clip", {x[1], number(0), number(rows - 1)})});
    const Var padded = g_.op("pad", {x[0], g_.integers({0, 1}), Var{}, g_.integers({0})});
    const Var updated = g_.op("scatter", {padded, g_.op("select", {inside, x[1], number(rows)}), x[2]},
                              {{"combine", to_string(scatter.as<ScatterSettings>().combiner)}});
    return g_.op("slice", {updated, g_.integers({0}), g_.integers({rows})});
  }

  const Function& function_;
  GraphBuilder g_;
  Vars inputs_;
};

}  // namespace

Graph raise_to_graph(const Function& function) { return Raiser(function).run(); }

}  // namespace graphrun::ir

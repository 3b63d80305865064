#include "tools/command/request.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <ranges>
#include <set>
#include <string_view>

#include "graph/error.h"
#include "graph/hash.h"
#include "graph/random.h"
#include "graph/text.h"
#include "serialization/tensor_io.h"
#include "tools/command/console.h"

namespace graphrun::command {
namespace {

struct Assignment {
  std::string name;
  std::string value;
};

/// An input's name may itself hold an equals sign.
Assignment split_assignment(const Graph& graph, std::string_view option, const std::string& text) {
  size_t sign = text.find('=');
  if (sign == std::string::npos) fail_argument("{}: expected NAME=VALUE, found {}", option, quote(text));
  for (const ValueId id : graph.body.parameters) {
    if (const std::string& name = graph.values[id].name; text.starts_with(name + '=')) sign = name.size();
  }
  return {text.substr(0, sign), text.substr(sign + 1)};
}

/// That of an inner value is not known before a run, so it is taken for the float type of the model's inputs.
DType dtype_for(const Graph& graph, ValueId id) {
  const ValueInfo& value = graph.values[id];
  if (value.kind == ValueKind::Placeholder) return value.dtype;
  if (value.data) return value.data->dtype();
  for (const ValueId input : graph.body.parameters) {
    if (is_float(graph.values[input].dtype)) return graph.values[input].dtype;
  }
  return DType::F32;
}

/// A table's rows are examples, each flattened.
Tensor table_as_input(const Tensor& table, const ValueInfo& input) {
  const int64_t rows = table.shape()[0];
  const int64_t columns = table.shape()[1];
  note("input {}: {} rows of {} columns", quote(input.name), rows, columns);
  if (!input.shape) return table;
  if (input.shape->size() < 2 && (rows == 1 || columns == 1))
    return table.reshaped(input.shape->empty() && table.size() == 1 ? Shape{} : Shape{table.size()});
  if (input.shape->size() < 2) return table;
  Shape shape(input.shape->begin() + 1, input.shape->end());
  if (std::ranges::count(shape, kUnknownDim) > 0) return table;
  if (element_count(shape) != columns) {
    if (input.shape_is_hint) return table;
    fail_argument(
        "the file has {} columns, but {} takes {}; keep only the model's features, without labels or ids",
        columns, declared_type(input), element_count(shape));
  }
  shape.insert(shape.begin(), rows);
  return table.reshaped(shape);
}

/// Collects one tensor for each input.
class InputSet {
 public:
  explicit InputSet(const Engine& engine) : engine_(engine) {}

  void add_given(const std::string& name, Tensor tensor, bool is_text) {
    const ValueId id = engine_.find_input(name);
    const DType stored = tensor.dtype();
    const DType wanted = dtype_for(engine_.graph(), id);
    const bool is_inner_index =
        engine_.graph().values[id].kind == ValueKind::Computed && is_integer(stored) && !is_text;
    if (stored != wanted && !is_inner_index && stands_in_for(stored, wanted)) {
      tensor = with_context("input " + quote(name), [&] { return convert_tensor(tensor, wanted); });
      if (!is_text) note("input {}: converted from {} to {}", quote(name), stored, wanted);
    }
    add(id, std::move(tensor));
  }

  void add_generated(ValueId id, Shape shape) {
    const ValueInfo& input = engine_.graph().values[id];
    const TensorType type{dtype_for(engine_.graph(), id), std::move(shape)};
    note("input {}: {} of seeded random values", quote(input.name), type);
    add(id, generate_input(input.name, type));
  }

  void generate_missing(const Program& program) {
    for (const ValueId id : engine_.graph().body.parameters) {
      const ValueInfo& input = engine_.graph().values[id];
      if (tensors_.contains(id) || input.data || !program.needs(id)) continue;
      Shape shape = input.shape.value_or(Shape{});
      std::ranges::replace(shape, kUnknownDim, 1);
      add_generated(id, std::move(shape));
      if (!input.shape) {
        note("input {}: the model gives no rank; choose one with --shape", quote(input.name));
      } else if (std::ranges::count(*input.shape | std::views::drop(1), kUnknownDim) > 0) {
        note("input {}: the model says only {}; choose the sizes with --shape", quote(input.name),
             declared_type(input));
      }
    }
  }

  /// Those that are not placeholders.
  std::vector<ValueId> fed_values() const {
    std::vector<ValueId> fed;
    for (const auto& [id, tensor] : tensors_) {
      if (engine_.graph().values[id].kind != ValueKind::Placeholder) fed.push_back(id);
    }
    return fed;
  }

  std::vector<NamedTensor> tensors() const {
    std::vector<NamedTensor> named;
    for (const auto& [id, tensor] : tensors_) named.push_back({engine_.graph().values[id].name, tensor});
    return named;
  }

 private:
  void add(ValueId id, Tensor tensor) {
    if (!tensors_.emplace(id, std::move(tensor)).second) {
      fail_argument("input {} is given twice", quote(engine_.graph().values[id].name));
    }
  }

  const Engine& engine_;
  std::map<ValueId, Tensor> tensors_;
};

std::vector<NamedTensor> gather_inputs(Engine& engine, const std::vector<ValueId>& outputs,
                                       const Arguments& arguments) {
  InputSet inputs(engine);
  if (!arguments.inputs_file.empty()) {
    for (const auto& [name, tensor] : read_npz(arguments.inputs_file)) inputs.add_given(name, tensor, false);
  }
  for (const std::string& text : arguments.inputs) {
    const Assignment given = split_assignment(engine.graph(), "--input", text);
    const ValueInfo& declared = engine.graph().values[engine.find_input(given.name)];
    const bool is_literal = is_json_literal(given.value);
    const bool is_table = !is_literal && names_csv_file(given.value);
    const auto read = [&] {
      const Tensor tensor = is_literal ? parse_json_tensor(given.value) : read_tensor(given.value);
      return is_table ? table_as_input(tensor, declared) : tensor;
    };
    inputs.add_given(given.name, with_context("input " + quote(given.name), read), is_literal || is_table);
  }
  for (const std::string& text : arguments.shapes) {
    const Assignment given = split_assignment(engine.graph(), "--shape", text);
    const ValueId id = engine.find_input(given.name);
    with_context("--shape", [&] { inputs.add_generated(id, parse_shape_bounds(given.value).most); });
  }
  const std::shared_ptr<const Program> program = engine.program(outputs, inputs.fed_values());
  if (arguments.inputs.empty() && arguments.inputs_file.empty()) inputs.generate_missing(*program);
  return inputs.tensors();
}

std::vector<std::string> choose_outputs(const graphrun_model& model, const Arguments& arguments,
                                        const std::vector<std::string>& also_wanted) {
  std::vector<std::string> wanted = arguments.outputs;
  if (wanted.empty()) {
    while (const char* name = graphrun_model_output(&model, wanted.size())) wanted.emplace_back(name);
    wanted.insert(wanted.end(), also_wanted.begin(), also_wanted.end());
  }
  if (wanted.empty()) fail_argument("the model has no default outputs; name a value with --output");
  std::set<std::string> seen;
  std::erase_if(wanted, [&](const std::string& name) { return !seen.insert(name).second; });
  return wanted;
}

}  // namespace

bool is_json_literal(const std::string& text) {
  std::error_code ignored;
  if (std::filesystem::exists(text, ignored)) return false;
  char* number_end = nullptr;
  std::strtod(text.c_str(), &number_end);
  return *number_end == '\0' || text[0] == '[' || text[0] == '{' || text == "true" || text == "false";
}

serve::ShapeBounds parse_shape_bounds(const std::string& text) {
  std::string_view rest = text;
  const auto refuse = [&] {
    fail_argument("expected a shape such as 1x3x224x224 or 1..16x5..300, found {}", quote(text));
  };
  const auto take_extent = [&] {
    int64_t extent = 0;
    const auto [end, error] = std::from_chars(rest.begin(), rest.end(), extent);
    if (error != std::errc() || extent < 0) refuse();
    rest = {end, rest.end()};
    return extent;
  };
  const auto take = [&](std::string_view sign) {
    const bool is_next = rest.starts_with(sign);
    if (is_next) rest.remove_prefix(sign.size());
    return is_next;
  };
  serve::ShapeBounds bounds;
  while (!rest.empty()) {
    if (!bounds.least.empty() && !take("x")) refuse();
    bounds.least.push_back(take_extent());
    bounds.most.push_back(take("..") ? take_extent() : bounds.least.back());
    if (bounds.most.back() < bounds.least.back()) refuse();
  }
  element_count(bounds.most);
  return bounds;
}

ShapesByInput shapes_in(const Graph& graph, const Arguments& arguments) {
  ShapesByInput shapes;
  for (const std::string& text : arguments.shapes) {
    const Assignment given = split_assignment(graph, "--shape", text);
    shapes[given.name] = with_context("--shape", [&] { return parse_shape_bounds(given.value); });
  }
  return shapes;
}

// Floats in [0, 1) and integers 0 and 1 are valid nearly everywhere: as pixels, tokens, masks and indices.
Tensor generate_input(const std::string& name, const TensorType& type) {
  return random_tensor(type, hash_text(name).low, 0, is_float(type.dtype) ? 1 : 2);
}

bool stands_in_for(DType stored, DType wanted) {
  return size_of(stored) == 8 || (stored == DType::F32 && wanted == DType::BF16);
}

Request make_request(const graphrun_model& model, const Arguments& arguments,
                     const std::vector<std::string>& also_wanted) {
  return with_context(escape(arguments.model()), [&] {
    Engine& engine = *model.engine;
    Request request{.outputs = choose_outputs(model, arguments, also_wanted)};
    std::vector<ValueId> outputs;
    for (const std::string& name : request.outputs) outputs.push_back(engine.find_output(name));
    request.inputs = gather_inputs(engine, outputs, arguments);
    return request;
  });
}

}  // namespace graphrun::command

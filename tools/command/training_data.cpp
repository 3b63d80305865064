#include "tools/command/training_data.h"

#include <algorithm>
#include <random>
#include <utility>

#include "graph/error.h"
#include "runtime/api/boundary.h"
#include "serialization/tensor_io.h"
#include "tools/command/console.h"
#include "tools/command/request.h"

namespace graphrun::command {
namespace {

const graphrun_input_info* input_named(const graphrun_trainer& trainer, const std::string& name) {
  std::vector<std::string> known;
  while (const graphrun_input_info* input = graphrun_trainer_input(&trainer, known.size())) {
    if (input->name == name) return input;
    known.push_back(quote(input->name));
  }
  fail_argument("there is no input {}; training takes: {}", quote(name), join(known, ", "));
}

std::vector<NamedTensor> read_named_arrays(const DataFiles& files) {
  std::vector<NamedTensor> arrays;
  if (!files.inputs_file.empty()) arrays = read_npz(files.inputs_file);
  for (const std::string& text : files.inputs) {
    const size_t sign = text.find('=');
    if (sign == std::string::npos) fail_argument("expected NAME=FILE, found {}", quote(text));
    const std::string name = text.substr(0, sign);
    const std::string value = text.substr(sign + 1);
    const auto read = [&] { return is_json_literal(value) ? parse_json_tensor(value) : read_tensor(value); };
    arrays.push_back({name, with_context("input " + quote(name), read)});
  }
  return arrays;
}

/// Fisher and Yates's, written out because std::shuffle differs between standard libraries.
template <class T>
void shuffle_items(std::vector<T>& items, std::mt19937_64& engine) {
  for (size_t count = items.size(); count > 1; --count) std::swap(items[count - 1], items[engine() % count]);
}

}  // namespace

TrainingData::TrainingData(const graphrun_trainer& trainer, const DataFiles& files) {
  Source named;
  for (const auto& [name, tensor] : read_named_arrays(files))
    named.push_back({input_named(trainer, name), training::StoredArray(tensor)});
  if (!named.empty()) add_source(std::move(named));

  for (const std::string& path : files.datasets) {
    Source source;
    for (training::DatasetArray& saved : parse_file(path, training::parse_dataset)) {
      const auto role = static_cast<graphrun_role>(saved.role);
      if (const graphrun_input_info* input = graphrun_trainer_input_for(&trainer, role, saved.position)) {
        source.push_back({input, std::move(saved.array)});
        continue;
      }
      constexpr const char* kRoles[] = {"features", "labels", "features mask", "labels mask"};
      const std::string what =
          format("{}: the model takes no {} number {}", escape(path), kRoles[role], saved.position);
      if (role == GRAPHRUN_FEATURES) fail_argument("{}", what);
      note("warning: {}", what);
    }
    with_context(escape(path), [&] { add_source(std::move(source)); });
  }
}

// A scalar, such as a SameDiff graph may take, goes with every batch.
void TrainingData::add_source(Source source) {
  const auto has_rows = [](const Column& column) { return column.array.type().rank() > 0; };
  std::ranges::stable_partition(source, has_rows);
  if (source.empty() || !has_rows(source[0]) || source[0].array.type().shape[0] == 0)
    fail_argument("the data has no rows");
  const Column& first = source[0];
  for (const Column& column : source) {
    if (has_rows(column) && column.array.type().shape[0] != first.array.type().shape[0]) {
      fail_argument("inputs {} ({}) and {} ({}) differ in their number of rows", quote(first.input->name),
                    first.array.type(), quote(column.input->name), column.array.type());
    }
  }
  sources_.push_back(std::move(source));
}

std::vector<TrainingData::Batch> TrainingData::batches(int64_t size, std::optional<uint64_t> seed) const {
  std::mt19937_64 engine(seed.value_or(0));
  Integers order = axis_range(0, std::ssize(sources_));
  if (seed) shuffle_items(order, engine);
  std::vector<Batch> batches;
  for (const int64_t source : order) {
    Integers rows = axis_range(0, sources_[source][0].array.type().shape[0]);
    if (seed) shuffle_items(rows, engine);
    for (auto next = rows.begin(); next != rows.end();) {
      const auto end = size > 0 && size < rows.end() - next ? next + size : rows.end();
      batches.push_back({static_cast<size_t>(source), {std::exchange(next, end), end}});
    }
  }
  return batches;
}

std::vector<NamedTensor> TrainingData::read(const Batch& batch) const {
  std::vector<NamedTensor> tensors;
  for (const auto& [input, array] : sources_[batch.source]) {
    Tensor rows = array.rows(batch.rows);
    if (rows.rank() == 1 && input->rank == 2)
      rows = rows.reshaped({rows.size(), 1});  // one number for each example
    tensors.push_back({input->name, with_context("input " + quote(input->name), [&, dtype = input->dtype] {
                         return convert_tensor(rows, api::dtype_from(dtype));
                       })});
  }
  return tensors;
}

}  // namespace graphrun::command

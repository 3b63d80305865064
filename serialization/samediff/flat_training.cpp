#include "serialization/samediff/flat_training.h"

#include <algorithm>
#include <map>
#include <string_view>

#include "flat_training_generated.h"
#include "serialization/flatbuffer.h"
#include "serialization/samediff/classic_layout.h"
#include "serialization/samediff/flat_graph.h"

namespace graphrun::samediff {
namespace {

namespace stored = flat_training;

/// An array in the classic dialect, the only one that a bare FlatGraph has.
struct ArrayPlace {
  DType dtype;
  std::endian order;
  ClassicLayout layout;
  size_t offset;  // of its elements in the file

  int64_t size() const { return element_count(layout.shape); }
};

class TrainingFile {
 public:
  explicit TrainingFile(const SharedBytes& file) : bytes(file.aligned()), copy_(file.size()) {
    flatbuffers::Verifier verifier = make_verifier(bytes, /*most_depth=*/8);
    if (!stored::VerifyGraphBuffer(verifier)) fail_file("the SameDiff graph's training state is damaged");
    root = stored::GetGraph(bytes.data());
    for (const stored::Variable* variable :
         copy_.each(root->variables(), [](const auto* each) { return each; }))
      variables_.emplace(copy_.text(variable->name()), variable->array());
    for (const stored::UpdaterState* state :
         copy_.each(root->updater_states(), [](const auto* each) { return each; })) {
      const Texts keys = copy_.texts(state->keys());
      const auto values = copy_.each(state->values(), [](const auto* each) { return each; });
      if (keys.size() != values.size())
        fail_file("an updater's state has {} names for {} arrays", keys.size(), values.size());
      auto& named = moments[copy_.text(state->variable())];
      for (size_t i = 0; i < keys.size(); ++i) named.emplace(keys[i], place_of(values[i]));
    }
  }

  ArrayPlace place_of_variable(const std::string& name) {
    return with_context("variable " + quote(name), [&] { return place_of(variables_[name]); });
  }

  Tensor read(const ArrayPlace& place) const {
    const Tensor elements = bytes.from(place.offset).tensor({place.dtype, {place.size()}}, place.order);
    return elements.strided(place.layout.shape, place.layout.strides);
  }

  const SharedBytes bytes;
  const stored::Graph* root = nullptr;
  std::map<std::string, std::map<std::string, ArrayPlace>> moments;  // by variable, then by name

 private:
  ArrayPlace place_of(const stored::Array* array) {
    const std::optional<DType> dtype = array != nullptr ? dtype_from_code(array->dtype()) : std::nullopt;
    const bool has_elements = dtype && array->buffer() != nullptr;
    const auto layout = has_elements ? ClassicLayout::parse(copy_.numbers(array->shape()),
                                                            array->buffer()->size() / size_of(*dtype))
                                     : std::nullopt;
    if (!layout)
      fail_unsupported("it is not stored as SameDiff 1.0.0-M2.1 stores arrays, so it cannot be trained");
    copy_.charge(array->buffer()->size());
    return {*dtype, array->byte_order() == 1 ? std::endian::big : std::endian::little, *layout,
            static_cast<size_t>(array->buffer()->data() - bytes.data())};
  }

  FieldCopier copy_;
  std::map<std::string, const stored::Array*> variables_;
};

void overwrite(std::string& file, const ArrayPlace& place, const Tensor& value) {
  const Tensor positions =
      Tensor::integers(axis_range(0, place.size())).strided(place.layout.shape, place.layout.strides);
  const std::string elements = bytes_in_order(value.cast(place.dtype), place.order);
  const int64_t width = size_of(place.dtype);
  for (size_t next = 0; const int64_t position : positions.values<int64_t>())
    elements.copy(file.data() + place.offset + position * width, width, width * next++);
}

/// Whether the file has a place for each moment of the record.
bool has_room_for_moments(const TrainingFile& file, const TrainingRecord& record) {
  return std::ranges::all_of(record.variables, [&](const TrainingRecord::Variable& variable) {
    return file.moments.contains(variable.name);
  });
}

flatbuffers::Offset<stored::UpdaterState> add_updater_state(flatbuffers::FlatBufferBuilder& builder,
                                                            const TrainingRecord::Variable& variable) {
  constexpr int8_t kBigEndian = 1;
  Texts keys;
  std::vector<flatbuffers::Offset<stored::Array>> values;
  for (const auto& [name, tensor] : variable.moments) {
    keys.push_back(name);
    const std::string elements = bytes_in_order(tensor, std::endian::big);
    const auto fields = builder.CreateVector(ClassicLayout::fields_of(tensor.type()));
    const auto buffer =
        builder.CreateVector(reinterpret_cast<const uint8_t*>(elements.data()), elements.size());
    values.push_back(stored::CreateArray(builder, fields, buffer, code_of(tensor.dtype()), kBigEndian));
  }
  const auto name = builder.CreateString(variable.name);
  const auto key_list = builder.CreateVectorOfStrings(keys);
  return stored::CreateUpdaterState(builder, name, key_list, builder.CreateVector(values));
}

}  // namespace

TrainingRecord read_training_record(const SharedBytes& bytes) {
  const TrainingFile file(bytes);
  TrainingRecord record{flatbuffers::GetString(file.root->training_config())};
  for (const auto& [variable, moments] : file.moments) {
    record.variables.push_back({variable});
    for (const auto& [name, place] : moments)
      record.variables.back().moments.push_back({name, file.read(place)});
  }
  return record;
}

void check_writable(const SharedBytes& bytes, const Texts& variables) {
  TrainingFile file(bytes);
  for (const std::string& name : variables) file.place_of_variable(name);
}

// Offsets in a FlatBuffer point towards its end. So the old file, with its arrays overwritten, becomes the
// end of the new one, and a new root table refers to its parts.
std::string with_training_record(const SharedBytes& bytes, const TrainingRecord& record) {
  TrainingFile file(bytes);
  std::string old(file.bytes.view());
  old.resize(round_up(std::ssize(old), sizeof(int64_t)));
  const bool keeps_moments_in_place = has_room_for_moments(file, record);
  uint64_t added_bytes = 0;
  for (const TrainingRecord::Variable& variable : record.variables) {
    overwrite(old, file.place_of_variable(variable.name), variable.value.value());
    for (const auto& [name, tensor] : variable.moments) {
      if (keeps_moments_in_place) overwrite(old, file.moments.at(variable.name).at(name), tensor);
      added_bytes += keeps_moments_in_place ? 0 : tensor.byte_size();
    }
  }
  constexpr uint64_t kRoomForTables = 64 << 20;
  if (old.size() + added_bytes + kRoomForTables > FLATBUFFERS_MAX_BUFFER_SIZE)
    fail_unsupported("with its updater's state, the graph is over the 2 GiB that a FlatGraph can hold");

  flatbuffers::FlatBufferBuilder builder;
  builder.Align(sizeof(int64_t));
  builder.PushBytes(reinterpret_cast<const uint8_t*>(old.data()), old.size());
  const auto kept = [&]<class T>(const T* part) {
    return flatbuffers::Offset<T>(
        part == nullptr ? 0 : old.size() - (reinterpret_cast<const uint8_t*>(part) - file.bytes.data()));
  };
  const stored::Graph& root = *file.root;
  auto states = kept(root.updater_states());
  if (!keeps_moments_in_place) {
    std::vector<flatbuffers::Offset<stored::UpdaterState>> added;
    for (const TrainingRecord::Variable& variable : record.variables)
      added.push_back(add_updater_state(builder, variable));
    states = builder.CreateVector(added);
  }
  const auto settings = builder.CreateString(record.settings);
  builder.Finish(stored::CreateGraph(builder, root.id(), kept(root.variables()), kept(root.nodes()),
                                     kept(root.outputs()), kept(root.configuration()),
                                     kept(root.placeholders()), kept(root.losses()), settings, states,
                                     kept(root.sequence_items())));
  return {reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()};
}

}  // namespace graphrun::samediff

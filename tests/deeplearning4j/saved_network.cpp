#include "tests/deeplearning4j/saved_network.h"

#include <algorithm>
#include <cstdint>

#include "serialization/model_io.h"
#include "serialization/zip.h"
#include "tests/support/temporary_folder.h"

namespace graphrun::test::dl4j {
namespace {

template <class Number>
std::string nd4j_buffer(const char* type, const std::vector<Number>& values) {
  std::string bytes =
      java_text("MIXED_DATA_TYPES") + java_number<int64_t>(std::ssize(values)) + java_text(type);
  for (const Number value : values) bytes += java_number(value);
  return bytes;
}

}  // namespace

std::string java_text(const std::string& text) {
  return java_number(static_cast<uint16_t>(text.size())) + text;
}

std::string nd4j_vector(const std::vector<float>& values) {
  return nd4j_buffer<int64_t>("LONG", {1, std::ssize(values), 1, 8192, 1, 'c'}) +
         nd4j_buffer("FLOAT", values);
}

std::string object(const std::string& class_name, const std::string& members) {
  return format("{{'@class': 'org.deeplearning4j.{}'{}{}}}", class_name, members.empty() ? "" : ", ",
                members);
}

std::string layer_stack(const Texts& layers, const std::string& preprocessors) {
  return format("{{'confs': [{{'layer': {}}}], 'inputPreProcessors': {{{}}}}}", join(layers, "}, {'layer': "),
                preprocessors);
}

std::string SavedNetwork::zip() const {
  std::string json = configuration;
  std::ranges::replace(json, '\'', '"');
  const std::string coefficients = nd4j_vector(parameters);
  const std::string header =
      normalizer.starts_with("\xAC\xED") ? "" : java_text("NORMALIZER") + java_number<int32_t>(1);
  std::vector<ZipMember> members{{"configuration.json", {json}}, {"coefficients.bin", {coefficients}}};
  if (!normalizer.empty()) members.push_back({"normalizer.bin", {header, normalizer}});
  const TemporaryFolder folder;
  write_zip(folder / "model.zip", members, ZipMethod::Deflate);
  return std::string(SharedBytes::map_file(folder / "model.zip").view());
}

Graph SavedNetwork::read(const ReadOptions& options) const {
  return parse_model(SharedBytes::copy_of(zip()), {}, options);
}

}  // namespace graphrun::test::dl4j

#include "serialization/dl4j/normalizer.h"

#include <algorithm>
#include <utility>

#include "graph/error.h"
#include "serialization/dl4j/arrays.h"
#include "serialization/dl4j/java_stream.h"

namespace graphrun::dl4j {
namespace {

constexpr double kLeastSpread = 1e-5;

Var per_channel(const Reals& values, Var x, DType dtype) {
  const Var vector = x.builder->constant(Tensor::of({std::ssize(values)}, values).cast(compute_dtype(dtype)));
  return x.builder->op("along_axis", {vector, x}, {{"axis", 1}});
}

[[noreturn]] void refuse_kind(std::string_view kind) {
  fail_unsupported(
      "the kind {} is not supported; load the model without it (--no-normalizer) and normalize the inputs "
      "yourself",
      quote(kind));
}

/// The kinds that hold two vectors for each input, and then perhaps for each output.
void read_statistics(ByteReader& reader, size_t input_count, size_t output_count, Normalizer& normalizer) {
  const bool has_labels = reader.read<uint8_t>() != 0;
  const bool is_multiple = normalizer.kind.starts_with("MULTI_");
  const int32_t inputs = is_multiple ? reader.read<int32_t>() : 1;
  const int32_t outputs = is_multiple ? reader.read<int32_t>() : 1;
  if (std::cmp_not_equal(inputs, input_count))
    fail_file("it is for {} inputs, but the network has {}", inputs, input_count);
  const bool holds_extremes = normalizer.kind.ends_with("MIN_MAX");
  const double low = holds_extremes ? reader.read<double>() : 0;
  const double high = holds_extremes ? reader.read<double>() : 1;
  const auto read_scaling = [&] {
    Reals first = read_vector(reader).to_reals();
    Reals second = read_vector(reader).to_reals();
    return holds_extremes ? Scaling::between(std::move(first), std::move(second), low, high)
                          : Scaling::standardizing(std::move(first), std::move(second));
  };
  while (normalizer.inputs.size() < input_count) normalizer.inputs.emplace_back(read_scaling());
  // Labels of another network, as before transfer learning, do not keep the inputs from being normalized.
  if (!has_labels || std::cmp_not_equal(outputs, output_count)) return;
  while (normalizer.labels.size() < output_count) normalizer.labels.emplace_back(read_scaling());
}

/// The form of 0.7, which serializes the normalizer's objects.
Normalizer read_serialized(const JavaObject& saved, size_t input_count) {
  if (saved.class_name == "ImagePreProcessingScaler") {
    const Scaling scaling{
        {0}, {saved.number("maxPixelVal")}, saved.number("minRange"), saved.number("maxRange")};
    return {"IMAGE_MIN_MAX", {input_count, scaling}};
  }
  const bool standardizes = saved.class_name == "NormalizerStandardize";
  if (!standardizes && saved.class_name != "NormalizerMinMaxScaler") refuse_kind(saved.class_name);
  if (input_count != 1) fail_file("it is for 1 input, but the network has {}", input_count);
  const auto scaling_by = [&](const JavaObject& statistics) {
    const auto vector = [&](const char* field) {
      ByteReader reader(SharedBytes::copy_of(statistics.object(field).written), std::endian::big);
      return read_buffer(reader).to_reals();
    };
    if (standardizes) return Scaling::standardizing(vector("mean"), vector("std"));
    const JavaObject& strategy = saved.object("strategy");
    return Scaling::between(vector("lower"), vector("upper"), strategy.number("minRange"),
                            strategy.number("maxRange"));
  };
  Normalizer normalizer{standardizes ? "STANDARDIZE" : "MIN_MAX", {scaling_by(saved.object("featureStats"))}};
  if (saved.number("fitLabels") != 0) normalizer.labels = {scaling_by(saved.object("labelStats"))};
  return normalizer;
}

const Scaling* scaling_at(const std::vector<std::optional<Scaling>>& scalings, size_t index) {
  if (index >= scalings.size()) return nullptr;
  const std::optional<Scaling>& scaling = scalings[index];
  return scaling ? &*scaling : nullptr;
}

}  // namespace

Scaling Scaling::standardizing(Reals means, Reals deviations) {
  if (means.size() != deviations.size()) fail_file("its statistics differ in length");
  for (double& deviation : deviations) deviation = std::max(deviation, kLeastSpread);
  return {std::move(means), std::move(deviations)};
}

Scaling Scaling::between(Reals minima, Reals maxima, double low, double high) {
  if (minima.size() != maxima.size()) fail_file("its statistics differ in length");
  for (size_t i = 0; i < maxima.size(); ++i) maxima[i] = std::max(maxima[i] - minima[i], kLeastSpread);
  return {std::move(minima), std::move(maxima), low, high};
}

Var Scaling::apply_to(Var x, DType dtype) const {
  x.builder->set_node_name("normalizer");
  const Var y =
      (cast(x, compute_dtype(dtype)) - per_channel(offsets, x, dtype)) / per_channel(spreads, x, dtype);
  return cast(low == 0 && high == 1 ? y : y * (high - low) + low, dtype);
}

Var Scaling::revert(Var y, DType dtype) const {
  y.builder->set_node_name("normalizer");
  Var x = cast(y, compute_dtype(dtype));
  if (low != 0 || high != 1) x = (x - low) / (high - low);
  return cast(x * per_channel(spreads, y, dtype) + per_channel(offsets, y, dtype), dtype);
}

const Scaling* Normalizer::of_input(size_t index) const { return scaling_at(inputs, index); }
const Scaling* Normalizer::of_label(size_t index) const { return scaling_at(labels, index); }

Normalizer read_normalizer(const SharedBytes& bytes, size_t input_count, size_t output_count) {
  if (JavaStream::starts(bytes)) return read_serialized(JavaStream(bytes).root(), input_count);
  ByteReader reader(bytes, std::endian::big);
  if (!bytes.view().starts_with(std::string_view("\0\x0aNORMALIZER", 12)))
    fail_unsupported("it is in no known form; load the model without it and normalize the inputs yourself");
  read_java_text(reader);
  if (const auto version = reader.read<int32_t>(); version != 1)
    fail_unsupported("version {} is not supported", version);
  Normalizer normalizer{std::string(read_java_text(reader))};
  const std::string& kind = normalizer.kind;
  if (kind == "IMAGE_MIN_MAX") {
    const auto low = reader.read<double>();
    const auto high = reader.read<double>();
    normalizer.inputs.assign(input_count, Scaling{{0}, {reader.read<double>()}, low, high});
  } else if (kind == "STANDARDIZE" || kind == "MIN_MAX" || kind == "MULTI_STANDARDIZE" ||
             kind == "MULTI_MIN_MAX") {
    read_statistics(reader, input_count, output_count, normalizer);
  } else {
    refuse_kind(kind);
  }
  return normalizer;
}

}  // namespace graphrun::dl4j

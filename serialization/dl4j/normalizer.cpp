#include "serialization/dl4j/normalizer.h"

#include <algorithm>

#include "serialization/dl4j/arrays.h"

namespace graphrun::dl4j {

Normalizer::Normalizer(const SharedBytes& bytes, size_t input_count) {
  ByteReader reader(bytes, std::endian::big);
  if (!bytes.view().starts_with(std::string_view("\0\x0aNORMALIZER", 12))) {
    fail_unsupported(
        "it is not in the form that Deeplearning4j 1.0 writes; load the model and its normalizer with "
        "1.0.0-M2.1 "
        "and save them again");
  }
  read_java_text(reader);
  if (const auto version = reader.read<int32_t>(); version != 1)
    fail_unsupported("version {} is not supported", version);
  kind_ = read_java_text(reader);
  if (kind_ == "IMAGE_MIN_MAX") {
    low_ = reader.read<double>();
    high_ = reader.read<double>();
    inputs_.assign(input_count, {{0}, {reader.read<double>()}});
  } else if (kind_ == "STANDARDIZE" || kind_ == "MIN_MAX" || kind_ == "MULTI_STANDARDIZE" ||
             kind_ == "MULTI_MIN_MAX") {
    read_statistics(reader, input_count);
  } else {
    fail_unsupported(
        "the kind {} is not supported; save the model without it and normalize the inputs yourself",
        quote(kind_));
  }
}

void Normalizer::read_statistics(ByteReader& reader, size_t input_count) {
  constexpr double kLeastSpread = 1e-5;
  reader.skip(1);  // whether statistics of the labels follow
  int32_t count = 1;
  if (kind_.starts_with("MULTI_")) {
    count = reader.read<int32_t>();
    reader.skip(4);  // the number of outputs
  }
  if (static_cast<size_t>(count) != input_count)
    fail_file("it is for {} inputs, but the network has {}", count, input_count);
  const bool holds_extremes = kind_.ends_with("MIN_MAX");
  if (holds_extremes) {
    low_ = reader.read<double>();
    high_ = reader.read<double>();
  }
  while (inputs_.size() < input_count) {
    auto& [offsets, spreads] = inputs_.emplace_back();
    offsets = read_vector(reader).to_reals();
    spreads = read_vector(reader).to_reals();
    if (offsets.size() != spreads.size()) fail_file("its statistics differ in length");
    for (size_t i = 0; i < spreads.size(); ++i)
      spreads[i] = std::max(holds_extremes ? spreads[i] - offsets[i] : spreads[i], kLeastSpread);
  }
}

Var Normalizer::apply_to(size_t input, Var x, DType dtype) const {
  if (kind_.empty()) return x;
  GraphBuilder& g = *x.builder;
  g.set_node_name("normalizer");
  const auto per_channel = [&](const Reals& values) {
    const Var vector = g.constant(Tensor::of({std::ssize(values)}, values).cast(compute_dtype(dtype)));
    return g.op("along_axis", {vector, x}, {{"axis", 1}});
  };
  const Var y = (cast(x, compute_dtype(dtype)) - per_channel(inputs_[input].offsets)) /
                per_channel(inputs_[input].spreads);
  return cast(low_ == 0 && high_ == 1 ? y : y * (high_ - low_) + low_, dtype);
}

}  // namespace graphrun::dl4j

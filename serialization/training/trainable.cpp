#include "serialization/training/trainable.h"

#include "serialization/dl4j/dl4j.h"
#include "serialization/dl4j/training/trainable_network.h"
#include "serialization/model_io.h"
#include "serialization/native/native.h"
#include "serialization/samediff/samediff.h"
#include "serialization/samediff/trainable_graph.h"

namespace graphrun::training {

TrainableModel parse_trainable_model(const SharedBytes& bytes, const ReadOptions& options) {
  if (is_dl4j_model(bytes)) return dl4j::read_trainable_network(bytes, options);
  if (is_samediff_container(bytes))
    fail_unsupported("an SDZ or SDNB file cannot be trained; save the graph with SameDiff.asFlatFile");
  if (!is_native_model(bytes) && is_flat_graph(bytes)) return samediff::read_trainable_graph(bytes);
  parse_model(bytes);  // fails with the better message if it is no model at all
  fail_unsupported("only Deeplearning4j and SameDiff files say how they are to be trained");
}

TrainableModel read_trainable_model(const std::filesystem::path& path, const ReadOptions& options) {
  return parse_file(
      path, [&](const SharedBytes& bytes) { return parse_trainable_model(bytes, options); },
      FileAccess::Snapshot);
}

}  // namespace graphrun::training

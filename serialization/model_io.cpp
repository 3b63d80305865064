#include "serialization/model_io.h"

#include "graph/error.h"
#include "serialization/atomic_file.h"
#include "serialization/dl4j/dl4j.h"
#include "serialization/native/native.h"
#include "serialization/npy.h"
#include "serialization/onnx/onnx.h"
#include "serialization/samediff/samediff.h"

namespace graphrun {

namespace {

// Each reader validates its graph. Formats with a signature come first; those without one are recognised by
// their structure, the strictest test first.
Graph parse_any_format(const SharedBytes& bytes, const std::filesystem::path& origin,
                       const ReadOptions& options) {
  if (is_native_model(bytes)) return read_native_model(bytes);
  if (is_dl4j_model(bytes)) return read_dl4j_model(bytes, options);
  if (is_samediff_container(bytes) || is_flat_graph(bytes)) return read_samediff(bytes, origin);
  if (is_onnx_model(bytes)) return read_onnx_model(bytes, origin);
  if (is_npy(bytes)) fail_file("expected a model, found an npy tensor");
  fail_file(
      "not a model in a known format (graphrun, SameDiff, ONNX, Deeplearning4j), or a truncated one: {}",
      describe_start(bytes));
}

}  // namespace

Graph parse_model(const SharedBytes& bytes, const std::filesystem::path& origin, const ReadOptions& options) {
  Graph graph = parse_any_format(bytes, origin, options);
  expect_normalizer_as_asked(graph, options);
  return graph;
}

Graph read_model(const std::filesystem::path& path, const ReadOptions& options) {
  return parse_file(
      path, [&](const SharedBytes& bytes) { return parse_model(bytes, path, options); },
      options.maps_files ? FileAccess::Mapped : FileAccess::Snapshot);
}

void write_model(const Graph& graph, const std::filesystem::path& path) {
  validate(graph);
  AtomicFile file(path);
  write_native_model(graph, file);
  file.commit();
}

}  // namespace graphrun

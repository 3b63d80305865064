#include <algorithm>
#include <cstring>
#include <future>
#include <string_view>

#include "graph/labels.h"
#include "graph/run_control.h"
#include "runtime/api/boundary.h"
#include "runtime/api/handles.h"
#include "serialization/model_io.h"

namespace graphrun::api {
namespace {

static_assert(static_cast<int>(Precision::BF16) == GRAPHRUN_PRECISION_BF16);
static_assert(kUnknownDim == GRAPHRUN_UNKNOWN_DIM);

constexpr size_t kLargestOptions = 4096;  // a size above this was left uninitialised
constexpr int kMostThreads = 4096;

/// The caller may have been built against an older or a newer header.
graphrun_options complete_options(const graphrun_options* given) {
  graphrun_options options{};
  if (given == nullptr) return options;
  if (given->size < sizeof(given->size) || given->size > kLargestOptions) {
    fail_argument("options.size must be sizeof(graphrun_options), but is {}", given->size);
  }
  const std::string_view bytes(reinterpret_cast<const char*>(given), given->size);
  if (bytes.find_first_not_of('\0', sizeof(options)) != std::string_view::npos) {
    fail_unsupported("an option is set that graphrun {} does not have", graphrun_version());
  }
  std::memcpy(&options, given, std::min(given->size, sizeof(options)));
  return options;
}

Graph parse_copied_model(std::string_view bytes, const ReadOptions& options) {
  try {
    return parse_model(SharedBytes::copy_of(bytes), {}, options);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::InvalidArgument) throw;
    fail_file("{}", error.what());
  }
}

/// A GPU takes about as long to open as a model does to read. With a memory limit the device comes first, so
/// that what the reader allocates counts against that.
template <class Read>
graphrun_model* load_within_limit(const graphrun_options* options, const Read& read) {
  if (complete_options(options).memory_limit == 0) {
    auto opening = std::async(std::launch::async, open_device_for, options).share();
    try {
      Graph graph = read(read_options_for(options));
      return new graphrun_model(std::move(graph), opening.get());
    } catch (const Error&) {
      opening.get();  // its failure comes first
      throw;
    }
  }
  std::shared_ptr<Device> device = open_device_for(options);
  RunControl control(device->host_memory());
  const RunScope scope(&control);
  return new graphrun_model(read(read_options_for(options)), std::move(device));
}

}  // namespace

std::shared_ptr<Device> open_device_for(const graphrun_options* given) {
  const graphrun_options options = complete_options(given);
  if (options.precision < GRAPHRUN_PRECISION_MODEL || options.precision > GRAPHRUN_PRECISION_BF16) {
    fail_argument("{} is not a precision", options.precision);
  }
  if (options.threads < 0 || options.threads > kMostThreads) {
    fail_argument("the number of threads must be from 0 to {}, but is {}", kMostThreads, options.threads);
  }
  if (options.memory_limit < 0) fail_argument("the memory limit is negative: {}", options.memory_limit);
  return open_device(options.device != nullptr ? options.device : "auto",
                     {.precision = static_cast<Precision>(options.precision),
                      .threads = options.threads,
                      .memory_limit = options.memory_limit,
                      .fuse = options.no_fusion == 0,
                      .tune = options.tune != 0,
                      .seed = options.seed,
                      .exact_shapes = options.exact_shapes != 0});
}

graphrun_input_info describe_input(const ValueInfo& input) {
  return {.name = input.name.c_str(),
          .dtype = static_cast<graphrun_dtype>(input.dtype),
          .rank = input.shape ? static_cast<int32_t>(input.shape->size()) : GRAPHRUN_UNKNOWN_RANK,
          .shape = input.shape ? input.shape->data() : nullptr,
          .has_default = input.data.has_value()};
}

ReadOptions read_options_for(const graphrun_options* given) {
  const graphrun_options options = complete_options(given);
  return {.normalizes_inputs = options.no_normalizer == 0,
          .reverts_labels = options.revert_labels != 0,
          .maps_files = options.map_files != 0};
}

}  // namespace graphrun::api

using namespace graphrun;
using namespace graphrun::api;

graphrun_model::graphrun_model(Graph graph, std::shared_ptr<Device> device)
    : engine(std::make_shared<Engine>(std::move(graph), std::move(device))),
      device_name(engine->device().name()),
      device_description(engine->device().description()) {
  for (const ValueId id : engine->graph().body.parameters)
    inputs.push_back(describe_input(engine->graph().values[id]));
  for (auto& [id, names] : labels_of_outputs(engine->graph()))
    labels.emplace(engine->graph().values[id].name, std::move(names));
}

graphrun_status* graphrun_load(const char* path, const graphrun_options* options, graphrun_model** model) {
  return guarded([&] {
    graphrun_model*& result = cleared(model, "model");
    required(path, "path");
    result = load_within_limit(options, [&](const ReadOptions& how) { return read_model(path, how); });
  });
}

graphrun_status* graphrun_load_bytes(const void* bytes, size_t size, const graphrun_options* options,
                                     graphrun_model** model) {
  return guarded([&] {
    graphrun_model*& result = cleared(model, "model");
    const std::string_view contents(items_of(static_cast<const char*>(bytes), size, "bytes").data(), size);
    result =
        load_within_limit(options, [&](const ReadOptions& how) { return parse_copied_model(contents, how); });
  });
}

void graphrun_model_release(graphrun_model* model) { delete model; }

const graphrun_input_info* graphrun_model_input(const graphrun_model* model, size_t index) {
  return model != nullptr && index < model->inputs.size() ? &model->inputs[index] : nullptr;
}

const char* graphrun_model_output(const graphrun_model* model, size_t index) {
  if (model == nullptr) return nullptr;
  const Graph& graph = model->engine->graph();
  return index < graph.body.results.size() ? graph.values[graph.body.results[index]].name.c_str() : nullptr;
}

const char* graphrun_model_label(const graphrun_model* model, const char* output, size_t index) {
  if (model == nullptr || output == nullptr) return nullptr;
  const auto found = model->labels.find(output);
  return found != model->labels.end() && index < found->second.size() ? found->second[index].c_str()
                                                                      : nullptr;
}

const char* graphrun_model_metadata(const graphrun_model* model) {
  const bool has_some = model != nullptr && !model->engine->graph().metadata.empty();
  return has_some ? model->engine->graph().metadata.c_str() : "{}";
}

const char* graphrun_model_device(const graphrun_model* model) {
  return model != nullptr ? model->device_name.c_str() : "";
}

const char* graphrun_model_device_description(const graphrun_model* model) {
  return model != nullptr ? model->device_description.c_str() : "";
}

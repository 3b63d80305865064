// libFuzzer targets for the readers: fuzz_readers --reader=NAME CORPUS. Any input may be refused with an
// Error. A crash, a sanitizer's report, an internal error or another kind of exception is a fault.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <new>

#include "codegen/cpu/target.h"
#include "codegen/cuda/target.h"
#include "graph/text.h"
#include "ir/lowering.h"
#include "ir/ops/registry.h"
#include "runtime/plan/plan.h"
#include "serialization/csv.h"
#include "serialization/dl4j/dl4j.h"
#include "serialization/model_io.h"
#include "serialization/native/native.h"
#include "serialization/onnx/onnx.h"
#include "serialization/samediff/samediff.h"
#include "serialization/tensor_io.h"
#include "serialization/training/dataset.h"
#include "serialization/training/trainable.h"
#include "serialization/zip.h"
#include "tools/serve/protocol.h"

namespace graphrun::test {
namespace {

/// A sound model may ask for any amount of memory. Beyond this it is told that there is none.
constexpr size_t kLargestAllocation = 32 << 20;

/// Likewise for any amount of work, once it has been read: compiling may allocate this many times.
constexpr int64_t kCompilingAllocations = 1'000'000;

thread_local bool is_reading = false;
thread_local int64_t allocations_left = 0;  // 0 for any number

/// Takes a model as far as it goes without a device: printed, and its first stage planned for either target.
void compile_model(const Graph& graph) {
  to_text(graph);
  to_dot(graph);
  const Region body = prune(graph.body, graph.body.results);
  ir::check_ops(body);
  const auto binding_of = [&](ValueId id) -> ir::Binding {
    const ValueInfo& value = graph.values[id];
    if (value.data) return {value.data->type(), ir::Constant::weight(*value.data)};
    Shape shape = value.shape.value_or(Shape{2, 3});
    std::ranges::replace(shape, kUnknownDim, 2);
    return {{value.dtype, shape}};
  };
  allocations_left = kCompilingAllocations;
  ir::Function stage = ir::lower_stage(graph, body, ir::Liveness(graph, body), 0, binding_of, {}).function;
  if (stage.size() % 2 == 0) {
    make_plan(std::move(stage), codegen::cpu::CpuTarget(), {});
  } else {
    make_plan(std::move(stage), codegen::cuda::CudaTarget(*codegen::cuda::typical_card(90)), {});
  }
}

void read_tensors(const SharedBytes& bytes) {
  for (const auto& [name, tensor] :
       is_zip(bytes) ? parse_npz(bytes) : std::vector<NamedTensor>{{"", parse_tensor(bytes)}}) {
    preview(tensor);
    convert_tensor(tensor, DType::I32);
  }
}

void read_table(const SharedBytes& bytes) { to_csv({{"table", parse_csv(bytes.view())}}); }

template <bool (*kRecognises)(const SharedBytes&)>
void read_model_if(const SharedBytes& bytes) {
  if (kRecognises(bytes)) compile_model(parse_model(bytes));
}

bool is_samediff(const SharedBytes& bytes) { return is_samediff_container(bytes) || is_flat_graph(bytes); }

void read_trainable_model(const SharedBytes& bytes) {
  const training::TrainableModel model = training::parse_trainable_model(bytes);
  for (const training::Schedule& schedule : model.training.schedules) schedule(model.counts);
  model.save("/dev/null", model.state, model.counts);
  compile_model(model.training.graph);
}

void read_dataset(const SharedBytes& bytes) {
  for (const training::DatasetArray& saved : training::parse_dataset(bytes)) {
    const int64_t rows = saved.array.type().shape[0];
    if (rows > 0) saved.array.rows(Integers{rows - 1, 0});
  }
}

#ifdef GRAPHRUN_HAS_SERVER
/// What follows a line break is binary tensors.
void read_request(const SharedBytes& bytes) {
  serve::HttpRequest request{.body = std::string(bytes.view())};
  if (const size_t end = request.body.find('\n'); end != std::string::npos)
    request.json_length = std::to_string(end + 1);
  serve::Inference inference = serve::decode_inference(request, true);
  inference.form.outputs.clear();
  for (const auto& [name, tensor] : inference.inputs) inference.form.outputs.push_back(name);
  serve::encode_inference("echo", inference.inputs, inference.form, kLargestAllocation);
}
#endif

struct Reader {
  std::string_view name;
  void (*read)(const SharedBytes&);
};

constexpr Reader kReaders[] = {
    {"native", read_model_if<is_native_model>},
    {"samediff", read_model_if<is_samediff>},
    {"onnx", read_model_if<is_onnx_model>},
    {"dl4j", read_model_if<is_dl4j_model>},
    {"training", read_trainable_model},
    {"dataset", read_dataset},
    {"tensor", read_tensors},  // npy, npz, JSON and ONNX's
    {"csv", read_table},
#ifdef GRAPHRUN_HAS_SERVER
    {"request", read_request},
#endif
};

const Reader* chosen_reader = nullptr;

}  // namespace
}  // namespace graphrun::test

// AddressSanitizer's own operator new would end the process where the real one throws.
void* operator new(size_t bytes) {
  using namespace graphrun::test;
  const bool is_refused = is_reading && (bytes > kLargestAllocation || --allocations_left == 0);
  void* memory = is_refused ? nullptr : std::malloc(bytes);
  return memory != nullptr ? memory : throw std::bad_alloc();
}

extern "C" {

[[gnu::visibility("default")]] const char* __asan_default_options() {  // NOLINT(bugprone-reserved-identifier)
  return "allocator_may_return_null=1:max_allocation_size_mb=64:alloc_dealloc_mismatch=0:malloc_context_size="
         "4";
}

int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  using namespace graphrun::test;
  for (const Reader& reader : kReaders) {
    if (std::count(*argv, *argv + *argc, graphrun::format("--reader={}", reader.name)) > 0)
      chosen_reader = &reader;
  }
  if (chosen_reader != nullptr) return 0;
  std::fputs("name a reader, as in --reader=onnx\n", stderr);
  std::exit(2);
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace graphrun;
  test::is_reading = true;
  test::allocations_left = 0;
  try {
    test::chosen_reader->read({{reinterpret_cast<const char*>(data), size}, nullptr});
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Internal) throw;
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the API reports it as out of memory
  }
  test::is_reading = false;
  return 0;
}
}

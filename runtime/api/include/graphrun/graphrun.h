// graphrun's C API. Programs built against this header keep working with every later libgraphrun.so.0.
//
//   graphrun_model* model;
//   graphrun_context* context;
//   graphrun_tensor x = {"x", GRAPHRUN_F32, GRAPHRUN_HOST, 2, shape, values};
//   graphrun_output y = {0};
//   graphrun_load("model.fb", NULL, &model);
//   graphrun_context_create(model, &context);
//   graphrun_run(context, &x, 1, &y, 1);  // the answer is in y.result
//   graphrun_context_release(context);
//   graphrun_model_release(model);
//
// Errors: a function that can fail returns a status, which is NULL on success. A failure leaves every
// object usable, unless it is GRAPHRUN_DEVICE_LOST.
//
// Ownership: each handle that you receive, statuses included, is yours to release. Handles may be released in
// any order and on any thread, and releasing NULL does nothing. What you pass in is used only during the
// call, except for device and page-locked memory on your own stream. Strings are UTF-8.
#ifndef GRAPHRUN_GRAPHRUN_H
#define GRAPHRUN_GRAPHRUN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GRAPHRUN_API __attribute__((visibility("default")))

/// The library's version, such as "0.1.0".
GRAPHRUN_API const char* graphrun_version(void);

// ---- Errors and messages

typedef struct graphrun_status graphrun_status;

typedef int32_t graphrun_error_kind;
enum {
  GRAPHRUN_OK = 0,
  GRAPHRUN_INVALID_ARGUMENT = 1,    // a bad request, input or graph
  GRAPHRUN_INVALID_FILE = 2,        // missing, truncated, foreign or past a limit
  GRAPHRUN_UNSUPPORTED = 3,         // sound, but not implemented
  GRAPHRUN_DEVICE_UNAVAILABLE = 4,  // the device that was asked for cannot be used
  GRAPHRUN_OUT_OF_MEMORY = 5,       // also at the memory limit
  GRAPHRUN_CANCELLED = 6,
  GRAPHRUN_RUN_FAILED =
      7,                  // an assertion in the model, an index out of range, a call that the device refused
  GRAPHRUN_INTERNAL = 8,  // a fault of graphrun's own
  GRAPHRUN_DEVICE_LOST = 9  // a fault after which CUDA fails every call, until the process ends
};

/// For NULL, these give GRAPHRUN_OK and "". The message lives as long as the status.
GRAPHRUN_API graphrun_error_kind graphrun_status_kind(const graphrun_status* status);
GRAPHRUN_API const char* graphrun_status_message(const graphrun_status* status);
GRAPHRUN_API void graphrun_status_release(graphrun_status* status);

typedef int32_t graphrun_log_level;
enum { GRAPHRUN_LOG_DEBUG = 0, GRAPHRUN_LOG_INFO = 1, GRAPHRUN_LOG_WARNING = 2 };

typedef void (*graphrun_log_callback)(void* user, graphrun_log_level level, const char* message);

/// The library prints nothing. Messages at `least` and above go to `callback`, one at a time, from any
/// thread. NULL ends that. Once this returns, the previous callback is no longer in use.
GRAPHRUN_API void graphrun_set_log_callback(graphrun_log_callback callback, void* user,
                                            graphrun_log_level least);

// ---- Tensors

typedef int32_t graphrun_dtype;
enum {
  GRAPHRUN_BOOL = 0,  // one byte, which must be 0 or 1
  GRAPHRUN_I8 = 1,
  GRAPHRUN_I16 = 2,
  GRAPHRUN_I32 = 3,
  GRAPHRUN_I64 = 4,
  GRAPHRUN_U8 = 5,
  GRAPHRUN_U16 = 6,
  GRAPHRUN_U32 = 7,
  GRAPHRUN_U64 = 8,
  GRAPHRUN_F16 = 9,
  GRAPHRUN_BF16 = 10,
  GRAPHRUN_F32 = 11,
  GRAPHRUN_F64 = 12
};

/// Bytes per element; 0 for a number that is no dtype.
GRAPHRUN_API size_t graphrun_dtype_size(graphrun_dtype dtype);

/// GRAPHRUN_DEVICE is the memory of the model's device, which for the CPU is host memory too.
typedef int32_t graphrun_memory;
enum { GRAPHRUN_HOST = 0, GRAPHRUN_DEVICE = 1 };

/// Describes a dense row-major array, aligned for its dtype. It owns nothing.
typedef struct graphrun_tensor {
  const char* name;
  graphrun_dtype dtype;
  graphrun_memory memory;
  size_t rank;
  const int64_t* shape;
  const void* data;
} graphrun_tensor;

// ---- Models

/// A graph on a device, with one copy of its weights and the kernels compiled so far. Any number of threads
/// may use it at once.
typedef struct graphrun_model graphrun_model;

typedef int32_t graphrun_precision;
enum {
  GRAPHRUN_PRECISION_MODEL = 0,  // the dtypes that the model has
  GRAPHRUN_PRECISION_TF32 = 1,
  GRAPHRUN_PRECISION_F16 = 2,
  GRAPHRUN_PRECISION_BF16 = 3
};

/// Zero is the default of every field but the first: `graphrun_options options = {sizeof options};`.
typedef struct graphrun_options {
  size_t size;                   // of this struct, so that later versions can add fields
  const char* device;            // "cpu", "cuda", "cuda:N", or "auto", the default
  int64_t memory_limit;          // bytes for the model and its contexts, on a GPU and on the host each
  graphrun_precision precision;  // inputs and outputs keep their dtypes
  int32_t threads;               // of the CPU; default: as many as the process may use
  int32_t tune;                  // nonzero: time the candidates for each library call, and cache the winners
  int32_t no_fusion;             // nonzero: one kernel for each primitive, to measure or to find a fault
  int32_t no_normalizer;         // nonzero: inputs are normalized already; ignore a saved normalizer
  int32_t revert_labels;         // nonzero: undo, in the outputs, what a saved normalizer does to labels
  uint64_t seed;                 // of a model's random ops, which draw anew at each run of a context
  int64_t map_files;             // nonzero: map the model's files in place; see graphrun_load
  int64_t exact_shapes;          // nonzero: plan and compile for each shape apart, as is done for fixed ones
} graphrun_options;

/// Loads a model in any format that graphrun reads. `options` may be NULL. The model reads its weights from a
/// private copy of the file, in $TMPDIR or /var/tmp, so the file itself may change. `map_files` spares that
/// copy: while the model lives, replace the file only by renaming another over it, never by writing to it.
GRAPHRUN_API graphrun_status* graphrun_load(const char* path, const graphrun_options* options,
                                            graphrun_model** model);

/// The same from the bytes of a file, which are copied.
GRAPHRUN_API graphrun_status* graphrun_load_bytes(const void* bytes, size_t size,
                                                  const graphrun_options* options, graphrun_model** model);

GRAPHRUN_API void graphrun_model_release(graphrun_model* model);

#define GRAPHRUN_UNKNOWN_DIM (-1)
#define GRAPHRUN_UNKNOWN_RANK (-1)

typedef struct graphrun_input_info {
  const char* name;
  graphrun_dtype dtype;
  int32_t rank;          // or GRAPHRUN_UNKNOWN_RANK
  const int64_t* shape;  // may hold GRAPHRUN_UNKNOWN_DIM
  int32_t has_default;   // nonzero if a run may leave this input out
} graphrun_input_info;

/// The inputs, and the names of the default outputs. Each gives NULL past the last one. What these and the
/// next four functions return lives until `model` is released.
GRAPHRUN_API const graphrun_input_info* graphrun_model_input(const graphrun_model* model, size_t index);
GRAPHRUN_API const char* graphrun_model_output(const graphrun_model* model, size_t index);

/// The class names that go with a default output: those that its elements index, or those of its columns.
/// NULL past the last one, and for an output that has none.
GRAPHRUN_API const char* graphrun_model_label(const graphrun_model* model, const char* output, size_t index);

/// What an ONNX file declares of itself, its inputs and its outputs, as a JSON object; "{}" for other
/// formats.
GRAPHRUN_API const char* graphrun_model_metadata(const graphrun_model* model);

/// "cpu" or "cuda:N"; and one line on the hardware and the libraries in use.
GRAPHRUN_API const char* graphrun_model_device(const graphrun_model* model);
GRAPHRUN_API const char* graphrun_model_device_description(const graphrun_model* model);

// ---- Running

/// One caller's scratch memory and queue of work. One thread at a time may use it.
typedef struct graphrun_context graphrun_context;

GRAPHRUN_API graphrun_status* graphrun_context_create(const graphrun_model* model,
                                                      graphrun_context** context);
GRAPHRUN_API void graphrun_context_release(graphrun_context* context);

/// An output that a run is asked for. All zeros asks for a default output, allocated in host memory.
typedef struct graphrun_output {
  const char* name;        // any named value; NULL for the default output at this position
  graphrun_memory memory;  // where the result is wanted
  void* buffer;            // your memory for it, overlapping no input or other buffer; NULL to allocate
  size_t capacity;         // of `buffer`, in bytes
  graphrun_tensor result;  // set by a run; what it points to lasts until the next run, and may be its input
} graphrun_output;

/// Computes the outputs, and only what they need. The first run compiles, and other shapes seldom do. Inputs
/// are only read, and any named value may be one. On return the results are complete, unless all are in
/// device memory and you gave a stream.
GRAPHRUN_API graphrun_status* graphrun_run(graphrun_context* context, const graphrun_tensor* inputs,
                                           size_t input_count, graphrun_output* outputs, size_t output_count);

/// Compiles and allocates all that graphrun_run needs for these shapes, by running. An input whose data is
/// NULL is given zeros. It uses up no random numbers, and leaves the state as it was.
GRAPHRUN_API graphrun_status* graphrun_warm_up(graphrun_context* context, const graphrun_tensor* inputs,
                                               size_t input_count, graphrun_output* outputs,
                                               size_t output_count);

/// The same for all shapes from `least` to `most`, which name the same inputs and need no data. Axes with the
/// same position and the same bounds are taken to vary together.
GRAPHRUN_API graphrun_status* graphrun_warm_up_range(graphrun_context* context, const graphrun_tensor* least,
                                                     const graphrun_tensor* most, size_t input_count,
                                                     graphrun_output* outputs, size_t output_count);

/// Keeps an allocated result alive.
typedef struct graphrun_buffer graphrun_buffer;

/// Keeps the data of the last run's outputs[index] valid, and yours to change, until `buffer` is released.
GRAPHRUN_API graphrun_status* graphrun_keep_output(graphrun_context* context, size_t index,
                                                   graphrun_buffer** buffer);
GRAPHRUN_API void graphrun_buffer_release(graphrun_buffer* buffer);

#define GRAPHRUN_OWN_STREAM ((void*)(intptr_t)-1)

/// Queues later runs on your cudaStream_t, where NULL is CUDA's default stream. Device memory is then read
/// and written in stream order. GRAPHRUN_OWN_STREAM goes back to the context's own. No effect on the CPU.
GRAPHRUN_API graphrun_status* graphrun_set_stream(graphrun_context* context, void* stream);

/// Waits for the stream in use.
GRAPHRUN_API graphrun_status* graphrun_synchronize(graphrun_context* context);

/// Makes the run in progress, if any, fail with GRAPHRUN_CANCELLED, even while it compiles. What is already
/// queued on a GPU is finished first. Any thread may call this.
GRAPHRUN_API void graphrun_cancel(graphrun_context* context);

/// Returns nonzero to cancel the run. It must neither throw nor use the context.
typedef int (*graphrun_cancel_callback)(void* user);

/// Has a run that lasts call `callback` about every 20 ms, on the thread that began it: for a deadline or a
/// signal, with no other thread to watch for it. NULL ends that.
GRAPHRUN_API void graphrun_set_cancel_callback(graphrun_context* context, graphrun_cancel_callback callback,
                                               void* user);

/// Gives back the memory that the context keeps for speed, and the last run's results unless they were kept.
GRAPHRUN_API graphrun_status* graphrun_trim(graphrun_context* context);

// ---- State

/// From now on, `output` feeds `input` at the next run, and stays on the device in between. Runs neither need
/// that input nor give that output by default. It starts as zeros, with the batch of the first run; an axis
/// that grows starts empty, and grows in place. A run that fails or is cancelled leaves it as it was.
///
/// NULL for both names binds each `past...` or `past_key_values...` to its `present...`, which takes in the
/// recurrent layers of a Deeplearning4j network.
GRAPHRUN_API graphrun_status* graphrun_bind_state(graphrun_context* context, const char* input,
                                                  const char* output);

/// The names of the inputs that are state, and of the default outputs that are not. NULL past the last one.
GRAPHRUN_API const char* graphrun_context_state(const graphrun_context* context, size_t index);
GRAPHRUN_API const char* graphrun_context_output(const graphrun_context* context, size_t index);

/// Forgets all that runs have left, so that the next one may have another batch.
GRAPHRUN_API graphrun_status* graphrun_reset_state(graphrun_context* context);

/// Keeps the first `length` positions of all state that grows.
GRAPHRUN_API graphrun_status* graphrun_truncate_state(graphrun_context* context, int64_t length);

/// A copy in host memory, valid until the next such call on this context. It fails before the first run or
/// write.
GRAPHRUN_API graphrun_status* graphrun_read_state(graphrun_context* context, const char* input,
                                                  graphrun_tensor* value);

/// Replaces the state of the input that `value` names with a copy of it.
GRAPHRUN_API graphrun_status* graphrun_write_state(graphrun_context* context, const graphrun_tensor* value);

// ---- Building graphs

/// A graph under construction. One thread at a time may use it. Once saved or loaded, it cannot be changed.
typedef struct graphrun_graph graphrun_graph;

/// A value of one graph. GRAPHRUN_NO_VALUE stands for an optional input that is left out.
typedef int32_t graphrun_value;
#define GRAPHRUN_NO_VALUE (-1)

typedef struct graphrun_values {
  const graphrun_value* values;
  size_t count;
} graphrun_values;

GRAPHRUN_API graphrun_status* graphrun_graph_create(graphrun_graph** graph);
GRAPHRUN_API void graphrun_graph_release(graphrun_graph* graph);

/// Adds an input. `rank` and `shape` are as in graphrun_input_info.
GRAPHRUN_API graphrun_status* graphrun_graph_placeholder(graphrun_graph* graph, const char* name,
                                                         graphrun_dtype dtype, int32_t rank,
                                                         const int64_t* shape, graphrun_value* value);

/// Adds a copy of a tensor in host memory: a variable if it has a name, else a constant.
GRAPHRUN_API graphrun_status* graphrun_graph_constant(graphrun_graph* graph, const graphrun_tensor* tensor,
                                                      graphrun_value* value);

typedef int32_t graphrun_attribute_kind;
enum {
  GRAPHRUN_ATTRIBUTE_INTEGER = 0,   // int64_t; a flag is 0 or 1
  GRAPHRUN_ATTRIBUTE_REAL = 1,      // double
  GRAPHRUN_ATTRIBUTE_TEXT = 2,      // const char*; a dtype is given by its name, such as "f32"
  GRAPHRUN_ATTRIBUTE_INTEGERS = 3,  // lists of the same three
  GRAPHRUN_ATTRIBUTE_REALS = 4,
  GRAPHRUN_ATTRIBUTE_TEXTS = 5,
  GRAPHRUN_ATTRIBUTE_TENSOR = 6  // graphrun_tensor, in host memory
};

typedef struct graphrun_attribute {
  const char* name;
  graphrun_attribute_kind kind;
  const void* items;  // `count` items of the type that the kind names
  size_t count;       // 1, unless the kind is a list
} graphrun_attribute;

/// Adds any op of the op reference. Shapes and dtypes are checked when the graph first runs.
GRAPHRUN_API graphrun_status* graphrun_graph_op(graphrun_graph* graph, const char* op, graphrun_values inputs,
                                                const graphrun_attribute* attributes, size_t attribute_count,
                                                graphrun_value* outputs, size_t output_count);

/// Adds the nodes of region 0 or 1 and sets its results, which are read as soon as it returns. A nonzero
/// return abandons the op with GRAPHRUN_CANCELLED. It must not throw.
typedef int (*graphrun_region_callback)(void* user, int region, graphrun_values parameters,
                                        graphrun_values* results);

/// Adds an op with two regions. `outputs` is valid until the next call on this graph.
///   "if"     inputs: a condition. Regions: then and else, without parameters. Outputs: the results of one.
///   "while"  inputs: a state. Regions: state to one bool, and state to state. Outputs: the final state.
GRAPHRUN_API graphrun_status* graphrun_graph_control_flow(graphrun_graph* graph, const char* op,
                                                          graphrun_values inputs,
                                                          graphrun_region_callback build_region, void* user,
                                                          graphrun_values* outputs);

/// Names a value, so that runs can ask for it. With `is_output`, it also becomes a default output.
GRAPHRUN_API graphrun_status* graphrun_graph_name(graphrun_graph* graph, const char* name,
                                                  graphrun_value value, int is_output);

/// Writes a .fb file, replacing it atomically.
GRAPHRUN_API graphrun_status* graphrun_graph_save(graphrun_graph* graph, const char* path);

GRAPHRUN_API graphrun_status* graphrun_load_graph(graphrun_graph* graph, const graphrun_options* options,
                                                  graphrun_model** model);

#ifdef __cplusplus
}
#endif

#endif

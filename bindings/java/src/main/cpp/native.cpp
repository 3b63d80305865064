// org.graphrun.Native. The Java side has checked every size, and passes text as UTF-8 bytes, since JNI's own
// encoding is not quite that.
#include <cstring>
#include <deque>
#include <graphrun/graphrun.hpp>
#include <limits>
#include <new>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "org_graphrun_Native.h"

namespace {

using graphrun::check;

/// Leaves a function when the JVM already has an exception to throw.
struct JavaException {};

struct {
  JavaVM* vm;
  jclass native;
  jmethodID fail, log, add_input, add_output, add_result;
} java;

template <class T>
T checked(JNIEnv* env, T value) {
  if (env->ExceptionCheck()) throw JavaException();
  return value;
}

template <class... Args>
void call_back(JNIEnv* env, jmethodID method, Args... args) {
  env->CallStaticVoidMethod(java.native, method, args...);
  checked(env, 0);
}

/// Releases the local references that are made while it lives.
struct LocalFrame {
  explicit LocalFrame(JNIEnv* env) : env(env) { checked(env, env->PushLocalFrame(8)); }
  ~LocalFrame() { env->PopLocalFrame(nullptr); }
  JNIEnv* env;
};

jbyteArray to_java(JNIEnv* env, std::string_view bytes) {
  if (bytes.size() > static_cast<size_t>(std::numeric_limits<jsize>::max())) {
    throw graphrun::Error(GRAPHRUN_UNSUPPORTED, "a result is over 2 GiB, which no Java array can hold");
  }
  const auto size = static_cast<jsize>(bytes.size());
  jbyteArray array = checked(env, env->NewByteArray(size));
  env->SetByteArrayRegion(array, 0, size, reinterpret_cast<const jbyte*>(bytes.data()));
  return array;
}

jlongArray to_java(JNIEnv* env, const int64_t* shape, size_t rank) {
  jlongArray array = checked(env, env->NewLongArray(static_cast<jsize>(rank)));
  env->SetLongArrayRegion(array, 0, static_cast<jsize>(rank), shape);
  return array;
}

std::string text_of(JNIEnv* env, jobject bytes) {
  std::string text(env->GetArrayLength(static_cast<jarray>(bytes)), '\0');
  env->GetByteArrayRegion(static_cast<jbyteArray>(bytes), 0, static_cast<jsize>(text.size()),
                          reinterpret_cast<jbyte*>(text.data()));
  return text;
}

std::vector<int64_t> longs_of(JNIEnv* env, jobject array) {
  std::vector<int64_t> values(env->GetArrayLength(static_cast<jarray>(array)));
  env->GetLongArrayRegion(static_cast<jlongArray>(array), 0, static_cast<jsize>(values.size()),
                          values.data());
  return values;
}

jobject element_of(JNIEnv* env, jobjectArray array, jsize index) {
  return checked(env, env->GetObjectArrayElement(array, index));
}

/// The bytes of a direct buffer, in place, or a copy of those of an array, which the collector may move.
class Bytes {
 public:
  Bytes(JNIEnv* env, jobject storage, size_t offset, size_t size) {
    if (storage == nullptr || size == 0) return;
    if (const void* direct = env->GetDirectBufferAddress(storage)) {
      data_ = static_cast<const char*>(direct) + offset;
      return;
    }
    copy_.reset(new char[size]);
    void* elements = env->GetPrimitiveArrayCritical(static_cast<jarray>(storage), nullptr);
    if (elements == nullptr) throw std::bad_alloc();
    data_ = std::memcpy(copy_.get(), static_cast<const char*>(elements) + offset, size);
    env->ReleasePrimitiveArrayCritical(static_cast<jarray>(storage), elements, JNI_ABORT);
  }

  const void* data() const { return data_; }

 private:
  const void* data_ = nullptr;
  std::unique_ptr<char[]> copy_;
};

/// Runs `body`, and turns what it throws into a Java exception.
template <class Body>
auto translated(JNIEnv* env, Body body) noexcept {
  const auto raise = [env](graphrun_error_kind kind, const char* message) {
    try {
      if (!env->ExceptionCheck()) call_back(env, java.fail, kind, to_java(env, message));
    } catch (const JavaException&) {  // which is the aim
    }
  };
  try {
    return body();
  } catch (const graphrun::Error& error) {
    raise(error.kind(), error.what());
  } catch (const std::bad_alloc&) {
    raise(GRAPHRUN_OUT_OF_MEMORY, "out of memory");
  } catch (const JavaException&) {
  }
  return std::invoke_result_t<Body>();
}

void forward_log(void*, graphrun_log_level level, const char* message) {
  JNIEnv* env = nullptr;
  const bool is_foreign = java.vm->GetEnv(reinterpret_cast<void**>(&env), JNI_VERSION_10) != JNI_OK;
  if (is_foreign && java.vm->AttachCurrentThreadAsDaemon(reinterpret_cast<void**>(&env), nullptr) != JNI_OK)
    return;
  try {
    const LocalFrame frame(env);
    call_back(env, java.log, level, to_java(env, message));
  } catch (const JavaException&) {
    env->ExceptionClear();  // a broken logger must not fail the run
  }
  if (is_foreign) java.vm->DetachCurrentThread();
}

/// A run's arguments in the form of the C API, with all that they point to.
class Request {
 public:
  explicit Request(JNIEnv* env) : env_(env) {}

  /// `layout` is the dtype, the offset and the size of the data in bytes, and then the shape.
  void add_input(jobject name, jobject layout, jobject storage) {
    const std::vector<int64_t>& numbers = layouts_.emplace_back(longs_of(env_, layout));
    const Bytes& bytes = bytes_.emplace_back(env_, storage, numbers[1], numbers[2]);
    inputs.push_back({keep(name), static_cast<graphrun_dtype>(numbers[0]), GRAPHRUN_HOST, numbers.size() - 3,
                      numbers.data() + 3, bytes.data()});
  }

  void add_output(jobject name, jobject buffer) {
    graphrun_output& output = outputs.emplace_back(graphrun_output{keep(name), GRAPHRUN_HOST});
    if (buffer == nullptr) return;
    output.buffer = env_->GetDirectBufferAddress(buffer);
    output.capacity = env_->GetDirectBufferCapacity(buffer);
  }

  std::vector<graphrun_tensor> inputs;
  std::vector<graphrun_output> outputs;

 private:
  const char* keep(jobject name) { return names_.emplace_back(text_of(env_, name)).c_str(); }

  JNIEnv* env_;
  std::deque<std::string> names_;
  std::deque<std::vector<int64_t>> layouts_;
  std::deque<Bytes> bytes_;
};

void report_result(JNIEnv* env, jobject results, const graphrun_output& output) {
  const LocalFrame frame(env);
  const graphrun_tensor& result = output.result;
  size_t size = graphrun_dtype_size(result.dtype);
  for (size_t axis = 0; axis < result.rank; ++axis) size *= result.shape[axis];
  jbyteArray copy =
      output.buffer != nullptr ? nullptr : to_java(env, {static_cast<const char*>(result.data), size});
  call_back(env, java.add_result, results, result.dtype, to_java(env, result.shape, result.rank), copy);
}

graphrun_model* model_at(jlong address) { return reinterpret_cast<graphrun_model*>(address); }
graphrun_context* context_at(jlong address) { return reinterpret_cast<graphrun_context*>(address); }

}  // namespace

void Java_org_graphrun_Native_initialize(JNIEnv* env, jclass native, jint least_log_level) {
  translated(env, [&] {
    const auto method = [&](const char* name, const char* signature) {
      return checked(env, env->GetStaticMethodID(native, name, signature));
    };
    env->GetJavaVM(&java.vm);
    java.native = static_cast<jclass>(env->NewGlobalRef(native));
    java.fail = method("fail", "(I[B)V");
    java.log = method("log", "(I[B)V");
    java.add_input = method("addInput", "(Ljava/util/Map;[BI[JZ)V");
    java.add_output = method("addOutput", "(Ljava/util/List;[B)V");
    java.add_result = method("addResult", "(Ljava/util/List;I[J[B)V");
    graphrun_set_log_callback(forward_log, nullptr, least_log_level);
  });
}

jstring Java_org_graphrun_Native_version(JNIEnv* env, jclass) {
  return env->NewStringUTF(graphrun_version());
}

jlong Java_org_graphrun_Native_load(JNIEnv* env, jclass, jbyteArray path, jobject storage, jint offset,
                                    jint size, jbyteArray device, jint precision, jint threads,
                                    jlong memory_limit, jboolean tune, jlong seed, jboolean map_files,
                                    jboolean normalizer, jboolean revert_labels) {
  return translated(env, [&] {
    const std::string device_name = text_of(env, device);
    graphrun_options options = {sizeof options, device_name.c_str(), memory_limit, precision, threads, tune};
    options.seed = static_cast<uint64_t>(seed);
    options.map_files = map_files;
    options.no_normalizer = normalizer == JNI_FALSE;
    options.revert_labels = revert_labels;
    graphrun_model* model = nullptr;
    check(path != nullptr
              ? graphrun_load(text_of(env, path).c_str(), &options, &model)
              : graphrun_load_bytes(Bytes(env, storage, offset, size).data(), size, &options, &model));
    return reinterpret_cast<jlong>(model);
  });
}

void Java_org_graphrun_Native_describe(JNIEnv* env, jclass, jlong model, jobject inputs, jobject outputs) {
  translated(env, [&] {
    for (size_t i = 0; const graphrun_input_info* input = graphrun_model_input(model_at(model), i); ++i) {
      const LocalFrame frame(env);
      jlongArray shape =
          input->rank == GRAPHRUN_UNKNOWN_RANK ? nullptr : to_java(env, input->shape, input->rank);
      call_back(env, java.add_input, inputs, to_java(env, input->name), input->dtype, shape,
                input->has_default != 0);
    }
    for (size_t i = 0; const char* name = graphrun_model_output(model_at(model), i); ++i) {
      const LocalFrame frame(env);
      call_back(env, java.add_output, outputs, to_java(env, name));
    }
  });
}

void Java_org_graphrun_Native_labels(JNIEnv* env, jclass, jlong model, jbyteArray output, jobject names) {
  translated(env, [&] {
    const std::string output_name = text_of(env, output);
    for (size_t i = 0; const char* name = graphrun_model_label(model_at(model), output_name.c_str(), i);
         ++i) {
      const LocalFrame frame(env);
      call_back(env, java.add_output, names, to_java(env, name));
    }
  });
}

jbyteArray Java_org_graphrun_Native_device(JNIEnv* env, jclass, jlong model, jboolean in_full) {
  const auto describe = in_full ? graphrun_model_device_description : graphrun_model_device;
  return translated(env, [&] { return to_java(env, describe(model_at(model))); });
}

void Java_org_graphrun_Native_releaseModel(JNIEnv*, jclass, jlong model) {
  graphrun_model_release(model_at(model));
}

jlong Java_org_graphrun_Native_createContext(JNIEnv* env, jclass, jlong model) {
  return translated(env, [&] {
    graphrun_context* context = nullptr;
    check(graphrun_context_create(model_at(model), &context));
    return reinterpret_cast<jlong>(context);
  });
}

void Java_org_graphrun_Native_run(JNIEnv* env, jclass, jlong context, jobjectArray inputs,
                                  jobjectArray outputs, jobject results) {
  translated(env, [&] {
    Request request(env);
    for (jsize i = 0; i < env->GetArrayLength(inputs); i += 3) {
      const LocalFrame frame(env);
      request.add_input(element_of(env, inputs, i), element_of(env, inputs, i + 1),
                        element_of(env, inputs, i + 2));
    }
    for (jsize i = 0; i < env->GetArrayLength(outputs); i += 2) {
      const LocalFrame frame(env);
      request.add_output(element_of(env, outputs, i), element_of(env, outputs, i + 1));
    }
    const auto run = results != nullptr ? graphrun_run : graphrun_warm_up;
    check(run(context_at(context), request.inputs.data(), request.inputs.size(), request.outputs.data(),
              request.outputs.size()));
    if (results == nullptr) return;
    for (const graphrun_output& output : request.outputs) report_result(env, results, output);
  });
}

void Java_org_graphrun_Native_cancel(JNIEnv*, jclass, jlong context) { graphrun_cancel(context_at(context)); }

void Java_org_graphrun_Native_releaseContext(JNIEnv*, jclass, jlong context) {
  graphrun_context_release(context_at(context));
}

// Between JNI and the C API. The Java side has checked every size, and passes text as UTF-8 bytes, since
// JNI's own encoding is not quite that.
#pragma once

#include <jni.h>

#include <cstring>
#include <deque>
#include <graphrun/graphrun.hpp>
#include <limits>
#include <memory>
#include <new>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace graphrun::jni {

/// Leaves a function when the JVM already has an exception to throw.
struct JavaException {};

inline struct Callbacks {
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

inline jbyteArray to_java(JNIEnv* env, std::string_view bytes) {
  if (bytes.size() > static_cast<size_t>(std::numeric_limits<jsize>::max())) {
    throw graphrun::Error(GRAPHRUN_UNSUPPORTED, "a result is over 2 GiB, which no Java array can hold");
  }
  const auto size = static_cast<jsize>(bytes.size());
  jbyteArray array = checked(env, env->NewByteArray(size));
  env->SetByteArrayRegion(array, 0, size, reinterpret_cast<const jbyte*>(bytes.data()));
  return array;
}

inline jlongArray to_java(JNIEnv* env, const int64_t* shape, size_t rank) {
  jlongArray array = checked(env, env->NewLongArray(static_cast<jsize>(rank)));
  env->SetLongArrayRegion(array, 0, static_cast<jsize>(rank), shape);
  return array;
}

inline std::string text_of(JNIEnv* env, jobject bytes) {
  std::string text(env->GetArrayLength(static_cast<jarray>(bytes)), '\0');
  env->GetByteArrayRegion(static_cast<jbyteArray>(bytes), 0, static_cast<jsize>(text.size()),
                          reinterpret_cast<jbyte*>(text.data()));
  return text;
}

inline std::vector<int64_t> longs_of(JNIEnv* env, jobject array) {
  std::vector<int64_t> values(env->GetArrayLength(static_cast<jarray>(array)));
  env->GetLongArrayRegion(static_cast<jlongArray>(array), 0, static_cast<jsize>(values.size()),
                          values.data());
  return values;
}

inline jobject element_of(JNIEnv* env, jobjectArray array, jsize index) {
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

  /// `triples` holds those three for each input.
  void add_inputs(jobjectArray triples) {
    for (jsize i = 0; i < env_->GetArrayLength(triples); i += 3) {
      const LocalFrame frame(env_);
      add_input(element_of(env_, triples, i), element_of(env_, triples, i + 1),
                element_of(env_, triples, i + 2));
    }
  }

  void add_output(jobject name, jobject buffer) {
    graphrun_output& output = outputs.emplace_back(graphrun_output{keep(name), GRAPHRUN_HOST});
    if (buffer == nullptr) return;
    output.buffer = env_->GetDirectBufferAddress(buffer);
    output.capacity = env_->GetDirectBufferCapacity(buffer);
  }

  /// `pairs` holds those two for each output.
  void add_outputs(jobjectArray pairs) {
    for (jsize i = 0; i < env_->GetArrayLength(pairs); i += 2) {
      const LocalFrame frame(env_);
      add_output(element_of(env_, pairs, i), element_of(env_, pairs, i + 1));
    }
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

inline void report_result(JNIEnv* env, jobject results, const graphrun_output& output) {
  const LocalFrame frame(env);
  const graphrun_tensor& result = output.result;
  size_t size = graphrun_dtype_size(result.dtype);
  for (size_t axis = 0; axis < result.rank; ++axis) size *= result.shape[axis];
  jbyteArray copy =
      output.buffer != nullptr ? nullptr : to_java(env, {static_cast<const char*>(result.data), size});
  call_back(env, java.add_result, results, result.dtype, to_java(env, result.shape, result.rank), copy);
}

inline void report_input(JNIEnv* env, jobject inputs, const graphrun_input_info& input) {
  const LocalFrame frame(env);
  jlongArray shape = input.rank == GRAPHRUN_UNKNOWN_RANK ? nullptr : to_java(env, input.shape, input.rank);
  call_back(env, java.add_input, inputs, to_java(env, input.name), input.dtype, shape,
            input.has_default != 0);
}

}  // namespace graphrun::jni

// org.graphrun.Native.
#include <string>

#include "bridge.h"
#include "org_graphrun_Native.h"

namespace {

using namespace graphrun::jni;
using graphrun::check;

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

/// Adds what `name_at` gives for each index, until that is null.
template <class NameAt>
void report_names(JNIEnv* env, jobject names, NameAt name_at) {
  for (size_t i = 0; const char* name = name_at(i); ++i) {
    const LocalFrame frame(env);
    call_back(env, java.add_output, names, to_java(env, name));
  }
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
                                    jboolean normalizer, jboolean revert_labels, jboolean exact_shapes) {
  return translated(env, [&] {
    const std::string device_name = text_of(env, device);
    graphrun_options options = {sizeof options, device_name.c_str(), memory_limit, precision, threads, tune};
    options.seed = static_cast<uint64_t>(seed);
    options.map_files = map_files;
    options.no_normalizer = normalizer == JNI_FALSE;
    options.revert_labels = revert_labels;
    options.exact_shapes = exact_shapes;
    graphrun_model* model = nullptr;
    check(path != nullptr
              ? graphrun_load(text_of(env, path).c_str(), &options, &model)
              : graphrun_load_bytes(Bytes(env, storage, offset, size).data(), size, &options, &model));
    return reinterpret_cast<jlong>(model);
  });
}

void Java_org_graphrun_Native_describe(JNIEnv* env, jclass, jlong model, jobject inputs, jobject outputs) {
  translated(env, [&] {
    for (size_t i = 0; const graphrun_input_info* input = graphrun_model_input(model_at(model), i); ++i)
      report_input(env, inputs, *input);
    report_names(env, outputs, [&](size_t i) { return graphrun_model_output(model_at(model), i); });
  });
}

void Java_org_graphrun_Native_labels(JNIEnv* env, jclass, jlong model, jbyteArray output, jobject names) {
  translated(env, [&] {
    const std::string output_name = text_of(env, output);
    report_names(env, names,
                 [&](size_t i) { return graphrun_model_label(model_at(model), output_name.c_str(), i); });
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
    request.add_inputs(inputs);
    request.add_outputs(outputs);
    const auto run = results != nullptr ? graphrun_run : graphrun_warm_up;
    check(run(context_at(context), request.inputs.data(), request.inputs.size(), request.outputs.data(),
              request.outputs.size()));
    if (results == nullptr) return;
    for (const graphrun_output& output : request.outputs) report_result(env, results, output);
  });
}

void Java_org_graphrun_Native_warmUpRange(JNIEnv* env, jclass, jlong context, jobjectArray least,
                                          jobjectArray most, jobjectArray outputs) {
  translated(env, [&] {
    Request request(env), largest(env);
    request.add_inputs(least);
    request.add_outputs(outputs);
    largest.add_inputs(most);
    check(graphrun_warm_up_range(context_at(context), request.inputs.data(), largest.inputs.data(),
                                 request.inputs.size(), request.outputs.data(), request.outputs.size()));
  });
}

void Java_org_graphrun_Native_bindState(JNIEnv* env, jclass, jlong context, jbyteArray input,
                                        jbyteArray output) {
  translated(env, [&] {
    check(input == nullptr ? graphrun_bind_state(context_at(context), nullptr, nullptr)
                           : graphrun_bind_state(context_at(context), text_of(env, input).c_str(),
                                                 text_of(env, output).c_str()));
  });
}

void Java_org_graphrun_Native_describeContext(JNIEnv* env, jclass, jlong context, jobject state,
                                              jobject outputs) {
  translated(env, [&] {
    report_names(env, state, [&](size_t i) { return graphrun_context_state(context_at(context), i); });
    report_names(env, outputs, [&](size_t i) { return graphrun_context_output(context_at(context), i); });
  });
}

void Java_org_graphrun_Native_resetState(JNIEnv* env, jclass, jlong context) {
  translated(env, [&] { check(graphrun_reset_state(context_at(context))); });
}

void Java_org_graphrun_Native_truncateState(JNIEnv* env, jclass, jlong context, jlong length) {
  translated(env, [&] { check(graphrun_truncate_state(context_at(context), length)); });
}

void Java_org_graphrun_Native_readState(JNIEnv* env, jclass, jlong context, jbyteArray input,
                                        jobject results) {
  translated(env, [&] {
    graphrun_output read{};
    check(graphrun_read_state(context_at(context), text_of(env, input).c_str(), &read.result));
    report_result(env, results, read);
  });
}

void Java_org_graphrun_Native_writeState(JNIEnv* env, jclass, jlong context, jobjectArray input) {
  translated(env, [&] {
    Request request(env);
    request.add_inputs(input);
    check(graphrun_write_state(context_at(context), request.inputs.data()));
  });
}

void Java_org_graphrun_Native_cancel(JNIEnv*, jclass, jlong context) { graphrun_cancel(context_at(context)); }

void Java_org_graphrun_Native_releaseContext(JNIEnv*, jclass, jlong context) {
  graphrun_context_release(context_at(context));
}

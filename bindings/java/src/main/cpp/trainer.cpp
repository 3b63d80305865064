// The native methods of org.graphrun.Trainer.
#include <graphrun/training.h>

#include <string>

#include "bridge.h"
#include "org_graphrun_Trainer.h"

namespace {

using namespace graphrun::jni;
using graphrun::check;

graphrun_trainer* trainer_at(jlong address) { return reinterpret_cast<graphrun_trainer*>(address); }

}  // namespace

jlong Java_org_graphrun_Trainer_create(JNIEnv* env, jclass, jbyteArray path, jobject storage, jint offset,
                                       jint size, jbyteArray device, jint precision, jint threads,
                                       jlong memory_limit, jboolean tune, jlong seed, jboolean normalizer) {
  return translated(env, [&] {
    const std::string device_name = text_of(env, device);
    graphrun_options options = {sizeof options, device_name.c_str(), memory_limit, precision, threads, tune};
    options.seed = static_cast<uint64_t>(seed);
    options.no_normalizer = normalizer == JNI_FALSE;
    graphrun_trainer* trainer = nullptr;
    check(path != nullptr ? graphrun_trainer_load(text_of(env, path).c_str(), &options, &trainer)
                          : graphrun_trainer_load_bytes(Bytes(env, storage, offset, size).data(), size,
                                                        &options, &trainer));
    return reinterpret_cast<jlong>(trainer);
  });
}

void Java_org_graphrun_Trainer_describe(JNIEnv* env, jclass, jlong trainer, jobject inputs) {
  translated(env, [&] {
    for (size_t i = 0; const graphrun_input_info* input = graphrun_trainer_input(trainer_at(trainer), i); ++i)
      report_input(env, inputs, *input);
  });
}

jdouble Java_org_graphrun_Trainer_lossOf(JNIEnv* env, jclass, jlong trainer, jobjectArray batch,
                                         jboolean fits) {
  return translated(env, [&] {
    Request request(env);
    request.add_inputs(batch);
    const auto call = fits ? graphrun_trainer_fit : graphrun_trainer_score;
    double loss = 0;
    check(call(trainer_at(trainer), request.inputs.data(), request.inputs.size(), &loss));
    return loss;
  });
}

jlong Java_org_graphrun_Trainer_count(JNIEnv*, jclass, jlong trainer, jboolean of_epochs) {
  return (of_epochs ? graphrun_trainer_epochs : graphrun_trainer_iterations)(trainer_at(trainer));
}

void Java_org_graphrun_Trainer_countEpoch(JNIEnv*, jclass, jlong trainer) {
  graphrun_trainer_end_epoch(trainer_at(trainer));
}

void Java_org_graphrun_Trainer_write(JNIEnv* env, jclass, jlong trainer, jbyteArray path) {
  translated(env, [&] { check(graphrun_trainer_save(trainer_at(trainer), text_of(env, path).c_str())); });
}

void Java_org_graphrun_Trainer_download(JNIEnv* env, jclass, jlong trainer, jobject names, jobject results) {
  translated(env, [&] {
    const graphrun_tensor* arrays = nullptr;
    size_t count = 0;
    check(graphrun_trainer_arrays(trainer_at(trainer), &arrays, &count));
    for (size_t i = 0; i < count; ++i) {
      const LocalFrame frame(env);
      call_back(env, java.add_output, names, to_java(env, arrays[i].name));
      report_result(env, results, {.result = arrays[i]});
    }
  });
}

void Java_org_graphrun_Trainer_release(JNIEnv*, jclass, jlong trainer) {
  graphrun_trainer_release(trainer_at(trainer));
}

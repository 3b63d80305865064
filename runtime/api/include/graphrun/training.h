// Training a Deeplearning4j or SameDiff model by the settings saved in it. graphrun.h's rules of errors and
// ownership hold here too.
//
//   graphrun_trainer* trainer;
//   graphrun_tensor batch[] = {{"input", ...}, {"output.labels", ...}};
//   double loss;
//   graphrun_trainer_load("model.zip", NULL, &trainer);
//   graphrun_trainer_fit(trainer, batch, 2, &loss);
//   graphrun_trainer_save(trainer, "trained.zip");
//   graphrun_trainer_release(trainer);
#ifndef GRAPHRUN_TRAINING_H
#define GRAPHRUN_TRAINING_H

#include <graphrun/graphrun.h>

#ifdef __cplusplus
extern "C" {
#endif

/// A model whose parameters and updater state are on a device. One thread at a time may use it.
typedef struct graphrun_trainer graphrun_trainer;

/// These fail with GRAPHRUN_UNSUPPORTED, naming the cause, if the model cannot be trained. `options` may be
/// NULL.
GRAPHRUN_API graphrun_status* graphrun_trainer_load(const char* path, const graphrun_options* options,
                                                    graphrun_trainer** trainer);
GRAPHRUN_API graphrun_status* graphrun_trainer_load_bytes(const void* bytes, size_t size,
                                                          const graphrun_options* options,
                                                          graphrun_trainer** trainer);
GRAPHRUN_API void graphrun_trainer_release(graphrun_trainer* trainer);

/// The features, labels and masks that a batch has. NULL past the last one.
GRAPHRUN_API const graphrun_input_info* graphrun_trainer_input(const graphrun_trainer* trainer, size_t index);

typedef int32_t graphrun_role;
enum { GRAPHRUN_FEATURES = 0, GRAPHRUN_LABELS = 1, GRAPHRUN_FEATURES_MASK = 2, GRAPHRUN_LABELS_MASK = 3 };

/// The input that takes this array of a DataSet or MultiDataSet; NULL if none does.
GRAPHRUN_API const graphrun_input_info* graphrun_trainer_input_for(const graphrun_trainer* trainer,
                                                                   graphrun_role role, size_t position);

/// As graphrun_model_device and graphrun_model_device_description.
GRAPHRUN_API const char* graphrun_trainer_device(const graphrun_trainer* trainer);
GRAPHRUN_API const char* graphrun_trainer_device_description(const graphrun_trainer* trainer);

/// Trains on one batch, and waits for that. `loss`, which may be NULL, is from before the update, with the
/// penalties. If it is not finite, the trainer goes back to its last good state and fails with
/// GRAPHRUN_RUN_FAILED. It works on a stream of its own, so tensors on the device must be complete.
GRAPHRUN_API graphrun_status* graphrun_trainer_fit(graphrun_trainer* trainer, const graphrun_tensor* batch,
                                                   size_t count, double* loss);

/// The loss of a batch in inference mode. It changes nothing.
GRAPHRUN_API graphrun_status* graphrun_trainer_score(graphrun_trainer* trainer, const graphrun_tensor* batch,
                                                     size_t count, double* loss);

/// The counts that schedules follow. They start from those in the file; only you know when an epoch ends.
GRAPHRUN_API int64_t graphrun_trainer_iterations(const graphrun_trainer* trainer);
GRAPHRUN_API int64_t graphrun_trainer_epochs(const graphrun_trainer* trainer);
GRAPHRUN_API void graphrun_trainer_end_epoch(graphrun_trainer* trainer);

/// Writes the model in its own format, with its updater state and counts, replacing the file atomically.
GRAPHRUN_API graphrun_status* graphrun_trainer_save(graphrun_trainer* trainer, const char* path);

/// What training has changed, in host memory, valid until the next call of this: Deeplearning4j's vectors
/// "coefficients" and "updaterState", or SameDiff's trained variables and their moments, such as "w" and
/// "w.updaterState.M".
GRAPHRUN_API graphrun_status* graphrun_trainer_arrays(graphrun_trainer* trainer,
                                                      const graphrun_tensor** arrays, size_t* count);

#ifdef __cplusplus
}
#endif

#endif

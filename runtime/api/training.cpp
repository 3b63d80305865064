#include <graphrun/training.h>

#include <string>
#include <utility>
#include <vector>

#include "runtime/api/boundary.h"
#include "runtime/api/handles.h"
#include "runtime/training/trainer.h"

using namespace graphrun;
using namespace graphrun::api;

static_assert(static_cast<int>(training::Role::LabelsMask) == GRAPHRUN_LABELS_MASK);

struct graphrun_trainer {
  graphrun_trainer(training::TrainableModel model, const std::shared_ptr<Device>& device)
      : trainer(std::move(model), device),
        device_name(device->name()),
        device_description(device->description()) {
    for (const training::DataInput& input : trainer.data())
      inputs.push_back(describe_input(trainer.graph().values[input.value]));
  }

  training::Trainer trainer;
  const std::string device_name;
  const std::string device_description;
  std::vector<graphrun_input_info> inputs;  // these point into the trainer's graph
  std::vector<NamedTensor> arrays;
  std::vector<graphrun_tensor> array_views;
};

namespace {

std::vector<training::BatchArray> batch_from(const graphrun_tensor* tensors, size_t count) {
  std::vector<training::BatchArray> batch;
  for (const graphrun_tensor& tensor : items_of(tensors, count, "batch")) {
    training::BatchArray& array =
        batch.emplace_back(training::BatchArray{required(tensor.name, "an input's name")});
    with_context("input " + quote(array.name), [&] {
      read_type(tensor, array.type);
      if (tensor.memory != GRAPHRUN_HOST && tensor.memory != GRAPHRUN_DEVICE)
        fail_argument("{} is not a kind of memory", tensor.memory);
    });
    array.data = tensor.data;
    array.memory = tensor.memory == GRAPHRUN_DEVICE ? Memory::Device : Memory::Host;
  }
  return batch;
}

}  // namespace

graphrun_status* graphrun_trainer_load(const char* path, const graphrun_options* options,
                                       graphrun_trainer** trainer) {
  return guarded([&] {
    graphrun_trainer*& result = cleared(trainer, "trainer");
    training::TrainableModel model =
        training::read_trainable_model(required(path, "path"), read_options_for(options));
    result = new graphrun_trainer(std::move(model), open_device_for(options));
  });
}

graphrun_status* graphrun_trainer_load_bytes(const void* bytes, size_t size, const graphrun_options* options,
                                             graphrun_trainer** trainer) {
  return guarded([&] {
    graphrun_trainer*& result = cleared(trainer, "trainer");
    const SharedBytes copy =
        SharedBytes::copy_of({items_of(static_cast<const char*>(bytes), size, "bytes").data(), size});
    training::TrainableModel model = training::parse_trainable_model(copy, read_options_for(options));
    result = new graphrun_trainer(std::move(model), open_device_for(options));
  });
}

void graphrun_trainer_release(graphrun_trainer* trainer) { delete trainer; }

const graphrun_input_info* graphrun_trainer_input(const graphrun_trainer* trainer, size_t index) {
  return trainer != nullptr && index < trainer->inputs.size() ? &trainer->inputs[index] : nullptr;
}

const graphrun_input_info* graphrun_trainer_input_for(const graphrun_trainer* trainer, graphrun_role role,
                                                      size_t position) {
  for (size_t i = 0; trainer != nullptr && i < trainer->inputs.size(); ++i) {
    const training::DataInput& input = trainer->trainer.data()[i];
    if (input.role && static_cast<graphrun_role>(*input.role) == role && input.position == position)
      return &trainer->inputs[i];
  }
  return nullptr;
}

const char* graphrun_trainer_device(const graphrun_trainer* trainer) {
  return trainer != nullptr ? trainer->device_name.c_str() : "";
}

const char* graphrun_trainer_device_description(const graphrun_trainer* trainer) {
  return trainer != nullptr ? trainer->device_description.c_str() : "";
}

graphrun_status* graphrun_trainer_fit(graphrun_trainer* trainer, const graphrun_tensor* batch, size_t count,
                                      double* loss) {
  return guarded([&] {
    const double result = required(trainer, "trainer")->trainer.fit(batch_from(batch, count));
    if (loss != nullptr) *loss = result;
  });
}

graphrun_status* graphrun_trainer_score(graphrun_trainer* trainer, const graphrun_tensor* batch, size_t count,
                                        double* loss) {
  return guarded([&] {
    *required(loss, "loss") = required(trainer, "trainer")->trainer.score(batch_from(batch, count));
  });
}

int64_t graphrun_trainer_iterations(const graphrun_trainer* trainer) {
  return trainer != nullptr ? trainer->trainer.counts().iteration : 0;
}

int64_t graphrun_trainer_epochs(const graphrun_trainer* trainer) {
  return trainer != nullptr ? trainer->trainer.counts().epoch : 0;
}

void graphrun_trainer_end_epoch(graphrun_trainer* trainer) {
  if (trainer != nullptr) trainer->trainer.end_epoch();
}

graphrun_status* graphrun_trainer_save(graphrun_trainer* trainer, const char* path) {
  return guarded([&] { required(trainer, "trainer")->trainer.save(required(path, "path")); });
}

graphrun_status* graphrun_trainer_arrays(graphrun_trainer* trainer, const graphrun_tensor** arrays,
                                         size_t* count) {
  return guarded([&] {
    required(trainer, "trainer")->array_views.clear();
    trainer->arrays = trainer->trainer.arrays();
    for (const auto& [name, tensor] : trainer->arrays)
      trainer->array_views.push_back(tensor_for(name.c_str(), tensor.type(), GRAPHRUN_HOST, tensor.data()));
    *required(arrays, "arrays") = trainer->array_views.data();
    *required(count, "count") = trainer->array_views.size();
  });
}

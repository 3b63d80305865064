#include "tools/serve/served_model.h"

#include <filesystem>
#include <utility>

#include "tools/serve/warm_up.h"

namespace graphrun::serve {

std::string model_name_for(const std::string& path) { return std::filesystem::path(path).stem(); }

ServedModel::ServedModel(std::string path, const Settings& settings, const Health& health)
    : path_(std::move(path)),
      name_(model_name_for(path_)),
      settings_(settings),
      health_(health),
      model_(read_file()),
      sequences_(settings.sequences),
      scheduler_(settings.queue, [this](size_t requests, Clock::duration time) {
        const std::lock_guard lock(mutex_);
        metrics_.count_run(requests, time);
      }) {
  settings.note(format("{} on {}", name_, graphrun_model_device_description(&model_->handle())));
}

std::shared_ptr<LoadedModel> ServedModel::read_file() const {
  auto model = std::make_shared<LoadedModel>(path_, settings_);
  infer_output_types(*model, settings_, health_);
  return model;
}

void ServedModel::start() {
  const std::shared_ptr<LoadedModel> model = loaded_model();
  warm_up(*model, name_, settings_, health_);
  serve(model, ModelState::Ready);
}

void ServedModel::reload() {
  const std::shared_ptr<LoadedModel> model = read_file();
  warm_up(*model, name_, settings_, health_);
  serve(model, ModelState::Ready);
}

void ServedModel::unload() {
  serve(nullptr, ModelState::Unloaded);
  sequences_.close_all();
}

void ServedModel::serve(std::shared_ptr<LoadedModel> model, ModelState state) {
  const std::lock_guard lock(mutex_);
  model_.swap(model);  // so that the earlier one is freed outside the lock
  state_ = state;
}

ModelState ServedModel::state() const {
  const std::lock_guard lock(mutex_);
  return state_;
}

std::shared_ptr<LoadedModel> ServedModel::loaded_model() const {
  const std::lock_guard lock(mutex_);
  if (model_ == nullptr) refuse(Status::Unavailable, "the model has been unloaded");
  return model_;
}

std::shared_ptr<LoadedModel> ServedModel::ready_model() const {
  if (state() == ModelState::Loading) refuse(Status::Unavailable, "the model is still warming up");
  return loaded_model();
}

ModelMetadata ServedModel::metadata() const {
  const std::shared_ptr<LoadedModel> model = loaded_model();
  return {name_, model->inputs(), model->describe_outputs(), model->needs_sequences()};
}

void ServedModel::count_request(Status status, int64_t rows, const RequestTimes& times) {
  const std::lock_guard lock(mutex_);
  metrics_.count_request(status, rows, times);
}

ModelMetrics ServedModel::metrics() const {
  const size_t queue_length = scheduler_.queue_length();
  const size_t sequences = sequences_.count();
  const std::lock_guard lock(mutex_);
  ModelMetrics metrics = metrics_;
  metrics.queue_length = queue_length;
  metrics.sequences = sequences;
  return metrics;
}

}  // namespace graphrun::serve

#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "tools/serve/health.h"
#include "tools/serve/loaded_model.h"
#include "tools/serve/metrics.h"
#include "tools/serve/protocol.h"
#include "tools/serve/scheduler.h"
#include "tools/serve/settings.h"

namespace graphrun::serve {

std::string model_name_for(const std::string& path);

/// A name under which one file is served. Its queue and its metrics last through every reading of the file.
class ServedModel {
 public:
  /// Reads the file.
  ServedModel(std::string path, const Settings& settings, const Health& health);

  // One thread at a time may call these three, and any thread the rest.

  /// Warms up what the constructor has read, and turns ready.
  void start();

  /// Reads the file again. Requests go to the earlier reading until the new one is warm, and on if this
  /// fails.
  void reload();

  /// Closes every sequence. Requests that have been accepted are still answered.
  void unload();

  const std::string& name() const { return name_; }
  ModelState state() const;

  /// These throw a Refusal if the model has been unloaded, and the first also while it warms up.
  std::shared_ptr<LoadedModel> ready_model() const;
  std::shared_ptr<LoadedModel> loaded_model() const;
  ModelMetadata metadata() const;

  Scheduler& scheduler() { return scheduler_; }
  Sequences& sequences() { return sequences_; }

  void count_request(Status status, int64_t rows, const RequestTimes& times);
  ModelMetrics metrics() const;

 private:
  std::shared_ptr<LoadedModel> read_file() const;
  void serve(std::shared_ptr<LoadedModel> model, ModelState state);

  const std::string path_;
  const std::string name_;
  const Settings& settings_;
  const Health& health_;

  mutable std::mutex mutex_;
  std::shared_ptr<LoadedModel> model_;
  ModelState state_ = ModelState::Loading;
  ModelMetrics metrics_;

  Sequences sequences_;
  Scheduler scheduler_;  // last, since its workers use the rest
};

}  // namespace graphrun::serve

#include "tools/serve/repository.h"

#include <algorithm>
#include <chrono>
#include <set>
#include <utility>

#include "graph/error.h"

namespace graphrun::serve {
namespace {

constexpr size_t kMostWaitingTasks = 64;
constexpr std::chrono::milliseconds kSweepPeriod{250};

}  // namespace

Repository::Repository(const Settings& settings, const Health& health) {
  std::set<std::string> inputs;
  std::set<std::string> state;
  for (const std::string& path : settings.model_paths) {
    const std::string name = model_name_for(path);
    const auto [model, is_new] = models_.try_emplace(name, path, settings, health);
    if (!is_new) fail_argument("two models would be named {}; rename one of the files", quote(name));
    for (const TensorMetadata& input : model->second.metadata().inputs) inputs.insert(input.name);
    for (const std::string& input : model->second.loaded_model()->state_inputs())
      state.insert({input, "auto"});
  }
  for (const auto& [name, bounds] : settings.warm_up_shapes) {
    if (!inputs.contains(name)) fail_argument("--shape: no model has an input {}", quote(name));
  }
  for (const std::string& pair : settings.sequences.state) {
    if (!state.contains(pair.substr(0, pair.find('='))))
      fail_argument("--state: no model has state that fits {}", quote(pair));
  }
  thread_ = std::thread([this] { run_tasks(); });
}

Repository::~Repository() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  tasks_changed_.notify_one();
  thread_.join();
}

void Repository::post(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  if (tasks_.size() >= kMostWaitingTasks)
    refuse(Status::Unavailable, "{} calls to load or unload are waiting already", kMostWaitingTasks);
  tasks_.push_back(std::move(task));
  tasks_changed_.notify_one();
}

void Repository::run_tasks() {
  while (true) {
    for (auto& [name, model] : models_) model.sequences().close_idle();
    std::unique_lock lock(mutex_);
    if (!tasks_changed_.wait_for(lock, kSweepPeriod, [&] { return is_stopping_ || !tasks_.empty(); }))
      continue;
    if (is_stopping_) return;
    const std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
  }
}

}  // namespace graphrun::serve

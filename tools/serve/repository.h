#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>

#include "tools/serve/served_model.h"

namespace graphrun::serve {

/// The models that the server was started with, and the one thread that warms up, reloads and unloads them,
/// and closes their idle sequences.
class Repository {
 public:
  /// Reads the files.
  Repository(const Settings& settings, const Health& health);

  /// Waits for the task in progress, and forgets the others.
  ~Repository();

  std::map<std::string, ServedModel>& models() { return models_; }

  /// Tasks run in order, and must not throw. Throws a Refusal if too many are waiting.
  void post(std::function<void()> task);

 private:
  void run_tasks();

  std::map<std::string, ServedModel> models_;

  std::mutex mutex_;
  std::condition_variable tasks_changed_;
  std::deque<std::function<void()>> tasks_;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace graphrun::serve

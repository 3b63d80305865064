// docs/serving.md gives the meaning of each setting.
#pragma once

#include <graphrun/graphrun.h>

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace graphrun::serve {

struct HttpSettings {
  std::string host = "127.0.0.1";
  int port = 8000;  // 0 for any that is free
  int max_connections = 512;
  int64_t max_body = 64 << 20;  // bytes
  int64_t max_answer = 256 << 20;
  double message_seconds = 60;      // to receive or to send a whole message
  double keep_alive_seconds = 120;  // above that of common proxies, so that they are first to close
  double drain_seconds = 10;
  bool allows_reload = false;
};

/// For each model.
struct QueueSettings {
  int workers = 2;
  int max_queue = 256;  // requests
  int max_batch = 1;    // rows
  double max_delay_ms = 1;
  double timeout_seconds = 60;  // of one run
};

/// For each model.
struct SequenceSettings {
  std::vector<std::string> state;  // each is "auto" or "INPUT=OUTPUT"
  int max_sequences = 64;
  double idle_seconds = 60;
};

/// For one shape, the two are equal.
struct ShapeBounds {
  std::vector<int64_t> least;
  std::vector<int64_t> most;
};

struct Settings {
  std::vector<std::string> model_paths;
  graphrun_options options;
  std::vector<std::string> outputs;                   // none for each model's default outputs
  std::map<std::string, ShapeBounds> warm_up_shapes;  // by the name of an input
  HttpSettings http;
  QueueSettings queue;
  SequenceSettings sequences;
  std::function<void(const std::string& line)> note;
};

}  // namespace graphrun::serve

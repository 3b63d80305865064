// Counts of what the server has done, and their text for Prometheus.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "tools/serve/refusal.h"

namespace graphrun::serve {

struct Histogram {
  std::vector<double> bounds;  // ascending
  std::vector<int64_t> counts =
      std::vector<int64_t>(bounds.size() + 1);  // the last is of values above them all
  double sum = 0;

  void add(double value);
};

struct ModelMetrics {
  std::map<Status, int64_t> requests = {{Status::Ok, 0}};
  Histogram request_seconds = {{0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10}};
  Histogram run_seconds = request_seconds;
  Histogram batch_requests = {{1, 2, 4, 8, 16, 32, 64, 128}};
  size_t queue_length = 0;
};

/// `models` are by name.
std::string prometheus_text(const std::map<std::string, ModelMetrics>& models);

}  // namespace graphrun::serve

// Counts of what the server has done, and their text for Prometheus.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "tools/serve/refusal.h"
#include "tools/serve/request.h"

namespace graphrun::serve {

struct Histogram {
  std::vector<double> bounds;  // ascending
  std::vector<int64_t> counts =
      std::vector<int64_t>(bounds.size() + 1);  // the last is of values above them all
  double sum = 0;
  int64_t count = 0;

  void add(double value);
};

/// Where the time of one request went.
struct RequestTimes {
  Clock::time_point arrival = Clock::now();  // of its last byte
  Clock::duration decoding{};
  Clock::duration queued{};
  Clock::duration running{};
  Clock::duration encoding{};
};

struct ModelMetrics {
  void count_request(Status status, int64_t rows, const RequestTimes& times);
  void count_run(size_t requests, Clock::duration time);

  std::map<Status, int64_t> requests = {{Status::Ok, 0}};
  Histogram request_seconds = {{0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10}};
  Histogram run_seconds = request_seconds;
  Histogram batch_requests = {{1, 2, 4, 8, 16, 32, 64, 128}};
  size_t queue_length = 0;
  size_t sequences = 0;

  // Sums over the requests that succeeded, and over the others.
  int64_t rows = 0;
  RequestTimes times;
  Clock::duration success_time{};
  Clock::duration failure_time{};
  std::chrono::system_clock::time_point last_request;
};

using MetricsByModel = std::map<std::string, ModelMetrics>;

std::string prometheus_text(const MetricsByModel& models);

}  // namespace graphrun::serve

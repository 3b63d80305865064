#include "tools/serve/metrics.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>

namespace graphrun::serve {
namespace {

std::string model_label(const std::string& name) {
  std::string label = "model=\"";
  for (const char c : name) {
    if (c == '"' || c == '\\' || c == '\n') label += '\\';
    label += c == '\n' ? 'n' : c;
  }
  return label + '"';
}

void write_heading(std::ostream& out, const char* name, const char* type, const char* help) {
  out << "# HELP " << name << ' ' << help << "\n# TYPE " << name << ' ' << type << '\n';
}

void write_gauges(std::ostream& out, const char* name, const char* help, const MetricsByModel& models,
                  size_t ModelMetrics::* member) {
  write_heading(out, name, "gauge", help);
  for (const auto& [model, metrics] : models)
    out << name << '{' << model_label(model) << "} " << metrics.*member << '\n';
}

void write_histograms(std::ostream& out, const char* name, const char* help, const MetricsByModel& models,
                      Histogram ModelMetrics::* member) {
  write_heading(out, name, "histogram", help);
  for (const auto& [model, metrics] : models) {
    const Histogram& histogram = metrics.*member;
    const std::string label = model_label(model);
    int64_t total = 0;
    for (size_t i = 0; i < histogram.bounds.size(); ++i) {
      total += histogram.counts[i];
      out << name << "_bucket{" << label << ",le=\"" << histogram.bounds[i] << "\"} " << total << '\n';
    }
    out << name << "_bucket{" << label << ",le=\"+Inf\"} " << histogram.count << '\n';
    out << name << "_sum{" << label << "} " << histogram.sum << '\n';
    out << name << "_count{" << label << "} " << histogram.count << '\n';
  }
}

int64_t resident_bytes() {
  int64_t total_pages = 0;
  int64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> total_pages >> resident_pages;
  return resident_pages * ::sysconf(_SC_PAGESIZE);
}

}  // namespace

void Histogram::add(double value) {
  ++counts[std::ranges::lower_bound(bounds, value) - bounds.begin()];
  sum += value;
  ++count;
}

void ModelMetrics::count_request(Status status, int64_t request_rows, const RequestTimes& request_times) {
  const Clock::duration time = Clock::now() - request_times.arrival;
  ++requests[status];
  last_request = std::chrono::system_clock::now();
  if (status != Status::Ok) {
    failure_time += time;
    return;
  }
  request_seconds.add(std::chrono::duration<double>(time).count());
  rows += request_rows;
  success_time += time;
  times.decoding += request_times.decoding;
  times.queued += request_times.queued;
  times.running += request_times.running;
  times.encoding += request_times.encoding;
}

void ModelMetrics::count_run(size_t requests_answered, Clock::duration time) {
  batch_requests.add(static_cast<double>(requests_answered));
  run_seconds.add(std::chrono::duration<double>(time).count());
}

std::string prometheus_text(const MetricsByModel& models) {
  std::ostringstream out;
  out.precision(15);
  write_heading(out, "graphrun_requests_total", "counter", "Inference requests, by HTTP status.");
  for (const auto& [model, metrics] : models) {
    for (const auto& [status, count] : metrics.requests) {
      out << "graphrun_requests_total{" << model_label(model) << ",code=\"" << static_cast<int>(status)
          << "\"} " << count << '\n';
    }
  }
  write_gauges(out, "graphrun_queue_length", "Requests waiting for a worker.", models,
               &ModelMetrics::queue_length);
  write_gauges(out, "graphrun_sequences", "Open sequences.", models, &ModelMetrics::sequences);
  write_histograms(out, "graphrun_request_duration_seconds", "From a request's last byte to its answer.",
                   models, &ModelMetrics::request_seconds);
  write_histograms(out, "graphrun_run_duration_seconds", "One run, with its copies to and from the device.",
                   models, &ModelMetrics::run_seconds);
  write_histograms(out, "graphrun_batch_requests", "Requests answered by one run.", models,
                   &ModelMetrics::batch_requests);
  write_heading(out, "process_resident_memory_bytes", "gauge", "Host memory in use.");
  out << "process_resident_memory_bytes " << resident_bytes() << '\n';
  return out.str();
}

}  // namespace graphrun::serve

#include "tools/serve/metrics.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>

namespace graphrun::serve {
namespace {

using MetricsByModel = std::map<std::string, ModelMetrics>;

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
    total += histogram.counts.back();
    out << name << "_bucket{" << label << ",le=\"+Inf\"} " << total << '\n';
    out << name << "_sum{" << label << "} " << histogram.sum << '\n';
    out << name << "_count{" << label << "} " << total << '\n';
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
  write_heading(out, "graphrun_queue_length", "gauge", "Requests waiting for a worker.");
  for (const auto& [model, metrics] : models) {
    out << "graphrun_queue_length{" << model_label(model) << "} " << metrics.queue_length << '\n';
  }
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

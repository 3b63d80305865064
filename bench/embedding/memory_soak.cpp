// memory_soak [DEVICE [WORD]]: whether memory stays flat over a million calls and over a thousand distinct
// shapes. WORD chooses the checks whose titles hold it.
//
// Each check first fills the bounded caches. Resident memory is read then, and after each fifth of the work;
// growth makes the exit status 1. Device memory is held to a limit, which a leak would pass.
#include <malloc.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <fstream>
#include <functional>
#include <graphrun/graphrun.hpp>
#include <stdexcept>
#include <vector>

namespace {

constexpr int kParts = 5;
constexpr int64_t kFillingSteps = 1100;  // the largest cache has 1024 entries
constexpr double kAllowedGrowth = 1.0;   // MB: a byte a call, or 1 kB a shape
constexpr int64_t kDeviceMemoryLimit = 64 << 20;

double resident_megabytes() {
  ::malloc_trim(0);
  double total_pages = 0;
  double resident_pages = 0;
  std::ifstream("/proc/self/statm") >> total_pages >> resident_pages;
  return resident_pages * static_cast<double>(::sysconf(_SC_PAGESIZE)) / 1e6;
}

bool stays_flat(const char* title, int64_t count, const std::function<void(int64_t)>& step) {
  std::printf("%-34s", title);
  std::vector<double> readings;
  for (int64_t part = 0, next = 0; part <= kParts; ++part) {
    while (next < kFillingSteps + part * count / kParts) step(next++);
    std::printf(" %7.2f", readings.emplace_back(resident_megabytes()));
  }
  const bool flat = readings.back() - readings.front() <= kAllowedGrowth;
  std::printf(" MB  %s\n", flat ? "flat" : "GROWING");
  return flat;
}

}  // namespace

int main(int argc, char** argv) try {
  graphrun::Graph g;
  g.output("y", g.op("reduce_sum", {g.placeholder("x", GRAPHRUN_F32) * 2, g.integers({1})}));
  graphrun::Options options;
  options.device = argc > 1 ? argv[1] : "cpu";
  options.memory_limit = kDeviceMemoryLimit;
  const graphrun::Model model(g, options);
  graphrun::Context context(model);
  std::puts(model.device_description().c_str());

  const std::vector<float> ones(1 << 16, 1);
  const auto run = [&](int64_t rows, int64_t columns) {
    const graphrun::Tensors results =
        context.run({{"x", graphrun::Tensor::view(ones.data(), {rows, columns})}});
    if (results.at("y").to_vector<float>().back() != static_cast<float>(2 * columns)) {
      throw std::runtime_error("an answer is wrong");
    }
  };
  bool flat = true;
  const auto check = [&](const char* title, int64_t count, const std::function<void(int64_t)>& step) {
    if (argc < 3 || std::strstr(title, argv[2]) != nullptr) flat &= stays_flat(title, count, step);
  };
  check("1,000,000 calls", 1'000'000, [&](int64_t) { run(2, 16); });
  check("1,000 batch sizes", 1000, [&](int64_t i) { run(1 + i, 16); });
  check("1,000 row lengths, each a kernel", 1000, [&](int64_t i) { run(2, 100 + i); });
  return flat ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
